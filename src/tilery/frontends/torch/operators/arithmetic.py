"""Elementwise arithmetic, comparisons and casts."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import inductor_prims

from tilery.frontends import tensors as t
from tilery.frontends.torch.operators.arguments import (
    coefficient,
    common_dtype,
    filler,
    floating,
    promoted,
    widened,
)
from tilery.frontends.torch.table import Expected, lowers

aten, prims = torch.ops.aten, torch.ops.prims
Function = Callable[..., t.Tensor]


def _sign(x: t.Tensor) -> t.Tensor:
    """0 for NaN."""
    return (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)


_SAME_NAMES = """acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh digamma erf erfc erfinv exp
exp2 expm1 floor fmax fmin fmod gcd hypot i0 lgamma log log10 log1p log2 maximum minimum remainder rsqrt
sigmoid sin sinh sqrt tan tanh trunc""".split()

# These compute in the dtype of their result.
_FUNCTIONS: dict[Any, Function] = {
    **{getattr(aten, name): getattr(t, name) for name in _SAME_NAMES},
    aten.abs: t.absolute,
    aten.angle: lambda x: t.where(t.isnan(x), x, (x < 0).cast(x.dtype) * math.pi),
    aten.bitwise_and: operator.and_,
    aten.bitwise_left_shift: t.shift_left,
    aten.bitwise_not: operator.invert,
    aten.bitwise_or: operator.or_,
    aten.bitwise_right_shift: t.shift_right,
    aten.bitwise_xor: operator.xor,
    aten.frac: lambda x: x - t.trunc(x),
    aten.igamma: lambda a, x: t.incomplete_gamma(a, x)[0],
    aten.igammac: lambda a, x: t.incomplete_gamma(a, x)[1],
    aten.lcm: lambda a, b: t.absolute(a / t.where(t.equal(t.gcd(a, b), 0), 1, t.gcd(a, b)) * b),
    aten.logaddexp: t.log_add_exp,
    aten.logaddexp2: lambda a, b: t.log_add_exp(a, b, math.log(2)),
    aten.logical_and: operator.and_,
    aten.logical_not: operator.invert,
    aten.logical_or: operator.or_,
    aten.logical_xor: operator.xor,
    aten.pow.Scalar: t.power,
    aten.pow.Tensor_Tensor: t.power,
    aten.reciprocal: lambda x: 1 / x,
    aten.round.default: t.round_to_even,
    aten.sgn: _sign,
    aten.sign: _sign,
    inductor_prims.fma: t.fma,  # Dynamo spells some updates with it
    aten.__lshift__: t.shift_left,
    aten.__rshift__: t.shift_right,
}
_COMPARISONS: dict[Any, Function] = {
    aten.eq: t.equal,
    aten.ge: operator.ge,
    aten.gt: operator.gt,
    aten.le: operator.le,
    aten.lt: operator.lt,
    aten.ne: t.not_equal,
}
_TESTS: dict[Any, Function] = {aten.isinf: t.isinf, aten.isnan: t.isnan, aten.signbit: t.signbit}


def _add_rows() -> None:
    for op, function in _FUNCTIONS.items():
        lowers(op)(lambda out, *operands, f=function: f(*promoted(out.dtype, *operands)))
    for op, function in _COMPARISONS.items():
        lowers(op)(lambda a, b, f=function: f(*promoted(common_dtype(a, b), a, b)))
    for op, function in _TESTS.items():
        lowers(op)(lambda x, f=function: f(widened(x)))


_add_rows()


def _scaled(x: t.Tensor, alpha: t.Operand) -> t.Tensor:
    return x if alpha == 1 else x * t.as_tensor(alpha, x.dtype)


@lowers(aten.neg)
def negative(x: t.Tensor) -> t.Tensor:
    return -widened(x)


@lowers(aten.add)
def add(out: Expected, x: t.Operand, y: t.Operand, alpha: t.Operand) -> t.Tensor:
    a, b = promoted(out.dtype, x, y)
    return a + _scaled(b, alpha)


@lowers(aten.sub)
def subtract(out: Expected, x: t.Operand, y: t.Operand, alpha: t.Operand) -> t.Tensor:
    a, b = promoted(out.dtype, x, y)
    return a - _scaled(b, alpha)


@lowers(aten.rsub)
def subtract_from(out: Expected, x: t.Operand, y: t.Operand, alpha: t.Operand) -> t.Tensor:
    return subtract(out, y, x, alpha)


def _with_exact_factor(dtype: t.DType, x: t.Operand, y: t.Operand) -> tuple[t.Tensor, t.Tensor]:
    """Eager mode doesn't round a second operand that is one number to f16 or bf16."""
    first, second = promoted(dtype, x, y)
    return first, coefficient(y, dtype) if t.volume(second.shape) == 1 else second


@lowers(aten.mul)
def multiply(out: Expected, x: t.Operand, y: t.Operand) -> t.Tensor:
    a, b = _with_exact_factor(out.dtype, x, y)
    return a * b


@lowers(aten.div, aten.true_divide)
def divide(out: Expected, x: t.Operand, y: t.Operand, rounding: str | None = None) -> t.Tensor:
    a, b = _with_exact_factor(out.dtype, x, y)
    if rounding == "floor":
        return t.floor_divide(a, b)
    if rounding == "trunc":
        return t.trunc(a / b if t.volume(b.shape) == 1 else widened((a / b).cast(out.dtype)))
    return a / b


