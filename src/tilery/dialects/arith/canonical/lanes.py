"""Computing on constants lane by lane, for the folds of every elementwise op."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from tilery import ir
from tilery.ir import Attribute, DenseElements, FloatAttr, FloatType, IntegerAttr, Operation, Type, Value

MOST_LANES = 4096  # larger data is left for run time; a splat counts as one lane

Number = IntegerAttr | FloatAttr


def least_signed(bits: int) -> int:
    return -(1 << bits >> 1)


def integer_range(bits: int, *, signed: bool) -> tuple[int, int]:
    """The least and the greatest integer of that width."""
    lowest = least_signed(bits) if signed else 0
    return lowest, lowest + (1 << bits) - 1


def integer_of(value: Value) -> IntegerAttr | None:
    """The integer that a constant is, or that a splat repeats."""
    scalar = ir.scalar_of(value.constant)
    return scalar if isinstance(scalar, IntegerAttr) else None


def is_integer(value: Value, wanted: int) -> bool:
    """Whether every lane has the bits of `wanted`."""
    scalar = integer_of(value)
    return scalar is not None and scalar.unsigned == wanted % (1 << scalar.type.bits)


def float_of(value: Value) -> float | None:
    """The float that a constant is, or that a splat repeats, if a double holds it exactly."""
    scalar = ir.scalar_of(value.constant)
    return scalar.value if isinstance(scalar, FloatAttr) and scalar.type.bits <= 64 else None


def _lanes(constant: Attribute | None) -> list[Number] | None:
    if isinstance(constant, Number):
        return [constant]
    if not isinstance(constant, DenseElements) or isinstance(constant.type.element, ir.ComplexType):
        return None
    return constant.stored() if constant.is_splat or constant.type.num_elements <= MOST_LANES else None


def fold_lanes(op: Operation, compute: Callable[..., Any], type: Type | None = None) -> Attribute | None:
    """The constant whose lanes are `compute(*operand lanes)`: a Number or an int, or None not to fold."""
    type = type or op.results[0].type
    columns = []
    for operand in op.operands:
        lanes = _lanes(operand.constant)
        if not lanes:
            return None
        columns.append(lanes)
    results = []
    for i in range(max(map(len, columns))):
        result = compute(*(column[i % len(column)] for column in columns))
        if result is None:
            return None
        results.append(result)
    if isinstance(type, ir.ShapedType):
        return DenseElements.of(results, type) if type.is_static else None
    return results[0] if isinstance(results[0], Attribute) else ir.number(results[0], type)


def exactly(value: float, type: Type) -> FloatAttr | None:
    """`value` in a float type, if that has it."""
    assert isinstance(type, FloatType)
    result = FloatAttr(type.format.encode(value), type)
    if value != value:
        return result if math.isnan(result.value) else None
    same_sign = isinstance(value, int) or math.copysign(1, value) == math.copysign(1, result.value)
    return result if result.value == value and same_sign else None


def rounded(value: float, type: Type) -> FloatAttr | None:
    """The nearest float. Formats that lack IEEE's special values are folded only where they are exact."""
    assert isinstance(type, FloatType)
    return FloatAttr(type.format.encode(value), type) if type.format.nan == "ieee" else exactly(value, type)


def fold_floats(op: Operation, function: Callable[..., float | None]) -> Attribute | None:
    """Computes in doubles, then rounds. For `+ - * /` and square roots that equals rounding once."""
    type = op.results[0].type.element

    def compute(*lanes: Number) -> FloatAttr | None:
        try:
            result = function(*(lane.value if isinstance(lane, FloatAttr) else lane.signed for lane in lanes))
        except (ArithmeticError, ValueError):
            return None
        return None if result is None else rounded(result, type)

    return fold_lanes(op, compute) if type.bits <= 64 else None


def sign_bit(type: Type) -> int | None:
    """The mask of a float's sign, unless the format gives that bit another job."""
    element = type.element
    assert isinstance(element, FloatType)
    return 1 << (type.bits - 1) if element.format.signed and element.format.nan != "minus zero" else None
