"""Finds where an extracted part came from, and drops insertions that change nothing."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import invert_permutation
from tilery.dialects import vector
from tilery.dialects.vector.canonical.rearrangements import splat_source
from tilery.ir import DYNAMIC, INDEX, Index, IntegerAttr, Value, VectorType, constant_int, split_mixed
from tilery.rewrite import IN_PLACE, Folded, Rewriter, canonicalizes, folds


@folds(vector.Positioned)
def make_the_position_static(op: vector.Positioned) -> Folded:
    shape = (op.source if isinstance(op, vector.Extract) else op.result).type.shape
    position = [
        known if (known := constant_int(index)) is not None and 0 <= known < size else index
        for index, size in zip(op.position, shape)
    ]
    if position == op.position:
        return None
    op.dynamic_position, op.static_position = split_mixed(position)
    return IN_PLACE


def _redirect(op: vector.Extract, source: Value, position: Sequence[Index]) -> Folded:
    if not position and source.type is op.result.type:
        return source
    if not isinstance(source.type, VectorType):
        return None
    op.source = source
    op.dynamic_position, op.static_position = split_mixed(position)
    return IN_PLACE


@folds(vector.Extract)
def extract_from_the_origin(op: vector.Extract) -> Folded:
    producer, position = op.source.op, op.position
    if not position and op.source.type is op.result.type:
        return op.source
    if op.result.type is not op.part_type:
        return None
    if isinstance(producer, vector.Extract) and producer.result.type is producer.part_type:
        return _redirect(op, producer.source, [*producer.position, *position])
    if isinstance(producer, vector.Insert):
        return _extract_from_insert(op, producer)
    if isinstance(producer, vector.Broadcast):
        return _extract_from_broadcast(op, producer.source)
    if isinstance(producer, vector.Transpose):
        count = len(position)
        if producer.permutation[count:] == tuple(range(count, op.source.type.rank)):
            return _redirect(
                op, producer.vector, [position[d] for d in invert_permutation(producer.permutation)[:count]]
            )
    if DYNAMIC in op.static_position or vector.POISON_INDEX in position:
        return None
    return _extract_at_a_known_place(op)


def _misses(insert: vector.Insert, position: Sequence[int]) -> bool:
    inserted = insert.static_position
    return any(a != b and a >= 0 and b >= 0 for a, b in zip(position, inserted))


def _extract_from_insert(op: vector.Extract, insert: vector.Insert) -> Folded:
    source, static = op.source, op.static_position
    while isinstance(source.op, vector.Insert) and _misses(source.op, static):
        source = source.op.dest
    position, inserted = op.position, insert.position
    if source is not op.source:
        return _redirect(op, source, position)
    if not insert.nonsense() and position[: len(inserted)] == inserted:
        return _redirect(op, insert.value_to_store, position[len(inserted) :])
    return None


def _extract_from_broadcast(op: vector.Extract, source: Value) -> Folded:
    dims, kept = vector.extents(source.type), vector.extents(op.result.type)
    count = len(dims) - len(kept)
    if count < 0 or dims[count:] != kept:
        return None
    position = op.position[len(op.position) - count :]
    return _redirect(
        op, source, [0 if extent == (1, False) else index for index, extent in zip(position, dims)]
    )


def _extract_at_a_known_place(op: vector.Extract) -> Folded:
    producer, position, type = op.source.op, op.static_position, vector.type_of(op.source)
    is_lane = len(position) == type.rank
    if isinstance(producer, vector.Step) and is_lane:
        return IntegerAttr(position[0], INDEX)
    if isinstance(producer, vector.FromElements) and is_lane:
        return producer.elements[vector.offset_of(position, type.shape)]
    if (
        isinstance(producer, vector.ExtractStridedSlice)
        and producer.source.type.shape[len(position) :] == op.result.type.shape
    ):
        offsets = producer.offsets + (0,) * type.rank
        return _redirect(op, producer.source, [index + offset for index, offset in zip(position, offsets)])
    if isinstance(producer, vector.Shuffle) and position and producer.v1.type.rank:
        picked, count = producer.mask[position[0]], producer.v1.type.shape[0]
        source, index = (producer.v1, picked) if picked < count else (producer.v2, picked - count)
        return _redirect(op, source, [index, *position[1:]])
    if isinstance(producer, vector.ShapeCast) and not type.scalable:
        shape = producer.source.type.shape
        count = len(shape) - op.result.type.rank
        if count >= 0 and shape[count:] == op.result.type.shape:
            rest, indices = vector.offset_of(position, type.shape[: len(position)]), []
            for size in reversed(shape[:count]):
                rest, index = divmod(rest, size)
                indices.append(index)
            return _redirect(op, producer.source, indices[::-1])
    return None


@canonicalizes(vector.Extract)
def extract_copies(op: vector.Extract, rewriter: Rewriter) -> None:
    broadcast = op.source.defined_by(vector.Broadcast)
    if (
        broadcast
        and isinstance(op.result.type, VectorType)
        and broadcast.source.type.rank <= op.part_type.rank
    ):
        rewriter.replace(op, vector.Broadcast(broadcast.source, result=op.result.type))


@folds(vector.Insert)
def insert_nothing_new(op: vector.Insert) -> Folded:
    part = op.value_to_store
    if not op.static_position and part.type is op.dest.type:
        return part
    extract = part.defined_by(vector.Extract)
    if extract and extract.source is op.dest and extract.position == op.position:
        return op.dest
    if splat_source(op.dest) is (splat_source(part) or part):
        return op.dest
    earlier = op.dest.defined_by(vector.Insert)
    if earlier is None or earlier.position[: len(op.position)] != op.position:
        return None
    op.dest = earlier.dest
    return IN_PLACE


@folds(vector.ToElements)
def take_apart_what_was_put_together(op: vector.ToElements) -> Folded:
    if built := op.source.defined_by(vector.FromElements):
        return built.elements
    scalar = splat_source(op.source)
    return scalar and [scalar] * len(op.results)


@folds(vector.FromElements)
def put_together_what_was_taken_apart(op: vector.FromElements) -> Folded:
    parts = op.elements[0].defined_by(vector.ToElements)
    return parts.source if parts and parts.results == op.elements else None


@canonicalizes(vector.FromElements)
def repeat_one_element(op: vector.FromElements, rewriter: Rewriter) -> None:
    if all(element is op.elements[0] for element in op.elements):
        rewriter.replace(op, vector.Broadcast(op.elements[0], result=op.result.type))
