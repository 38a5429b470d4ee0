"""Exact arithmetic on scalars and arrays of any integer or float type, and folds of it over an axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from tilery import ir
from tilery.arrays.dtypes import dtype_of, is_unsigned
from tilery.interpreter.machine import Machine
from tilery.ir import Type

_DRIFT_SHARE = 1 / 8  # the comparison's margin of 16 then allows twice the drift
# With fewer terms, or more elements in each, a Python loop over them is as quick as one call for them all.
_FEWEST_TERMS_AT_ONCE, _LARGEST_TERM_AT_ONCE = 3, 256


def signed(x: Any, type: Type) -> Any:
    if is_unsigned(type):
        return wrap(x, ir.IntegerType(type.bits))
    return -x.astype(np.int8) if type is ir.I1 else x


def unsigned(x: Any, type: Type) -> Any:
    bits = type.bits
    return (x if bits > 64 else x.astype(f"u{dtype_of(type).itemsize}")) & ((1 << bits) - 1)


def widened(x: Any, bits: int) -> Any:
    """The same integers, in a container where signed values of `bits` bits fit."""
    return np.asarray(x).astype(np.int64 if bits <= 64 else object)[()]


def wrap(x: Any, type: Type) -> Any:
    """The low bits of any integers, as a value of the type."""
    dtype = dtype_of(type)
    x = np.asarray(x, None if isinstance(x, np.generic | np.ndarray) else object)
    if dtype.hasobject or x.dtype.hasobject:
        least = 0 if is_unsigned(type) else -(1 << (type.bits - 1))
        return np.asarray((x.astype(object) - least) % (1 << type.bits) + least, object).astype(dtype)[()]
    if type is ir.I1:
        return x & 1 != 0
    spare = 8 * dtype.itemsize - type.bits
    return x.astype(dtype) << spare >> spare if spare else x.astype(dtype)[()]


def to_bits(x: Any, type: Type) -> Any:
    """The unsigned integers that have the same bits."""
    return x.view(f"u{x.dtype.itemsize}") if isinstance(type, ir.FloatType) else unsigned(x, type)


def from_bits(bits: Any, type: Type) -> Any:
    if isinstance(type, ir.FloatType):
        return wrap(bits, ir.IntegerType(type.bits)).view(dtype_of(type))
    return wrap(bits, type)


def each(function: Callable[..., Any], dtype: Any, *arrays: Any) -> Any:
    """Applies a function of Python numbers to each lane."""
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), dtype)[()]


def _round_to_odd(nearest: Any, error: Any) -> Any:
    """Of the two floats around an inexact value, the odd one: rounding that again is as good as once."""
    is_even = nearest.view(f"u{nearest.dtype.itemsize}") & 1 == 0
    neighbour = np.nextafter(nearest, np.copysign(np.inf, error).astype(nearest.dtype))
    return np.where(is_even & (error != 0) & np.isfinite(error), neighbour, nearest)[()]


def to_float(x: Any, type: Type) -> Any:
    """Rounds integers or floats once, to the nearest value of the type."""
    assert isinstance(type, ir.FloatType)
    if x.dtype.hasobject or (type is ir.BF16 and x.dtype.kind in "iu"):
        x = each(lambda n: type.format.decode(type.format.encode(int(n))), np.float64, x)
    if type is ir.BF16 and x.dtype == np.float64:
        x = _round_to_odd(x.astype(np.float32), x - x.astype(np.float32))
    return x.astype(dtype_of(type))


def _exact_fma(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def fma(a: Any, b: Any, c: Any, type: Type) -> Any:
    if type is ir.F64:
        return each(_exact_fma, np.float64, a, b, c)
    product, addend = a.astype(np.float64) * b.astype(np.float64), c.astype(np.float64)
    total = product + addend
    part = total - product
    return to_float(_round_to_odd(total, (product - (total - part)) + (addend - part)), type)


def _extreme(choose: Any, negative_zero_wins: bool) -> Callable[[Any, Any, Type], Any]:
    def combine(a: Any, b: Any, type: Type) -> Any:
        return np.where(a == b, np.where(np.signbit(a) == negative_zero_wins, a, b), choose(a, b))[()]

    return combine


_ORDERED: dict[str, np.ufunc] = {"addf": np.add, "mulf": np.multiply}

COMBINERS: dict[str, Callable[[Any, Any, Type], Any]] = {
    "addi": lambda a, b, t: wrap(signed(a, t) + signed(b, t), t),
    "muli": lambda a, b, t: wrap(signed(a, t) * signed(b, t), t),
    "andi": lambda a, b, t: a & b,
    "ori": lambda a, b, t: a | b,
    "xori": lambda a, b, t: a ^ b,
    "maxsi": lambda a, b, t: np.where(signed(a, t) > signed(b, t), a, b)[()],
    "minsi": lambda a, b, t: np.where(signed(a, t) < signed(b, t), a, b)[()],
    "maxui": lambda a, b, t: np.where(unsigned(a, t) > unsigned(b, t), a, b)[()],
    "minui": lambda a, b, t: np.where(unsigned(a, t) < unsigned(b, t), a, b)[()],
    "addf": lambda a, b, t: a + b,
    "mulf": lambda a, b, t: a * b,
    "maximumf": _extreme(np.maximum, False),
    "minimumf": _extreme(np.minimum, True),
    "maxnumf": _extreme(lambda a, b: np.where(np.isnan(a) | (b > a), b, a), False),
    "minnumf": _extreme(lambda a, b: np.where(np.isnan(a) | (b < a), b, a), True),
}
"""The commutative ops with which values are reduced, by their names in arith."""


def identity(name: str, type: Type) -> Any:
    """What a reduction of nothing gives."""
    if isinstance(type, ir.FloatType):
        neutral = {"mulf": 1, "maximumf": -np.inf, "minimumf": np.inf, "maxnumf": np.nan, "minnumf": np.nan}
        return to_float(np.float64(neutral.get(name, 0)), type)
    sign = 1 << (type.bits - 1)
    return wrap({"muli": 1, "andi": -1, "minui": -1, "maxsi": sign, "minsi": sign - 1}.get(name, 0), type)


def combine(m: Machine, name: str, a: Any, b: Any, type: Type) -> Any:
    dtype = dtype_of(type)
    if dtype.hasobject:  # NumPy would narrow lone Python integers
        return COMBINERS[name](np.asarray(a, dtype)[None], np.asarray(b, dtype)[None], type)[0]
    result = COMBINERS[name](a, b, type)
    if not m.options.rounding_noise or name not in _ORDERED:
        return result
    return m.rounded(result, abs(a) + abs(b) if name == "addf" else None)


def _with_drift(total: Any, terms: Any) -> Any:
    """Like terms round the same way, so their errors add up. NumPy's pairwise sum shows by how much."""
    rows = np.ascontiguousarray(np.moveaxis(terms, 0, -1))
    drift = rows.sum(-1, np.float64) - total
    return np.where(np.isfinite(drift), total + drift * _DRIFT_SHARE, total).astype(terms.dtype)[()]


