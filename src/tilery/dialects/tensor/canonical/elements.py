"""An extracted element comes straight from whatever put it there, and known elements become constants."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects import arith, tensor
from tilery.ir import (
    ComplexType,
    DenseElements,
    FloatAttr,
    IntegerAttr,
    Type,
    Value,
    constant_int,
    is_pure,
    row_major_strides,
    same_index,
    scalar_of,
)
from tilery.ir.attributes import storage_bytes
from tilery.rewrite import IN_PLACE, Folded, Rewriter, canonicalizes, folds


def _flat_position(op: tensor.Extract) -> int | None:
    if not op.is_speculatable():
        return None
    strides = row_major_strides(op.tensor.type.shape)
    return sum((constant_int(index) or 0) * stride for index, stride in zip(op.indices, strides))


@folds(tensor.Extract)
def known_element(op: tensor.Extract) -> Folded:
    producer, constant, position = op.tensor.op, op.tensor.constant, _flat_position(op)
    if isinstance(producer, tensor.Splat):
        return producer.input
    if isinstance(producer, tensor.FromElements) and position is not None:
        return producer.elements[position]
    if not isinstance(constant, DenseElements) or isinstance(op.result.type, ComplexType):
        return None
    if constant.is_splat or position is None:
        return scalar_of(constant)
    size = storage_bytes(op.result.type)
    return scalar_of(
        DenseElements(constant.data[position * size : (position + 1) * size], constant.type.with_shape(()))
    )


@folds(tensor.Extract)
def extract_after_an_insert(op: tensor.Extract) -> Folded:
    insert = op.tensor.defined_by(tensor.Insert)
    if insert is None:
        return None
    if all(map(same_index, insert.indices, op.indices)):
        return insert.scalar
    pairs = zip(map(constant_int, insert.indices), map(constant_int, op.indices))
    if not insert.is_speculatable() or not any(a != b and b is not None for a, b in pairs):
        return None
    op.tensor = insert.dest
    return IN_PLACE


@canonicalizes(tensor.Extract)
def compute_only_the_extracted_element(op: tensor.Extract, rewriter: Rewriter) -> None:
    producer = op.tensor.op
    if isinstance(producer, tensor.Generate) and is_pure(producer):
        rewriter.replace(op, rewriter.clone_body(producer.body.block, op.indices))
    elif isinstance(producer, arith.IndexCast):
        element = rewriter.value(tensor.Extract(producer.source, op.indices))
        rewriter.replace(op, arith.IndexCast(element, result=op.result.type))


@folds(tensor.Insert)
def insert_what_is_there(op: tensor.Insert) -> Folded:
    splat, extract = scalar_of(op.dest.constant), op.scalar.defined_by(tensor.Extract)
    is_put_back = extract and extract.tensor is op.dest and all(map(same_index, extract.indices, op.indices))
    return op.dest if is_put_back or (splat is not None and splat is op.scalar.constant) else None


def _dense(values: Sequence[Value], type: Type) -> Folded:
    numbers = [number for value in values if isinstance(number := value.constant, IntegerAttr | FloatAttr)]
    return (
        DenseElements.of(numbers, type) if type.is_static and values and len(numbers) == len(values) else None
    )


@folds(tensor.Splat)
def constant_splat(op: tensor.Splat) -> Folded:
    return _dense([op.input], op.result.type)


@folds(tensor.FromElements)
def constant_elements(op: tensor.FromElements) -> Folded:
    return _dense(op.elements, op.result.type)


@folds(tensor.Gather)
def gather_from_a_splat(op: tensor.Gather) -> Folded:
    splat, type = scalar_of(op.source.constant), op.result.type
    return DenseElements.of([splat], type) if splat is not None and type.is_static else None
