"""The operators of the domain com.microsoft that ONNX Runtime's quantizers and simpler fusions write."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tilery.arrays.dtypes import Array
from tilery.frontends import tensors as t
from tilery.frontends.onnx.broadcasting import aligned, fitted
from tilery.frontends.onnx.contents import constant_array
from tilery.frontends.onnx.operands import scalar
from tilery.frontends.onnx.operators import elementwise, normalization, windows
from tilery.frontends.onnx.operators.products import matmul, transposed_if
from tilery.frontends.onnx.operators.quantization import (
    dequantize,
    for_columns,
    integer_matmul,
    quantize,
    quantize_dynamically,
)
from tilery.frontends.onnx.table import lowers
from tilery.frontends.tensors import Tensor
from tilery.ir import Error

extension = partial(lowers, domain="com.microsoft")


def _padded(inputs: Sequence[Any], count: int) -> list[Any]:
    """With None for the optional ones that are left off."""
    return [*inputs, *[None] * (count - len(inputs))]


def _plus(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + fitted(bias, x.shape)


def _requantized(x: Tensor, scale: Tensor, zero: Tensor | None, like: Tensor) -> Tensor:
    return quantize(x, scale, scalar(0, like.dtype) if zero is None else zero)


def _on_quantized(function: Callable[..., Tensor], *inputs: Any, **attributes: Any) -> Tensor:
    """The inputs are a tensor, its scale and its zero point, and then the result's scale and zero point."""
    x, x_scale, x_zero, scale, zero = _padded(inputs, 5)
    return _requantized(function(dequantize(x, x_scale, x_zero), **attributes), scale, zero, x)


def _on_two_quantized(function: Callable[..., Tensor], *inputs: Any) -> Tensor:
    operands = aligned(dequantize(*inputs[:3]), dequantize(*inputs[3:6]))
    return _requantized(function(*operands), inputs[6], _padded(inputs, 8)[7], inputs[0])


def _channels_first(
    function: Callable[..., Tensor], x: Tensor, channels_last: int = 0, **others: Any
) -> Tensor:
    if channels_last:
        return t.move_axis(function(t.move_axis(x, -1, 1), **others), 1, -1)
    return function(x, **others)


extension("QLinearAdd")(partial(_on_two_quantized, operator.add))
extension("QLinearMul")(partial(_on_two_quantized, operator.mul))
extension("QLinearSigmoid")(partial(_on_quantized, t.sigmoid))
extension("QLinearLeakyRelu", attributes=["alpha"])(
    partial(_on_quantized, elementwise.leaky_relu, alpha=0.01)
)
extension("QLinearGlobalAveragePool", attributes=["channels_last"])(
    partial(_on_quantized, partial(_channels_first, windows.global_average_pool))
)
extension(
    "QLinearAveragePool", attributes=["channels_last", "count_include_pad", *windows.WINDOW_ATTRIBUTES]
)(partial(_on_quantized, partial(_channels_first, windows.average_pool)))


@extension("QLinearSoftmax")
def quantized_softmax(*inputs: Tensor | None, opset: int, axis: int = -1) -> Tensor:
    return _on_quantized(partial(normalization.softmax, t.softmax), *inputs, axis=axis, opset=opset)


@extension("QLinearConcat")
def quantized_concat(scale: Tensor, zero: Tensor, *inputs: Any, axis: int) -> Tensor:
    parts = (dequantize(*inputs[first : first + 3]) for first in range(0, len(inputs), 3))
    return t.concatenate([quantize(each, scale, zero) for each in parts], axis)


@extension("QLinearWhere")
def quantized_where(condition: Tensor, *inputs: Tensor) -> Tensor:
    return _on_two_quantized(partial(elementwise.where, condition), *inputs)


@extension("QGemm")
def quantized_gemm(*inputs: Any, alpha: float = 1, transA: int = 0, transB: int = 0) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, bias, scale, zero = _padded(inputs, 9)
    sums = _plus(integer_matmul(transposed_if(transA, a), transposed_if(transB, b), a_zero, b_zero), bias)
    result = sums.cast(t.F32) * (scalar(a_scale) * for_columns(b_scale) * alpha)
    return result if scale is None else _requantized(result, scale, zero, a)


@extension("MatMulIntegerToFloat")
def scaled_integer_matmul(*inputs: Any) -> Tensor:
    a, b, a_scale, b_scale, a_zero, b_zero, bias = _padded(inputs, 7)
    sums = integer_matmul(a, b, a_zero, b_zero).cast(t.F32)
    return _plus(
        (sums * (scalar(a_scale, t.F32) * for_columns(b_scale).cast(t.F32))).cast(a_scale.dtype), bias
    )


@extension("DynamicQuantizeMatMul")
def dynamically_quantized_matmul(a: Tensor, b: Tensor, b_scale: Tensor, *others: Tensor | None) -> Tensor:
    steps, a_scale, a_zero = quantize_dynamically(a)
    return scaled_integer_matmul(steps, b, a_scale, b_scale, a_zero, *others)


def _constant(x: Tensor) -> Array:
    if (array := constant_array(x)) is None:
        raise Error("its weights, scales and zero points must be constant")
    return array


def _unpacked(packed: Array, rows: int, bits: int) -> Array:
    """Each byte holds several values, the first in its low bits."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    return ((packed.reshape(rows, -1, 1) >> shifts) & np.uint8(2**bits - 1)).reshape(rows, -1)


@extension("MatMulNBits")
def packed_matmul(
    *inputs: Any, K: int, N: int, block_size: int, bits: int = 4, accuracy_level: int = 0
) -> Tensor:
    a, packed, scales, zeros, order, bias = _padded(inputs, 6)
    if order is not None or bits not in (2, 4, 8):
        raise Error("only weights of 2, 4 or 8 bits, in their natural order, are supported")
    blocks = -(-K // block_size)
    offsets = np.full((N, blocks), 2 ** (bits - 1)) if zeros is None else _constant(zeros).reshape(N, -1)
    if offsets.dtype == t.U8:
        offsets = _unpacked(offsets, N, bits)[:, :blocks]
    steps = _unpacked(_constant(packed), N, bits).reshape(N, blocks, block_size).astype(np.float32)
    weights = (steps - offsets[..., None].astype(np.float32)) * _constant(scales).reshape(N, blocks, 1)
    return _plus(matmul(a, t.constant(weights.reshape(N, -1)[:, :K].T.astype(a.dtype))), bias)


@extension("FusedMatMul")
def fused_matmul(
    a: Tensor,
    b: Tensor,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    a, b = (t.move_axis(x, 0, -2) if is_moved else x for x, is_moved in ((a, transBatchA), (b, transBatchB)))
    return matmul(transposed_if(transA, a), transposed_if(transB, b)) * alpha


@extension("Gelu", "BiasGelu")
def gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return elementwise.gelu(_plus(x, bias))


@extension("FastGelu")
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return elementwise.gelu(_plus(x, bias), approximate="tanh")


@extension("QuickGelu")
@elementwise.rounding_once
def quick_gelu(x: Tensor, alpha: float = 1.702) -> Tensor:
    return x * t.sigmoid(x * alpha)


@extension("SkipLayerNormalization")
def skip_layer_norm(*inputs: Any, epsilon: float = 1e-12) -> list[Tensor]:
    x, skip, scale, shift, bias = _padded(inputs, 5)
    total = _plus(_plus(x, skip), bias)
    return [*normalization.layer_norm(total, scale, shift, axis=-1, epsilon=epsilon), total]
