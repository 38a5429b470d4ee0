"""Slices become static where they can, and go where they change nothing."""

from __future__ import annotations

from tilery.dialects import tensor
from tilery.dialects.slices import bounds_fault, static_where_valid, without
from tilery.dialects.tensor.canonical.casts import before_forgetting
from tilery.ir import DenseElements, Value, split_mixed
from tilery.rewrite import IN_PLACE, Folded, Rewriter, canonicalizes, folds


@folds(tensor.ExtractSlice)
def slice_that_exists_already(op: tensor.ExtractSlice) -> Folded:
    insertion = op.source.defined_by(tensor.InsertSlice)
    if insertion and insertion.is_same_slice(op):
        return insertion.source
    constant = op.source.constant
    if isinstance(constant, DenseElements) and constant.is_splat and op.is_speculatable():
        return DenseElements(constant.data, op.result.type)
    return op.source if tensor.covers_whole(op) else None


@folds(tensor.InsertSlice)
def insertion_that_changes_all_or_nothing(op: tensor.InsertSlice) -> Folded:
    extraction = op.source.defined_by(tensor.ExtractSlice)
    if 0 in op.static_sizes or (extraction and extraction.source is op.dest and extraction.is_same_slice(op)):
        return op.dest
    return op.source if tensor.covers_whole(op) else None


@folds(tensor.InsertSlice)
def skip_an_overwritten_insertion(op: tensor.InsertSlice) -> Folded:
    earlier = op.dest.defined_by(tensor.InsertSlice)
    if earlier is None or not earlier.is_same_slice(op):
        return None
    op.dest = earlier.dest
    return IN_PLACE


def _whole_before_cast(op: tensor.ExtractSlice | tensor.InsertsSlice) -> Value:
    """The whole without a cast that forgot its sizes, unless those would make the verifier object."""
    whole = before_forgetting(op.whole)
    return op.whole if op.bounds_fault_in(whole.type) else whole


@canonicalizes(tensor.ExtractSlice)
def make_extraction_static(op: tensor.ExtractSlice, rewriter: Rewriter) -> None:
    source = _whole_before_cast(op)
    lists = static_where_valid(source.type.shape, *op.mixed_lists)
    if source is not op.source or lists != op.mixed_lists:
        type = op.result.type.with_shape(without(split_mixed(lists[1])[1], op.dropped_dims))
        new = tensor.ExtractSlice.of(*lists, source=source, result=type, attrs=op.extra_attrs)
        tensor.replace_through_cast(rewriter, op, rewriter.value(new))


@canonicalizes(tensor.InsertSlice, tensor.ParallelInsertSlice)
def make_insertion_static(op: tensor.InsertsSlice, rewriter: Rewriter) -> None:
    dest = _whole_before_cast(op)
    source, kept = before_forgetting(op.source), op.kept_dims
    offsets, sizes, strides = op.mixed_lists
    for position, size in zip(kept, source.type.shape):
        sizes[position] = size if size >= 0 else sizes[position]
    lists = static_where_valid(dest.type.shape, offsets, sizes, strides)
    static = [split_mixed(indices)[1] for indices in lists]
    if (dest is op.dest and lists == op.mixed_lists) or bounds_fault(dest.type.shape, *static):
        return
    outside = rewriter if op.results else rewriter.before(op.dest.block.terminator)
    source = tensor.cast(outside, source, source.type.with_shape(static[1][i] for i in kept))
    new = rewriter.insert(op.of(*lists, source=source, dest=dest, attrs=op.extra_attrs))
    rewriter.replace(op, [tensor.cast(rewriter, result, op.dest.type) for result in new.results])
