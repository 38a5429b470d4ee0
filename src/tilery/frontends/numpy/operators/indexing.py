"""Subscripts, for reading and assignment: slices make views, and arrays of positions gather and scatter."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tilery.frontends import tensors as t
from tilery.frontends.numpy.array import (
    Layout,
    Traced,
    View,
    cast,
    current_tape,
    destination,
    emit,
    holds_traced,
    implements,
    is_traced,
    refuse,
    stand_in,
    stretched,
    traced,
)
from tilery.frontends.numpy.errors import BadIndex, BadType, BadValue, here
from tilery.frontends.numpy.operators import masks
from tilery.frontends.numpy.operators.creation import positions
from tilery.frontends.numpy.operators.ufuncs import formula_of, loop_dtypes
from tilery.frontends.numpy.tape import Sizes

_ALL = slice(None)
_WHOLE = -1  # as the length of a slice


class _Rearrangement(NamedTuple):
    """What follows the taking of a box."""

    flipped: tuple[int, ...]
    dropped: tuple[int, ...]
    added: tuple[int, ...]  # axes of the result


def _box(x: t.Tensor, offsets: Any, lengths: Any, steps: Any, after: _Rearrangement) -> t.Tensor:
    sizes = [whole if n == _WHOLE else n for n, whole in zip(lengths, x.shape)]
    box = t.extract_slice(x, offsets, sizes, steps)
    return t.expand_dims(t.squeeze(t.flip(box, after.flipped), *after.dropped), *after.added)


def _with_box(
    x: t.Tensor, part: t.Tensor, offsets: Any, lengths: Any, steps: Any, after: _Rearrangement
) -> t.Tensor:
    box = t.flip(t.expand_dims(t.squeeze(part, *after.added), *after.dropped), after.flipped)
    return t.insert_slice(x, box, offsets, steps)


def _sliced(x: Traced, items: Sequence[Any]) -> Traced:
    """The items are None, and a slice or an integer for each axis."""
    ranges: list[range | None] = []
    dropped: list[int] = []
    added: list[int] = []
    for item in items:
        axis = len(ranges)
        if item is None:
            added.append(axis - len(dropped) + len(added))
        elif isinstance(item, slice):
            ranges.append(None if item == _ALL else range(x.shape[axis])[item])
        else:
            size = x.shape[axis]
            if not -size <= item < size:
                raise BadIndex(f"index {item} is out of bounds for axis {axis} with size {size}", here())
            dropped.append(axis)
            ranges.append(range(item % size, item % size + 1))
    offsets = Sizes([min(each[0], each[-1]) if each else 0 for each in ranges])
    lengths = Sizes([_WHOLE if each is None else len(each) for each in ranges])
    steps = [each.step if each is not None and len(each) > 1 else 1 for each in ranges]
    flipped = tuple([axis for axis, step in enumerate(steps) if step < 0])
    after = _Rearrangement(flipped, tuple(dropped), tuple(added))
    is_one_run = all(each is None for each in ranges[1:]) and steps[:1] in ([], [1])
    layout = x.layout if is_one_run else min(x.layout, Layout.ORDERED)
    return x.viewed(View(_box, _with_box, (offsets, lengths, Sizes(map(abs, steps)), after)), layout)


def _item(item: Any) -> Any:
    """None, an ellipsis, a slice, an int, or an array of integers or booleans."""
    if item is None or item is ... or type(item) in (int, slice):
        return item
    if isinstance(item, np.integer) and not is_traced(item):
        return int(item)
    array: Any = traced(item) if holds_traced(item) else np.asarray(item)
    if array.size == 0 and isinstance(item, list | tuple):
        return array.astype(np.intp)
    if array.dtype.kind not in "biu":
        raise BadIndex(
            f"an index must hold integers or booleans, but this one holds {array.dtype}",
            here(),
        )
    return array


def _is_array(item: Any) -> bool:
    return isinstance(item, np.ndarray) or is_traced(item)


def _is_mask(item: Any) -> bool:
    return _is_array(item) and item.dtype == t.BOOL


def _items(x: Traced, key: Any) -> list[Any]:
    """With whole slices for the axes that the key leaves out."""
    items = [_item(each) for each in (key if isinstance(key, tuple) else (key,))]
    used = sum(each.ndim if _is_mask(each) else each is not None and each is not ... for each in items)
    if used > x.ndim:
        raise BadIndex(
            f"too many indices: the array is {x.ndim}-dimensional, but {used} were indexed", here()
        )
    ellipses = [i for i, each in enumerate(items) if each is ...]
    if len(ellipses) > 1:
        raise BadIndex("an index can only have a single ellipsis ('...')", here())
    place = ellipses[0] if ellipses else len(items)
    if used == x.ndim and 0 < place < len(items) - 1 and any(map(_is_array, items)):
        refuse("tilery.jit can't index with arrays around a ... that stands for no axis; leave it out")
    items[place : place + 1] = [_ALL] * (x.ndim - used)
    return items


def _check_mask(mask: Any, sizes: Sequence[int]) -> None:
    if mask.shape != tuple(sizes):
        raise BadIndex(f"a boolean index of shape {mask.shape} doesn't match the sizes {sizes}", here())


def _advanced(x: Traced, items: Sequence[Any]) -> tuple[Traced, list[Traced], tuple[int, ...]]:
    """The view that the slices make, the arrays of positions, and the axes of the view that they index."""
    basic: list[Any] = []
    arrays: dict[int, Any] = {}
    for item in items:
        if item is None or isinstance(item, slice):
            basic.append(item)
            continue
        if _is_mask(item):
            if is_traced(item) or not item.ndim:
                refuse(
                    "the shape of what a mask selects depends on its values; use np.where, or the where= of "
                    "a reduction"
                )
            axis = sum(each is not None for each in basic)
            _check_mask(item, x.shape[axis : axis + item.ndim])
        for each in np.nonzero(item) if _is_mask(item) else [item]:
            arrays[len(basic)] = each
            basic.append(_ALL)
    view = _sliced(x, basic)
    try:
        shape = np.broadcast_shapes(*map(np.shape, arrays.values()))
    except ValueError as error:
        raise BadIndex(f"the arrays of an index don't broadcast: {error}", here()) from None
    checked = [
        traced(each, np.intp)
        if 0 in shape
        else in_bounds(each, view.shape[axis], axis - sum(x is None for x in basic[:axis]))
        for axis, each in arrays.items()
    ]
    return view, checked, tuple(arrays)


def in_bounds(indices: Any, size: int, axis: int) -> Traced:
    """The positions that they stand for. Others make the call raise an IndexError."""
    if not is_traced(indices):
        array = np.asarray(indices, np.intp)
        if (outside := array[(array < -size) | (array >= size)]).size:
            raise BadIndex(f"index {outside[0]} is out of bounds for axis {axis} with size {size}", here())
        return traced(np.where(array < 0, array + size, array))
    if indices.dtype.kind == "u" and np.iinfo(indices.dtype).max < size:
        return indices
    wide = cast(indices, np.intp)
    holds = (wide >= -size) & (wide < size)
    current_tape().require(holds.value, BadIndex, f"an index is out of bounds for axis {axis}")
    return np.where(wide < 0, wide + size, wide)


def _by_axis(arrays: Sequence[t.Tensor], axes: Sequence[int]) -> list[t.Tensor | None]:
    return [dict(zip(axes, arrays)).get(axis) for axis in range(axes[-1] + 1)]


def _gathered(x: t.Tensor, *rest: Any) -> t.Tensor:
    *arrays, axes = rest
    return t.index(x, _by_axis(arrays, axes))


def _scattered(x: t.Tensor, new: t.Tensor, *rest: Any) -> t.Tensor:
    *arrays, axes, combine = rest
    return t.scatter(x, _by_axis(arrays, axes), new, combine)


@implements(operator.getitem)
def getitem(x: Traced, key: Any) -> Any:
    items = _items(x, key)
    if not any(map(_is_array, items)):
        view = _sliced(x, items)
        has_ellipsis = any(each is ... for each in (key if isinstance(key, tuple) else (key,)))
        return view if view.ndim or has_ellipsis else Traced(view.value, is_scalar=True)
    if (mask := _leading_mask(x, items)) is not None:
        return masks.Selection(mask, x)
    view, arrays, axes = _advanced(x, items)
    result = emit(_gathered, [view, *arrays], axes)
    return result if result.ndim < 2 else Traced(result.value, Layout.UNKNOWN)


def _leading_mask(x: Traced, items: Sequence[Any]) -> Traced | None:
    """The traced mask, if the key is only that."""
    first, *rest = items
    if is_traced(first) and _is_mask(first) and all(type(each) is slice and each == _ALL for each in rest):
        _check_mask(first, x.shape[: first.ndim])
        return first
    return None


def assignable(new: Any, dtype: t.DType, rank: int) -> Traced:
    """NumPy drops leading axes of size 1 from what it assigns."""
    value = traced(new, dtype)
    extra = value.ndim - rank
    return value.reshape(value.shape[extra:]) if extra > 0 and set(value.shape[:extra]) == {1} else value


@implements(operator.setitem)
def setitem(x: Traced, key: Any, new: Any) -> None:
    if x.is_scalar:
        raise BadType(f"'numpy.{x.dtype}' object does not support item assignment", here())
    items = _items(x, key)
    if not any(map(_is_array, items)):
        view = _sliced(x, items)
        if not (is_traced(new) and new.is_same_view(view)):  # as at the end of x[key] += 1
            view.write(stretched(assignable(new, x.dtype, view.ndim), view.shape).value)
    elif (mask := _leading_mask(x, items)) is not None:
        masks.assign(x, mask, new)
    else:
        _scatter(x, items, new, None)


def _scatter(x: Traced, items: Sequence[Any], new: Any, combine: Callable[..., Any] | None) -> None:
    view, arrays, axes = _advanced(x, items)
    rank = view.ndim - len(axes) + max(each.ndim for each in arrays)
    view.write(emit(_scattered, [view, assignable(new, x.dtype, rank), *arrays], axes, combine).value)


@implements(np.ufunc.at)
def at(ufunc: np.ufunc, a: Any, indices: Any, b: Any) -> None:
    x, new = destination(a), b if type(b) in (int, float) else traced(b)
    items = _items(x, indices)
    if not any(_is_array(each) and not (is_traced(each) and _is_mask(each)) for each in items):
        x[indices] = ufunc(x[indices], new)
    elif set(loop_dtypes(ufunc, (x.dtype, getattr(new, "dtype", type(new)), None), None, "unsafe")) != {
        x.dtype
    }:
        refuse(
            f"tilery.jit's {ufunc.__name__}.at computes in the array's dtype; convert the values to {x.dtype}"
        )
    else:
        _scatter(x, items, new, formula_of(ufunc))


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    x = traced(a) if axis is not None else np.ravel(traced(a))
    axis = normalize_axis_index(axis or 0, x.ndim)
    np.take(stand_in(x, [1]), np.zeros(0, getattr(indices, "dtype", np.intp)), mode=mode)
    chosen = traced(indices, np.intp) if holds_traced(indices) else np.asarray(indices, np.intp)
    if mode != "raise" and x.shape[axis]:
        chosen = chosen % x.shape[axis] if mode == "wrap" else np.clip(chosen, 0, x.shape[axis] - 1)
    return x[(*[_ALL] * axis, chosen)].copy()


def _along(arr: Traced, indices: Any, axis: int) -> tuple[Any, ...]:
    if np.ndim(indices) != arr.ndim:
        raise BadValue("`indices` and `arr` must have the same number of dimensions", here())
    if indices.dtype.kind not in "iu":
        raise BadIndex("`indices` must be an integer array", here())
    own = normalize_axis_index(axis, arr.ndim)
    shapes = ([n if j == i else 1 for j in range(arr.ndim)] for i, n in enumerate(arr.shape))
    return tuple(indices if i == own else positions(shape, i) for i, shape in enumerate(shapes))


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    x = traced(arr) if axis is not None else np.ravel(traced(arr))
    return x[_along(x, indices, axis or 0)]


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    destination(arr)[_along(arr, indices, axis)] = values


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    x = destination(dst)
    np.copyto(np.empty((), x.dtype), src if type(src) in (int, float) else stand_in(traced(src), ()), casting)
    x[...] = src if where is True else np.where(where, traced(src, x.dtype), x)


@implements(np.ndarray.fill)
def fill(a: Traced, value: Any) -> None:
    a[...] = value


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    bins = traced(x)
    np.bincount(stand_in(bins, [1] * bins.ndim), minlength=min(minlength, 1))
    if is_traced(x):
        if not minlength:
            refuse("the length of numpy.bincount's result depends on the values; pass minlength")
        message = "under tilery.jit, numpy.bincount needs values from 0 to minlength - 1"
        current_tape().require(((bins >= 0) & (bins < minlength)).value, BadValue, message)
    if weights is not None and np.shape(weights) != bins.shape:
        raise BadValue("The weights and list don't have the same length.", here())
    length = minlength if is_traced(x) else len(np.bincount(x, minlength=minlength))
    terms = traced(1, np.intp) if weights is None else traced(weights, np.float64)
    totals = stretched(traced(0, terms.dtype), [length])
    return emit(_scattered, [totals, terms, cast(bins, np.intp)], (0,), operator.add)


@implements(np.delete)
def delete(arr: Traced, obj: Any, axis: int | None = None) -> Any:
    if holds_traced(obj):
        refuse("the length of numpy.delete's result depends on the positions; give them as Python's integers")
    length = arr.size if axis is None else arr.shape[normalize_axis_index(axis, arr.ndim)]
    return take(arr, np.delete(np.arange(length), obj), axis)


@implements(np.unravel_index)
def unravel_index(indices: Traced, shape: Any) -> tuple[Any, ...]:
    sizes = np.broadcast_to(0, shape).shape
    np.unravel_index(stand_in(indices, ()), [2])
    rest, parts = cast(indices, np.intp), []
    current_tape().require(
        ((rest >= 0) & (rest < math.prod(sizes))).value, BadValue, "an index is out of bounds"
    )
    for size in reversed(sizes):
        rest, part = divmod(rest, size)
        parts.append(part)
    return tuple(reversed(parts))
