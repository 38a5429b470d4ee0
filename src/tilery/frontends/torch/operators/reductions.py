"""Sums, extremes, statistics, norms and running totals."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from tilery.frontends import tensors as t
from tilery.frontends.torch.operators.arguments import (
    Dims,
    at_least_1d,
    constant_number,
    floating,
    reduced_axes,
    widened,
)
from tilery.frontends.torch.table import Expected, lowers

aten = torch.ops.aten


def _add_total_rows(reduce: Callable[..., t.Tensor], of_all: Any, along: Any) -> None:
    def row(out: Expected, x: t.Tensor, dims: Dims = None, keepdim: bool = False, _: Any = None) -> t.Tensor:
        return reduce(x.cast(out.dtype), reduced_axes(x, dims), keepdim)

    lowers(along)(row)
    lowers(of_all)(lambda out, x, _: row(out, x))


_add_total_rows(t.reduce_sum, aten.sum.default, aten.sum.dim_IntList)
_add_total_rows(t.reduce_product, aten.prod.default, aten.prod.dim_int)
_add_total_rows(t.mean, aten.mean.default, aten.mean.dim)


def _axes_with_elements(x: t.Tensor, dims: Dims) -> list[int]:
    """No elements have no extreme."""
    axes = reduced_axes(x, dims)
    count = t.count_of(x, axes)
    if not isinstance(count, int) or count == 0:
        t.require(t.as_tensor(count, t.I64) > 0, "expected a dimension that is not empty")
    return axes


@lowers(aten.amax, aten.max.default)
def greatest(x: t.Tensor, dims: Dims = None, keepdim: bool = False) -> t.Tensor:
    return t.reduce_max(x, _axes_with_elements(x, dims), keepdim)


@lowers(aten.amin, aten.min.default)
def least(x: t.Tensor, dims: Dims = None, keepdim: bool = False) -> t.Tensor:
    return t.reduce_min(x, _axes_with_elements(x, dims), keepdim)


def _extreme(find: Callable[..., Any], out: Expected, x: t.Tensor, axis: int | None) -> list[t.Tensor]:
    _axes_with_elements(x, axis)
    found = find(t.reshape(x, [t.volume(x.shape)]), 0) if axis is None else find(at_least_1d(x), axis)
    return [t.reshape(each, out.sizes) for each in found]


lowers(aten.max.dim)(lambda out, x, axis, _: _extreme(t.argmax, out[0], x, axis))
lowers(aten.min.dim)(lambda out, x, axis, _: _extreme(t.argmin, out[0], x, axis))
lowers(aten.argmax)(lambda out, x, axis, _: _extreme(t.argmax, out, x, axis)[1])
lowers(aten.argmin)(lambda out, x, axis, _: _extreme(t.argmin, out, x, axis)[1])


def _logical(reduce: Callable[..., t.Tensor], x: t.Tensor, dims: Dims = None, keepdim: bool = False) -> Any:
    return x.cast(t.BOOL) if dims == [] else reduce(x, reduced_axes(x, dims), keepdim)


lowers(aten.any)(partial(_logical, t.reduce_any))
lowers(aten.all)(partial(_logical, t.reduce_all))


@lowers(aten.hash_tensor)
def hash_tensor(x: t.Tensor, dims: Dims, keepdim: bool, _: int) -> t.Tensor:
    bits = t.bitcast(x.cast(t.F64), t.U64) if t.is_float(x.dtype) else x.cast(t.U64)
    axes, zero = _axes_with_elements(x, dims), t.as_tensor(0, t.U64)
    return t.reduce([bits], axes, [zero], lambda a, b: [a ^ b], keepdims=keepdim)[0]


@lowers(aten.var_mean.correction)
def variance_and_mean(x: t.Tensor, dims: Dims, correction: t.Operand | None, keepdim: bool) -> list[t.Tensor]:
    axes = reduced_axes(x, dims)
    mean, squares = t.moments(floating(x), axes, keepdim)
    count, lost = (
        t.as_tensor(n, t.F64) for n in (t.count_of(x, axes), 1 if correction is None else correction)
    )
    return [squares / t.maximum(count - lost, 0).cast(squares.dtype), mean]


@lowers(aten.std_mean.correction)
def deviation_and_mean(*arguments: Any) -> list[t.Tensor]:
    variance, mean = variance_and_mean(*arguments)
    return [t.sqrt(variance), mean]


lowers(aten.var.correction)(lambda *arguments: variance_and_mean(*arguments)[0])
lowers(aten.std.correction)(lambda *arguments: deviation_and_mean(*arguments)[0])


def norm(x: t.Tensor, order: float, axes: Dims, keepdim: bool = False) -> t.Tensor:
    size = t.absolute(x)
    if constant_number(order) in (math.inf, -math.inf):
        return (greatest if order > 0 else least)(size, axes, keepdim)
    if order in (0, 1):
        return t.reduce_sum(size if order else t.not_equal(x, 0).cast(x.dtype), axes, keepdim)
    if order == 2:
        return t.sqrt(t.reduce_sum(x * x, axes, keepdim))
    return t.power(t.reduce_sum(t.power(size, order), axes, keepdim), 1 / order)


@lowers(aten.linalg_vector_norm)
def vector_norm(out: Expected, x: t.Tensor, order: float, dims: Dims, keepdim: bool, _: Any) -> t.Tensor:
    return norm(floating(x.cast(out.dtype)), order, reduced_axes(x, dims), keepdim)


@lowers(aten.dist)
def distance(out: Expected, x: t.Tensor, y: t.Tensor, order: float) -> t.Tensor:
    return norm(floating(x.cast(out.dtype) - y.cast(out.dtype)), order, None)


@lowers(aten._cdist_forward)
def distances_between(x: t.Tensor, y: t.Tensor, order: float, _: int | None) -> t.Tensor:
    differences = floating(t.expand_dims(x, -2)) - floating(t.expand_dims(y, -3))
    return t.reduce_sum(differences, -1) if x.shape[-1] == 0 else norm(differences, order, -1)


@lowers(aten._pdist_forward)
def distances_within(out: Expected, x: t.Tensor, order: float) -> t.Tensor:
    square = [x.shape[0]] * 2
    pairs = t.true_positions(t.iota(square, 0) < t.iota(square, 1), out.sizes[0], 0)
    return t.gather(distances_between(x, x, order, None), [t.select(pairs, 1, side) for side in (0, 1)])


def _running(out: Expected, x: t.Tensor) -> t.Tensor:
    """Eager mode keeps a running total of f32 in f64."""
    return at_least_1d(x).cast(out.dtype).cast(t.F64 if out.dtype == t.F32 else out.dtype)


# These two keep their totals in f64 by themselves, with no wide copy.
lowers(aten.cumsum.default)(lambda out, x, axis, _: t.cumsum(at_least_1d(x).cast(out.dtype), axis))
lowers(aten.cumprod.default)(lambda out, x, axis, _: t.cumprod(at_least_1d(x).cast(out.dtype), axis))


@lowers(aten.logcumsumexp.default, aten._logcumsumexp)
def running_log_of_sum(out: Expected, x: t.Tensor, axis: int) -> t.Tensor:
    return t.scan(floating(_running(out, x)), axis, t.log_add_exp)


def _running_extreme(combine: Callable[..., t.Tensor], x: t.Tensor, axis: int) -> list[t.Tensor]:
    """Of equal elements, and of NaNs, the position is that of the last."""
    wide = widened(at_least_1d(x))
    best = t.scan(wide, axis, combine)
    candidates = t.where(t.equal(wide, best) | t.isnan(wide), t.iota(wide.shape, axis), 0)
    return [best, t.scan(candidates, axis, t.maximum)]


lowers(aten.cummax.default)(partial(_running_extreme, t.maximum))
lowers(aten.cummin.default)(partial(_running_extreme, t.minimum))
