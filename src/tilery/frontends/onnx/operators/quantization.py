"""Quantized values, and the operators that compute on them."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.arrays.dtypes import Array
from tilery.frontends import tensors as t
from tilery.frontends.onnx.broadcasting import aligned_batches, along, fitted, take_along_axes
from tilery.frontends.onnx.contents import constant_array
from tilery.frontends.onnx.files import dtype_for
from tilery.frontends.onnx.operands import is_all, scalar
from tilery.frontends.onnx.operators.normalization import per_channel
from tilery.frontends.onnx.operators.windows import WINDOW_ATTRIBUTES, convolved
from tilery.frontends.onnx.precision import widened
from tilery.frontends.onnx.table import lowers
from tilery.frontends.tensors import Tensor
from tilery.ir import Error


def spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point, for the whole tensor, for each place along the axis, or for each block."""
    if t.volume(parameter.shape) == 1:
        return scalar(parameter)
    axis = t.normalized_axis(axis, x.rank)
    if block_size:
        return fitted(take_along_axes(parameter, {axis: t.arange(x.shape[axis]) / block_size}), x.shape)
    if parameter.rank != 1:
        raise Error(f"without blocks, a scale or a zero point can't have the shape {list(parameter.shape)}")
    return fitted(along(parameter, axis, x.rank), x.shape)


def rounded(x: Tensor, zero: Tensor) -> Tensor:
    """To the nearest value of the zero point's type. NaN gives the lowest."""
    shifted = t.round_to_even(x) + zero.cast(x.dtype)
    return t.fmin(t.fmax(shifted, t.lowest(zero.dtype)), t.highest(zero.dtype)).cast(zero.dtype)


@lowers("QuantizeLinear")
@lowers("QuantizeLinear", domain="com.microsoft")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
) -> Tensor:
    zero = scalar(0, dtype_for(output_dtype) if output_dtype else t.U8) if zero is None else zero
    dtype = dtype_for(precision) if precision else scale.dtype if t.is_float(scale.dtype) else t.F64
    quotient = x.cast(dtype) / spread(scale, x, axis, block_size).cast(dtype)
    return rounded(widened(quotient), spread(zero, x, axis, block_size))


def _as_tensor(x: Tensor | Array) -> Tensor:
    """Constants of 8 bits or fewer, of the types that the builder lacks, in a type that holds them."""
    if isinstance(x, Tensor):
        return x
    if x.dtype.itemsize != 1:
        raise Error(f"values of type {x.dtype} are not supported")
    return t.constant(x.astype(t.I8 if "int" in x.dtype.name else t.F32))