def fold(m: Machine, name: str, start: Any, terms: Any, type: Type) -> Any:
    """Combines `start` with each of `terms` in turn, along their first axis."""
    if name == "addf" and m.options.pairwise_sums:
        return start + np.ascontiguousarray(np.moveaxis(terms, 0, -1)).sum(-1)
    if len(terms) < _FEWEST_TERMS_AT_ONCE or terms.size > _LARGEST_TERM_AT_ONCE * len(terms):
        for term in terms:
            start = combine(m, name, start, term, type)
        return start
    first = np.broadcast_to(np.asarray(start, terms.dtype), terms.shape[1:])
    terms = np.concatenate([first[None], terms])
    if name in _ORDERED:
        partials = _ORDERED[name].accumulate(terms)
        if not m.options.rounding_noise:
            return partials[-1]
        total = partials[-1]
        errors = partials if name == "addf" else np.broadcast_to(total, partials.shape)
        if name == "addf":
            total = _with_drift(total, terms)
        return m.rounded(total, np.hypot.reduce(errors.astype(np.float64)))
    while len(terms) > 1:  # the others are associative
        half = len(terms) // 2
        terms = np.concatenate(
            [COMBINERS[name](terms[:half], terms[half : 2 * half], type), terms[2 * half :]]
        )
    return terms[0]
