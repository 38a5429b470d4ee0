"""Reductions, running totals and positions of extremes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tilery.frontends import tensors as t
from tilery.frontends.onnx.broadcasting import as_scalar
from tilery.frontends.onnx.operands import Integers, for_axes, is_absent, require, scalar, size
from tilery.frontends.onnx.precision import narrowed, widened
from tilery.frontends.onnx.table import lowers
from tilery.frontends.tensors import Tensor

Reducer = Callable[[Tensor, list[int]], Tensor]


def _as_float(x: Tensor) -> Tensor:
    return x if t.is_float(x.dtype) else x.cast(t.F64)


def _log_sum_exp(x: Tensor, axes: list[int]) -> Tensor:
    top = t.reduce_max(_as_float(x), axes, keepdims=True)
    top = t.where(t.isfinite(top), top, 0)
    return t.log(t.reduce_sum(t.exp(_as_float(x) - top), axes)) + t.squeeze(top, *axes)


_REDUCERS: dict[str, Reducer] = {
    "ReduceL1": lambda x, axes: t.reduce_sum(t.absolute(x), axes),
    "ReduceL2": lambda x, axes: t.sqrt(t.reduce_sum(_as_float(x) * _as_float(x), axes)),
    "ReduceLogSum": lambda x, axes: t.log(t.reduce_sum(_as_float(x), axes)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": t.reduce_max,
    "ReduceMean": lambda x, axes: t.mean(_as_float(x), axes),
    "ReduceMin": t.reduce_min,
    "ReduceProd": t.reduce_product,
    "ReduceSum": t.reduce_sum,
    "ReduceSumSquare": lambda x, axes: t.reduce_sum(x * x, axes),
}


def _reduce(
    reducer: Reducer, x: Tensor, axes: Integers | None = None, *, keepdims: int, noop_with_empty_axes: int = 0
) -> Tensor:
    def reduced(over: list[int]) -> Tensor:
        result = reducer(widened(x), over)
        return narrowed(t.expand_dims(result, *over) if keepdims else result, x.dtype)

    if axes is None or is_absent(axes):
        return reduced([] if noop_with_empty_axes else list(range(x.rank)))
    return for_axes(axes, x.rank, reduced)


for _name, _reducer in _REDUCERS.items():
    lowers(_name)(partial(_reduce, _reducer))


def _position_of_extreme(
    is_max: bool, x: Tensor, axis: int, keepdims: int, select_last_index: int = 0
) -> Tensor:
    require(as_scalar(x.shape[axis]) > 0, "an empty axis has no greatest or least element")
    places = -t.iota(x.shape, axis) if select_last_index else t.iota(x.shape, axis)
    _, position = t.extreme_with_position(x, places, axis, is_max=is_max, keepdims=bool(keepdims))
    return -position if select_last_index else position


lowers("ArgMax")(partial(_position_of_extreme, True))
lowers("ArgMin")(partial(_position_of_extreme, False))


@lowers("Hardmax")
def hardmax(x: Tensor, axis: int, opset: int) -> Tensor:
    rows = t.reshape(x, [*x.shape[:axis], t.volume(x.shape[axis:])]) if opset < 13 else x
    along = -1 if opset < 13 else axis
    is_top = t.equal(t.iota(rows.shape, along), t.argmax(rows, along, keepdims=True)[1])
    return t.reshape(is_top.cast(x.dtype), x.shape)


@lowers("TopK")
def top_k(x: Tensor, k: Tensor | int, axis: int, largest: int = 1, sorted: int = 1) -> list[Tensor]:
    count = size(scalar(k), may_be_negative=False)
    require(as_scalar(count) <= x.shape[axis], "k is larger than the axis")
    return list(t.top_k(x, count, axis, bool(largest)))


def _running(
    scan: Callable[[Tensor, int], Tensor], start: int, x: Tensor, axis: Tensor, exclusive: int, reverse: int
) -> Tensor:
    def along(axes: list[int]) -> Tensor:
        totals = scan(t.flip(x, axes) if reverse else x, axes[0])
        if exclusive:
            moved = t.pad(totals, [(1, 0) if each in axes else (0, 0) for each in range(x.rank)], start)
            totals = t.extract_slice(moved, [0] * x.rank, x.shape)
        return t.flip(totals, axes) if reverse else totals

    return for_axes(scalar(axis), x.rank, along)


lowers("CumSum")(partial(_running, t.cumsum, 0))
lowers("CumProd")(partial(_running, t.cumprod, 1))
