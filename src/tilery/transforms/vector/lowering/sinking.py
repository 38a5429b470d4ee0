"""Moves rearrangements past arithmetic and memory accesses, so that those work on fewer lanes."""

from __future__ import annotations

from tilery.dialects import affine, arith, memref, vector
from tilery.ir import DYNAMIC, DenseElements, Operation, Trait, Type, Value, VectorType, scalar_of
from tilery.rewrite import Patterns, Rewriter
from tilery.transforms.vector.lowering.accesses import load_element
from tilery.transforms.vector.lowering.pieces import part

PAST_ARITHMETIC = Patterns()
INTO_ACCESSES = Patterns()
PRODUCTS_OF_BROADCASTS = Patterns()


def _can_retype(op: Operation | None, type: Type) -> bool:
    """Whether this is an elementwise op that could work in the shape of `type`."""
    if op is None or not op.has(Trait.ELEMENTWISE) or len(op.results) != 1:
        return False
    is_uniform = all(isinstance(operand.type, VectorType) for operand in op.operands)
    return is_uniform and (isinstance(type, VectorType) or not isinstance(op, vector.FMA))


def _retyped(rewriter: Rewriter, op: Operation, operands: list[Value]) -> Value:
    type = operands[0].type.with_element(op.result.type.element)
    return rewriter.value(op.create(operands, [type], dict(op.attrs)))


@PAST_ARITHMETIC.on(Operation)
def rearrange_last(op: Operation, rewriter: Rewriter) -> None:
    """Applies where every operand is a splat constant, or is broadcast or transposed in the same way."""
    moves = [operand.op for operand in op.operands if scalar_of(operand.constant) is None]
    first = moves[0] if moves else None
    if not isinstance(first, vector.Broadcast | vector.Transpose):
        return
    before = first.operands[0].type

    def is_alike(move: Operation | None) -> bool:
        if not isinstance(move, type(first)) or move.attrs != first.attrs:
            return False
        return move.operands[0].type.with_element(before.element) is before

    def unmoved(operand: Value) -> Value:
        if (lane := scalar_of(operand.constant)) is None:
            assert operand.op is not None
            return operand.op.operands[0]
        type = before.with_element(operand.type.element)
        return rewriter.value(
            arith.Constant(DenseElements.of([lane], type) if isinstance(type, VectorType) else lane)
        )

    if _can_retype(op, before) and all(map(is_alike, moves)):
        computed = _retyped(rewriter, op, [unmoved(operand) for operand in op.operands])
        rewriter.replace(op, first.create([computed], [op.result.type], dict(first.attrs)))


def _is_the_only_part_used(op: vector.Extract) -> bool:
    is_known = DYNAMIC not in op.static_position and vector.POISON_INDEX not in op.static_position
    return is_known and op.source.has_one_use and op.result.type is op.part_type


@PAST_ARITHMETIC.on(vector.Extract)
def extract_first(op: vector.Extract, rewriter: Rewriter) -> None:
    producer = op.source.op
    if producer and _can_retype(producer, op.result.type) and _is_the_only_part_used(op):
        parts = [part(rewriter, operand, op.static_position) for operand in producer.operands]
        rewriter.replace(op, _retyped(rewriter, producer, parts))


def _is_of_whole_bytes(access: vector.Access, type: Type) -> bool:
    return access.base.type.element is type.element and not type.bits % 8


@INTO_ACCESSES.on(vector.Extract)
def load_only_the_part(op: vector.Extract, rewriter: Rewriter) -> None:
    load = op.source.defined_by(vector.Load)
    if load is None or not _is_the_only_part_used(op) or not _is_of_whole_bytes(load, op.source.type):
        return
    here, indices = rewriter.before(load), list(load.indices)
    for d, offset in enumerate(op.static_position, len(indices) - op.source.type.rank):
        indices[d] = arith.as_value(here, affine.add(here, indices[d], offset))
    if op.result.type.rank:
        rewriter.replace(op, here.value(vector.Load(load.base, indices, result=op.result.type)))
    else:
        rewriter.replace(op, load_element(here, load.base, indices))


@INTO_ACCESSES.on(vector.Store)
def store_the_one_lane(op: vector.Store, rewriter: Rewriter) -> None:
    broadcast, type = op.value_to_store.defined_by(vector.Broadcast), vector.type_of(op.value_to_store)
    if broadcast is None or type.scalable or type.num_elements != 1 or not _is_of_whole_bytes(op, type):
        return
    if isinstance(broadcast.source.type, VectorType):
        rewriter.set_operand(op, 0, broadcast.source)
    else:
        rewriter.replace(op, memref.Store(value=broadcast.source, memref=op.base, indices=op.indices))


def _repeated_row(value: Value) -> Value | None:
    """The 1-D vector that each row of a matrix is a copy of."""
    broadcast = value.defined_by(vector.Broadcast)
    is_row = broadcast and vector.extents(broadcast.source.type) == vector.extents(value.type)[1:]
    return broadcast.source if broadcast and is_row else None


@PRODUCTS_OF_BROADCASTS.on(arith.MulF, arith.MulI)
def multiply_columns_by_rows(op: arith.Binary, rewriter: Rewriter) -> None:
    flags = [scalable for _, scalable in vector.extents(op.result.type)]
    if len(flags) != 2 or flags == [True, False]:
        return
    for first, second in ((op.lhs, op.rhs), (op.rhs, op.lhs)):
        transpose = first.defined_by(vector.Transpose)
        column = _repeated_row(transpose.vector) if transpose and transpose.permutation == (1, 0) else None
        if column and (row := _repeated_row(second)):
            return rewriter.replace(op, vector.OuterProduct(column, row))
