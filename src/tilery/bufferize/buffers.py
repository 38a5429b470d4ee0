"""Builds the memrefs that stand for tensors: their types, allocation, casts and copies."""

from __future__ import annotations

from collections.abc import Sequence

from tilery import ir
from tilery.dialects import arith, linalg, memref, scf, tensor
from tilery.ir import DYNAMIC, INDEX, Attribute, MemRefType, Type, UnrankedMemRefType, Value
from tilery.rewrite import Rewriter


def is_allocatable(type: Type) -> bool:
    """Whether a new row-major buffer is sure to fit the type."""
    return not isinstance(type, MemRefType) or memref.is_at_least_as_static(type.with_layout(None), type)


def buffer_type(type: Type) -> Type:
    """The row-major memref for a tensor. Any other type stays."""
    if not ir.is_tensor(type):
        return type
    return MemRefType(type.shape, type.element) if type.has_rank else UnrankedMemRefType(type.element)


def common_type(types: Sequence[Type]) -> Type:
    """The most static type to which memrefs of one shape can all be cast."""
    if all(type is types[0] for type in types):
        return types[0]
    columns = zip(*((layout.offset, *layout.strides) for layout in map(memref.layout_of, types)))
    offset, *strides = (column[0] if len(set(column)) == 1 else DYNAMIC for column in columns)
    return memref.restrided(types[0], types[0].shape, strides, offset)


def with_sizes_of(rewriter: Rewriter, buffer: Value, type: Type) -> Value:
    """The memref with the static sizes of a tensor type. It keeps every stride that it knows."""
    own = buffer.type
    if not (own.has_rank and type.has_rank):
        return memref.cast(rewriter, buffer, buffer_type(type))
    if own.shape == type.shape:
        return buffer
    layout = memref.ranked(own).layout
    if layout is None and not tensor.is_at_least_as_static(type, own):
        strides = tuple(map(max, ir.row_major_strides(own.shape), ir.row_major_strides(type.shape)))
        layout = None if strides == ir.row_major_strides(type.shape) else ir.StridedLayout(strides)
    return memref.cast(rewriter, buffer, memref.ranked(own.with_shape(type.shape)).with_layout(layout))


def as_plain(rewriter: Rewriter, buffer: Value) -> Value:
    """Drops the layout from the type of a memref that is known to be row-major."""
    if not isinstance(buffer.type, MemRefType):
        return buffer
    return memref.cast(rewriter, buffer, buffer.type.with_layout(None))


def dynamic_sizes(rewriter: Rewriter, buffer: Value) -> list[Value]:
    if isinstance(buffer.op, memref.Allocation):
        return list(buffer.op.dynamic_sizes)
    if isinstance(buffer.op, memref.SubView):
        return list(buffer.op.sizes)
    positions = [i for i, size in enumerate(buffer.type.shape) if size == DYNAMIC]
    return [rewriter.value(memref.Dim(buffer, arith.constant(rewriter, i))) for i in positions]


def allocate(rewriter: Rewriter, type: Type, sizes: Sequence[Value], space: Attribute | None = None) -> Value:
    return rewriter.value(memref.Alloc(sizes, result=MemRefType(type.shape, type.element, None, space)))


def allocate_like(rewriter: Rewriter, buffer: Value, space: Attribute | None = None) -> Value:
    """A new row-major buffer with the same sizes, even if the rank is unknown."""
    if buffer.type.has_rank:
        return allocate(rewriter, buffer.type, dynamic_sizes(rewriter, buffer), space)
    rank = rewriter.value(memref.Rank(buffer))
    shape = memref.alloc(rewriter, [rank], INDEX)

    def add_size(inside: Rewriter, dim: Value, carried: list[Value]) -> list[Value]:
        size = inside.value(memref.Dim(buffer, dim))
        inside.insert(memref.Store(size, shape, [dim]))
        return [inside.value(arith.MulI(carried[0], size))]

    count = scf.loop(rewriter, (0, rank, 1), [arith.constant(rewriter, 1)], add_size)
    flat = memref.alloc(rewriter, count, buffer.type.element, space)
    result = rewriter.value(
        memref.Reshape(flat, shape, result=UnrankedMemRefType(buffer.type.element, space))
    )
    rewriter.insert(memref.Dealloc(shape))
    return result


def copy(rewriter: Rewriter, source: Value, target: Value, *, with_linalg: bool = False) -> None:
    if with_linalg and source.type.has_rank and target.type.has_rank:
        linalg.copy(rewriter, source, target)
    else:
        rewriter.insert(memref.Copy(source, target))
