"""Constant attributes as NumPy arrays."""

from __future__ import annotations

import numpy as np

from tilery import ir
from tilery.arrays.dtypes import Array, dtype_of, is_unsigned
from tilery.ir import Error
from tilery.ir.attributes import storage_bytes


def to_array(attribute: ir.Attribute) -> Array:
    """A read-only array, of rank 0 for a number. It shares the attribute's bytes where it can."""
    if isinstance(attribute, ir.IntegerAttr | ir.FloatAttr):
        attribute = ir.DenseElements.of([attribute], ir.TensorType((), attribute.type))
    if isinstance(attribute, ir.DenseElements):
        values = _decode(attribute.data, attribute.type.element)
        if attribute.is_splat:
            return np.broadcast_to(values.reshape(()), attribute.type.shape)
        return values.reshape(attribute.type.shape)
    if isinstance(attribute, ir.DenseResource):
        return _decode(_blob(attribute), attribute.type.element).reshape(attribute.type.shape)
    raise Error("only dense and dense_resource constants are supported at run time")


def _blob(attribute: ir.DenseResource) -> bytes | memoryview:
    resource, type = attribute.resource, attribute.type
    if resource.data is None:
        raise Error(f"the data of the resource '{resource.name}' is not in the file")
    needed = type.num_elements * storage_bytes(type.element)
    if len(resource.data) != needed:
        raise Error(
            f"the resource '{resource.name}' has {len(resource.data)} bytes, but a {type} has {needed}"
        )
    return resource.data


def _decode(data: bytes | memoryview, element: ir.Type) -> Array:
    dtype, size = dtype_of(element), storage_bytes(element)
    if element is ir.I1:
        raw = np.frombuffer(data, np.uint8)
        values = raw.view(bool) if raw.max(initial=0) <= 1 else raw != 0
    elif element.bits == 8 * dtype.itemsize and not dtype.hasobject:
        values = np.frombuffer(data, dtype)
    else:
        words = (int.from_bytes(data[i : i + size], "little") for i in range(0, len(data), size))
        signed = not is_unsigned(element)
        values = np.array([ir.wrap_signed(word, element.bits) if signed else word for word in words], dtype)
    values.flags.writeable = False
    return values
