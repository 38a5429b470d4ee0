"""Constants, arithmetic on scalars and vectors, and affine expressions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from tilery.affine import Expr, Kind
from tilery.codegen import arithmetic, cells, lanes, math_functions, offsets
from tilery.codegen.arithmetic import RULES, Site
from tilery.codegen.cells import Held
from tilery.codegen.function import Function, emits
from tilery.codegen.lanes import Unsupported
from tilery.codegen.offsets import Offset, Point, register
from tilery.codegen.ops.memory import constant_pointer
from tilery.codegen.vectors import views
from tilery.codegen.vectors.recipe import CONTIGUOUS, Vec, uniform
from tilery.codegen.vectors.window import Window
from tilery.codegen.writer import Code
from tilery.dialects import affine, arith, builtin, index, ub
from tilery.ir import (
    DenseElements,
    FunctionType,
    IntegerType,
    Op,
    Type,
    VectorType,
    is_memref,
    row_major_strides,
    scalar_of,
    types_of,
)

__all__ = ["math_functions"]  # imported for its rules

_MOST_INLINE_ELEMENTS = 1024


def filled(type: Type, scalar: str) -> Held:
    return uniform(type.shape, type.element, scalar) if isinstance(type, VectorType) else scalar


@emits(arith.Constant, index.Constant, index.BoolConstant)
def emit_constant(f: Function, op: Op) -> Held:
    value, type = op.constant_value(), op.result.type
    if (scalar := scalar_of(value)) is not None:
        return filled(type, lanes.literal(scalar))

    def in_memory(code: Code) -> Vec:
        pointer = constant_pointer(f, value, type, value)
        return Window.dense(code, pointer, type.element, type.shape).read(private=True)

    if not isinstance(value, DenseElements) or type.num_elements > _MOST_INLINE_ELEMENTS:
        return in_memory(f.code)
    literals, strides = list(map(lanes.literal, value.elements())), row_major_strides(type.shape)

    def compute(code: Code, at: Point, axis: int, count: int) -> str:
        first = offsets.dot(code, at, list(map(Offset, strides))).static
        if first is None:
            return in_memory(code).fetch(code, at, axis, count)
        return lanes.pack(code, type.element, [literals[first + i * strides[axis]] for i in range(count)])

    return Vec(type.shape, type.element, [CONTIGUOUS] * type.rank, compute, is_view=True)


@emits(ub.Poison)
def emit_poison(f: Function, op: ub.Poison) -> Held:
    """Zero is one of the values that poison may take, and it is safe to branch on."""
    type = op.result.type
    if is_memref(type):
        return cells.load(f.code, type, f.code.scratch(cells.size_of(type)))
    lanes.llvm_type(type.element)
    return filled(type, lanes.constant(0, type.element))


@emits(index.SizeOf)
def emit_index_width(f: Function, op: Op) -> Held:
    return "64"


@emits(builtin.UnrealizedConversionCast)
def emit_conversion(f: Function, op: builtin.UnrealizedConversionCast) -> list[Held]:
    def signless(type: Type) -> Type:
        return type.with_element(IntegerType(type.bits)) if isinstance(type.element, IntegerType) else type

    if list(map(signless, types_of(op.inputs))) != list(map(signless, types_of(op.outputs))):
        raise Unsupported("it stands for a conversion that hasn't been done")
    return f.all(op.inputs)


@emits(arith.Select)
def emit_select(f: Function, op: arith.Select) -> Held | list[Held]:
    type, condition = op.result.type, f[op.condition]
    if isinstance(type, VectorType) and isinstance(condition, str):
        mask = uniform(type.shape, op.condition.type, condition)
        return views.blend(mask, f.vector(op.true_value), f.vector(op.false_value))
    if isinstance(f[op.true_value], str | Vec) and not isinstance(type, FunctionType):
        return emit_elementwise(f, op)
    record = cells.Record(f.code, [type])
    for chosen in f.code.arms(f.scalar(op.condition)):
        record.store([f[op.true_value if chosen else op.false_value]])
    return record.load()


@emits(Op)
def emit_elementwise(f: Function, op: Op) -> list[Held]:
    rule = RULES.get(op.name)
    if rule is None or any(is_memref(value.type) for value in op.operands):
        raise Unsupported("Tilery has no machine code for it")
    element, elements = op.operands[0].type.element, [result.type.element for result in op.results]

    def combine(code: Code, count: int, *operands: str) -> Sequence[str]:
        outer, code.location = code.location, op.loc
        results = rule(Site(code, count, element, elements[0], op), *operands)
        code.location = outer
        return results if isinstance(results, tuple) else (results,)

    for each in (element, *elements):
        lanes.llvm_type(each)
    if not isinstance(op.results[0].type, VectorType):
        return list(combine(f.code, 1, *map(f.scalar, op.operands)))

    def result(i: int) -> Vec:
        sources = list(map(f.vector, op.operands))
        return views.elementwise(elements[i], sources, lambda code, n, *xs: combine(code, n, *xs)[i])

    return list(map(result, range(len(elements))))


def evaluate(code: Code, expr: Expr, dims: Point, symbols: Point) -> Offset:
    if not expr.depth:
        return Offset(expr.value) if expr.is_constant else (dims if expr.is_dim else symbols)[expr.value]
    lhs, rhs = evaluate(code, expr.lhs, dims, symbols), evaluate(code, expr.rhs, dims, symbols)
    if expr.kind is Kind.ADD:
        return lhs.plus(rhs)
    if expr.kind is Kind.MUL:
        return offsets.multiply(code, lhs, rhs)
    divisor, site, dividend = rhs.static, arithmetic.index_site(code), register(code, lhs)
    if divisor is not None and divisor > 0 and not divisor & (divisor - 1) and expr.kind is not Kind.CEILDIV:
        if expr.kind is Kind.MOD:
            return Offset.of(site.binary("and", dividend, str(divisor - 1)))
        return Offset.of(site.binary("ashr", dividend, str(divisor.bit_length() - 1)))
    up = expr.kind is Kind.CEILDIV
    quotient = Offset.of(arithmetic.round_quotient(site, dividend, register(code, rhs), signed=True, up=up))
    return lhs.minus(offsets.multiply(code, quotient, rhs)) if expr.kind is Kind.MOD else quotient


@emits(affine.Apply, affine.Min, affine.Max)
def emit_affine(f: Function, op: affine.MapOp) -> Held:
    inputs, count = f.offsets(op.operands), op.map.num_dims
    results = [evaluate(f.code, expr, inputs[:count], inputs[count:]) for expr in op.map.results]
    pick = offsets.maximum if isinstance(op, affine.Max) else offsets.minimum
    return f.index(reduce(lambda a, b: pick(f.code, a, b), results))
