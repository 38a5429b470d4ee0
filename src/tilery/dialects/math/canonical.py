"""Folds of the math dialect. An operand outside a function's domain is left for run time."""

from __future__ import annotations

import math as libm
import sys
from collections.abc import Callable
from fractions import Fraction

from tilery.dialects import arith, math
from tilery.dialects.arith.canonical.constants import FLOAT_FUNCTIONS
from tilery.dialects.arith.canonical.lanes import fold_floats, fold_lanes, rounded, sign_bit
from tilery.ir import FloatAttr, IntegerAttr, Operation
from tilery.rewrite import Folded, folds


def _whole(to_integer: Callable[[float], int]) -> Callable[[float], float]:
    return lambda x: libm.copysign(to_integer(x), x) if libm.isfinite(x) else x


def _clamp(value: float, low: float, high: float) -> float | None:
    capped = FLOAT_FUNCTIONS[arith.MinimumF](value, high)
    return FLOAT_FUNCTIONS[arith.MaximumF](capped, low) if capped is not None and low <= high else None


_ROUNDINGS: dict[type, Callable[..., float | None]] = {
    math.Ceil: _whole(libm.ceil),
    math.Floor: _whole(libm.floor),
    math.Trunc: _whole(libm.trunc),
    math.RoundEven: _whole(round),
    math.Round: _whole(lambda x: libm.floor(abs(Fraction(x)) + Fraction(1, 2))),
}
_SAME_NAME = (
    *(math.Acos, math.Acosh, math.Asin, math.Asinh, math.Atan, math.Atan2, math.Atanh, math.Cbrt, math.Cos),
    *(math.Cosh, math.Erf, math.Erfc, math.Exp, math.Exp2, math.ExpM1, math.Log, math.Log10, math.Log1p),
    *(math.Log2, math.Sin, math.Sinh, math.Sqrt, math.Tan, math.Tanh),
)
_FUNCTIONS: dict[type, Callable[..., float | None]] = {
    **_ROUNDINGS,
    **{kind: getattr(libm, kind.name.removeprefix("math.")) for kind in _SAME_NAME},
    math.Rsqrt: lambda x: 1 / libm.sqrt(x),
    math.PowF: libm.pow,
    math.FPowI: lambda x, n: libm.pow(x, n) if abs(n) < 2**53 else None,
    math.ClampF: _clamp,
}


@folds(*_FUNCTIONS)
def compute_a_function(op: Operation) -> Folded:
    return fold_floats(op, _FUNCTIONS[type(op)])


@folds(math.Sincos)
def compute_sine_and_cosine(op: math.Sincos) -> Folded:
    sin, cos = fold_floats(op, libm.sin), fold_floats(op, libm.cos)
    return [sin, cos] if sin and cos else None


@folds(math.Fma)
def compute_with_one_rounding(op: math.Fma) -> Folded:
    def fused(*lanes: FloatAttr) -> FloatAttr | None:
        a, b, c = (lane.value for lane in lanes)
        if not all(map(libm.isfinite, (a, b, c))):
            return None
        exact = Fraction(a) * Fraction(b) + Fraction(c)
        if abs(exact) > sys.float_info.max:
            return None
        # A format rounds any ratio whose denominator is a power of two. Only a float knows a zero's sign.
        return rounded(exact or a * b + c, lanes[0].type)  # type: ignore[arg-type]

    return fold_lanes(op, fused) if op.result.type.bits <= 64 else None


@folds(math.AbsF, math.CopySign)
def set_the_sign_bit(op: Operation) -> Folded:
    sign = sign_bit(op.result.type)
    if sign is None:
        return None
    return fold_lanes(op, lambda a, b=None: FloatAttr(a.bits & ~sign | (b.bits & sign if b else 0), a.type))


@folds(math.AbsF, math.AbsI, *_ROUNDINGS)
def apply_once(op: Operation) -> Folded:
    return op.operands[0] if op.operands[0].defined_by(type(op)) else None


def _is_normal(a: FloatAttr) -> bool:
    return libm.isfinite(a.value) and abs(a.value) >= 2.0 ** (a.type.format.signed - a.type.format.bias)


_CLASSES: dict[type, Callable[[FloatAttr], bool]] = {
    math.IsFinite: lambda a: libm.isfinite(a.value),
    math.IsInf: lambda a: libm.isinf(a.value),
    math.IsNaN: lambda a: libm.isnan(a.value),
    math.IsNormal: _is_normal,
}


@folds(*_CLASSES)
def classify(op: math.Classification) -> Folded:
    return fold_lanes(op, _CLASSES[type(op)]) if op.operand.type.bits <= 64 else None


def _power(base: IntegerAttr, exponent: IntegerAttr) -> int | None:
    if exponent.signed >= 0:
        return pow(base.signed, exponent.signed, 1 << base.type.bits) if base.type.bits <= 1024 else None
    if abs(base.signed) > 1:
        return 0
    if base.signed == 0:
        return None
    return base.signed if exponent.signed % 2 else 1


_ON_INTEGERS: dict[type, Callable[..., int | None]] = {
    math.AbsI: lambda a: abs(a.signed),
    math.CountLeadingZeros: lambda a: a.type.bits - a.unsigned.bit_length(),
    math.CountTrailingZeros: lambda a: (a.value & -a.value).bit_length() - 1 if a.value else a.type.bits,
    math.CtPop: lambda a: a.unsigned.bit_count(),
    math.IPowI: _power,
}


@folds(*_ON_INTEGERS)
def compute_on_integers(op: Operation) -> Folded:
    return fold_lanes(op, _ON_INTEGERS[type(op)])
