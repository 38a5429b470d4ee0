"""Keeps the meaning of linalg.index when an op's loops change."""

from __future__ import annotations

from collections.abc import Callable

from tilery.dialects import arith, linalg
from tilery.ir import Index, Value
from tilery.rewrite import Rewriter


def loop_index(rewriter: Rewriter, loop: int) -> Value:
    return rewriter.value(linalg.Index(loop))


def reindex(
    rewriter: Rewriter, op: linalg.StructuredOp, former_position: Callable[[Rewriter, int], Index]
) -> None:
    """The body of `op` was written for other loops: `former_position` computes each from the present ones."""
    for index in op.index_ops:
        here = rewriter.before(index)
        rewriter.replace(index, arith.as_value(here, former_position(here, index.dim)))
