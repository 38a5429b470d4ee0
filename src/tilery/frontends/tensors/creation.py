"""Tensors that come from no other."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tilery import ir
from tilery.arrays.dtypes import Array as NumPyArray
from tilery.dialects import arith
from tilery.frontends.tensors.dtypes import I64, DType, is_float
from tilery.frontends.tensors.emission import Emitter, tensor_type
from tilery.frontends.tensors.nodes import Iota
from tilery.frontends.tensors.sizes import Size
from tilery.frontends.tensors.tensor import Operand, Tensor, as_tensor, opaque
from tilery.frontends.tensors.views import broadcast_to, normalized_axis, reindex
from tilery.ir.attributes import Resource

_LARGEST_INLINE = 4096  # bytes; a larger constant shares the array's memory


def full(shape: Sequence[Size], value: Operand, dtype: DType) -> Tensor:
    return broadcast_to(as_tensor(value, dtype), shape)


def blank(shape: Sequence[Size], dtype: DType) -> Tensor:
    """Each element must be replaced before it is read."""
    result: Tensor
    (result,) = opaque("empty", [], [(shape, dtype)], lambda emitter: [emitter.empty(shape, result)])
    return result


def arange(count: Size) -> Tensor:
    """Of int64."""
    return Tensor(Iota(), (count,), I64)


def iota(shape: Sequence[Size], axis: int) -> Tensor:
    """Each element's position along the axis, as int64."""
    axis = normalized_axis(axis, len(shape))
    return reindex(arange(shape[axis]), shape, lambda *at: [at[axis]])


def constant(array: NumPyArray) -> Tensor:
    """The program may keep the array's memory, so nothing may write to it afterwards."""
    if array.size == 1 and not (is_float(array.dtype) and np.isnan(array).any()):
        return full(array.shape, array.item(), array.dtype)
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data

    def build(emitter: Emitter) -> list[ir.Value]:
        attribute: ir.TypedAttr
        if data.nbytes <= _LARGEST_INLINE:
            attribute = ir.DenseElements(bytes(data), tensor_type(result))
        else:
            resource = Resource(f"constant{len(emitter.values)}")
            resource.data, resource.alignment = data.toreadonly(), array.itemsize
            attribute = ir.DenseResource(resource, tensor_type(result))
        return [emitter.rewriter.value(arith.Constant(attribute))]

    (result,) = opaque("constant", [], [(array.shape, array.dtype)], build, array=array)
    return result
