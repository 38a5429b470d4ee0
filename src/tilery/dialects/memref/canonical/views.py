"""Views become static where they can, and go where they change nothing."""

from __future__ import annotations

from tilery.dialects import arith, memref, tensor
from tilery.dialects.slices import static_size, static_where_valid
from tilery.ir import DYNAMIC, Operation, Value, as_static, split_mixed
from tilery.rewrite import IN_PLACE, Folded, Rewriter, canonicalizes, folds


def before_forgetting(value: Value) -> Value:
    """The source of the cast that made the value, if that cast only forgot numbers; else the value."""
    cast = value.defined_by(memref.Cast)
    if cast and memref.STRIDED.accepts(cast.source.type):
        return cast.source if memref.is_at_least_as_static(cast.source.type, value.type) else value
    return value


def replace_through_cast(rewriter: Rewriter, op: Operation, value: Value) -> None:
    rewriter.replace(op, memref.cast(rewriter, value, op.result.type))


@folds(memref.Cast)
def merge_casts(op: memref.Cast) -> Folded:
    source = before_forgetting(op.source)
    if op.source.type is op.result.type or source.type is op.result.type:
        return op.source if op.source.type is op.result.type else source
    if source is op.source or not memref.is_cast_compatible(source.type, op.result.type):
        return None
    op.source = source
    return IN_PLACE


@folds(memref.MemorySpaceCast)
def merge_space_casts(op: memref.MemorySpaceCast) -> Folded:
    first = op.source.defined_by(memref.MemorySpaceCast)
    if first is None:
        return op.source
    op.source = first.source
    return IN_PLACE


@folds(memref.AssumeAlignment)
def repeated_assumption(op: memref.AssumeAlignment) -> Folded:
    first = op.memref.defined_by(memref.AssumeAlignment)
    return op.memref if first and first.alignment == op.alignment else None


@canonicalizes(memref.SubView)
def make_subview_static(op: memref.SubView, rewriter: Rewriter) -> None:
    if tensor.covers_whole(op) and not op.dropped_dims:
        replace_through_cast(rewriter, op, op.source)
        return
    source = before_forgetting(op.source)
    source = op.source if op.bounds_fault_in(source.type) else source
    lists = static_where_valid(source.type.shape, *op.mixed_lists)
    if source is not op.source or lists != op.mixed_lists:
        replace_through_cast(rewriter, op, memref.subview(rewriter, source, *lists, op.dropped_dims))


@folds(memref.Transpose)
def merge_transposes(op: memref.Transpose) -> Folded:
    first = op.source.defined_by(memref.Transpose)
    if first is None:
        return op.source if op.permutation.is_identity else None
    op.source, op.permutation = first.source, op.permutation.compose(first.permutation)
    return IN_PLACE


@canonicalizes(memref.CollapseShape)
def collapse_before_a_cast(op: memref.CollapseShape, rewriter: Rewriter) -> None:
    source = before_forgetting(op.src)
    type = None if source is op.src else memref.collapsed_type(source.type, op.reassociation)
    if type is not None and memref.is_cast_compatible(type, op.result.type):
        replace_through_cast(rewriter, op, memref.collapse_shape(rewriter, source, op.reassociation))


@canonicalizes(memref.ReinterpretCast)
def simplify_reinterpretation(op: memref.ReinterpretCast, rewriter: Rewriter) -> None:
    """Only the source's buffer matters, and every view of it has the same."""
    producer = op.source.op
    if isinstance(producer, memref.ReinterpretCast | memref.Cast | memref.SubView):
        rewriter.set_operand(op, 0, producer.source)
        return
    offsets, sizes = ([static_size(rewriter, index) for index in indices] for indices in op.mixed_lists[:2])
    lists = (offsets, sizes, list(map(as_static, op.mixed_strides)))
    (offset,), shape, strides = (split_mixed(indices)[1] for indices in lists)
    if op.source.type is op.result.type and DYNAMIC not in (offset, *shape, *strides):
        layout = memref.layout_of(op.source.type)
        if (layout.offset, op.source.type.shape, layout.strides) == (offset, shape, strides):
            rewriter.replace(op, op.source)
            return
    if lists != op.mixed_lists:
        type = memref.restrided(op.result.type, shape, strides, offset)
        replace_through_cast(rewriter, op, rewriter.value(op.of(*lists, source=op.source, result=type)))


@canonicalizes(memref.View)
def make_view_static(op: memref.View, rewriter: Rewriter) -> None:
    source = before_forgetting(op.source)
    source = source if memref.has_identity_layout(source.type) else op.source
    dynamic, shape = split_mixed(static_size(rewriter, size) for size in op.mixed_sizes)
    if source is not op.source or dynamic != op.sizes:
        view = op.copy_with(source=source, sizes=dynamic, result=op.result.type.with_shape(shape))
        replace_through_cast(rewriter, op, rewriter.value(view))


@canonicalizes(memref.ExtractStridedMetadata)
def known_metadata(op: memref.ExtractStridedMetadata, rewriter: Rewriter) -> None:
    if (source := before_forgetting(op.source)) is not op.source:
        rewriter.set_operand(op, 0, source)
        return
    layout = memref.layout_of(source.type)
    for result, number in zip(op.results[1:], (layout.offset, *source.type.shape, *layout.strides)):
        if result.users and number != DYNAMIC:
            rewriter.replace_uses(result, arith.constant(rewriter, number))
