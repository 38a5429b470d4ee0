"""Packs a constant input once, at compile time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tilery.dialects import memref
from tilery.ir import DenseResource, Index, MemRefType, TensorType, TypedAttr, Value, constant_int
from tilery.ir.attributes import Resource
from tilery.ir.symbols import symbol_in
from tilery.rewrite import Rewriter


class ConstantPart(NamedTuple):
    """A box in a constant global. Its offset along a dimension is the sum of that list."""

    definition: memref.Global
    offsets: list[list[Index]]


def constant_part(value: Value) -> ConstantPart | None:
    offsets: list[list[Index]] = [[] for _ in value.type.shape]
    while isinstance(value.op, memref.SubView | memref.Cast) and value.op.source.type.rank == value.type.rank:
        if isinstance(value.op, memref.SubView):
            if any(constant_int(stride) != 1 for stride in value.op.mixed_strides):
                return None
            for terms, offset in zip(offsets, value.op.mixed_offsets):
                terms.append(offset)
        value = value.op.source
    definition = value.op.definition if isinstance(value.op, memref.GetGlobal) else None
    if definition is None or not definition.constant or not isinstance(definition.initial_value, TypedAttr):
        return None
    return ConstantPart(definition, offsets) if value.type.bits in (8, 16, 32, 64) else None


def packed_global(
    rewriter: Rewriter, definition: memref.Global, axes: Sequence[int], cuts: Mapping[int, int]
) -> Value:
    """The constant with just these `axes`, in this order.

    Each axis in `cuts` is padded with zeros and cut into pieces of that size, whose elements come last.
    """
    from tilery.arrays.constants import to_array
    from tilery.arrays.panels import cut_into_panels

    table, initial = definition.parent_op, definition.initial_value
    assert table is not None and initial is not None
    places = {axes.index(axis): size for axis, size in cuts.items()}
    numbers = [*axes, *(number for pair in places.items() for number in pair)]
    name = f"{definition.sym_name}.packed.{'_'.join(map(str, numbers))}"
    if len(cuts) > 1:
        name += ".grouped"
    packed = symbol_in(table, name)
    if not isinstance(packed, memref.Global):
        array = to_array(initial)
        array = array.transpose([*axes, *(axis for axis in range(array.ndim) if axis not in axes)])
        for _ in range(array.ndim - len(axes)):
            array = array[..., 0]
        array = cut_into_panels(array, places)
        resource, element = Resource(name), definition.type.element
        resource.data = array.reshape(-1).view("u1").data
        packed = definition.copy_with(
            sym_name=name,
            type=MemRefType(array.shape, element),
            initial_value=DenseResource(resource, TensorType(array.shape, element)),
        )
        rewriter.before(definition).insert(packed)
    return rewriter.value(memref.GetGlobal(name, result=packed.type))
