"""Constants, ranges, and what is made from a shape."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tilery.frontends import tensors as t
from tilery.frontends.onnx.broadcasting import as_scalar
from tilery.frontends.onnx.contents import element_of
from tilery.frontends.onnx.files import dtype_for
from tilery.frontends.onnx.operands import require, scalar, size, sizes
from tilery.frontends.onnx.table import Value, lowers
from tilery.frontends.tensors import Tensor
from tilery.ir import Error


@lowers("Constant")
def constant(
    value: Value = None,
    sparse_value: Value = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Value:
    for listed, dtype in (
        (value_float, t.F32),
        (value_floats, t.F32),
        (value_int, t.I64),
        (value_ints, t.I64),
    ):
        if listed is not None:
            return t.constant(np.array(listed, dtype))
    if not isinstance(held := sparse_value if value is None else value, Tensor | np.ndarray):
        raise Error("it has no value")
    return held


@lowers("ConstantOfShape")
def constant_of_shape(shape: Tensor, value: Value = None) -> Tensor:
    if isinstance(value, np.ndarray):
        raise Error(f"values of type {value.dtype} are not supported")
    return t.broadcast_to(scalar(value) if isinstance(value, Tensor) else scalar(0, t.F32), sizes(shape))


@lowers("Shape")
def shape_of(x: Tensor, start: int = 0, end: int | None = None) -> Tensor:
    listed = [as_scalar(each) for each in x.shape[start:end]]
    return t.stack(listed, 0) if listed else t.full([0], 0, t.I64)


@lowers("Size")
def size_of(x: Tensor) -> Tensor:
    return as_scalar(t.volume(x.shape))


@lowers("Range")
def range_of(start: Tensor, limit: Tensor, delta: Tensor, stash_type: int = 1) -> Tensor:
    is_float = t.is_float(start.dtype)
    first, end, step = (scalar(each, t.F64 if is_float else t.I64) for each in (start, limit, delta))
    require(t.not_equal(step, 0), "the step of a range is 0")
    count = t.ceil((end - first) / step).cast(t.I64) if is_float else -t.floor_divide(first - end, step)
    steps = t.arange(size(t.maximum(count, 0), may_be_negative=False)).cast(first.dtype)
    is_plain = element_of(first) == 0 and element_of(step) == 1
    return (steps if is_plain else first + steps * step).cast(start.dtype)


@lowers("EyeLike")
def eye_like(x: Tensor, k: int, dtype: int | None = None) -> Tensor:
    return t.equal(t.iota(x.shape, 0) + k, t.iota(x.shape, 1)).cast(dtype_for(dtype) if dtype else x.dtype)


@lowers("Trilu")
def triangle(x: Tensor, k: Tensor | None = None, *, upper: int) -> Tensor:
    distance, diagonal = t.iota(x.shape, -1) - t.iota(x.shape, -2), scalar(0 if k is None else k)
    return t.where(distance >= diagonal if upper else distance <= diagonal, x, 0)


@lowers("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, axis: int) -> Tensor:
    count = size(scalar(depth, t.I64), may_be_negative=False)
    is_hot = t.equal(t.expand_dims(t.wrap_negative(indices, count), -1), t.arange(count))
    off, on = (t.select(values, 0, i) for i in (0, 1))
    return t.move_axis(t.where(is_hot, on, off), -1, axis)
