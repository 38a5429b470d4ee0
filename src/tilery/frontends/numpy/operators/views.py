"""Other arrangements of the same elements, which share assignments with their source as NumPy's do."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from tilery.affine import invert_permutation
from tilery.frontends import tensors as t
from tilery.frontends.numpy.array import FUNCTIONS, Layout, Traced, View, implements, refuse, stand_in, traced
from tilery.frontends.numpy.tape import Sizes

# NumPy writes these in terms of others.
for _function in (
    np.moveaxis,
    np.rollaxis,
    np.flip,
    np.split,
    np.array_split,
    np.hsplit,
    np.vsplit,
    np.dsplit,
):
    FUNCTIONS[_function] = _function.__wrapped__

FUNCTIONS.update({np.shape: lambda a: a.shape, np.ndim: lambda a: a.ndim})


@implements(np.size)
def size(a: Traced, axis: Any = None) -> int:
    return np.size(stand_in(a), axis)


def _untransposed(whole: t.Tensor, part: t.Tensor, order: Sequence[int]) -> t.Tensor:
    return t.transpose(part, invert_permutation(order))


@implements(np.transpose)
def transpose(a: Any, axes: Any = None) -> Traced:
    x = traced(a)
    order = tuple(reversed(range(x.ndim))) if axes is None else normalize_axis_tuple(axes, x.ndim)
    is_same = order == tuple(range(x.ndim))
    return x if is_same else x.viewed(View(t.transpose, _untransposed, (order,)), Layout.UNKNOWN)


@implements(np.ndarray.transpose)
def transpose_method(a: Traced, *axes: Any) -> Traced:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.swapaxes)
def swapaxes(a: Traced, axis1: int, axis2: int) -> Traced:
    order = list(range(a.ndim))
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    order[first], order[second] = second, first
    return transpose(a, order)


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Traced) -> Traced:
    return swapaxes(x, -1, -2)


def _unreshaped(whole: t.Tensor, part: t.Tensor, shape: object) -> t.Tensor:
    return t.reshape(part, whole.shape)


def _reshaped(x: Traced, shape: Sequence[int], *, is_surely_view: bool) -> Traced:
    is_view = is_surely_view or x.layout == Layout.DENSE
    layout = x.layout if is_view else Layout.ORDERED if x.layout else Layout.UNKNOWN
    return x.viewed(View(t.reshape, _unreshaped, (Sizes(shape),), not is_view), layout)


@implements(np.reshape)
def reshape(a: Any, shape: Any, order: str = "C") -> Traced:
    x = traced(a)
    new = stand_in(x).reshape(shape).shape
    if order == "F":
        return transpose(reshape(transpose(x), new[::-1]))
    if order != "C":
        refuse(f"tilery.jit reshapes in the orders 'C' and 'F', but not in {order!r}")
    keeps_axes = [n for n in new if n != 1] == [n for n in x.shape if n != 1]
    return _reshaped(x, new, is_surely_view=keeps_axes)


@implements(np.ndarray.reshape)
def reshape_method(a: Traced, *shape: Any, order: str = "C") -> Traced:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order)


@implements(np.ravel)
def ravel(a: Any, order: str = "C") -> Traced:
    x = traced(a)
    return _reshaped(x, [x.size], is_surely_view=False) if order == "C" else ravel(reshape(x, -1, order))


@implements(np.squeeze)
def squeeze(a: Traced, axis: Any = None) -> Traced:
    return reshape(a, np.squeeze(stand_in(a), axis).shape)


@implements(np.expand_dims)
def expand_dims(a: Traced, axis: Any) -> Traced:
    return reshape(a, np.expand_dims(stand_in(a), axis).shape)


def _at_least(function: Any) -> None:
    def row(*arys: Any) -> Any:
        results = tuple(reshape(x, function(stand_in(x)).shape) for x in map(traced, arys))
        return results[0] if len(results) == 1 else results

    FUNCTIONS[function] = row


for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    _at_least(_function)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Traced:
    x = traced(array)
    new = np.broadcast_to(stand_in(x), shape).shape
    return x.viewed(View(t.broadcast_to, None, (Sizes(new),)), Layout.UNKNOWN)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Traced, ...]:
    arrays = list(map(traced, args))
    shape = np.broadcast_shapes(*(x.shape for x in arrays))
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in arrays)


@implements(getattr(np, "unstack", None))  # since NumPy 2.1
def unstack(x: Traced, *, axis: int = 0) -> tuple[Traced, ...]:
    return tuple(np.moveaxis(x, axis, 0))


@implements(np.fliplr)
def fliplr(m: Traced) -> Any:
    return np.flip(m, 1)


@implements(np.flipud)
def flipud(m: Traced) -> Any:
    return np.flip(m, 0)


@implements(np.rot90)
def rot90(m: Traced, k: int = 1, axes: Any = (0, 1)) -> Any:
    first, second = normalize_axis_tuple(axes, m.ndim)
    for _ in range(operator.index(k) % 4):
        m = swapaxes(np.flip(m, second), first, second)
    return m


def _diagonal(x: t.Tensor) -> t.Tensor:
    return t.reindex(x, x.shape[:-1], lambda *at: [*at, at[-1]])


@implements(np.diagonal)
def diagonal(a: Traced, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Traced:
    length = np.diagonal(stand_in(a), offset, axis1, axis2).shape[-1]
    row, column = max(-offset, 0), max(offset, 0)
    square = np.moveaxis(a, (axis1, axis2), (-2, -1))[..., row : row + length, column : column + length]
    return square.viewed(View(_diagonal, None, ()), Layout.UNKNOWN)


def _windows(x: t.Tensor, shape: Sequence[t.Size], axes: Sequence[int]) -> t.Tensor:
    def subscripts(*at: Any) -> list[Any]:
        taps = list(zip(axes, at[x.rank :]))
        return [sum((tap for along, tap in taps if along == axis), at[axis]) for axis in range(x.rank)]

    return t.reindex(x, shape, subscripts)


@implements(sliding_window_view)
def sliding_windows(x: Traced, window_shape: Any, axis: Any = None) -> Traced:
    shape = sliding_window_view(stand_in(x), window_shape, axis).shape
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim, allow_duplicate=True)
    return x.viewed(View(_windows, None, (Sizes(shape), axes)), Layout.UNKNOWN)
