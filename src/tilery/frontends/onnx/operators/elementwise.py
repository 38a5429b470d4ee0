"""Arithmetic, comparisons, casts and activations."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial, reduce, wraps
from typing import Any

from tilery.frontends import tensors as t
from tilery.frontends.onnx.broadcasting import aligned, fitted
from tilery.frontends.onnx.contents import element_of
from tilery.frontends.onnx.files import dtype_for
from tilery.frontends.onnx.operands import require, scalar
from tilery.frontends.onnx.precision import narrowed, widened
from tilery.frontends.onnx.table import chosen, lowers
from tilery.frontends.tensors import Tensor

_MOST_MULTIPLICATIONS = 4  # into which a power is turned

_UNARY: dict[str, Callable[..., Tensor]] = {
    "Abs": t.absolute,
    "BitwiseNot": operator.invert,
    "Neg": operator.neg,
    "Not": operator.invert,
    "Reciprocal": lambda x: 1 / x,
    "Relu": lambda x: t.maximum(x, 0),
    "Round": t.round_to_even,
    "Sign": lambda x: t.where(x > 0, t.as_tensor(1, x.dtype), t.where(x < 0, -1, x)),
    **{name: getattr(t, name.lower()) for name in "Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh".split()},
    **{name: getattr(t, name.lower()) for name in "Erf Exp Expm1 Floor Log Log1p Sin Sinh".split()},
    **{name: getattr(t, name.lower()) for name in "Sqrt Tan Tanh".split()},
}
_BINARY: dict[str, Callable[..., Tensor]] = {
    "Add": operator.add,
    "And": operator.and_,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "Div": operator.truediv,
    "Max": t.maximum,
    "Min": t.minimum,
    "Mul": operator.mul,
    "Or": operator.or_,
    "Sub": operator.sub,
    "Sum": operator.add,
    "Xor": operator.xor,
}
_COMPARISONS: dict[str, Callable[..., Tensor]] = {
    "Equal": t.equal,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
}


def _unary(function: Callable[..., Tensor], x: Tensor) -> Tensor:
    return narrowed(function(widened(x)), x.dtype)


def _binary(function: Callable[..., Tensor], *operands: Tensor, axis: int | None = None) -> Tensor:
    """Before opset 7, `axis` says where the second operand's dimensions start."""
    if axis is not None:
        first, second = operands
        after = first.rank - t.normalized_axis(axis, first.rank) - second.rank
        operands = first, t.expand_dims(second, *range(-after, 0))
    result = reduce(function, aligned(*map(widened, operands)))
    return narrowed(result, operands[0].dtype)


def _compare(function: Callable[..., Tensor], a: Tensor, b: Tensor) -> Tensor:
    return function(*aligned(a, b))


for _name, _function in _COMPARISONS.items():
    lowers(_name)(partial(_compare, _function))
for _name, _function in _UNARY.items():
    lowers(_name)(partial(_unary, _function))
for _name, _function in _BINARY.items():
    lowers(_name)(partial(_binary, _function))


def rounding_once(formula: Callable[..., Tensor]) -> Callable[..., Tensor]:
    @wraps(formula)
    def row(x: Tensor, **attributes: Any) -> Tensor:
        return narrowed(formula(widened(x), **attributes), x.dtype)

    return row


@lowers("Mean")
def mean(*operands: Tensor) -> Tensor:
    return (reduce(operator.add, map(widened, aligned(*operands))) / len(operands)).cast(operands[0].dtype)


@lowers("Mod")
def mod(a: Tensor, b: Tensor, fmod: int) -> Tensor:
    a, b = aligned(a, b)
    if fmod:
        return t.fmod(a, b)
    return t.copysign(t.remainder(a, b), b) if t.is_float(a.dtype) else t.remainder(a, b)