@lowers("DequantizeLinear", takes=(np.ndarray,))
@lowers("DequantizeLinear", domain="com.microsoft", takes=(np.ndarray,))
def dequantize(
    x: Tensor | Array,
    scale: Tensor | Array,
    zero: Tensor | Array | None = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    x, scale = _as_tensor(x), _as_tensor(scale)
    dtype = dtype_for(output_dtype) if output_dtype else scale.dtype
    if (weights := _dequantized_weights(x, scale, zero, axis, block_size, dtype)) is not None:
        return t.constant(weights)
    wide = t.accumulation_dtype(dtype)
    steps = x.cast(wide)
    if zero is not None:
        steps = steps - spread(_as_tensor(zero), x, axis, block_size).cast(wide)
    return (steps * spread(scale, x, axis, block_size).cast(wide)).cast(dtype)


def _dequantized_weights(
    x: Tensor, scale: Tensor, zero: Tensor | Array | None, axis: int, block_size: int, dtype: t.DType
) -> Array | None:
    """The compiler would leave constants that grow to every call, and not pack them."""
    if (steps := constant_array(x)) is None:
        return None

    def laid_out(parameter: Tensor) -> Array | None:
        array = constant_array(parameter)
        if array is None or array.size == 1:
            return None if array is None else array.reshape(()).astype(np.float32)
        if block_size:
            return array.take(np.arange(steps.shape[axis]) // block_size, axis).astype(np.float32)
        return array.reshape(-1, *[1] * (x.rank - 1 - axis % x.rank)).astype(np.float32)

    factor, offset = laid_out(scale), np.float32(0) if zero is None else laid_out(_as_tensor(zero))
    if factor is None or offset is None:
        return None
    return np.asarray((steps.astype(np.float32) - offset) * factor).astype(dtype).reshape(steps.shape)


def _for_rows(parameter: Tensor) -> Tensor:
    if t.volume(parameter.shape) == 1:
        return scalar(parameter)
    return t.expand_dims(parameter, 1) if parameter.rank == 1 else parameter


def for_columns(parameter: Tensor) -> Tensor:
    return scalar(parameter) if t.volume(parameter.shape) == 1 else parameter


@lowers("MatMulInteger")
def integer_matmul(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    """The bytes are multiplied as they are, for the dot-product instructions, and the sums corrected."""
    a, b = aligned_batches(a, b)
    result = t.matmul(a, b, t.I32)
    is_matrix = a.rank > 1 and b.rank > 1
    if b_zero is not None and not is_all(b_zero, 0):
        result = result - t.reduce_sum(a.cast(t.I32), -1, b.rank > 1) * for_columns(b_zero).cast(t.I32)
    if a_zero is not None and not is_all(a_zero, 0):
        totals = t.reduce_sum(b.cast(t.I32), max(b.rank - 2, 0), is_matrix)
        if b_zero is not None:
            totals = totals - for_columns(b_zero).cast(t.I32) * a.shape[-1]
        result = result - _for_rows(a_zero).cast(t.I32) * totals
    return result


@lowers("QLinearMatMul")
def quantized_matmul(*operands: Tensor) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = operands
    factor = widened(_for_rows(a_scale)) * widened(for_columns(b_scale)) / widened(_for_rows(scale))
    return rounded(integer_matmul(a, b, a_zero, b_zero).cast(t.F32) * factor, _for_rows(zero))


@lowers("ConvInteger", attributes=WINDOW_ATTRIBUTES)
def integer_conv(
    x: Tensor,
    weights: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    *,
    group: int,
    **window: Any,
) -> Tensor:
    if w_zero is not None and not is_all(w_zero, 0):
        weights = weights.cast(t.I16) - spread(w_zero, weights, 0).cast(t.I16)
    if x_zero is None:
        return convolved(x, weights, group, window, t.I32)
    result = convolved(x, weights, group, window, t.I32, scalar(x_zero))
    totals = t.reduce_sum(weights.cast(t.I32), range(1, weights.rank))
    return result - per_channel(totals * scalar(x_zero, t.I32), result)


@lowers("QLinearConv", attributes=WINDOW_ATTRIBUTES)
def quantized_conv(*operands: Tensor, group: int, **window: Any) -> Tensor:
    x, x_scale, x_zero, weights, w_scale, w_zero, scale, zero, *bias = operands
    sums = integer_conv(x, weights, x_zero, w_zero, group=group, **window)
    if bias and bias[0] is not None:
        sums = sums + per_channel(bias[0], sums)
    factor = spread(scalar(x_scale) * w_scale / scalar(scale), sums, 1)
    return rounded(sums.cast(t.F32) * factor, scalar(zero))


@lowers("DynamicQuantizeLinear")
def quantize_dynamically(x: Tensor) -> list[Tensor]:
    """ONNX's body reads the tensor once more, and divides by zero if that is all it holds."""
    low, high = t.reduce(
        [x, x],
        None,
        [scalar(0, x.dtype)] * 2,
        lambda low, high, a, b: [t.minimum(low, a), t.maximum(high, b)],
    )
    scale = t.where(t.equal(low, high), 1, (high - low) / 255)
    zero = rounded(-low / scale, scalar(0, t.U8))
    return [rounded(x / scale, zero), scale, zero]
