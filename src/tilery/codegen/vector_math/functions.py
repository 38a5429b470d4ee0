"""The formulas. tools/coefficients.py says what each polynomial approximates."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from tilery.codegen.vector_math.builder import (
    Value,
    at_least,
    at_most,
    fma,
    has_scale,
    has_tables,
    intrinsic,
    polynomial,
    rarely,
    scale_where,
    select,
)
from tilery.codegen.vector_math.coefficients import COEFFICIENTS
from tilery.codegen.vector_math.tables import erf_of_magnitude

LN2 = Fraction("0.69314718055994530941723212145817656807550013436025525412068")
PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494")
LOG2_E = float(1 / LN2)

# Past these, the result has rounded to its limit.
EXP_RANGE = {"float": (-104.0, 89.0), "double": (-746.0, 710.0)}
TANH_LIMIT = {"float": 10.0, "double": 20.0}
ERF_LIMIT = {"float": 4.0, "double": 6.0}
# Past this, three parts of pi are too few.
SINE_LIMIT = {"float": 2.0**20, "double": 2.0**30}


def exp(x: Value) -> Value:
    return _exp(x, None)


def _exp(x: Value, tail: Value | None) -> Value:
    """e^(x + tail) = 2^n e^r, with |r| at most ln(2) / 2."""
    lowest, highest = EXP_RANGE[x.element]
    # An underflow takes some processors hundreds of cycles, so what a mask sends to -inf must cause none.
    shows = x.compare("uge", lowest)
    x = at_most(x, highest)
    if not has_scale(x):
        x = at_least(x, -2 * x.format.bias * float(LN2))  # there, both factors below are 0
    rounder = x.format.rounder + 2 * x.format.bias
    rounded = fma(x, LOG2_E, rounder)
    n = rounded - rounder
    r = _subtract_multiple(x, n, _parts(LN2, x, 2))
    if tail is not None:
        r += tail
    growth = polynomial(r, (1.0, *COEFFICIENTS["exp", x.element]))
    if has_scale(x):
        return scale_where(shows, growth, n)
    # Two factors, since 2^n itself may overflow or be denormal.
    exponents = rounded.bits()
    half = exponents >> 1
    first, second = ((part << x.format.fraction_bits).as_float() for part in (half, exponents - half))
    return growth * first * second


def tanh(x: Value) -> Value:
    """tanh(a) = m / (m + 2), where m = e^(2a) - 1."""
    a = at_most(abs(x), TANH_LIMIT[x.element])
    scale, growth = _power_of_two(a, a.like(2 * LOG2_E))
    m = fma(scale, growth, scale - 1)
    return _with_sign(m / (m + 2), x)


def erf(x: Value) -> Value:
    """erf(a) = 1 - 2^(a q(a)): one smooth q serves the whole range."""
    if has_tables(x):
        return _with_sign(erf_of_magnitude(abs(x)), x)
    a = at_most(abs(x), ERF_LIMIT[x.element])
    scale, growth = _power_of_two(a, polynomial(a, COEFFICIENTS["erf", x.element]))
    return _with_sign(fma(-scale, growth, 1 - scale), x)


def _power_of_two(a: Value, b: Value) -> tuple[Value, Value]:
    """(s, g) such that 2^(ab) = s (1 + g), so that 1 can be subtracted without loss. s must be normal."""
    rounder = a.format.rounder + a.format.bias
    rounded = fma(a, b, rounder)
    r = fma(a, b, rounder - rounded)
    scale = (rounded.bits() << a.format.fraction_bits).as_float()
    return scale, r * polynomial(r, COEFFICIENTS["exp2m1", a.element])


def _with_sign(magnitude: Value, x: Value) -> Value:
    """Cheaper than copysign, as the magnitude's own sign is known to be clear."""
    return (magnitude.bits() | _sign_bit(x)).as_float()


def _sign_bit(x: Value) -> Value:
    return x.bits() & x.format.bits(-0.0)


def rsqrt(x: Value) -> Value:
    return x.like(1.0) / intrinsic("sqrt", x)


def log(x: Value) -> Value:
    exponent, f = _split_any(x)
    result = fma(exponent, float(LN2), _log1p(f, COEFFICIENTS["log", x.element]))
    return select(x.compare("olt", 0.0), math.nan, _with_log_limits(x, result))


def _with_log_limits(x: Value, result: Value) -> Value:
    return select(x.compare("oeq", 0.0), -math.inf, select(x.compare("olt", math.inf), result, x))


def _split_normal(x: Value) -> tuple[Value, Value]:
    """(e, f) such that x = 2^e (1 + f), with 1 + f between sqrt(1/2) and sqrt(2)."""
    form = x.format
    least = form.bits(math.sqrt(0.5))
    shifted = x.bits() + (form.bits(1.0) - least)
    f = ((shifted & (1 << form.fraction_bits) - 1) + least).as_float() - 1
    # The rounder converts the exponent, since AVX2 cannot convert 64-bit integers.
    rounded = ((shifted >> form.fraction_bits) + form.bits(form.rounder)).as_float()
    return rounded - (form.rounder + form.bias), f


def _split_any(x: Value) -> tuple[Value, Value]:
    denormal = x.compare("olt", 2.0 ** (1 - x.format.bias))
    exponent, f = _split_normal(select(denormal, x * 2.0**x.format.fraction_bits, x))
    return exponent - select(denormal, x.format.fraction_bits, x.like(0.0)), f


def _log1p(f: Value, coefficients: Sequence[float]) -> Value:
    """log(1 + f) = 2s + s^3 p(s^2) with s = f / (2 + f); and 2s = f - sf, whose first term is exact."""
    s = f / (f + 2)
    square = s * s
    return fma(s, fma(square, polynomial(square, coefficients), -f), f)


