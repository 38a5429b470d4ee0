"""Constants and conditions, for code that builds IR."""

from __future__ import annotations

from collections.abc import Iterable

from tilery.dialects.arith.ops import AndI, CmpI, Constant
from tilery.ir import INDEX, Index, Type, Value, number
from tilery.rewrite import Rewriter


def constant(rewriter: Rewriter, value: float, type: Type = INDEX) -> Value:
    """A scalar, or a splat if the type is shaped."""
    return rewriter.value(Constant(number(value, type)))


def as_value(rewriter: Rewriter, index: Index) -> Value:
    return index if isinstance(index, Value) else constant(rewriter, index)


def as_values(rewriter: Rewriter, indices: Iterable[Index]) -> list[Value]:
    return [as_value(rewriter, index) for index in indices]


def compare(rewriter: Rewriter, predicate: str, lhs: Index, rhs: Index) -> Value:
    """An `arith.cmpi`, which is not folded."""
    return rewriter.value(CmpI(predicate, *as_values(rewriter, (lhs, rhs))))


def all_of(rewriter: Rewriter, conditions: Iterable[Value | None]) -> Value | None:
    """Their conjunction, folded. None stands for true."""
    total = None
    for condition in filter(None, conditions):
        total = condition if total is None else rewriter.folded(AndI(total, condition))
    return total
