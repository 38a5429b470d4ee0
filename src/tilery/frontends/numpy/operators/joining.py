"""Arrays made of pieces of others: joined, repeated, rolled or padded; and differences of neighbours."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tilery.frontends import tensors as t
from tilery.frontends.numpy.array import (
    Traced,
    cast,
    emit,
    holds_traced,
    implements,
    lacking,
    refuse,
    stand_in,
    stretched,
    traced,
)
from tilery.frontends.numpy.errors import BadValue, here
from tilery.frontends.numpy.tape import Sizes


def along(x: Any, axis: int, *bounds: int | None) -> Any:
    return x[(*[slice(None)] * axis, slice(*bounds))]


def _joined(*arguments: Any) -> t.Tensor:
    *parts, axis = arguments
    return t.concatenate(parts, axis)


@implements(np.concatenate)
def concatenate(
    arrays: Any, axis: int | None = 0, *, dtype: Any = None, casting: Any = "same_kind"
) -> Traced:
    given = list(arrays)
    parts = [traced(each) if axis is not None else np.ravel(traced(each)) for each in given]
    tiny = [
        x if type(x) in (int, float) else stand_in(part, [1] * part.ndim) for x, part in zip(given, parts)
    ]
    common = np.concatenate(tiny, axis, dtype=dtype, casting=casting).dtype
    return emit(_joined, [cast(each, common) for each in parts], int(axis or 0))


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, **options: Any) -> Traced:
    parts = list(map(traced, arrays))
    if len({each.shape for each in parts}) > 1:
        raise BadValue("all input arrays must have the same shape", here())
    return concatenate([np.expand_dims(each, axis) for each in parts], axis, **options)


@implements(np.vstack)
def vstack(tup: Any, **options: Any) -> Traced:
    return concatenate([np.atleast_2d(traced(each)) for each in tup], 0, **options)


@implements(np.hstack)
def hstack(tup: Any, **options: Any) -> Traced:
    parts = [np.atleast_1d(traced(each)) for each in tup]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1, **options)


@implements(np.dstack)
def dstack(tup: Any) -> Traced:
    return concatenate([np.atleast_3d(traced(each)) for each in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Traced:
    return concatenate([x.reshape(x.size, 1) if x.ndim < 2 else x for x in map(traced, tup)], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Traced:
    return concatenate([traced(arr), traced(values)], axis)


@implements(np.tile)
def tile(A: Traced, reps: Any) -> Any:
    counts = np.broadcast_to(0, reps).shape
    rank = max(A.ndim, len(counts))
    shape, counts = ((1,) * (rank - len(each)) + each for each in (A.shape, counts))
    spaced = A.reshape([n for size in shape for n in (1, size)])
    copies = stretched(spaced, [n for pair in zip(counts, shape) for n in pair])
    return copies.reshape([count * size for count, size in zip(counts, shape)]).copy()


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    if holds_traced(repeats):
        refuse("the length of numpy.repeat's result depends on the counts; give them as Python's integers")
    x = np.ravel(a) if axis is None or not a.ndim else a
    axis = normalize_axis_index(axis or 0, x.ndim)
    if np.ndim(repeats):
        return np.take(x, np.repeat(np.arange(x.shape[axis]), repeats), axis)
    (count,) = np.broadcast_to(0, repeats).shape
    before, after = x.shape[:axis], x.shape[axis + 1 :]
    copies = stretched(np.expand_dims(x, axis + 1), (*before, x.shape[axis], count, *after))
    return copies.reshape(*before, x.shape[axis] * count, *after).copy()


@implements(np.roll)
def roll(a: Traced, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    axes = normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    shifts: Counter[int] = Counter()
    for count, each in np.broadcast(shift, axes):
        shifts[int(each)] += int(count)
    for each, count in shifts.items():
        if a.size and (cut := -count % a.shape[each]):
            a = concatenate([along(a, each, cut, None), along(a, each, cut)], each)
    return a.copy("K")


def _padded(x: t.Tensor, value: t.Tensor, lows: Sequence[t.Size], highs: Sequence[t.Size]) -> t.Tensor:
    return t.pad(x, list(zip(lows, highs)), value)


@implements(np.pad)
def pad(array: Traced, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap", "empty"):
        lacking(f"numpy.pad in the mode {mode!r}")
    np.pad(stand_in(array, [min(n, 1) for n in array.shape]), np.minimum(pad_width, 1), mode)
    widths = np.broadcast_to(pad_width, (array.ndim, 2)).tolist()
    is_filled = mode in ("constant", "empty")
    if is_filled and not np.ndim(constant_values):
        value = traced(traced(constant_values), array.dtype)
        return emit(_padded, [array, value], *(Sizes(each[side] for each in widths) for side in (0, 1)))
    for axis, (low, high) in enumerate(widths):
        if is_filled:
            values = np.broadcast_to(constant_values, (array.ndim, 2))[axis]
            shapes = [(*array.shape[:axis], n, *array.shape[axis + 1 :]) for n in (low, high)]
            sides = [np.full_like(array, value, shape=shape) for value, shape in zip(values, shapes)]
            array = concatenate([sides[0], array, sides[1]], axis)
        elif low or high:
            array = _extended(array, axis, low, high, mode)
    return array.copy("K")


def _extended(x: Traced, axis: int, low: int, high: int, mode: Any) -> Any:
    size = x.shape[axis]
    sides: list[Any]
    if mode == "edge":
        ends = zip((along(x, axis, 1), along(x, axis, -1, None)), (low, high))
        sides = [stretched(end, (*x.shape[:axis], n, *x.shape[axis + 1 :])) for end, n in ends]
    elif max(low, high) >= size:
        return np.take(x, np.pad(np.arange(size), (low, high), mode), axis)
    elif mode == "wrap":
        sides = [along(x, axis, size - low, size), along(x, axis, high)]
    else:
        skip = int(mode == "reflect")
        ends = (along(x, axis, skip, low + skip), along(x, axis, size - skip - high, size - skip))
        sides = [np.flip(end, axis) for end in ends]
    return concatenate([sides[0], x, sides[1]], axis)


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    x = traced(a)
    np.diff(stand_in(x, [1] * x.ndim), n, axis)
    if n == 0:
        return x
    axis = normalize_axis_index(axis, x.ndim)
    if prepend is not None or append is not None:
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = (traced(each) for each in (prepend, x, append) if each is not None)
        x = concatenate([each if each.ndim else stretched(each, edge) for each in parts], axis)
    for _ in range(n):
        x = (np.not_equal if x.dtype == t.BOOL else np.subtract)(along(x, axis, 1, None), along(x, axis, -1))
    return x


@implements(np.gradient)
def gradient(f: Traced, *varargs: Any, axis: Any = None) -> Any:
    if any(map(np.ndim, varargs)):
        lacking("numpy.gradient with uneven spacing")
    tiny = stand_in(f, [min(n, 2) for n in f.shape])
    np.gradient(tiny, *[1] * len(varargs), axis=axis)
    x = f if t.is_float(f.dtype) else cast(f, np.float64)
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    results = []
    for each, step in zip(axes, varargs if len(varargs) > 1 else (varargs or (1.0,)) * len(axes)):
        first = (along(x, each, 1, 2) - along(x, each, 1)) / step
        middle = (along(x, each, 2, None) - along(x, each, -2)) / (2.0 * step)
        last = (along(x, each, -1, None) - along(x, each, -2, -1)) / step
        results.append(concatenate([first, middle, last], each, dtype=x.dtype))
    return results[0] if len(results) == 1 else tuple(results)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    heights = traced(y)
    axis = normalize_axis_index(axis, heights.ndim)
    if x is not None:
        dx = diff(x, axis=axis) if np.ndim(x) > 1 else diff(x)[(..., *[None] * (heights.ndim - axis - 1))]
    return (dx * (along(heights, axis, 1, None) + along(heights, axis, -1)) / 2.0).sum(axis)
