"""Primitives that work element by element, with XLA's answers where the operation is not defined."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from tilery.arrays.dtypes import float_info
from tilery.frontends import tensors as t
from tilery.frontends.jax.table import ROWS, dtype_of, lowers
from tilery.frontends.tensors import Tensor


def _widened(x: Tensor) -> Tensor:
    return x.cast(t.accumulation_dtype(x.dtype))


def _as_integer(x: Tensor, kind: str) -> Tensor:
    return t.bitcast(x, np.dtype(f"{kind}{x.dtype.itemsize}"))


def total_order(x: Tensor) -> Tensor:
    """Integers in the order that puts -0.0 before 0.0, and NaNs beyond the infinities, by their signs."""
    if not t.is_float(x.dtype):
        return x
    bits = _as_integer(x, "i")
    return t.where(bits < 0, bits ^ t.highest(bits.dtype), bits)


def _divided(a: Tensor, b: Tensor, *, wants_rest: bool) -> Tensor:
    """An integer divided by zero has all bits set, and leaves itself."""
    if t.is_float(a.dtype):
        return t.fmod(a, b) if wants_rest else a / b
    is_zero = t.equal(b, 0)
    wraps = t.as_tensor(False, t.BOOL) if t.is_unsigned(a.dtype) else t.equal(b, -1)
    safe = t.where(is_zero | wraps, 1, b)
    if wants_rest:
        return t.where(is_zero, a, t.fmod(a, safe))
    return t.where(is_zero, -1, t.where(wraps, -a, a / safe))


def _sign(x: Tensor) -> Tensor:
    return t.where(x > 0, 1, x if t.is_unsigned(x.dtype) else t.where(x < 0, -1, x))


def _power(x: Tensor, y: Tensor) -> Tensor:
    return t.power(x, y.cast(x.dtype))


_SAME_NAME = """acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh digamma erf erfc exp exp2 expm1
    floor lgamma log log1p rsqrt sin sinh sqrt tan tanh"""
_ARITHMETIC: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(t, name) for name in _SAME_NAME.split()},
    **{name: getattr(operator, name) for name in "add sub mul neg lt le gt ge xor".split()},
    "add_any": operator.add,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "eq": t.equal,
    "ne": t.not_equal,
    "abs": t.absolute,
    "max": t.maximum,
    "min": t.minimum,
    "div": lambda a, b: _divided(a, b, wants_rest=False),
    "rem": lambda a, b: _divided(a, b, wants_rest=True),
    "pow": _power,
    "sign": _sign,
    "square": lambda x: x * x,
    "logistic": t.sigmoid,
    "erf_inv": t.erfinv,
    "igamma": lambda a, x: t.incomplete_gamma(a, x)[0],
    "igammac": lambda a, x: t.incomplete_gamma(a, x)[1],
    "is_finite": t.isfinite,
    "clamp": lambda low, x, high: t.clamp(x, low, high),
}
_ON_BITS: dict[str, Callable[..., Tensor]] = {
    "nextafter": t.next_after,
    "population_count": t.count_ones,
    "clz": t.count_leading_zeros,
    "shift_left": t.shift_left,
    "shift_right_logical": lambda x, n: t.shift_right(_as_integer(x, "u"), _as_integer(n, "u")),
    "shift_right_arithmetic": lambda x, n: t.shift_right(_as_integer(x, "i"), _as_integer(n, "i")),
    "eq_to": lambda a, b: t.equal(total_order(a), total_order(b)),
    "lt_to": lambda a, b: total_order(a) < total_order(b),
    "le_to": lambda a, b: total_order(a) <= total_order(b),
}


def _row(formula: Callable[..., Tensor], prepare: Callable[[Tensor], Tensor]) -> Callable[..., Tensor]:
    def row(*operands: Tensor, out_dtype: Any = None, **_: Any) -> Tensor:
        return formula(*(prepare(x if out_dtype is None else x.cast(dtype_of(out_dtype))) for x in operands))

    return row


ROWS.update({name: _row(formula, _widened) for name, formula in _ARITHMETIC.items()})
ROWS.update({name: _row(formula, lambda x: x) for name, formula in _ON_BITS.items()})


@lowers("round")
def round(x: Tensor, *, rounding_method: Any, **_: Any) -> Tensor:
    return t.round_to_even(x) if rounding_method.name == "TO_NEAREST_EVEN" else t.round_away(x)


@lowers("integer_pow")
def integer_pow(x: Tensor, *, y: int, **_: Any) -> Tensor:
    squares = [_widened(x)]
    while len(squares) < abs(y).bit_length():
        squares.append(squares[-1] * squares[-1])
    factors = [each for bit, each in enumerate(squares) if abs(y) >> bit & 1]
    product = reduce(operator.mul, factors) if y else t.as_tensor(1, x.dtype)
    return product if y >= 0 else 1 / product


@lowers("select_n")
def select_n(which: Tensor, first: Tensor, *others: Tensor, **_: Any) -> Tensor:
    for number, case in enumerate(others, 1):
        first = t.where(which if which.dtype == t.BOOL else which >= number, case, first)
    return first


@lowers("convert_element_type")
def convert_element_type(x: Tensor, *, new_dtype: Any, **_: Any) -> Tensor:
    dtype = dtype_of(new_dtype)
    return (
        t.saturating_cast(_widened(x), dtype) if t.is_float(x.dtype) and dtype.kind in "iu" else x.cast(dtype)
    )


@lowers("bitcast_convert_type")
def bitcast_convert_type(x: Tensor, *, new_dtype: Any, **_: Any) -> Tensor:
    """The pieces of a wider element lie along the last axis, the lowest first."""
    old, new = x.dtype.itemsize, new_dtype.itemsize
    if old == new:
        return t.bitcast(x, new_dtype)
    wide = np.dtype(f"u{max(old, new)}")
    shifts = (t.arange(max(old, new) // min(old, new)) * (8 * min(old, new))).cast(wide)
    bits = _as_integer(x, "u").cast(wide)
    if old < new:
        return t.bitcast(t.reduce_sum(t.shift_left(bits, shifts), -1), new_dtype)
    return t.bitcast(t.shift_right(t.expand_dims(bits, -1), shifts).cast(np.dtype(f"u{new}")), new_dtype)


@lowers("reduce_precision")
def reduce_precision(x: Tensor, *, exponent_bits: int, mantissa_bits: int, **_: Any) -> Tensor:
    own, result = float_info(x.dtype), x
    if (dropped := own.nmant - mantissa_bits) > 0:
        bits = _as_integer(x, "u")
        to_even = bits + ((1 << dropped - 1) - 1) + (t.shift_right(bits, dropped) & 1)
        result = t.where(t.isnan(x), x, t.bitcast(to_even & -(1 << dropped), x.dtype))
    if exponent_bits < own.nexp:
        bias, size = (1 << exponent_bits - 1) - 1, t.absolute(result)
        result = t.where(size >= 2.0 ** (bias + 1), t.copysign(math.inf, x), result)
        result = t.where(size < 2.0 ** (1 - bias), t.copysign(0.0, x), result)
    return result
