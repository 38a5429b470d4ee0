"""Constants, for code that builds IR."""

from __future__ import annotations

from collections.abc import Iterable

from tilery.dialects.arith.ops import Constant
from tilery.ir import INDEX, Index, Type, Value, number
from tilery.rewrite import Rewriter


def constant(rewriter: Rewriter, value: float, type: Type = INDEX) -> Value:
    """A scalar, or a splat if the type is shaped."""
    return rewriter.value(Constant(number(value, type)))


def as_value(rewriter: Rewriter, index: Index) -> Value:
    return index if isinstance(index, Value) else constant(rewriter, index)


def as_values(rewriter: Rewriter, indices: Iterable[Index]) -> list[Value]:
    return [as_value(rewriter, index) for index in indices]
