"""What each ufunc computes, on the builder's tensors, which have the dtypes of the loop that NumPy chose."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tilery.frontends import tensors as t
from tilery.frontends.tensors import Tensor

LARGEST_MULTIPLIED_POWER = 8


def _by_nonzero(divide: Callable[[Tensor, Tensor], Tensor], by_minus_one: Any) -> Callable[..., Tensor]:
    """An integer divided by 0 gives 0, and the least one divided by -1 wraps."""

    def formula(a: Tensor, b: Tensor) -> Tensor:
        if t.is_float(a.dtype):
            return divide(a, b)
        is_zero = t.equal(b, 0)
        if t.is_unsigned(a.dtype):
            return t.where(is_zero, 0, divide(a, t.where(is_zero, 1, b)))
        is_minus_one = t.equal(b, -1)
        result = divide(a, t.where(is_zero | is_minus_one, 1, b))
        return t.where(is_zero, 0, t.where(is_minus_one, by_minus_one(a), result))

    return formula


def _remainder(a: Tensor, b: Tensor) -> Tensor:
    rest = t.remainder(a, b)
    return t.where(t.equal(rest, 0), t.copysign(0.0, b), rest) if t.is_float(a.dtype) else rest


floor_divide = _by_nonzero(t.floor_divide, operator.neg)
remainder = _by_nonzero(_remainder, lambda a: 0)


def _reciprocal(x: Tensor) -> Tensor:
    if t.is_unsigned(x.dtype):
        return t.equal(x, 1)
    return 1 / x if t.is_float(x.dtype) else (1 / x.cast(t.F64)).cast(x.dtype)


def _sign(x: Tensor) -> Tensor:
    rest = t.where(t.isnan(x), x, 0)
    return t.where(x > 0, 1, rest if t.is_unsigned(x.dtype) else t.where(x < 0, -1, rest))


def _comparison(compare: Callable[[Any, Any], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    def formula(a: Tensor, b: Tensor) -> Tensor:
        if a.dtype == b.dtype:
            return compare(a, b)
        signed = a if a.dtype == t.I64 else b  # the other is a uint64
        signs = [each if each is signed else t.as_tensor(0, t.I64) for each in (a, b)]
        return t.where(signed < 0, compare(*signs), compare(a.cast(t.U64), b.cast(t.U64)))

    return formula


def _logical(combine: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda a, b: combine(a.cast(t.BOOL), b.cast(t.BOOL))


def constant_power(x: Tensor, exponent: float) -> Tensor:
    """The exponent is a small multiple of a half. As with NumPy's `**`, 0.5 is just the square root."""
    wide = x.cast(t.accumulation_dtype(x.dtype))
    if exponent in (-1, 0.5):
        return (1 / wide if exponent == -1 else t.sqrt(wide)).cast(x.dtype)
    result, square, left = None, wide, int(abs(exponent))
    while left:
        if left & 1:
            result = square if result is None else result * square
        square, left = square * square, left >> 1
    if exponent % 1:
        root = t.where(t.isinf(wide), math.inf, t.sqrt(wide))
        result = t.absolute(root if result is None else result * root)
    if result is None:
        return t.full(x.shape, 1, x.dtype)
    return (result if exponent > 0 else 1 / result).cast(x.dtype)


COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "equal": t.equal,
    "not_equal": t.not_equal,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}
_SAME_NAME = """absolute cbrt ceil copysign cos cosh exp exp2 expm1 floor fmax fmin isfinite isinf isnan
    log log10 log1p log2 maximum minimum power signbit sin sinh sqrt tan tanh trunc"""

NUMPY: dict[str, Callable[..., Any]] = {
    **{name: getattr(t, name) for name in _SAME_NAME.split()},
    **{f"arc{name}": getattr(t, f"a{name}") for name in "cos cosh sin sinh tan tanh tan2".split()},
    **{name: _comparison(compare) for name, compare in COMPARISONS.items()},
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
    **dict.fromkeys(("positive", "conjugate"), lambda x: x),
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "floor_divide": floor_divide,
    "remainder": remainder,
    "divmod": lambda a, b: (floor_divide(a, b), remainder(a, b)),
    "fmod": _by_nonzero(t.fmod, lambda a: 0),
    "modf": lambda x: (t.copysign(t.where(t.isinf(x), 0, x - t.trunc(x)), x), t.trunc(x)),
    "float_power": t.power,
    "square": lambda x: x * x,
    "reciprocal": _reciprocal,
    "fabs": t.absolute,
    "rint": t.round_to_even,
    "sign": _sign,
    "heaviside": lambda x, half: t.where(t.equal(x, 0), half, t.maximum(_sign(x), 0)),
    "hypot": t.hypot,
    "nextafter": t.next_after,
    "ldexp": t.ldexp,
    "frexp": t.frexp,
    "gcd": t.gcd,
    "logaddexp": t.log_add_exp,
    "logaddexp2": lambda a, b: t.log_add_exp(a, b, math.log(2)),
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "bitwise_count": lambda x: t.count_ones(t.absolute(x)),
    "left_shift": t.shift_left,
    "right_shift": t.shift_right,
    "logical_and": _logical(operator.and_),
    "logical_or": _logical(operator.or_),
    "logical_xor": _logical(operator.xor),
    "logical_not": lambda x: ~x.cast(t.BOOL),
}
SCIPY_SPECIAL: dict[str, Callable[..., Any]] = {
    "erf": t.erf,
    "erfc": t.erfc,
    "erfinv": t.erfinv,
    "expit": t.sigmoid,
    "gammaln": t.lgamma,
    "ndtr": lambda x: 0.5 * t.erfc(x * -math.sqrt(0.5)),
}


def applied(*arguments: Any) -> Sequence[Tensor]:
    """Takes the operands, a formula and its results' dtypes. As in NumPy, f16 is computed in f32."""
    *operands, formula, dtypes = arguments
    widened = (x.cast(t.accumulation_dtype(x.dtype)) for x in operands)
    results = formula(*(operands if formula is t.next_after else widened))
    return [x.cast(dtype) for x, dtype in zip(results if len(dtypes) > 1 else [results], dtypes)]
