"""New arrays: blank ones, copies and conversions. Also the questions that need only a dtype."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilery.frontends import tensors as t
from tilery.frontends.numpy.array import (
    FUNCTIONS,
    Layout,
    Traced,
    View,
    cast,
    emit,
    implements,
    is_traced,
    promoted,
    refuse,
    stand_in,
    stretched,
    traced,
)
from tilery.frontends.numpy.operators.views import reshape
from tilery.frontends.numpy.tape import Sizes


def _ask_numpy(function: Any) -> None:
    FUNCTIONS[function] = lambda *args, **kwargs: function(
        *(stand_in(x) if is_traced(x) else x for x in args), **kwargs
    )


for _function in (np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj, np.common_type):
    _ask_numpy(_function)


def _layout(order: Any, prototype: Traced | None = None) -> Layout:
    follows_c = order in ("K", "A") and prototype is not None and prototype.layout
    return Layout.DENSE if order == "C" or follows_c else Layout.UNKNOWN


@implements(np.copy)
def copy(a: Any, order: Any = "K") -> Traced:
    x = traced(a)
    return Traced(x.value, Layout.DENSE if x.ndim < 2 else _layout(order, x))


@implements(np.ndarray.copy)
def copy_method(a: Traced, order: Any = "C") -> Traced:
    return a if a.is_scalar else copy(a, order)


@implements(np.ndarray.flatten)
def flatten(a: Traced, order: str = "C") -> Traced:
    return copy(reshape(a, -1, order))


@implements(np.astype, np.ndarray.astype)
def astype(x: Traced, dtype: Any, order: Any = "K", casting: Any = "unsafe", copy: bool = True) -> Traced:
    stand_in(x, ()).astype(dtype, order, casting)
    if x.is_scalar or (x.dtype == np.dtype(dtype) and not copy and order == "K"):
        return cast(x, dtype)
    return Traced(cast(x, dtype).value, _layout(order, x))


@implements(np.ndarray.view)
def view(a: Traced, dtype: Any = None) -> Any:
    if dtype is not None and np.dtype(dtype) != a.dtype:
        if np.dtype(dtype).itemsize != a.itemsize or t.BOOL in (a.dtype, np.dtype(dtype)):
            refuse("tilery.jit views an array only as numbers of the same width")
        return a.viewed(View(t.bitcast, _bits_written, (np.dtype(dtype),)), a.layout)
    return a[...]


def _bits_written(whole: t.Tensor, part: t.Tensor, dtype: t.DType) -> t.Tensor:
    return t.bitcast(part, whole.dtype)


@implements(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None) -> Traced:
    return array(a, dtype, copy=copy, order=order or "K")


@implements(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: Any = None) -> Traced:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.array)
def array(object: Any, dtype: Any = None, *, copy: Any = True, order: Any = "K", ndmin: int = 0) -> Traced:
    x = traced(object, dtype)
    if copy or x.is_scalar or x is not object:
        x = Traced(x.value, _layout(order, x))
    elif order != "K" and not (order == "C" and x.layout == Layout.DENSE):
        x = x.viewed(View(_same, _replaced, (), may_be_copy=True), _layout(order, x))
    return reshape(x, (1,) * (ndmin - x.ndim) + x.shape) if ndmin > x.ndim else x


def _same(whole: t.Tensor) -> t.Tensor:
    return whole


def _replaced(whole: t.Tensor, part: t.Tensor) -> t.Tensor:
    return part


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Traced:
    filler = traced(fill_value if is_traced(fill_value) else np.full(np.shape(fill_value), fill_value, dtype))
    filler = filler if dtype is None else cast(filler, dtype)
    return Traced(stretched(filler, np.broadcast_to(0, shape).shape).value, _layout(order))


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None
) -> Traced:
    x = traced(a)
    own = "C" if _layout(order, x) else "F"
    return full(x.shape if shape is None else shape, fill_value, x.dtype if dtype is None else dtype, own)


def _blank(value: int, plain: Any, like: Any) -> None:
    FUNCTIONS[plain] = lambda shape, dtype=None, order="C": full(shape, value, np.dtype(dtype), order)
    FUNCTIONS[like] = lambda a, *args, **kwargs: full_like(a, value, *args, **kwargs)


_blank(0, np.zeros, np.zeros_like)
_blank(0, np.empty, np.empty_like)
_blank(1, np.ones, np.ones_like)


def positions(shape: Sequence[int], axis: int = 0) -> Traced:
    """Each element's own, along the axis."""
    return emit(t.iota, [], Sizes(shape), axis)


def _above_diagonal(m: Traced) -> Any:
    shape = m.shape[-2:] if m.ndim > 1 else m.shape * 2
    return positions(shape, 1) - positions(shape, 0)


@implements(np.tril)
def tril(m: Traced, k: int = 0) -> Any:
    return np.where(_above_diagonal(m) <= k, m, m.dtype.type(0))


@implements(np.triu)
def triu(m: Traced, k: int = 0) -> Any:
    return np.where(_above_diagonal(m) >= k, m, m.dtype.type(0))


@implements(np.diag)
def diag(v: Traced, k: int = 0) -> Any:
    if v.ndim != 1:
        np.diag(stand_in(v))
        return np.diagonal(v, k)
    row = np.pad(v, (max(k, 0), max(-k, 0)))
    return np.where(_above_diagonal(row) == k, row, v.dtype.type(0))


@implements(np.fill_diagonal)
def fill_diagonal(a: Traced, val: Any) -> None:
    if a.ndim != 2 or np.ndim(val):
        refuse("tilery.jit's numpy.fill_diagonal takes only a matrix and one value")
    a[...] = np.where(_above_diagonal(a) == 0, traced(val, a.dtype), a)


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: Any = "xy") -> Any:
    arrays = list(map(traced, xi))
    shapes = np.meshgrid(*map(stand_in, arrays), copy=False, sparse=True, indexing=indexing)
    grids = [reshape(x, each.shape) for x, each in zip(arrays, shapes)]
    return tuple(x.copy() if copy else x for x in (grids if sparse else np.broadcast_arrays(*grids)))


@implements(np.linspace)
def linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, dtype: Any = None) -> Any:
    low, high = promoted(start, stop, 1.0)[:2]
    (count,) = np.linspace(0, 1, num).shape
    steps = cast(positions([count, *[1] * max(low.ndim, high.ndim)]), low.dtype)
    points = low + steps * ((high - low) / max(count - bool(endpoint), 1))
    if endpoint and count > 1:
        points[-1] = high
    if dtype is None:
        return points
    return cast(np.floor(points) if np.dtype(dtype).kind in "iu" else points, dtype)