def sin(x: Value) -> Value:
    a = abs(x)
    rounded = fma(a, 1 / math.pi, x.format.rounder)
    result = _signed_sine(a, rounded - x.format.rounder, rounded)
    return _or_libm("sin", x, a, (result.bits() ^ _sign_bit(x)).as_float())


def cos(x: Value) -> Value:
    """cos(a) = (-1)^k sin(a - (k - 1/2) pi)."""
    a = abs(x)
    rounded = fma(a, 1 / math.pi, 0.5) + x.format.rounder
    return _or_libm("cos", x, a, _signed_sine(a, rounded - x.format.rounder - 0.5, rounded))


def _signed_sine(a: Value, half_turns: Value, parity: Value) -> Value:
    """sin(a - half_turns pi), negated if the lowest bit of `parity` is set."""
    r = _subtract_multiple(a, half_turns, _parts(PI, a, 3))
    square = r * r
    sine = fma(square * polynomial(square, COEFFICIENTS["sin", a.element]), r, r)
    sine = at_least(at_most(sine, 1.0), -1.0)  # rounding must not lead acos or sqrt(1 - s^2) astray
    return (sine.bits() ^ (parity.bits() << a.format.width - 1)).as_float()


def _or_libm(name: str, x: Value, magnitude: Value, usual: Value) -> Value:
    return rarely(magnitude.compare("ogt", SINE_LIMIT[x.element]), lambda: intrinsic(name, x), usual)


def power(x: Value, y: Value) -> Value:
    a = abs(x)
    result = _float_power(a, y) if x.element == "float" else _double_power(a, y)
    result = select(a.compare("oeq", 1.0) & abs(y).compare("oeq", math.inf), 1.0, result)
    whole = intrinsic("trunc", y)
    half = whole * 0.5
    is_odd = whole.compare("oeq", y) & intrinsic("trunc", half).compare("one", half)
    result = select(is_odd, _with_sign(result, x), result)
    is_complex = x.compare("olt", 0.0) & x.compare("ogt", -math.inf) & whole.compare("une", y)
    return select(x.compare("oeq", 1.0) | y.compare("oeq", 0.0), 1.0, select(is_complex, math.nan, result))


def _float_power(a: Value, y: Value) -> Value:
    """Doubles have the extra bits that y log2(a) needs, and the range for any result."""
    wide = a.cast("fpext", "double")
    exponent, f = _split_normal(wide)
    log2 = fma(_log1p(f, COEFFICIENTS["pow_log", "float"]), LOG2_E, exponent)
    t = at_most(at_least(y.cast("fpext", "double") * _with_log_limits(wide, log2), -200.0), 200.0)
    rounder = t.format.rounder + t.format.bias
    rounded = t + rounder
    scale = (rounded.bits() << t.format.fraction_bits).as_float()
    result = polynomial(t - (rounded - rounder), (1.0, *COEFFICIENTS["pow_exp2m1", "float"])) * scale
    return result.cast("fptrunc", "float")


def _double_power(a: Value, y: Value) -> Value:
    head, tail = _extended_log(a)
    head = _with_log_limits(a, head)
    product = y * head
    error = fma(y, tail, fma(y, head, -product))
    in_range = abs(product).compare("olt", -EXP_RANGE["double"][0])
    return _exp(product, select(in_range, error, y.like(0.0)))


def _extended_log(a: Value) -> tuple[Value, Value]:
    """log(a) = e ln(2) + 2s + (2/3) s^3 + s^5 p(s^2) as a sum of two doubles, good to about 63 bits."""
    exponent, f = _split_any(a)
    divisor = f + 2
    divisor_tail = f - (divisor - 2)
    reciprocal = a.like(1.0) / divisor
    s = f * reciprocal
    s_tail = fma(-s, divisor_tail, fma(-s, divisor, f)) * reciprocal
    square, square_tail = _product(s, a.like(0.0), s)
    cube, cube_tail = _product(square, square_tail, s)
    two_thirds, two_thirds_tail = _parts(Fraction(2, 3), a, 2)
    third_term, tail = _product(cube, cube_tail, a.like(two_thirds))
    tail = fma(
        cube, fma(square, polynomial(square, COEFFICIENTS["pow_log", "double"]), two_thirds_tail), tail
    )
    tail = fma(s_tail, polynomial(square, (2.0, 2.0, 2.0)), tail)  # the slope is 2 / (1 - s^2)
    ln2, ln2_tail = _parts(LN2, a, 2)
    head, head_tail = _product(a.like(ln2), a.like(ln2_tail), exponent)
    for term in (s + s, third_term):
        head, lost = _sum(head, term)
        head_tail += lost
    return _sum(head, head_tail + tail)


def _product(head: Value, tail: Value, factor: Value) -> tuple[Value, Value]:
    product = head * factor
    return product, fma(tail, factor, fma(head, factor, -product))


def _sum(larger: Value, smaller: Value) -> tuple[Value, Value]:
    """The rounded sum, and exactly what the rounding lost."""
    total = larger + smaller
    return total, smaller - (total - larger)


def _parts(constant: Fraction, like: Value, count: int) -> list[float]:
    """Numbers of `like`'s format whose sum is ever closer to the constant."""
    parts = []
    for _ in range(count):
        parts.append(like.format.round(float(constant)))
        constant -= Fraction(parts[-1])
    return parts


def _subtract_multiple(x: Value, n: Value, parts: Sequence[float]) -> Value:
    for part in parts:
        x = fma(n, -part, x)
    return x


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "exp": exp,
    "log": log,
    "tanh": tanh,
    "erf": erf,
    "rsqrt": rsqrt,
    "sin": sin,
    "cos": cos,
    "pow": power,
}
