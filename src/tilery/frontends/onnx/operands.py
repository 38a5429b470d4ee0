"""Reads the operands that are not data but settings: sizes, axes and numbers.

Each may be an attribute, a tensor that is known at import, or one that is known only at run time.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, TypeAlias

import numpy as np

from tilery.frontends import tensors as t
from tilery.frontends.onnx.contents import constant_array, contents_of, element_of
from tilery.frontends.onnx.memory import local_table_of
from tilery.ir import Error

Integers: TypeAlias = t.Tensor | Sequence[int]

_MOST_CASES = 128  # of axes that come at run time; each case is compiled


def scalar(x: t.Tensor | float, dtype: t.DType | None = None) -> t.Tensor:
    """Of rank 0. Exporters often give it rank 1."""
    if not isinstance(x, t.Tensor):
        return t.as_tensor(x, dtype or t.I64)
    return t.reshape(x, []).cast(dtype or x.dtype)


def scalars(x: t.Tensor | Sequence[float], dtype: t.DType = t.I64) -> list[t.Tensor]:
    if not isinstance(x, t.Tensor):
        return [t.as_tensor(each, dtype) for each in x]
    count = t.volume(x.shape)
    if not isinstance(count, int):
        raise Error("the number of its sizes or axes must not depend on the model's inputs")
    flat = t.reshape(x, [count])
    return [t.gather(flat, [t.as_tensor(i, t.I64)]).cast(dtype) for i in range(count)]


def size(x: t.Tensor, *, may_be_negative: bool = True) -> t.Size:
    """Of a tensor of rank 0. If it may not be negative but is, that is a fault."""
    known: t.Size | None = element_of(x)
    if known is None:
        value = x if may_be_negative else t.checked(x, x >= 0, "a size is negative")
        return t.as_size(value.cast(t.I64), may_be_negative=may_be_negative)
    if not may_be_negative and isinstance(known, int) and known < 0:
        raise Error(f"the size {known} is negative")
    return known


def sizes(x: Integers, *, may_be_negative: bool = False) -> list[t.Size]:
    """A tensor gives the same symbols each time."""
    known = local_table_of("sizes")
    key = (x if isinstance(x, t.Tensor) else tuple(x)), may_be_negative
    if key not in known:
        known[key] = [size(each, may_be_negative=may_be_negative) for each in scalars(x)]
    return list(known[key])


def known_numbers(x: t.Tensor | Sequence[float]) -> list[Any] | None:
    if not isinstance(x, t.Tensor):
        return list(x)
    contents = contents_of(x)
    is_known = contents is not None and all(isinstance(each, int | float) for each in contents.flat)
    return list(contents.flat) if contents is not None and is_known else None


def numbers(x: t.Tensor | Sequence[float], what: str) -> list[Any]:
    if (known := known_numbers(x)) is None:
        raise Error(f"its {what} must be constant")
    return known


def is_all(x: t.Tensor, number: float) -> bool:
    """Whether every element is known to be that."""
    array = constant_array(x)
    array = contents_of(x) if array is None else array
    return array is not None and bool(np.all(array == number))


def is_absent(x: t.Tensor | Sequence[Any] | None) -> bool:
    """An empty tensor stands for one that is left out."""
    return x is None or (0 in x.shape if isinstance(x, t.Tensor) else not x)


def require(condition: t.Tensor, message: str) -> None:
    """An error now if that is known to be false, and otherwise a fault at run time."""
    holds = element_of(condition)
    if holds is None:
        t.require(condition, message)
    elif not holds:
        raise Error(message)


def _wrapped_axes(axes: Integers, rank: int) -> list[t.Tensor]:
    given = scalars(axes)
    for axis in given:
        require((axis >= -rank) & (axis < rank), f"an axis is out of bounds for a tensor of rank {rank}")
    return [t.wrap_negative(axis, rank) for axis in given]


def by_axis(
    values: Sequence[t.Tensor], axes: Integers | None, defaults: Sequence[t.Tensor]
) -> list[t.Tensor]:
    """A scalar for every axis, from those for some. No `axes` means the first ones."""
    spread = list(defaults)
    places = _wrapped_axes(range(len(values)) if axes is None else axes, len(spread))
    if len(places) != len(values):
        raise Error(f"it has {len(values)} values for {len(places)} axes")
    for place, value in zip(places, values):
        if isinstance(axis := element_of(place), int):
            spread[axis] = value
        else:
            spread = [t.where(t.equal(place, axis), value, old) for axis, old in enumerate(spread)]
    return spread


def for_axes(
    axes: Integers,
    rank: int,
    build: Callable[[list[int]], t.Tensor],
    candidates: Sequence[int] | None = None,
) -> t.Tensor:
    """`build(axes)`, sorted. For axes that come at run time, it builds each choice among the candidates."""
    if (known := known_numbers(axes)) is not None:
        return build(sorted({t.normalized_axis(axis, rank) for axis in known}))
    given, pool = _wrapped_axes(axes, rank), range(rank) if candidates is None else candidates
    if not 0 < math.comb(len(pool), len(given)) <= _MOST_CASES:
        raise Error(f"its {len(given)} axes must be constant, for a tensor of rank {rank}")
    mask = sum((t.shift_left(1, axis) for axis in given), t.as_tensor(0, t.I64))

    def among(cases: list[tuple[int, ...]]) -> list[t.Tensor]:
        is_first = t.equal(mask, sum(1 << axis for axis in cases[0]))
        if len(cases) > 1:
            return t.branch(is_first, lambda: [build(list(cases[0]))], lambda: among(cases[1:]))
        t.require(is_first, "the axes are repeated, or don't suit the shape")
        return [build(list(cases[0]))]

    return among(list(combinations(pool, len(given))))[0]