@lowers("Pow")
def power(base: Tensor, exponent: Tensor) -> Tensor:
    known = element_of(exponent)
    x, n = aligned(widened(base), exponent)
    if known in range(1, _MOST_MULTIPLICATIONS + 1):
        product: Tensor = reduce(operator.mul, [x] * int(known))
        return narrowed(t.broadcast_together(product, n)[0], base.dtype)
    if t.is_float(x.dtype) == t.is_float(n.dtype) and (n.dtype != t.F64 or x.dtype == t.F64):
        return t.power(x, n.cast(x.dtype)).cast(base.dtype)
    return t.power(x.cast(t.F64), n.cast(t.F64)).cast(base.dtype)


@lowers("BitShift")
def bit_shift(x: Tensor, count: Tensor, direction: str) -> Tensor:
    return chosen("direction", direction, {"LEFT": t.shift_left, "RIGHT": t.shift_right})(*aligned(x, count))


@lowers("Where")
def where(condition: Tensor, if_true: Tensor, if_false: Tensor) -> Tensor:
    return t.where(*aligned(condition, if_true, if_false))


@lowers("Clip")
def clip(x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    return t.clamp(x, *(None if each is None else scalar(each, x.dtype) for each in (min, max)))


@lowers("IsNaN")
def is_nan(x: Tensor) -> Tensor:
    return t.isnan(x)


@lowers("IsInf")
def is_inf(x: Tensor, detect_negative: int, detect_positive: int) -> Tensor:
    return t.isinf(x) & t.where(x < 0, t.as_tensor(detect_negative, t.BOOL), detect_positive)


@lowers("Cast")
def cast(x: Tensor, to: int) -> Tensor:
    return x.cast(dtype_for(to))


@lowers("CastLike")
def cast_like(x: Tensor, other: Tensor) -> Tensor:
    return x.cast(other.dtype)


@lowers("BitCast")
def bit_cast(x: Tensor, to: int) -> Tensor:
    return t.bitcast(x, dtype_for(to))


@lowers("Dropout")
def dropout(
    x: Tensor, ratio: Tensor | float | None = None, training_mode: Tensor | None = None
) -> list[Tensor]:
    if training_mode is not None:
        drops = scalar(training_mode) & t.not_equal(scalar(0.5 if ratio is None else ratio, t.F64), 0)
        require(~drops, "random dropout, as in training, is not supported")
    return [x, t.full(x.shape, True, t.BOOL)]


@lowers("PRelu")
def parametric_relu(x: Tensor, slope: Tensor, opset: int) -> Tensor:
    if opset < 7 and slope.rank == 1:  # it had one for each channel
        slope = t.expand_dims(slope, *range(2 - x.rank, 0))
    return t.where(x < 0, x * fitted(slope, x.shape), x)


@lowers("LeakyRelu")
@rounding_once
def leaky_relu(x: Tensor, alpha: float) -> Tensor:
    return t.where(x < 0, x * alpha, x)


@lowers("Sigmoid")
@rounding_once
def sigmoid(x: Tensor) -> Tensor:
    return t.sigmoid(x)


@lowers("HardSigmoid")
@rounding_once
def hard_sigmoid(x: Tensor, alpha: float, beta: float) -> Tensor:
    return t.clamp(x * alpha + beta, 0, 1)


@lowers("Elu", "Selu")
@rounding_once
def exponential_linear(x: Tensor, alpha: float, gamma: float | None = None) -> Tensor:
    result = t.where(x < 0, t.expm1(x) * alpha, x)
    return result if gamma is None else result * gamma


@lowers("Softplus")
@rounding_once
def softplus(x: Tensor) -> Tensor:
    """ONNX's body overflows."""
    return t.maximum(x, 0) + t.log1p(t.exp(-t.absolute(x)))


@lowers("Gelu")
@rounding_once
def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    if chosen("approximate", approximate, {"none": False, "tanh": True}):
        return x * 0.5 * (1 + t.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return x * 0.5 * (1 + t.erf(x * math.sqrt(0.5)))
