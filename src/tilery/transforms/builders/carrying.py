"""Threads another value through a loop."""

from __future__ import annotations

from tilery.dialects import affine, scf
from tilery.ir import Value
from tilery.rewrite import Rewriter


def carry(rewriter: Rewriter, loop: scf.For | scf.Forall | affine.For, init: Value) -> Value:
    """Gives the loop another init and result, and returns the iter arg. The caller extends the terminator."""
    argument = loop.body.block.add_arg(init.type)
    if isinstance(loop, scf.Forall):
        loop.outputs = (*loop.outputs, init)
    else:
        loop.inits = (*loop.inits, init)
    loop.results = (*loop.results, Value(init.type, loop, len(loop.results)))
    rewriter.modified(loop)
    return argument
