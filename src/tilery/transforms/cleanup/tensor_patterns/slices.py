"""Slices of slices, and slices beside reshapes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from tilery import ir
from tilery.dialects import affine, tensor
from tilery.dialects.shaped import Reassociating
from tilery.dialects.slices import dropped_unit_dims, without
from tilery.ir import Index, Value
from tilery.rewrite import Patterns, Rewriter

CONSECUTIVE_EXTRACTIONS = Patterns()
CONSECUTIVE_INSERTIONS = Patterns()
RANK_EXPANSIONS = Patterns()
UNIT_RESHAPES = Patterns()
SLICES_BEFORE_RESHAPES = Patterns()


@CONSECUTIVE_EXTRACTIONS.on(tensor.ExtractSlice)
def merge_extractions(op: tensor.ExtractSlice, rewriter: Rewriter) -> None:
    if outer := op.source.defined_by(tensor.ExtractSlice):
        lists = outer.lists_in_whole(rewriter, op)
        rewriter.replace(op, tensor.extract_slice(rewriter, outer.source, *lists, op.result.type))


def _insert_instead(rewriter: Rewriter, op: tensor.InsertsSlice, source: Value) -> None:
    """`source` is the op's own but for dimensions of size 1, which the op may not be able to account for."""
    if dropped_unit_dims(op.static_sizes, source.type.shape) is not None:
        rewriter.set_operand(op, 0, source)


def _extract_as(rewriter: Rewriter, op: tensor.ExtractSlice, user: ir.Operation) -> None:
    """Replaces a user that only adds or drops dimensions of size 1, if the slice can have that type."""
    if dropped_unit_dims(op.static_sizes, user.result.type.shape) is not None:
        rewriter.replace(user, op.copy_with(result=user.result.type))


@CONSECUTIVE_INSERTIONS.on(tensor.InsertSlice, tensor.ParallelInsertSlice)
def merge_insertions(op: tensor.InsertsSlice, rewriter: Rewriter) -> None:
    inner = op.source.defined_by(tensor.InsertSlice)
    if inner is None or not inner.has_unit_strides:
        return
    if all(map(ir.same_index, inner.mixed_sizes, without(op.mixed_sizes, op.dropped_dims))):
        _insert_instead(rewriter, op, inner.source)


@RANK_EXPANSIONS.on(tensor.ExtractSlice)
def extract_before_the_rank_grows(op: tensor.ExtractSlice, rewriter: Rewriter) -> None:
    insertion = op.source.defined_by(tensor.InsertSlice)
    if insertion is None or not tensor.covers_whole(insertion):
        return
    added = insertion.dropped_dims
    if not added or any(op.static_sizes[d] != 1 for d in added):
        return
    if dropped_unit_dims(without(op.static_sizes, added), op.result.type.shape) is not None:
        offsets, sizes, strides = (without(indices, added) for indices in op.mixed_lists)
        part = tensor.extract_slice(rewriter, insertion.source, offsets, sizes, strides, op.result.type)
        rewriter.replace(op, part)


@RANK_EXPANSIONS.on(tensor.InsertSlice)
def extract_at_the_grown_rank(op: tensor.InsertSlice, rewriter: Rewriter) -> None:
    extraction = op.source.defined_by(tensor.ExtractSlice)
    if extraction and op.source.has_one_use and tensor.covers_whole(op):
        _extract_as(rewriter, extraction, op)


def _expanded(op: Reassociating) -> Value:
    return op.result if isinstance(op, tensor.ExpandShape) else op.src


def _only_concerns_unit_dims(op: Reassociating) -> bool:
    shape = _expanded(op).type.shape
    return all(sum(shape[d] != 1 for d in group) <= 1 for group in op.reassociation)


@UNIT_RESHAPES.on(tensor.ExpandShape, tensor.CollapseShape)
def reshape_as_part_of_an_extraction(op: Reassociating, rewriter: Rewriter) -> None:
    extraction = op.src.defined_by(tensor.ExtractSlice)
    if extraction and _only_concerns_unit_dims(op) and (op.src.has_one_use or _expanded(op) is op.result):
        _extract_as(rewriter, extraction, op)


@UNIT_RESHAPES.on(tensor.InsertSlice, tensor.ParallelInsertSlice)
def reshape_as_part_of_an_insertion(op: tensor.InsertsSlice, rewriter: Rewriter) -> None:
    reshape = op.source.defined_by(Reassociating)
    if reshape and _only_concerns_unit_dims(reshape):
        _insert_instead(rewriter, op, reshape.src)


@SLICES_BEFORE_RESHAPES.on(tensor.ExtractSlice)
def extract_before_an_expansion(op: tensor.ExtractSlice, rewriter: Rewriter) -> None:
    """In each group the slice must be one run: sizes of 1, then any part of a dimension, then whole ones."""
    reshape = op.source.defined_by(tensor.ExpandShape)
    if reshape is None or not op.has_unit_strides or op.dropped_dims:
        return
    offsets, sizes, extents = op.mixed_offsets, op.mixed_sizes, reshape.mixed_output_shape
    for group in reshape.reassociation:
        for d in list(itertools.dropwhile(lambda d: ir.constant_int(sizes[d]) == 1, group))[1:]:
            if ir.constant_int(offsets[d]) != 0 or not ir.same_index(sizes[d], extents[d]):
                return
    starts = [
        affine.linear_index(rewriter, [offsets[d] for d in g], [extents[d] for d in g[1:]])
        for g in reshape.reassociation
    ]
    lengths = [affine.product(rewriter, [sizes[d] for d in group]) for group in reshape.reassociation]
    part = tensor.extract_slice(rewriter, reshape.src, starts, lengths)
    expanded = tensor.expand_shape(rewriter, part, reshape.reassociation, sizes)
    tensor.replace_through_cast(rewriter, op, expanded)


def _box_of_a_run(shape: Sequence[int], offset: Index, size: Index) -> list[tuple[Index, Index]] | None:
    """The offset and the size in each dimension, if a run of elements in row-major order is a box."""
    wide = [d for d, extent in enumerate(shape) if extent != 1]
    if len(wide) <= 1:
        return [(offset, size) if [d] == (wide or [0]) else (0, 1) for d in range(len(shape))]
    start, length = ir.constant_int(offset), ir.constant_int(size)
    if start is None or length is None or min(*shape, length) <= 0:
        return None
    strides = ir.row_major_strides(shape)
    first, last = (
        [end // stride % n for stride, n in zip(strides, shape)] for end in (start, start + length - 1)
    )
    sizes = [high - low + 1 for low, high in zip(first, last)]
    return list(zip(first, sizes)) if min(sizes) > 0 and math.prod(sizes) == length else None


@SLICES_BEFORE_RESHAPES.on(tensor.ExtractSlice)
def extract_before_a_collapse(op: tensor.ExtractSlice, rewriter: Rewriter) -> None:
    reshape = op.source.defined_by(tensor.CollapseShape)
    if reshape is None or not op.has_unit_strides or op.dropped_dims or not reshape.reassociation:
        return
    spans = []
    for group, offset, size in zip(reshape.reassociation, op.mixed_offsets, op.mixed_sizes):
        box = _box_of_a_run([reshape.src.type.shape[d] for d in group], offset, size)
        if box is None:
            return
        spans += box
    part = tensor.extract_slice(
        rewriter, reshape.src, [span[0] for span in spans], [span[1] for span in spans]
    )
    merged = tensor.collapse_shape(rewriter, part, reshape.reassociation)
    tensor.replace_through_cast(rewriter, op, merged)
