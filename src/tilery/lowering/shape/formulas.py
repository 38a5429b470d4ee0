"""For each computation of the shape dialect: when it is valid, and its results if it is.

The operands are indices and extent tensors by now. A value paired with its shape is just the shape.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilery import ir
from tilery.dialects import arith, index, shape
from tilery.dialects.arith import compare
from tilery.ir import I1, INDEX, Value
from tilery.lowering.shape import extents
from tilery.lowering.shape.extents import at, rank_of
from tilery.rewrite import Rewriter


def validity(rw: Rewriter, op: shape.Computation) -> Value:
    """An i1, for an op that has a failure. Computing it never faults, whatever the operands are."""
    match op:
        case shape.Broadcast():
            return extents.is_broadcastable(rw, op.shapes)
        case shape.Div():
            return compare(rw, "ne", op.rhs, 0)
        case shape.Extremum() if INDEX in (op.lhs.type, op.rhs.type):
            return arith.constant(rw, op.lhs.type is op.rhs.type, I1)
        case shape.Extremum():
            return compare(rw, "eq", rank_of(rw, op.lhs), rank_of(rw, op.rhs))
        case shape.GetExtent() | shape.Dim():
            return compare(rw, "ult", op.operands[1], rank_of(rw, op.operands[0]))
        case shape.Meet() if op.arg0.type is INDEX:
            return compare(rw, "eq", op.arg0, op.arg1)
        case shape.Meet() | shape.With():
            return extents.all_equal(rw, op.operands)
        case shape.SplitAt():
            rank = rank_of(rw, op.operand)
            return compare(rw, "ule", rw.value(arith.AddI(op.index, rank)), rw.value(arith.AddI(rank, rank)))
    assert isinstance(op, shape.ValueAsShape)
    if not _is_integer_list(op.operands[-1].type):
        return arith.constant(rw, 0, I1)
    sizes, zero = _as_indices(rw, op.operands[-1]), arith.constant(rw, 0)

    def none_negative(rw: Rewriter, i: Value, so_far: Value) -> Value:
        return rw.value(arith.AndI(so_far, compare(rw, "sge", at(rw, sizes, i), zero)))

    return extents.accumulate(rw, (0, rank_of(rw, sizes), 1), arith.constant(rw, 1, I1), none_negative)


def _is_integer_list(type: ir.Type) -> bool:
    is_list = isinstance(type, ir.TensorType) and type.rank == 1
    return is_list and isinstance(type.element, ir.IntegerType | ir.IndexType)


def _as_indices(rw: Rewriter, integers: Value) -> Value:
    element = integers.type.element
    if not isinstance(element, ir.IntegerType):
        return integers
    cast = index.CastU if element.signedness == "u" or element is I1 else index.CastS
    return extents.generate(
        rw, rank_of(rw, integers), lambda rw, i: rw.value(cast(at(rw, integers, i), result=INDEX))
    )


_ARITHMETIC: dict[type, type[arith.IntegerBinary]] = {
    shape.Add: arith.AddI,
    shape.Mul: arith.MulI,
    shape.Div: arith.FloorDivSI,
    shape.Max: arith.MaxSI,
    shape.Min: arith.MinSI,
}


def results(rw: Rewriter, op: shape.Computation) -> Sequence[Value]:
    match op:
        case shape.Arithmetic() | shape.Extremum():
            return [_combine(rw, _ARITHMETIC[type(op)], op.lhs, op.rhs)]
        case shape.Any() if not op.inputs:
            return [extents.from_elements(rw, [])]
        case shape.Broadcast():
            return [extents.broadcast(rw, op.shapes)]
        case shape.Concat():
            return [_concatenate(rw, op.lhs, op.rhs)]
        case shape.FromExtents():
            return [extents.from_elements(rw, op.extents)]
        case shape.GetExtent() | shape.Dim():
            return [at(rw, *op.operands)]
        case shape.NumElements():
            return [_product(rw, op.shape)]
        case shape.Rank():
            return [rank_of(rw, op.shape)]
        case shape.Reduce():
            return extents.reduction_loop(rw, op)
        case shape.SplitAt():
            return extents.split_at(rw, op.operand, op.index)
        case shape.ValueAsShape():
            value = op.operands[-1]
            return [_as_indices(rw, value) if _is_integer_list(value.type) else extents.from_elements(rw, [])]
        case shape.ValueOf():
            return op.operands[-1:]
    return op.operands[:1]  # the other ops only change the type


def _combine(rw: Rewriter, kind: type[arith.IntegerBinary], a: Value, b: Value) -> Value:
    if INDEX in (a.type, b.type):
        return rw.value(kind(a, b)) if a.type is b.type else arith.constant(rw, 0)
    return extents.generate(rw, rank_of(rw, a), lambda rw, i: rw.value(kind(at(rw, a, i), at(rw, b, i))))


def _product(rw: Rewriter, sizes: Value) -> Value:
    def step(rw: Rewriter, i: Value, so_far: Value) -> Value:
        return rw.value(arith.MulI(so_far, at(rw, sizes, i)))

    return extents.accumulate(rw, (0, rank_of(rw, sizes), 1), arith.constant(rw, 1), step)


def _concatenate(rw: Rewriter, head: Value, tail: Value) -> Value:
    middle = rank_of(rw, head)

    def extent(rw: Rewriter, i: Value) -> Value:
        def from_tail(rw: Rewriter) -> Value:
            return at(rw, tail, rw.value(arith.SubI(i, middle)))

        return extents.choose(rw, compare(rw, "ult", i, middle), INDEX, lambda rw: at(rw, head, i), from_tail)

    return extents.generate(rw, rw.value(arith.AddI(middle, rank_of(rw, tail))), extent)
