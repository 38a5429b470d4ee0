"""Prepares the ops of a reduction for its terms to come in another order."""

from __future__ import annotations

from tilery.analysis.reductions.accumulations import combiner_kind, dependents, fastmath_of
from tilery.dialects import arith, linalg
from tilery.ir import Operation


def allow_reordering(op: Operation) -> None:
    """Drops the promises that a sum or product won't overflow: in another order, a part of it may."""
    if isinstance(op, arith.Overflowing):
        op.overflow = arith.NO_FLAGS
    elif combiner_kind(op) in ("add", "mul") and (flags := fastmath_of(op)):
        op.attrs["fastmath"] = arith.FASTMATH.encode(flags - {"nnan", "ninf"})


def allow_reordered_accumulation(op: linalg.StructuredOp) -> None:
    """Applies `allow_reordering` to whatever works on the op's accumulators."""
    for link in dependents(op.init_args):
        allow_reordering(link)