@lowers(aten.floor_divide)
def floor_divide(out: Expected, x: t.Operand, y: t.Operand) -> t.Tensor:
    return divide(out, x, y, "floor")


_SIMPLE_POWERS: dict[t.Operand, Function] = {
    0: lambda x: t.full(x.shape, 1, x.dtype),
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: t.sqrt,
    -0.5: t.rsqrt,
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


@lowers(aten.pow.Tensor_Scalar)
def power(out: Expected, x: t.Tensor, exponent: t.Operand) -> t.Tensor:
    base, wide_exponent = promoted(out.dtype, x, exponent)
    if not t.is_float(out.dtype) and isinstance(exponent, t.Symbolic):
        t.require(t.as_tensor(exponent, t.I64) >= 0, "integers have no negative powers")
    # In f16, eager mode takes no square root, which differs from the power at -0 and -inf.
    if exponent in _SIMPLE_POWERS and not (out.dtype == t.F16 and exponent in (0.5, -0.5)):
        return _SIMPLE_POWERS[exponent](base)
    return t.power(base, wide_exponent)


@lowers(aten.round.decimals)
def round_to_decimals(x: t.Tensor, decimals: int) -> t.Tensor:
    wide, scale = floating(x), 10.0 ** min(abs(decimals), 308)
    return t.round_to_even(wide * scale) / scale if decimals >= 0 else t.round_to_even(wide / scale) * scale


@lowers(aten.polygamma)
def polygamma(out: Expected, order: int, x: t.Tensor) -> t.Tensor:
    return t.polygamma(order, *promoted(out.dtype, x))


@lowers(aten.nextafter)
def next_after(out: Expected, x: t.Tensor, toward: t.Tensor) -> t.Tensor:
    return t.next_after(x.cast(out.dtype), toward.cast(out.dtype))


lowers(aten.frexp.Tensor)(t.frexp)


@lowers(aten.ldexp.Tensor)
def ldexp(out: Expected, x: t.Tensor, exponent: t.Tensor) -> t.Tensor:
    if t.is_float(exponent.dtype):
        return multiply(out, x, t.exp2(widened(exponent)).cast(exponent.dtype))
    return t.ldexp(x.cast(out.dtype), exponent)


def clamped(x: t.Tensor, low: t.Operand | None, high: t.Operand | None) -> t.Tensor:
    """Between numbers. An element that equals a bound keeps its sign of zero."""
    if any(isinstance(each, t.Tensor) or each != each for each in (low, high)):
        return t.clamp(x, *(None if each is None else t.as_tensor(each, x.dtype) for each in (low, high)))
    if low is not None:
        x = t.where(x < filler(low, x.dtype), low, x)
    return x if high is None else t.where(x > filler(high, x.dtype), high, x)


@lowers(aten.clamp)
def clamp(out: Expected, x: t.Tensor, low: t.Operand | None, high: t.Operand | None) -> t.Tensor:
    for bound in (low, high):
        if bound is not None:
            filler(bound, out.dtype)
    return clamped(*promoted(out.dtype, x), low, high)  # type: ignore[call-arg]


@lowers(aten.clamp_min)
def clamp_min(out: Expected, x: t.Tensor, low: t.Operand) -> t.Tensor:
    return clamp(out, x, low, None)


@lowers(aten.clamp_max)
def clamp_max(out: Expected, x: t.Tensor, high: t.Operand) -> t.Tensor:
    return clamp(out, x, None, high)


@lowers(aten.where.self)
def where(out: Expected, condition: t.Tensor, x: t.Tensor, y: t.Tensor) -> t.Tensor:
    return t.where(condition, x.cast(out.dtype), y.cast(out.dtype))


@lowers(aten.masked_fill)
def masked_fill(x: t.Tensor, mask: t.Tensor, value: t.Operand) -> t.Tensor:
    return t.where(mask, filler(value, x.dtype), x)


@lowers(aten.lerp)
def lerp(out: Expected, start: t.Tensor, end: t.Tensor, weight: t.Operand) -> t.Tensor:
    (a, b), share = promoted(out.dtype, start, end), coefficient(weight, out.dtype)
    return t.where(t.absolute(share) < 0.5, a + share * (b - a), b - (b - a) * (1 - share))


@lowers(aten.addcmul)
def add_product(out: Expected, x: t.Tensor, y: t.Tensor, z: t.Tensor, value: t.Operand) -> t.Tensor:
    a, b, c = promoted(out.dtype, x, y, z)
    return a + coefficient(value, out.dtype) * b * c


@lowers(aten.addcdiv)
def add_quotient(out: Expected, x: t.Tensor, y: t.Tensor, z: t.Tensor, value: t.Operand) -> t.Tensor:
    a, b, c = promoted(out.dtype, x, y, z)
    return a + coefficient(value, out.dtype) * b / c


@lowers(aten._to_copy, prims.convert_element_type)
def cast(out: Expected, x: t.Tensor, _: t.DType | None) -> t.Tensor:
    if x.dtype == t.F64 and out.dtype in (t.F16, t.BF16):
        return x.cast(t.F32)  # eager mode rounds twice
    return x.cast(t.I64) if t.is_float(x.dtype) and out.dtype == t.U8 else x


@lowers(aten._assert_async)
def assert_true(condition: t.Tensor, message: str = "expected a tensor that is not zero") -> None:
    t.require(condition, message)
