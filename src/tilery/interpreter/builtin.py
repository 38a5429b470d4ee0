"""The builtin dialect."""

from __future__ import annotations

from typing import Any

from tilery.dialects.builtin import UnrealizedConversionCast
from tilery.interpreter import numbers
from tilery.interpreter.machine import Machine, Unsupported, evaluates
from tilery.ir import IntegerType, Type, Value, is_memref, types_of


@evaluates(UnrealizedConversionCast)
def _conversion_cast(op: UnrealizedConversionCast, m: Machine) -> list[Any]:
    """It has a meaning only between equal types, or integers that differ just in signedness."""
    if types_of(op.operands) == types_of(op.results):
        return m.all(op.operands)
    if [*map(_signless, op.operands)] != [*map(_signless, op.results)]:
        raise Unsupported(f"'{op.name}' between different types has no meaning at run time")
    return [numbers.wrap(m[source], result.type.element) for source, result in zip(op.operands, op.results)]


def _signless(value: Value) -> Type:
    type = value.type
    is_integer = isinstance(type.element, IntegerType) and not is_memref(type)
    return type.with_element(IntegerType(type.bits)) if is_integer else type
