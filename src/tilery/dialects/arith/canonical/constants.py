"""Ops whose operands are all constants, or poison."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from tilery.dialects import arith, ub
from tilery.dialects.arith.canonical.lanes import (
    exactly,
    fold_floats,
    fold_lanes,
    integer_range,
    least_signed,
    rounded,
    sign_bit,
)
from tilery.ir import Attribute, FloatAttr, FloatType, IntegerAttr, Operation, Type, TypedAttr
from tilery.rewrite import Folded, folds, materializes


@materializes("arith")
def build_constant(attribute: Attribute, type: Type) -> Operation | None:
    if attribute is ub.POISON:
        return ub.Poison(result=type)
    is_constant = isinstance(attribute, TypedAttr) and attribute.value_type.is_static
    return arith.Constant(attribute) if is_constant else None


def _toward_zero(a: int, b: int) -> int:
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _round_up(a: int, b: int) -> int:
    return -(-a // b)


_ON_SIGNED: dict[type, Callable[[int, int], int]] = {
    arith.AddI: operator.add,
    arith.SubI: operator.sub,
    arith.MulI: operator.mul,
    arith.AndI: operator.and_,
    arith.OrI: operator.or_,
    arith.XOrI: operator.xor,
    arith.DivSI: _toward_zero,
    arith.CeilDivSI: _round_up,
    arith.FloorDivSI: operator.floordiv,
    arith.RemSI: lambda a, b: a - b * _toward_zero(a, b),
    arith.MaxSI: max,
    arith.MinSI: min,
    arith.ShRSI: operator.rshift,
}
_ON_UNSIGNED: dict[type, Callable[[int, int], int]] = {
    arith.DivUI: operator.floordiv,
    arith.CeilDivUI: _round_up,
    arith.RemUI: operator.mod,
    arith.MaxUI: max,
    arith.MinUI: min,
    arith.ShLI: operator.lshift,
    arith.ShRUI: operator.rshift,
}


def integer_result(kind: type, a: IntegerAttr, b: IntegerAttr) -> int | None:
    """What a binary op of arith gives before wrapping; None if it would fault or shift too far."""
    bits = a.type.bits
    if issubclass(kind, arith.Division):
        overflows = kind.signed and b.signed == -1 and a.signed == least_signed(bits)
        if b.value == 0 or overflows:
            return None
    if kind in (arith.ShLI, arith.ShRSI, arith.ShRUI) and b.unsigned >= bits:
        return None
    if kind in _ON_SIGNED:
        return _ON_SIGNED[kind](a.signed, b.signed)
    return _ON_UNSIGNED[kind](a.unsigned, b.unsigned)


@folds(*_ON_SIGNED, *_ON_UNSIGNED)
def compute_integers(op: arith.IntegerBinary) -> Folded:
    return fold_lanes(op, lambda a, b: integer_result(type(op), a, b))


@folds(arith.AddUIExtended, arith.MulExtended)
def compute_both_halves(op: arith.Binary) -> Folded:
    def full(a: IntegerAttr, b: IntegerAttr) -> int:
        if isinstance(op, arith.AddUIExtended):
            return a.unsigned + b.unsigned
        return a.signed * b.signed if isinstance(op, arith.MulSIExtended) else a.unsigned * b.unsigned

    low = fold_lanes(op, full)
    high = fold_lanes(op, lambda a, b: full(a, b) >> a.type.bits, op.results[1].type)
    return [low, high] if low and high else None


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _extreme(pick: Callable[..., float]) -> Callable[[float, float], float]:
    """NaN wins, and -0.0 is less than 0.0."""
    return lambda a, b: math.nan if a != a or b != b else pick(a, b, key=lambda x: (x, math.copysign(1, x)))


def _extreme_number(pick: Callable[..., float]) -> Callable[[float, float], float | None]:
    """NaN loses. Between zeros of both signs either may be chosen, so run time chooses."""

    def choose(a: float, b: float) -> float | None:
        if a != a or b != b:
            return b if a != a else a
        return None if a == b and math.copysign(1, a) != math.copysign(1, b) else pick(a, b)

    return choose


FLOAT_FUNCTIONS: dict[type, Callable[[float, float], float | None]] = {
    arith.AddF: operator.add,
    arith.SubF: operator.sub,
    arith.MulF: operator.mul,
    arith.DivF: _divide,
    arith.RemF: math.fmod,
    arith.MaximumF: _extreme(max),
    arith.MinimumF: _extreme(min),
    arith.MaxNumF: _extreme_number(max),
    arith.MinNumF: _extreme_number(min),
}


@folds(*FLOAT_FUNCTIONS)
def compute_floats(op: arith.FloatBinary) -> Folded:
    return fold_floats(op, FLOAT_FUNCTIONS[type(op)])


@folds(arith.NegF)
def flip_the_sign_bit(op: arith.NegF) -> Folded:
    sign = sign_bit(op.result.type)
    return None if sign is None else fold_lanes(op, lambda a: FloatAttr(a.bits ^ sign, a.type))


def _resize_float(a: FloatAttr, type: Type) -> FloatAttr | None:
    return exactly(a.value, type) if a.type.bits <= 64 else None


def _whole_part(a: FloatAttr, lowest: int, highest: int) -> int | None:
    if a.type.bits > 64 or not math.isfinite(a.value):
        return None
    return int(a.value) if lowest <= int(a.value) <= highest else None


def _same_bits(a: IntegerAttr | FloatAttr, type: Type) -> FloatAttr | int:
    bits = a.bits if isinstance(a, FloatAttr) else a.unsigned
    return FloatAttr(bits, type) if isinstance(type, FloatType) else bits


_CASTS: dict[type, Callable[[Any, Type], Any]] = {
    **dict.fromkeys((arith.ExtSI, arith.TruncI, arith.IndexCast), lambda a, type: a.signed),
    **dict.fromkeys((arith.ExtUI, arith.IndexCastUI), lambda a, type: a.unsigned),
    arith.ExtF: _resize_float,
    arith.TruncF: _resize_float,
    arith.SIToFP: lambda a, type: rounded(a.signed, type),
    arith.UIToFP: lambda a, type: rounded(a.unsigned, type),
    arith.FPToSI: lambda a, type: _whole_part(a, *integer_range(type.bits, signed=True)),
    arith.FPToUI: lambda a, type: _whole_part(a, *integer_range(type.bits, signed=False)),
    arith.Bitcast: _same_bits,
}


@folds(*_CASTS)
def cast_a_constant(op: arith.Cast) -> Folded:
    return fold_lanes(op, lambda a: _CASTS[type(op)](a, op.result.type.element))


@folds(arith.Elementwise)
def spread_poison(op: arith.Elementwise) -> Folded:
    if any(map(ub.is_poison, op.operands)) and not isinstance(op, arith.Select) and op.is_speculatable():
        return [ub.POISON] * len(op.results)
    return None
