"""Replaces a linalg.generic by the named op that it spells out."""

from __future__ import annotations

from contextlib import suppress

from tilery.analysis.named_forms import named_form
from tilery.dialects import linalg
from tilery.ir import Operation, Refusal
from tilery.rewrite import Rewriter


def specialize(rewriter: Rewriter, op: linalg.StructuredOp) -> linalg.StructuredOp:
    """Replaces a linalg.generic by the named op that computes the same. A named op stays."""
    if not isinstance(op, linalg.Generic):
        return op
    form = named_form(op)
    if form is None:
        raise op.refusal("no named op has these maps and this body")
    form.check_order(op)
    new = form.build(form.inputs, op.inits)
    rewriter.replace(op, new)
    return new


def specialize_generic_ops(root: Operation) -> None:
    for op in root.walk(linalg.Generic, post_order=True):
        if op is not root:
            with suppress(Refusal):
                specialize(Rewriter(), op)
