"""Shortens chains of broadcasts, transposes, casts and slices."""

from __future__ import annotations

from itertools import dropwhile

from tilery.dialects import vector
from tilery.ir import Operation, Value, VectorType
from tilery.rewrite import IN_PLACE, Folded, Rewriter, canonicalizes, folds


def splat_source(value: Value) -> Value | None:
    """The scalar that a broadcast repeats."""
    broadcast = value.defined_by(vector.Broadcast)
    return broadcast.source if broadcast and not isinstance(broadcast.source.type, VectorType) else None


@folds(vector.LaneCast, vector.ExtractStridedSlice)
def to_the_same_type(op: Operation) -> Folded:
    return op.operands[0] if op.operands[0].type is op.result.type else None


@folds(vector.LaneCast)
def merge_two_of_a_kind(op: vector.LaneCast) -> Folded:
    earlier = op.source.defined_by(type(op))
    if earlier is None:
        return None
    op.source = earlier.source
    return IN_PLACE


@folds(vector.Transpose)
def merge_transposes(op: vector.Transpose) -> Folded:
    earlier = op.vector.defined_by(vector.Transpose)
    if earlier is None:
        return None
    op.vector, op.permutation = earlier.vector, [earlier.permutation[d] for d in op.permutation]
    return IN_PLACE


@folds(vector.Transpose)
def move_no_lane(op: vector.Transpose) -> Folded:
    dims = vector.extents(op.vector.type)
    order = [d for d in op.permutation if dims[d] != (1, False)]
    return op.vector if order == sorted(order) and op.vector.type is op.result.type else None


@canonicalizes(vector.Transpose, vector.ShapeCast, vector.ExtractStridedSlice)
def rearrange_a_splat(op: Operation, rewriter: Rewriter) -> None:
    if scalar := splat_source(op.operands[0]):
        rewriter.replace(op, vector.Broadcast(scalar, result=op.result.type))


def _without_leading_ones(value: Value) -> list[vector.Extent]:
    return list(dropwhile((1, False).__eq__, vector.extents(value.type)))


@canonicalizes(vector.Broadcast, vector.ShapeCast)
def merge_a_broadcast_and_a_reshape(op: vector.LaneCast, rewriter: Rewriter) -> None:
    """A shape cast can't be told from a broadcast where it leaves the source's own dimensions alone."""
    earlier = op.source.op
    if not isinstance(earlier, vector.Broadcast | vector.ShapeCast) or type(earlier) is type(op):
        return
    own = _without_leading_ones(earlier.source)
    kept = vector.extents(op.source.type)[-len(own) :] if own else []
    if isinstance(earlier, vector.ShapeCast):
        is_one_broadcast = _without_leading_ones(op.source) == own
    else:
        is_one_broadcast = not own or vector.extents(op.result.type)[-len(own) :] == kept
    if is_one_broadcast and vector.is_broadcastable(earlier.source.type, op.result.type):
        rewriter.replace(op, vector.Broadcast(earlier.source, result=op.result.type))
    elif isinstance(earlier, vector.Broadcast) and _without_leading_ones(op.source) == own:
        rewriter.replace(op, vector.ShapeCast(earlier.source, result=op.result.type))


@canonicalizes(vector.Transpose)
def transpose_only_copies(op: vector.Transpose, rewriter: Rewriter) -> None:
    """A transpose that moves just the dimensions along which a broadcast repeats is that broadcast."""
    broadcast = op.vector.defined_by(vector.Broadcast)
    if broadcast is None:
        return
    dims = vector.extents(broadcast.source.type)
    first = len(op.permutation) - len(dims)
    if all(extent == (1, False) or op.permutation[d] == d for d, extent in enumerate(dims, first)):
        rewriter.replace(op, vector.Broadcast(broadcast.source, result=op.result.type))


@folds(vector.ExtractStridedSlice)
def slice_what_was_inserted(op: vector.ExtractStridedSlice) -> Folded:
    insert = op.source.defined_by(vector.InsertStridedSlice)
    if insert is None:
        return None
    offsets = op.offsets + (0,) * (op.source.type.rank - len(op.offsets))
    if offsets == insert.offsets and op.result.type is insert.value_to_store.type:
        return insert.value_to_store
    boxes = zip(offsets, op.result.type.shape, insert.offsets, insert.sizes)
    if any(start + size <= other or other + other_size <= start for start, size, other, other_size in boxes):
        op.source = insert.dest
        return IN_PLACE
    return None


@canonicalizes(vector.ExtractStridedSlice)
def merge_slices(op: vector.ExtractStridedSlice, rewriter: Rewriter) -> None:
    if earlier := op.source.defined_by(vector.ExtractStridedSlice):
        rank = max(len(op.offsets), len(earlier.offsets))
        offsets = [
            sum(each.offsets[d] for each in (op, earlier) if d < len(each.offsets)) for d in range(rank)
        ]
        rewriter.replace(
            op, vector.ExtractStridedSlice(earlier.source, offsets, op.result.type.shape[:rank], [1] * rank)
        )


@folds(vector.InsertStridedSlice)
def insert_nothing_new(op: vector.InsertStridedSlice) -> Folded:
    if op.value_to_store.type is op.dest.type:
        return op.value_to_store
    part = op.value_to_store.defined_by(vector.ExtractStridedSlice)
    if part is None or part.source is not op.dest:
        return None
    return op.dest if part.offsets + (0,) * (len(op.offsets) - len(part.offsets)) == op.offsets else None


@folds(vector.Shuffle)
def pick_one_operand(op: vector.Shuffle) -> Folded:
    if not op.v1.type.rank:
        return None
    for operand, start in ((op.v1, 0), (op.v2, op.v1.type.shape[0])):
        if operand.type is op.result.type and op.mask == tuple(range(start, start + len(op.mask))):
            return operand
    return None


@canonicalizes(vector.MultiDimReduction)
def reduce_along_single_lanes(op: vector.MultiDimReduction, rewriter: Rewriter) -> None:
    dims, type = vector.extents(op.source.type), op.result.type
    if op.masking_op or op.nonsense():
        return
    if all(extent == (1, False) for d, extent in enumerate(dims) if d in op.reduction_dims):
        if type.rank:
            terms = vector.shape_cast(rewriter, op.source, type)
        else:
            terms = vector.extract(rewriter, op.source, [0] * len(dims))
        rewriter.replace(op, vector.combine(rewriter, op.kind, op.acc, terms))


@canonicalizes(vector.Reduction)
def reduce_one_lane(op: vector.Reduction, rewriter: Rewriter) -> None:
    type = vector.type_of(op.vector)
    if type.num_elements == 1 and not type.scalable and op.masking_op is None:
        lane = vector.extract(rewriter, op.vector, [0] * type.rank)
        rewriter.replace(op, lane if op.acc is None else vector.combine(rewriter, op.kind, lane, op.acc))
