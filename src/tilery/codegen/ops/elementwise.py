"""Ops that apply lane by lane, on scalars and vectors."""

from __future__ import annotations

from collections.abc import Sequence

import tilery.codegen.math_functions  # noqa: F401  (its rules)
from tilery.codegen import cells, lanes
from tilery.codegen.arithmetic import RULES, LaneBuilder
from tilery.codegen.cells import Held
from tilery.codegen.function import Function, emits
from tilery.codegen.lanes import Unsupported
from tilery.codegen.vectors import views
from tilery.codegen.vectors.recipe import Vec, uniform
from tilery.codegen.writer import Code
from tilery.dialects import arith, builtin
from tilery.ir import FunctionType, IntegerType, Op, Type, VectorType, is_memref, types_of


@emits(builtin.UnrealizedConversionCast)
def emit_conversion(f: Function, op: builtin.UnrealizedConversionCast) -> list[Held]:
    def signless(type: Type) -> Type:
        if not isinstance(type.element, IntegerType):
            return type
        # In memory, the bits that fill a narrow integer's container depend on its sign.
        is_padded = is_memref(type) and lanes.container(type.element).bits != type.bits
        return type if is_padded else type.with_element(IntegerType(type.bits))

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
    element = op.operands[0].type.element
    elements = [result.type.element for result in op.results]

    def combine(code: Code, count: int, *operands: str) -> Sequence[str]:
        with code.at(op.loc):
            results = rule(LaneBuilder(code, count, element, elements[0], op), *operands)
        return results if isinstance(results, tuple) else (results,)

    for each in (element, *elements):
        lanes.llvm_type(each)
    if not isinstance(op.results[0].type, VectorType):
        return list(combine(f.code, 1, *map(f.scalar, op.operands)))

    def result(i: int) -> Vec:
        sources = list(map(f.vector, op.operands))
        return views.elementwise(elements[i], sources, lambda code, n, *xs: combine(code, n, *xs)[i])

    return list(map(result, range(len(elements))))
