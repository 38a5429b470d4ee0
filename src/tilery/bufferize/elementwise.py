"""Arithmetic on whole tensors becomes a linalg.generic around the same op on scalars."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import AffineMap
from tilery.dialects import arith, builtin, linalg, scf, tensor
from tilery.ir import (
    DYNAMIC,
    INDEX,
    IntegerType,
    Operation,
    Trait,
    Type,
    Value,
    is_tensor,
    scalar_of,
)
from tilery.rewrite import Rewriter


def is_elementwise(op: Operation) -> bool:
    """A select with one condition for all elements chooses between buffers instead."""
    is_lanewise = op.traits & Trait.ELEMENTWISE or isinstance(op, tensor.Bitcast)
    return bool(is_lanewise and op.operands) and is_tensor(op.operands[0].type)


def lower_elementwise(op: Operation, rewriter: Rewriter) -> None:
    types = [
        value.type for value in (*op.operands, *op.results) if is_tensor(value.type) and value.type.has_rank
    ]
    if types:
        shape = [max(sizes) for sizes in zip(*(type.shape for type in types))]
        results = _generic(op, rewriter, [_reshaped(rewriter, v, shape) for v in op.operands])
    else:
        count, extents = _extents(rewriter, op.operands[0])
        flat = [_reshape(rewriter, value, count, value.type.with_shape([DYNAMIC])) for value in op.operands]
        pairs = zip(_generic(op, rewriter, flat), op.results)
        results = [_reshape(rewriter, value, extents, result.type) for value, result in pairs]
    rewriter.replace(op, [tensor.cast(rewriter, new, old.type) for new, old in zip(results, op.results)])


def _reshaped(rewriter: Rewriter, value: Value, shape: Sequence[int]) -> Value:
    return tensor.cast(rewriter, value, value.type.with_shape(shape)) if is_tensor(value.type) else value


def _reshape(rewriter: Rewriter, value: Value, shape: Value, type: Type) -> Value:
    return rewriter.value(tensor.Reshape(value, shape, result=type))


def _extents(rewriter: Rewriter, value: Value) -> tuple[Value, Value]:
    """For a tensor of unknown rank: a tensor with the number of its elements, and one with its sizes."""
    rank = rewriter.value(tensor.Rank(value))

    def add_size(inside: Rewriter, dim: Value, carried: list[Value]) -> list[Value]:
        (count, extents), size = carried, inside.value(tensor.Dim(value, dim))
        return [inside.value(arith.MulI(count, size)), inside.value(tensor.Insert(size, extents, [dim]))]

    inits = [arith.constant(rewriter, 1), tensor.empty(rewriter, [rank], INDEX)]
    count, extents = scf.loop(rewriter, (0, rank, 1), inits, add_size)
    return linalg.fill(rewriter, count, tensor.empty(rewriter, [1], INDEX)).result, extents


def _generic(op: Operation, rewriter: Rewriter, operands: list[Value]) -> Sequence[Value]:
    """Splat constants become scalars, and so need no memory."""
    sizes = tensor.sizes(rewriter, operands[0])
    inits = [tensor.empty(rewriter, sizes, result.type.element) for result in op.results]
    splats = [scalar_of(value.constant) for value in operands]
    operands = [
        v if splat is None else rewriter.value(arith.Constant(splat)) for v, splat in zip(operands, splats)
    ]
    inputs = list(dict.fromkeys(value for value in operands if is_tensor(value.type)))

    def body(inside: Rewriter, arguments: list[Value]) -> Sequence[Value]:
        scalars = [dict(zip(inputs, arguments)).get(value, value) for value in operands]
        elements = [result.type.element for result in op.results]
        if isinstance(op, tensor.Bitcast):
            return [_bitcast(inside, scalars[0], elements[0])]
        return inside.insert(op.create(scalars, elements, dict(op.attrs))).results

    maps = [AffineMap.identity(len(sizes))] * (len(inputs) + len(inits))
    return linalg.generic(rewriter, inputs, inits, maps, [linalg.PARALLEL] * len(sizes), body).results


def _bitcast(rewriter: Rewriter, value: Value, type: Type) -> Value:
    """arith takes only signless integers."""

    def signless(type: Type) -> Type:
        return IntegerType(type.width) if isinstance(type, IntegerType) else type

    def retyped(value: Value, type: Type) -> Value:
        if value.type is type:
            return value
        return rewriter.value(builtin.UnrealizedConversionCast.create([value], [type]))

    bits = rewriter.value(arith.Bitcast(retyped(value, signless(value.type)), result=signless(type)))
    return retyped(bits, type)
