"""Simplifies chosen affine.min and affine.max ops with what is known of their operands."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tilery.dialects import affine, arith, bounds
from tilery.ir import Value
from tilery.rewrite import Rewriter


def simplify_extremes(
    rewriter: Rewriter, ops: Iterable[affine.MinMax], assumed: Sequence[tuple[Value, int, int]] = ()
) -> None:
    """`assumed` gives values with their least and greatest possible numbers."""
    for op in ops:
        facts, here = bounds.Facts(), rewriter.before(op)
        for value, low, high in assumed:
            facts.assume(value, low, high)
        map = facts.without_dominated(op.sign, op.map, op.operands)
        if map is not op.map:
            rewriter.replace(op, arith.as_value(here, affine.extreme(here, type(op), map, op.operands)))
