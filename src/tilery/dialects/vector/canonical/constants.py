"""Folds the ops that only move lanes, where the lanes are constants or poison."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from tilery.affine import invert_permutation
from tilery.dialects import ub, vector
from tilery.ir import (
    DYNAMIC,
    Attribute,
    DenseElements,
    FloatAttr,
    IntegerAttr,
    Operation,
    Type,
    Value,
    VectorType,
    scalar_of,
)
from tilery.rewrite import Folded, folds

_MOST_LANES = 256  # that a fold spells out one by one


def _of_type(lanes: Sequence[IntegerAttr | FloatAttr], type: Type) -> Attribute:
    return DenseElements.of(lanes, type) if isinstance(type, VectorType) else lanes[0]


def _lanes(value: Value) -> list[IntegerAttr | FloatAttr] | None:
    constant = value.constant
    if isinstance(constant, DenseElements):
        is_small = value.type.num_elements <= _MOST_LANES and not vector.type_of(value).scalable
        return constant.elements() if is_small else None
    return [constant] if isinstance(constant, IntegerAttr | FloatAttr) else None


def _moved(op: Operation, source_of: Callable[[Sequence[int]], Sequence[int]] | None) -> Folded:
    """The result, given the position in the first operand that each of its lanes comes from."""
    source, type = op.operands[0], op.result.type
    if ub.is_poison(source):
        return ub.POISON
    if (splat := scalar_of(source.constant)) is not None:
        return _of_type([splat], type)
    lanes = _lanes(source)
    if lanes is None or source_of is None:
        return None
    origins = map(source_of, vector.positions(type.shape))
    return _of_type([lanes[vector.offset_of(at, source.type.shape)] for at in origins], type)


@folds(vector.Broadcast)
def broadcast_a_constant(op: vector.Broadcast) -> Folded:
    """Only a splat: anything else is smaller as it is."""
    return _moved(op, None)


@folds(vector.ShapeCast)
def reshape_a_constant(op: vector.ShapeCast) -> Folded:
    constant = op.source.constant
    return (
        DenseElements(constant.data, op.result.type)
        if isinstance(constant, DenseElements)
        else _moved(op, None)
    )


@folds(vector.BitCast)
def reinterpret_a_constant(op: vector.BitCast) -> Folded:
    constant, type = op.source.constant, op.result.type
    widths = (op.source.type.bits, type.bits)
    if not isinstance(constant, DenseElements) or any(bits not in (8, 16, 32, 64) for bits in widths):
        return None
    if constant.is_splat and type.bits >= widths[0]:
        return DenseElements(constant.data * (type.bits // widths[0]), type)
    lanes = _lanes(op.source)
    return lanes and DenseElements(constant.data * (len(lanes) if constant.is_splat else 1), type)


@folds(vector.Transpose)
def transpose_a_constant(op: vector.Transpose) -> Folded:
    return _moved(op, lambda at: [at[d] for d in invert_permutation(op.permutation)])


@folds(vector.Extract)
def extract_from_a_constant(op: vector.Extract) -> Folded:
    position = op.static_position
    if vector.POISON_INDEX in position:
        return ub.POISON
    return _moved(op, None if DYNAMIC in position else lambda at: (*position, *at))


@folds(vector.ExtractStridedSlice)
def slice_a_constant(op: vector.ExtractStridedSlice) -> Folded:
    offsets = op.offsets + (0,) * op.source.type.rank
    return _moved(op, lambda at: [index + offset for index, offset in zip(at, offsets)])


@folds(vector.Insert)
def insert_a_constant(op: vector.Insert) -> Folded:
    if vector.POISON_INDEX in op.static_position:
        return ub.POISON
    part, whole = _lanes(op.value_to_store), _lanes(op.dest)
    if part is None or whole is None or DYNAMIC in op.static_position or op.nonsense():
        return None
    start = vector.offset_of(op.static_position, op.dest.type.shape)
    return _of_type([*whole[:start], *part, *whole[start + len(part) :]], op.result.type)


@folds(vector.Shuffle)
def shuffle_constants(op: vector.Shuffle) -> Folded:
    first, second = _lanes(op.v1), _lanes(op.v2)
    if first is None or second is None or vector.POISON_INDEX in op.mask:
        return None
    lanes, row = first + second, math.prod(op.result.type.shape[1:])
    return _of_type([lane for i in op.mask for lane in lanes[i * row : (i + 1) * row]], op.result.type)


@folds(vector.FromElements)
def gather_constants(op: vector.FromElements) -> Folded:
    lanes = [lane for value in op.elements if (lane := scalar_of(value.constant)) is not None]
    return _of_type(lanes, op.result.type) if len(lanes) == len(op.elements) else None
