"""Functions that have no op of their own. The series among them are summed in f64, and rounded once."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import reduce as fold
from functools import wraps

import numpy as np

from tilery.frontends.tensors.control import loop_while
from tilery.frontends.tensors.creation import full
from tilery.frontends.tensors.dtypes import F32, F64, I32, I64, is_float
from tilery.frontends.tensors.elementwise import (
    absolute,
    bitcast,
    clamp,
    copysign,
    equal,
    erf,
    erfc,
    exp,
    floor,
    fmod,
    isfinite,
    isinf,
    isnan,
    log,
    log1p,
    maximum,
    not_equal,
    power,
    round_to_even,
    shift_left,
    shift_right,
    sin,
    sqrt,
    tan,
    where,
)
from tilery.frontends.tensors.reductions import reduce_any
from tilery.frontends.tensors.tensor import Tensor, alike, as_tensor
from tilery.frontends.tensors.views import broadcast_together
from tilery.ir import Error

_BERNOULLI = {n: Fraction(b) for n, b in enumerate("1/6 -1/30 1/42 -1/30 5/66 -691/2730 7/6".split(), 1)}
_ASYMPTOTIC = 10  # from here on, series in those numbers (B2, B4 and so on) are as exact as f64
# Least-squares fits of the relative error at Chebyshev points, from the constant term on.
_ERFINV_MIDDLE = """1.37721522e+00 2.49768159e-01 -1.96819115e-03 -1.69245716e-03 2.15989594e-04
    7.86826080e-06 -4.88942472e-06 2.16156955e-07 6.89975372e-08"""
_ERFINV_TAIL = """2.83297679e+00 1.00167480e+00 9.44577776e-03 -7.63509649e-03 5.68213130e-03
    -3.60357624e-03 1.49977578e-03 -5.50303897e-05 -3.23066843e-04 1.21259407e-04 2.22248626e-08"""


def _in_f64(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return wraps(function)(lambda x: function(x.cast(F64)).cast(x.dtype))


def _polynomial(x: Tensor, coefficients: Iterable[float | Fraction]) -> Tensor:
    """From the constant term on."""
    *lower, highest = map(float, coefficients)
    return fold(lambda total, each: total * x + each, reversed(lower), as_tensor(highest, x.dtype))


def _is_pole(x: Tensor) -> Tensor:
    return (x <= 0) & equal(x, floor(x))


@_in_f64
def lgamma(x: Tensor) -> Tensor:
    """The logarithm of the gamma function's magnitude."""
    size = absolute(x)
    is_small = size < _ASYMPTOTIC
    z = where(is_small, size + _ASYMPTOTIC, size)
    series = _polynomial(1 / (z * z), (b / (2 * n * (2 * n - 1)) for n, b in _BERNOULLI.items())) / z
    skipped = fold(lambda product, k: product * (size + k), range(1, _ASYMPTOTIC), size)
    stirling = (z - 0.5) * (log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + series
    of_size = where(equal(size, 1) | equal(size, 2), 0, stirling - log(where(is_small, skipped, 1)))
    mirrored = -log(absolute(sin(math.pi * (x - round_to_even(x)))) / math.pi) - log(size) - of_size
    return where(isinf(x) | _is_pole(x), math.inf, where(x < 0, mirrored, of_size))


@_in_f64
def digamma(x: Tensor) -> Tensor:
    positive = where(x < 0, 1 - x, x)
    z = positive + _ASYMPTOTIC
    series = _polynomial(1 / (z * z), [0, *(b / (2 * n) for n, b in _BERNOULLI.items())])
    skipped = fold(lambda total, k: total + 1 / (positive + k), range(1, _ASYMPTOTIC), 1 / positive)
    result = log(z) - 0.5 / z - series - skipped
    mirrored = where(_is_pole(x), math.nan, result - math.pi / tan(math.pi * (x - round_to_even(x))))
    return where(x < 0, mirrored, result)


def _hurwitz_zeta(order: int, x: Tensor) -> Tensor:
    """The sum of (x + k) ** -order over k from 0 on, for a positive x."""

    def term(base: Tensor) -> Tensor:
        inverse = 1 / base
        return fold(Tensor.__mul__, [inverse] * order) if order <= 6 else power(inverse, order)

    z = x + _ASYMPTOTIC
    weights = (
        b * math.perm(order + 2 * n - 2, 2 * n - 1) / math.factorial(2 * n) for n, b in _BERNOULLI.items()
    )
    rest = term(z) * (z / (order - 1) + 0.5 + _polynomial(1 / (z * z), weights) / z)
    return fold(lambda total, k: total + term(x + k), range(_ASYMPTOTIC), where(isinf(z), 0, rest))


def polygamma(order: int, x: Tensor) -> Tensor:
    """That derivative of `digamma`."""
    if not 0 <= order <= 170:
        raise Error(f"polygamma has no order {order}")
    if order == 0:
        return digamma(x)
    wide, sign = x.cast(F64), (-1) ** (order + 1)
    fraction = wide - floor(wide)
    # The terms to the left of 0 are a stretch of another such sum.
    left = _hurwitz_zeta(order + 1, 1 - fraction) - _hurwitz_zeta(order + 1, 1 - wide)
    total = _hurwitz_zeta(order + 1, where(wide < 0, fraction, wide)) + where(wide < 0, sign * left, 0)
    return (where(_is_pole(wide), math.inf, total) * float(sign * math.factorial(order))).cast(x.dtype)


def erfinv(x: Tensor) -> Tensor:
    """Below f64 it is x times a polynomial in log(1 - x * x), as M. Giles proposed."""
    if x.dtype == F64:
        return _refined_erfinv(x)
    wide = x.cast(F32)
    w = -log((1 - wide) * (1 + wide))
    middle = _polynomial(w - 2, map(float, _ERFINV_MIDDLE.split()))
    tail = _polynomial(sqrt(w) - 3, map(float, _ERFINV_TAIL.split()))
    return (wide * where(w < 4, middle, where(isinf(w), math.inf, tail))).cast(x.dtype)


def _refined_erfinv(x: Tensor) -> Tensor:
    """Halley's method, from Winitzki's estimate, which has three digits."""
    size, shape = absolute(x), 0.147
    logarithm = log1p(-size) + log1p(size)
    middle = 2 / (math.pi * shape) + logarithm / 2
    y = where(
        size < 0.01, size * (math.sqrt(math.pi) / 2), sqrt(sqrt(middle * middle - logarithm / shape) - middle)
    )
    for _ in range(3):
        excess = where(size < 0.5, erf(y) - size, (1 - size) - erfc(y))
        y = y - excess / (2 / math.sqrt(math.pi) * exp(-y * y) + y * excess)
    return copysign(where(equal(size, 1), math.inf, y), x)


@_in_f64
def i0(x: Tensor) -> Tensor:
    """The modified Bessel function of order 0."""
    size = absolute(x)
    near = _polynomial(size * size / 4, (Fraction(1, math.factorial(k) ** 2) for k in range(36)))
    weights = (Fraction(math.prod(range(1, 2 * k, 2)) ** 2, math.factorial(k) * 8**k) for k in range(18))
    far = exp(size) * _polynomial(1 / size, weights) / sqrt(2 * math.pi * size)
    return where(size < 20, near, far)


def incomplete_gamma(shape: Tensor, point: Tensor) -> tuple[Tensor, Tensor]:
    """The shares of the gamma function's integral below and above the point."""
    a, x = broadcast_together(*(each.cast(F64) for each in alike(shape, point)))
    is_plain, is_below = (a > 0) & (x > 0) & isfinite(a) & isfinite(x), (x < a + 1)
    ones = full(a.shape, 1, F64)

    def step(n: Tensor, total: Tensor, change: Tensor, ratio: Tensor) -> list[Tensor]:
        """A term of the series below, or of Legendre's continued fraction above, as Steed sums it."""
        denominator = x + (2 * n + 1) - a
        ratio = 1 / (denominator - n * (n - a) * ratio)
        change = change * where(is_below, x / (a + n), denominator * ratio - 1)
        return [n + 1, total + change, change, ratio]

    def goes_on(_: Tensor, total: Tensor, change: Tensor, __: Tensor) -> Tensor:
        return reduce_any(is_plain & (absolute(change) > absolute(total) * 1e-16))

    first = ones / where(is_below, a, x + 1 - a)
    total = loop_while([as_tensor(1, F64), first, first, first], goes_on, step)[1]
    share = total * exp(a * log(x) - x - lgamma(a))
    is_undefined = ~((a >= 0) & (x >= 0)) | (equal(a, x) & (equal(a, 0) | isinf(a)))
    limit = where(is_undefined, math.nan, (x > a).cast(F64))
    below = where(is_plain, where(is_below, share, 1 - share), limit)
    above = where(is_plain, where(is_below, 1 - share, share), 1 - limit)
    return below.cast(shape.dtype), above.cast(shape.dtype)


def hypot(a: Tensor, b: Tensor) -> Tensor:
    """Of f32 or f64. Scaled by a power of two where a square could overflow or vanish."""
    bound = 2.0 ** (np.finfo(a.dtype).maxexp // 2 - 12)
    largest = maximum(absolute(a), absolute(b))
    step = 2.0 ** (np.finfo(a.dtype).maxexp * 3 // 4)
    one = as_tensor(1, a.dtype)
    down = where(largest > bound, 1 / step, where(largest < 1 / bound, step, one))
    up = where(largest > bound, step, where(largest < 1 / bound, 1 / step, one))
    x, y = a * down, b * down
    return where(isinf(a) | isinf(b), math.inf, sqrt(x * x + y * y) * up)


def log_add_exp(a: Tensor, b: Tensor, log_of_base: float = 1.0) -> Tensor:
    distance = where(equal(a, b), 0, absolute(a - b))  # infinities too
    return maximum(a, b) + log1p(exp(distance * -log_of_base)) * (1 / log_of_base)


def next_after(x: Tensor, toward: Tensor) -> Tensor:
    if not is_float(alike(x, toward)[0].dtype):
        raise Error(f"'next_after' is not defined for {x.dtype}")
    bits = bitcast(x, np.dtype(f"i{x.dtype.itemsize}"))
    moved = bitcast(where(equal(x < toward, x > 0), bits + 1, bits - 1), x.dtype)
    tiniest = bitcast(as_tensor(1, bits.dtype), x.dtype)
    moved = where(equal(x, 0), copysign(tiniest, toward), moved)
    return where(isnan(x) | isnan(toward), math.nan, where(equal(x, toward), toward, moved))


def _two_to_the(exponent: Tensor) -> Tensor:
    """For an int64 that a normal f64 can have."""
    return bitcast(shift_left(exponent + 1023, 52), F64)


def ldexp(x: Tensor, exponent: Tensor) -> Tensor:
    """x * 2 ** exponent, for integer exponents of any size."""
    whole = clamp(exponent.cast(I64), -2200, 2200)
    third = _two_to_the(whole / 3)
    return (x.cast(F64) * third * third * _two_to_the(whole - whole / 3 * 2)).cast(x.dtype)


def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    """A fraction of a magnitude from 0.5 to below 1, and an int32 exponent, which is 0 for 0, inf and NaN."""
    wide = x.cast(F64)
    is_tiny = absolute(wide) < 2.0**-1000
    field = shift_right(bitcast(where(is_tiny, wide * 2.0**100, wide), I64), 52) & 2047
    exponent = where(isfinite(wide) & not_equal(wide, 0), where(is_tiny, field - 1122, field - 1022), 0)
    return ldexp(x, -exponent), exponent.cast(I32)


def gcd(x: Tensor, y: Tensor) -> Tensor:
    if is_float(alike(x, y)[0].dtype):
        raise Error(f"'gcd' is not defined for {x.dtype}")

    def step(a: Tensor, b: Tensor) -> list[Tensor]:
        is_done = equal(b, 0)
        return [where(is_done, a, b), fmod(a, where(is_done, 1, b))]

    starts = broadcast_together(absolute(x), absolute(y))
    return loop_while(starts, lambda _, b: reduce_any(b), step)[0]
