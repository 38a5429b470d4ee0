"""Affine expressions."""

from __future__ import annotations

from functools import reduce

from tilery.affine import Expr, Kind
from tilery.codegen import arithmetic, offsets
from tilery.codegen.cells import Held
from tilery.codegen.function import Function, emits
from tilery.codegen.offsets import ZERO, Offset, Point, register
from tilery.codegen.writer import Code
from tilery.dialects import affine


def _evaluate(code: Code, expr: Expr, dims: Point, symbols: Point) -> Offset:
    if expr.is_constant:
        return Offset(expr.value)
    if not expr.depth:
        return (dims if expr.is_dim else symbols)[expr.value]
    lhs = _evaluate(code, expr.lhs, dims, symbols)
    rhs = _evaluate(code, expr.rhs, dims, symbols)
    if expr.kind is Kind.ADD:
        return lhs.plus(rhs)
    if expr.kind is Kind.MUL:
        return offsets.multiply(code, lhs, rhs)
    divisor = rhs.static
    builder = arithmetic.index_builder(code)
    dividend = register(code, lhs)
    if divisor is not None and divisor > 0 and not divisor & (divisor - 1) and expr.kind is not Kind.CEILDIV:
        if expr.kind is Kind.MOD:
            return Offset.of(builder.binary("and", dividend, str(divisor - 1)))
        return Offset.of(builder.binary("ashr", dividend, str(divisor.bit_length() - 1)))
    if expr.kind is Kind.MOD:
        code.require(
            offsets.less(code, ZERO, rhs), "a modulus must be positive, but is {0}", register(code, rhs)
        )
    up = expr.kind is Kind.CEILDIV
    quotient = Offset.of(
        arithmetic.round_quotient(builder, dividend, register(code, rhs), signed=True, up=up)
    )
    return lhs.minus(offsets.multiply(code, quotient, rhs)) if expr.kind is Kind.MOD else quotient


@emits(affine.Apply, affine.Min, affine.Max)
def emit_affine(f: Function, op: affine.MapOp) -> Held:
    inputs, count = f.offsets(op.operands), op.map.num_dims
    results = [_evaluate(f.code, expr, inputs[:count], inputs[count:]) for expr in op.map.results]
    pick = offsets.maximum if isinstance(op, affine.Max) else offsets.minimum
    return f.index(offsets.shortened(f.code, reduce(lambda a, b: pick(f.code, a, b), results)))
