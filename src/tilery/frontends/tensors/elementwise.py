"""Elementwise operations. Each is defined for all operands, but that integer division by zero is a fault."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import inf

import numpy as np

from tilery.dialects import arith, cf
from tilery.frontends.tensors.dtypes import (
    BOOL,
    I64,
    DType,
    element_type,
    highest,
    is_float,
    is_unsigned,
    lowest,
)
from tilery.frontends.tensors.tensor import Operand, Tensor, alike, apply, as_tensor, pointwise
from tilery.ir import Error, Value
from tilery.rewrite import Rewriter


def _operation(name: str) -> Callable[..., Tensor]:
    return partial(apply, name)


acos, acosh, asin, asinh = map(_operation, ("acos", "acosh", "asin", "asinh"))
atan, atanh, atan2, cbrt = map(_operation, ("atan", "atanh", "atan2", "cbrt"))
cos, cosh, sin, sinh, tan, tanh = map(_operation, ("cos", "cosh", "sin", "sinh", "tan", "tanh"))
exp, exp2, expm1, erf, erfc = map(_operation, ("exp", "exp2", "expm1", "erf", "erfc"))
log, log2, log10, log1p = map(_operation, ("log", "log2", "log10", "log1p"))
sqrt, rsqrt, copysign, fma = map(_operation, ("sqrt", "rsqrt", "copysign", "fma"))
equal, not_equal = map(_operation, ("equal", "not_equal"))
maximum, minimum = map(_operation, ("maximum", "minimum"))  # NaN if either is
fmax, fmin = map(_operation, ("fmax", "fmin"))  # the other if one is NaN
fmod = _operation("fmod")  # has the sign of the dividend
count_ones, count_leading_zeros = map(_operation, ("count_ones", "count_leading_zeros"))


def _rounding(name: str) -> Callable[[Tensor], Tensor]:
    return lambda x: apply(name, x) if is_float(x.dtype) else x


ceil, floor, trunc, round_to_even, round_away = map(
    _rounding, ("ceil", "floor", "trunc", "roundeven", "round")
)


def where(condition: Tensor, if_true: Operand, if_false: Operand) -> Tensor:
    """Both sides are computed everywhere, so neither may fault where it isn't chosen."""
    first, second = alike(if_true, if_false)

    def compute(rewriter: Rewriter, *values: Value) -> Value:
        return rewriter.value(arith.Select(*values))

    return pointwise("where", [condition.cast(BOOL), first, second], first.dtype, compute)


def checked(x: Tensor, condition: Tensor, message: str) -> Tensor:
    """`x`, but to compute an element where the condition is false is a fault."""

    def compute(rewriter: Rewriter, value: Value, holds: Value) -> Value:
        rewriter.insert(cf.Assert(holds, message))
        return value

    return pointwise("checked", [x, condition], x.dtype, compute)


def bitcast(x: Tensor, dtype: DType) -> Tensor:
    """The same bits as another dtype of that width."""
    if x.dtype.itemsize != dtype.itemsize:
        raise Error(f"can't read the bits of {x.dtype} as {dtype}, which has another width")
    if BOOL in (x.dtype, dtype) or element_type(x.dtype) is element_type(dtype):
        return x.cast(dtype)

    def compute(rewriter: Rewriter, value: Value) -> Value:
        return rewriter.value(arith.Bitcast(value, result=element_type(dtype)))

    return pointwise("bitcast", [x], dtype, compute)


def saturating_cast(x: Tensor, dtype: DType) -> Tensor:
    """From floats to the nearest integers toward zero that the dtype has. NaN gives 0."""
    low, high = lowest(dtype), highest(dtype)
    inside = where(isnan(x), 0, x).cast(dtype)
    return where(x >= high + 1, high, where(x <= low, low, inside))


def absolute(x: Tensor) -> Tensor:
    return x if is_unsigned(x.dtype) else apply("absolute", x)


def isnan(x: Tensor) -> Tensor:
    return not_equal(x, x)


def isinf(x: Tensor) -> Tensor:
    return equal(absolute(x), inf) if is_float(x.dtype) else not_equal(x, x)


def isfinite(x: Tensor) -> Tensor:
    return absolute(x) < inf if is_float(x.dtype) else equal(x, x)


def signbit(x: Tensor) -> Tensor:
    return bitcast(x, np.dtype(f"i{x.dtype.itemsize}")) < 0 if is_float(x.dtype) else x < 0


def sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + exp(-x))


def clamp(x: Tensor, low: Operand | None, high: Operand | None) -> Tensor:
    """NaN if any is. Where `low` is above `high`, it gives `high`."""
    raised = x if low is None else maximum(x, low)
    return raised if high is None else minimum(raised, high)


def remainder(dividend: Operand, divisor: Operand) -> Tensor:
    """Python's `%`, which has the sign of the divisor. A zero keeps the sign of the dividend."""
    a, b = alike(dividend, divisor)
    rest = fmod(a, b)
    return rest if is_unsigned(a.dtype) else where(_has_other_sign(rest, b), rest + b, rest)


def _has_other_sign(rest: Tensor, divisor: Tensor) -> Tensor:
    return not_equal(rest, 0) & ((rest < 0) ^ (divisor < 0))


def floor_divide(dividend: Operand, divisor: Operand) -> Tensor:
    """Python's `//`, which for floats agrees with the exact remainder. Division by 0.0 is as in `/`."""
    a, b = alike(dividend, divisor)
    if not is_float(a.dtype):
        return apply("floor_divide", a, b)
    rest = fmod(a, b)
    nearly = (a - rest) / b
    nearly = where(_has_other_sign(rest, b), nearly - 1, nearly)
    whole = floor(nearly)
    whole = where(nearly - whole > 0.5, whole + 1, whole)
    return where(equal(b, 0), a / b, where(equal(nearly, 0), copysign(0.0, a / b), whole))


def power(base: Operand, exponent: Operand) -> Tensor:
    """An integer to a negative power is rounded toward zero, and is 0 for a base of 0."""
    x, n = alike(base, exponent)
    if is_float(x.dtype):
        return apply("power", x, n)
    if is_unsigned(x.dtype):
        # Only an exponent's low bits matter to an odd base, and any large one makes 0 of an even base.
        wide = n.cast(I64)
        return apply("power", x.cast(I64), where(wide < 0, (wide & (2**62 - 1)) | 2**62, wide)).cast(x.dtype)
    return apply("power", where(equal(x, 0) & (n < 0), 2, x), n)


def shift_left(x: Operand, count: Operand) -> Tensor:
    """A count that is negative, or the width or more, gives 0."""
    value, steps, is_short = _shift_operands(x, count)
    return where(is_short, apply("shift_left", value, steps), 0)


def shift_right(x: Operand, count: Operand) -> Tensor:
    """Copies the sign of a signed dtype. A count that is negative, or the width or more, leaves only that."""
    value, steps, is_short = _shift_operands(x, count)
    shifted = apply("shift_right", value, steps)
    return where(is_short, shifted, 0) if is_unsigned(value.dtype) else shifted


def _shift_operands(x: Operand, count: Operand) -> tuple[Tensor, Tensor, Tensor]:
    value, steps = alike(x, count)
    width = 8 * value.dtype.itemsize
    is_short = steps.cast(np.dtype(f"u{value.dtype.itemsize}")) < width
    return value, where(is_short, steps, as_tensor(width - 1, value.dtype)), is_short
