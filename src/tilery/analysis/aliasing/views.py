"""What a memref is a view of. Each question follows the chain of views to a different depth."""

from __future__ import annotations

import math
from collections.abc import Hashable

from tilery.dialects import memref, scf, vector
from tilery.dialects.tilery.addresses import Snapshot
from tilery.ir import (
    DYNAMIC,
    MemRefType,
    Operation,
    Value,
    constant_int,
    strided_layout,
)

VIEWS = (memref.ViewLike, vector.TypeCast)
_NEW_LAYOUTS = (memref.ReinterpretCast, memref.ExtractStridedMetadata, memref.View)


def root_of(value: Value) -> Value:
    """The memref that a chain of views starts from."""
    while isinstance(value.op, VIEWS):
        value = value.op.operands[0]
    return value


def memory_of(value: Value) -> Hashable:
    """Equal for the views of one memref, and for those of one global however it was looked up."""
    root = root_of(value)
    return root.op.symbol if isinstance(root.op, memref.GetGlobal) else root


def layout_source(value: Value) -> Value:
    """The furthest memref of whose elements the value is a selection or a rearrangement."""
    while isinstance(value.op, memref.ViewLike) and not isinstance(value.op, _NEW_LAYOUTS):
        if not value.op.operands[0].type.has_rank:
            break
        value = value.op.operands[0]
    return value


def one_to_one_source(value: Value) -> Value:
    """A memref that the value is a view of, without repeating any of its elements.

    It is the nearest whose type shows that its elements have distinct addresses, or else the furthest.
    """
    last = layout_source(value)
    while value is not last and value.op is not None and not _type_is_one_to_one(value):
        if isinstance(value.op, memref.SubView) and not all(map(constant_int, value.op.mixed_strides)):
            break
        value = value.op.operands[0]
    return value


def is_one_to_one(value: Value) -> bool:
    """Whether the IR shows that each element of a memref has an address of its own."""
    return _type_is_one_to_one(one_to_one_source(value))


def _type_is_one_to_one(value: Value) -> bool:
    type = value.type
    if not isinstance(type, MemRefType):
        return False
    if type.layout is None or (layout := strided_layout(type)) is None:
        return True  # a layout without strides runs as a dense one
    axes = [(stride, size) for stride, size in zip(layout.strides, type.shape) if size != 1]
    reach: float = 0
    for stride, size in sorted(axes, key=lambda axis: abs(axis[0])):
        if stride == DYNAMIC or abs(stride) <= reach:
            return False
        reach += math.inf if size == DYNAMIC else abs(stride) * max(size - 1, 0)
    return True


def offset_origin(value: Value) -> Value:
    """The memref from whose start the offset in the value's layout counts."""
    while isinstance(value.op, memref.ViewLike) and not isinstance(value.op, memref.View):
        value = value.op.operands[0]
    return value


def base_of(value: Value, loop: scf.Loop) -> Value:
    """The memref from outside the loop that the value is a view of, or else where the views start inside."""
    while value.is_defined_inside(loop) and isinstance(value.op, (*VIEWS, Snapshot)):
        value = value.op.operands[0]
    return value


def is_allocated_inside(value: Value, op: Operation) -> bool:
    root = root_of(value)
    return isinstance(root.op, memref.Allocation) and root.is_defined_inside(op)
