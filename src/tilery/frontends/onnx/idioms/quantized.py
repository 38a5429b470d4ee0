"""A product of two dequantized tensors is a product of their bytes, which is then scaled."""

from __future__ import annotations

from typing import NamedTuple

from tilery.frontends import tensors as t
from tilery.frontends.onnx.broadcasting import fitted
from tilery.frontends.onnx.memory import Origin, origin_of
from tilery.frontends.onnx.operands import scalar
from tilery.frontends.onnx.operators.normalization import per_channel
from tilery.frontends.onnx.operators.products import transposed_if
from tilery.frontends.onnx.operators.quantization import for_columns, integer_conv, integer_matmul, spread
from tilery.frontends.tensors import Tensor

_MOST_TERMS = 2**31 // 255**2  # whose sum surely fits an i32


class _Bytes(NamedTuple):
    steps: Tensor
    scale: Tensor
    zero: Tensor | None


def _bytes_behind(x: Tensor, channel_axis: int | None = None) -> _Bytes | None:
    """With one scale, or one for each place along that axis."""
    node = origin_of(x, "DequantizeLinear")
    if not node or not all(each is None or isinstance(each, Tensor) for each in node.inputs):
        return None
    found = _Bytes(node.inputs[0], node.inputs[1], node.inputs[2] if len(node.inputs) > 2 else None)
    if found.steps.dtype not in (t.I8, t.U8) or (x.dtype, found.scale.dtype) != (t.F32, t.F32):
        return None
    if t.volume(found.scale.shape) == 1:
        return found
    is_by_channel = node.attributes.get("axis", 1) % x.rank == channel_axis
    return found if is_by_channel and not node.attributes.get("block_size") else None


def _fits(terms: t.Size) -> bool:
    return isinstance(terms, int) and terms <= _MOST_TERMS


def _product(node: Origin, is_left_transposed: int, is_right_transposed: int) -> Tensor | None:
    left, right = node.inputs[:2]
    a, b = _bytes_behind(left), _bytes_behind(right, right.rank - (2 if is_right_transposed else 1))
    if not (a and b) or min(left.rank, right.rank) < 2:
        return None
    rows, columns = transposed_if(is_left_transposed, a.steps), transposed_if(is_right_transposed, b.steps)
    if not _fits(columns.shape[-2]):
        return None
    return integer_matmul(rows, columns, a.zero, b.zero).cast(t.F32) * (
        scalar(a.scale) * for_columns(b.scale)
    )


def matmul(node: Origin) -> Tensor | None:
    return _product(node, False, False)


def gemm(node: Origin) -> Tensor | None:
    options, bias = node.attributes, node.inputs[2] if len(node.inputs) > 2 else None
    if (options["alpha"], options["beta"]) != (1, 1):
        return None
    result = _product(node, options["transA"], options["transB"])
    return result if result is None or bias is None else result + fitted(bias, result.shape)


def convolution(node: Origin) -> Tensor | None:
    x, weights = _bytes_behind(node.inputs[0]), _bytes_behind(node.inputs[1], 0)
    if not (x and weights and _fits(t.volume(weights.steps.shape[1:]))):
        return None
    sums = integer_conv(x.steps, weights.steps, x.zero, weights.zero, **node.attributes)
    result = sums.cast(t.F32) * spread(scalar(x.scale) * weights.scale, sums, 1)
    bias = node.inputs[2] if len(node.inputs) > 2 else None
    return result if bias is None else result + per_channel(bias, result)
