"""Reductions and running totals. NumPy checks each call and gives its dtype, on an array of one element."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tilery.frontends import tensors as t
from tilery.frontends.numpy.array import (
    FUNCTIONS,
    Traced,
    cast,
    current_tape,
    emit,
    emit_all,
    implements,
    lacking,
    stand_in,
    stretched,
    traced,
)
from tilery.frontends.numpy.errors import BadDivision, BadType, BadValue, here
from tilery.frontends.numpy.operators.ufuncs import formula_of

_NONE: Any = np._NoValue

_IDENTITIES: dict[np.ufunc, Callable[[t.DType], Any]] = {
    **dict.fromkeys((np.add, np.logical_or, np.logical_xor, np.bitwise_or, np.bitwise_xor), lambda _: 0),
    **dict.fromkeys((np.multiply, np.logical_and), lambda _: 1),
    **dict.fromkeys((np.fmax, np.fmin), lambda dtype: math.nan),
    np.bitwise_and: lambda dtype: -1 if dtype.kind == "i" else t.highest(dtype),
    np.logaddexp: t.lowest,
    np.maximum: t.lowest,
    np.minimum: t.highest,
}


def _tiny(x: Traced) -> Any:
    return stand_in(x, [min(size, 1) for size in x.shape])


def _axes(x: Traced, axis: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None or not x.ndim else normalize_axis_tuple(axis, x.ndim)


def _associative(ufunc: np.ufunc, dtype: t.DType) -> np.ufunc:
    if ufunc not in _IDENTITIES:
        lacking(f"reductions by numpy.{ufunc.__name__}")
    return ufunc if t.is_float(dtype) else {np.fmax: np.maximum, np.fmin: np.minimum}.get(ufunc, ufunc)


def _folded(x: t.Tensor, formula: Any, identity: Any, axes: tuple[int, ...], keepdims: bool) -> t.Tensor:
    wide = x.cast(t.accumulation_dtype(x.dtype))
    start = t.as_tensor(identity(x.dtype), wide.dtype)
    return t.reduce([wide], axes, [start], lambda a, b: [formula(a, b)], keepdims=keepdims)[0].cast(x.dtype)


@implements(np.ufunc.reduce)
def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    keepdims: Any = False,
    initial: Any = _NONE,
    where: Any = True,
) -> Any:
    x = traced(array)
    given = {} if initial is _NONE else {"initial": 0}
    mask = None if where is True else stretched(traced(where), x.shape)
    dtype = ufunc.reduce(_tiny(x), axis, dtype, where=True if mask is None else _tiny(mask), **given).dtype
    ufunc = _associative(ufunc, dtype)
    identity, terms = _IDENTITIES[ufunc], cast(x, dtype)
    if mask is not None:
        terms = emit(t.where, [mask, terms, traced(identity(dtype), dtype)])
    total = emit(_folded, [terms], formula_of(ufunc), identity, _axes(x, axis), bool(keepdims))
    return total if initial is _NONE or initial is None else ufunc(total, traced(initial, dtype))


def _with_dtype(
    ufunc: np.ufunc, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, **others: Any
) -> Any:
    return reduce(ufunc, a, axis, dtype, keepdims, **others)


def _without_dtype(ufunc: np.ufunc, a: Any, axis: Any = None, *, keepdims: Any = False, **others: Any) -> Any:
    return reduce(ufunc, a, axis, bool if ufunc.__name__.startswith("logical") else None, keepdims, **others)


FUNCTIONS.update({np.sum: partial(_with_dtype, np.add), np.prod: partial(_with_dtype, np.multiply)})
for _ufunc, _functions in {
    np.maximum: (np.max, np.amax),
    np.minimum: (np.min, np.amin),
    np.fmax: (np.nanmax,),
    np.fmin: (np.nanmin,),
    np.logical_or: (np.any,),
    np.logical_and: (np.all,),
}.items():
    implements(*_functions)(partial(_without_dtype, _ufunc))


def _count(x: Traced, axis: Any, keepdims: Any, where: Any) -> Any:
    if where is True:
        return math.prod(x.shape[each] for each in _axes(x, axis))
    return np.sum(stretched(traced(where), x.shape), axis, keepdims=keepdims)


def _per(total: Traced, count: Any) -> Any:
    return cast(total / (traced(count, total.dtype) if t.is_float(total.dtype) else count), total.dtype)


@implements(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True) -> Any:
    x = traced(a)
    result = np.mean(stand_in(x, [1] * x.ndim), axis, dtype).dtype
    total = reduce(np.add, x, axis, t.accumulation_dtype(result), keepdims, where=where)
    return cast(_per(total, _count(x, axis, keepdims, where)), result)


@implements(np.var)
def var(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: Any = False, where: Any = True
) -> Any:
    x = traced(a)
    result = np.var(stand_in(x, [1] * x.ndim), axis, dtype).dtype
    wide = t.accumulation_dtype(result)
    distances = x - mean(x, axis, wide, keepdims=True, where=where)
    total = reduce(np.add, distances * distances, axis, wide, keepdims, where=where)
    return cast(_per(total, np.maximum(_count(x, axis, keepdims, where) - ddof, 0)), result)


@implements(np.std)
def std(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    variance = var(a, axis, dtype, **options)
    return cast(np.sqrt(variance), variance.dtype)


def _skipping_nans(function: Callable[..., Any]) -> Callable[..., Any]:
    def row(a: Traced, *args: Any, where: Any = True, **options: Any) -> Any:
        return function(a, *args, where=~np.isnan(a) & where, **options)

    return row


for _name in ("sum", "prod", "mean", "var", "std"):
    FUNCTIONS[getattr(np, f"nan{_name}")] = _skipping_nans(getattr(np, _name))


def _extreme_position(is_max: bool, a: Traced, axis: Any = None, *, keepdims: Any = False) -> Any:
    np.argmax(_tiny(a), axis)
    if axis is None or not a.ndim:
        position = _extreme_position(is_max, np.ravel(a), 0)
        return position.reshape([1] * a.ndim) if keepdims and a.ndim else position
    return emit_all(t.argmax if is_max else t.argmin, [a], int(axis), bool(keepdims))[1]


FUNCTIONS.update({np.argmax: partial(_extreme_position, True), np.argmin: partial(_extreme_position, False)})


@implements(np.ptp)
def ptp(a: Traced, axis: Any = None, *, keepdims: Any = False) -> Any:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Traced, axis: Any = None, *, keepdims: Any = False) -> Any:
    return reduce(np.add, cast(a, bool), axis, np.intp, keepdims)


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    x, w = traced(a), traced(weights)
    if w.shape != x.shape:
        if axis is None:
            raise BadType("Axis must be specified when shapes of a and weights differ.", here())
        axes = _axes(x, axis)
        if w.shape != tuple(x.shape[each] for each in axes):
            raise BadValue(
                "Shape of weights must be consistent with shape of a along specified axis.", here()
            )
        w = w.transpose(np.argsort(axes)).reshape([n if i in axes else 1 for i, n in enumerate(x.shape)])
    dtype = np.result_type(x.dtype, w.dtype, *([] if t.is_float(x.dtype) else [np.float64]))
    scale = w.sum(axis, dtype, keepdims=keepdims)
    current_tape().require((scale != 0).value, BadDivision, "Weights sum to zero, can't be normalized")
    return np.multiply(x, w, dtype=dtype).sum(axis, keepdims=keepdims) / scale


def _extreme(sizes: Traced, ord: Any, axes: tuple[int, ...], keepdims: Any) -> Any:
    return sizes.max(axes, keepdims=keepdims, initial=0) if ord > 0 else sizes.min(axes, keepdims=keepdims)


@implements(np.linalg.norm)
def norm(x: Traced, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    sizes = abs(x if t.is_float(x.dtype) else cast(x, np.float64))
    axes = _axes(x, axis)
    if len(axes) == 2 and ord in (2, -2, "nuc"):
        lacking("norms that need singular values")
    np.linalg.norm(stand_in(x, [1] * x.ndim), ord, axis)
    if ord in (None, 2, "fro", "f"):
        return np.sqrt(np.sum(sizes * sizes, axes, keepdims=keepdims))
    if len(axes) == 2:
        sums = sizes.sum(axes[0] if abs(ord) == 1 else axes[1], keepdims=True)
        return _extreme(sums, ord, axes, keepdims)
    if abs(ord) == math.inf:
        return _extreme(sizes, ord, axes, keepdims)
    if ord == 0:
        return np.sum(sizes != 0, axes, sizes.dtype, keepdims=keepdims)
    return np.sum(sizes ** float(ord), axes, keepdims=keepdims) ** (1 / float(ord))


@implements(np.trace)
def trace(a: Traced, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.diagonal(a, offset, axis1, axis2).sum(-1, dtype)


@implements(np.ufunc.accumulate)
def accumulate(ufunc: np.ufunc, array: Any, axis: int = 0, dtype: Any = None) -> Traced:
    x = traced(array)
    dtype = ufunc.accumulate(_tiny(x), axis, dtype).dtype
    formula = formula_of(_associative(ufunc, dtype))
    return emit(t.scan, [cast(x, dtype)], normalize_axis_index(axis, x.ndim), formula)


def _running(ufunc: np.ufunc, a: Traced, axis: int | None = None, dtype: Any = None) -> Traced:
    return accumulate(ufunc, np.ravel(a) if axis is None or not a.ndim else a, axis or 0, dtype)


FUNCTIONS.update({np.cumsum: partial(_running, np.add), np.cumprod: partial(_running, np.multiply)})
