"""Indices that are known now (an int) or only at run time (a Value)."""

from __future__ import annotations

from collections.abc import Iterable

from tilery.ir.attributes import IntegerAttr
from tilery.ir.operation import Value
from tilery.ir.types import DYNAMIC

Index = int | Value


def constant_int(index: Index) -> int | None:
    if not isinstance(index, Value):
        return index
    constant = index.constant
    return constant.value if isinstance(constant, IntegerAttr) else None


def as_static(index: Index) -> Index:
    """The int, if the index is a constant."""
    constant = constant_int(index)
    return index if constant is None or constant == DYNAMIC else constant


def same_index(first: Index, second: Index) -> bool:
    return as_static(first) == as_static(second)


def split_mixed(indices: Iterable[Index]) -> tuple[tuple[Value, ...], tuple[int, ...]]:
    """The values, and the static list that has DYNAMIC in their places."""
    items = tuple(indices)
    values = tuple(index for index in items if isinstance(index, Value))
    return values, tuple(DYNAMIC if isinstance(index, Value) else index for index in items)


def join_mixed(values: Iterable[Value], static: Iterable[int]) -> list[Index]:
    remaining = iter(values)
    return [next(remaining) if index == DYNAMIC else index for index in static]
