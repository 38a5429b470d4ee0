"""The math dialect. Functions of floats are computed in double precision, then rounded."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tilery.arrays.dtypes import float_info
from tilery.interpreter import numbers
from tilery.interpreter.lanes import elementwise
from tilery.interpreter.machine import Fault, Machine
from tilery.interpreter.numbers import each, signed, to_float, unsigned, wrap
from tilery.ir import Operation, Type

_SAME_IN_NUMPY = "acos acosh asin asinh atan atan2 atanh cbrt cos cosh exp exp2 expm1 log log10 log1p log2"
_ROUNDED: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in f"{_SAME_IN_NUMPY} sin sinh sqrt tan tanh".split()},
    "erf": lambda x: each(math.erf, np.float64, x),
    "erfc": lambda x: each(math.erfc, np.float64, x),
    "powf": np.float_power,  # np.power takes a lone 0.5 to mean sqrt
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
_EXACT: dict[str, Callable[..., Any]] = {
    "absf": np.abs,
    "ceil": np.ceil,
    "copysign": np.copysign,
    "floor": np.floor,
    "round": lambda x: np.trunc(x) + np.copysign(abs(x - np.trunc(x)) >= 0.5, x),
    "roundeven": np.rint,
    "trunc": np.trunc,
}
_BIT_COUNTS: dict[str, Callable[[int, int], int]] = {
    "ctlz": lambda n, bits: bits - n.bit_length(),
    "cttz": lambda n, bits: (n & -n).bit_length() - 1 if n else bits,
    "ctpop": lambda n, bits: n.bit_count(),
}


def _name(op: Operation) -> str:
    return op.name.removeprefix("math.")


@elementwise(*(f"math.{name}" for name in _ROUNDED | _EXACT))
def _float_function(op: Operation, m: Machine, type: Type, *operands: Any) -> Any:
    doubles = [x.astype(np.float64) for x in operands]
    if _name(op) in _EXACT:
        return to_float(_EXACT[_name(op)](*doubles), type)
    return m.rounded(to_float(_ROUNDED[_name(op)](*doubles), type))


@elementwise("math.clampf")
def _clamp(op: Operation, m: Machine, type: Type, x: Any, low: Any, high: Any) -> Any:
    capped = numbers.combine(m, "minimumf", x, high, type)
    return m.undefined_where(low > high, numbers.combine(m, "maximumf", capped, low, type), type)


@elementwise("math.sincos")
def _sine_and_cosine(op: Operation, m: Machine, type: Type, x: Any) -> list[Any]:
    return [m.rounded(to_float(function(x.astype(np.float64)), type)) for function in (np.sin, np.cos)]


@elementwise("math.fma", "vector.fma")
def _fused_multiply_add(op: Operation, m: Machine, type: Type, a: Any, b: Any, c: Any) -> Any:
    return m.rounded(numbers.fma(a, b, c, type), abs(a.astype(np.float64) * b) + abs(c))


@elementwise("math.isfinite", "math.isinf", "math.isnan", "math.isnormal")
def _classify(op: Operation, m: Machine, type: Type, x: Any) -> Any:
    if _name(op) == "isnormal":
        return np.isfinite(x) & (abs(x) >= float_info(x.dtype).smallest_normal)
    return getattr(np, _name(op))(x)


@elementwise("math.fpowi")
def _float_to_integer_power(op: Operation, m: Machine, type: Type, x: Any, power: Any) -> Any:
    power = signed(power, op.operands[1].type.element)
    magnitude = np.power(abs(x.astype(np.float64)), power.astype(np.float64))
    return m.rounded(to_float(np.where(np.signbit(x) & (power & 1 != 0), -magnitude, magnitude)[()], type))


@elementwise("math.ipowi")
def _integer_power(op: Operation, m: Machine, type: Type, x: Any, power: Any) -> Any:
    def raised(base: int, exponent: int) -> int:
        if exponent < 0 and base == 0:
            raise Fault("divides by zero")
        return pow(base, abs(exponent), 1 << type.bits) if exponent >= 0 or abs(base) == 1 else 0

    return wrap(each(raised, object, signed(x, type), signed(power, type)), type)


@elementwise("math.absi")
def _integer_magnitude(op: Operation, m: Machine, type: Type, x: Any) -> Any:
    return wrap(abs(signed(x, type)), type)


@elementwise(*(f"math.{name}" for name in _BIT_COUNTS))
def _count_bits(op: Operation, m: Machine, type: Type, x: Any) -> Any:
    return wrap(each(_BIT_COUNTS[_name(op)], np.int64, unsigned(x, type), type.bits), type)
