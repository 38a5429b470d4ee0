"""Rules for the operators that work on each element alone, and for reductions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from math import nan

import numpy as np

from tilery.dialects import tosa
from tilery.frontends import tensors as t
from tilery.frontends.tensors import DType, Operand, Tensor
from tilery.frontends.tosa.rules import (
    dtype_of,
    is_zero,
    lowers,
    only_element,
    stretched_together,
    with_sizes,
)
from tilery.ir import Error, Value

_TABLE_FRACTION_BITS = 7
_TABLE_STEP = 1 << _TABLE_FRACTION_BITS


def _in_wide_floats(formula: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: formula(x.cast(t.accumulation_dtype(x.dtype))).cast(x.dtype)


def with_sign(x: Tensor, *, is_unsigned: bool) -> Tensor:
    return x.cast(np.dtype(f"{'u' if is_unsigned else 'i'}{x.dtype.itemsize}"))


_FORMULAS: dict[type[tosa.Operator], Callable[..., Tensor]] = {
    tosa.Abs: t.absolute,
    tosa.Identity: lambda x: x,
    tosa.Ceil: t.ceil,
    tosa.Floor: t.floor,
    tosa.Cos: t.cos,
    tosa.Sin: t.sin,
    tosa.Erf: t.erf,
    tosa.Exp: t.exp,
    tosa.Log: t.log,
    tosa.Reciprocal: lambda x: 1 / x,
    tosa.Rsqrt: t.rsqrt,
    tosa.Sigmoid: _in_wide_floats(t.sigmoid),
    tosa.Tanh: t.tanh,
    tosa.BitwiseNot: operator.invert,
    tosa.LogicalNot: operator.invert,
    tosa.Clz: t.count_leading_zeros,
    tosa.Add: operator.add,
    tosa.Sub: operator.sub,
    tosa.Pow: t.power,
    tosa.Intdiv: operator.truediv,
    tosa.BitwiseAnd: operator.and_,
    tosa.BitwiseOr: operator.or_,
    tosa.BitwiseXor: operator.xor,
    tosa.LogicalAnd: operator.and_,
    tosa.LogicalOr: operator.or_,
    tosa.LogicalXor: operator.xor,
    tosa.LogicalLeftShift: t.shift_left,
    tosa.LogicalRightShift: lambda x, n: t.shift_right(
        with_sign(x, is_unsigned=True), with_sign(n, is_unsigned=True)
    ).cast(x.dtype),
    tosa.Equal: t.equal,
    tosa.Greater: operator.gt,
    tosa.GreaterEqual: operator.ge,
    tosa.Select: t.where,
}


@lowers(*_FORMULAS)
def _by_formula(op: tosa.Operator, *operands: Tensor) -> Tensor:
    return _FORMULAS[type(op)](*stretched_together(*operands))


def extremum(nan_mode: str, *, is_max: bool) -> Callable[..., Tensor]:
    if nan_mode == "IGNORE":
        return t.fmax if is_max else t.fmin
    return t.maximum if is_max else t.minimum


@lowers(tosa.Maximum, tosa.Minimum)
def _extremum(op: tosa.Extremum, a: Tensor, b: Tensor) -> Tensor:
    return extremum(op.nan_mode, is_max=isinstance(op, tosa.Maximum))(*stretched_together(a, b))


@lowers(tosa.Clamp)
def _clamp(op: tosa.Clamp, x: Tensor) -> Tensor:
    raised = extremum(op.nan_mode, is_max=True)(x, op.min_val.value)
    return extremum(op.nan_mode, is_max=False)(raised, op.max_val.value)


@lowers(tosa.ArithmeticRightShift)
def _arithmetic_right_shift(op: tosa.ArithmeticRightShift, x: Tensor, count: Tensor) -> Tensor:
    x, count = stretched_together(x, count)
    shifted = t.shift_right(x, count)
    return shifted + t.where(count > 0, t.shift_right(x, count - 1) & 1, 0) if op.round else shifted


def scaled(x: Tensor, multiplier: Tensor, shift: Tensor, rounding_mode: str = "SINGLE_ROUND") -> Tensor:
    """TOSA's `apply_scale`, in int64. A half rounds up."""
    x, shift = x.cast(t.I64), shift.cast(t.I64)
    half = t.shift_right(t.shift_left(1, shift), 1)
    total = x * multiplier.cast(t.I64) + half
    if rounding_mode == "DOUBLE_ROUND":
        nudge = t.where(shift > 31, t.as_tensor(2**30, t.I64), 0)
        total = total + t.where(x < 0, -nudge, nudge)
    return t.shift_right(total, shift)


def saturated(x: Tensor, dtype: DType, bits: int) -> Tensor:
    """From a wider signed dtype, to the range of an integer of that many bits."""
    if bits >= 8 * x.dtype.itemsize:
        return x.cast(dtype)
    low, high = _range(dtype, bits)
    return t.clamp(x, low, high).cast(dtype)


def _range(dtype: DType, bits: int) -> tuple[int, int]:
    return (0, 2**bits - 1) if t.is_unsigned(dtype) else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def bits_of(value: Value) -> int:
    return value.type.element.bits


@lowers(tosa.Mul)
def _mul(op: tosa.Mul, a: Tensor, b: Tensor, shift: Tensor) -> Tensor:
    (a, b), dtype = stretched_together(a, b), dtype_of(op.output)
    if t.is_float(dtype) or is_zero(shift):
        return a.cast(dtype) * b.cast(dtype)
    return scaled(a, b, only_element(shift)).cast(dtype)


@lowers(tosa.ApplyScale)
def _apply_scale(op: tosa.ApplyScale, *operands: Tensor) -> Tensor:
    x, multiplier, shift = stretched_together(*operands)
    return scaled(x, multiplier, shift, op.rounding_mode).cast(dtype_of(op.output))


@lowers(tosa.Rescale)
def _rescale(
    op: tosa.Rescale, x: Tensor, multiplier: Tensor, shift: Tensor, input_zero: Tensor, output_zero: Tensor
) -> Tensor:
    def widened(y: Tensor, is_unsigned: bool) -> Tensor:
        return with_sign(y, is_unsigned=is_unsigned).cast(t.I64)

    def per_channel(y: Tensor) -> Tensor:
        return with_sizes(y, x.shape[-1:]) if op.per_channel else only_element(y)

    dtype = dtype_of(op.output)
    from_unsigned, to_unsigned = (
        op.input_unsigned or t.is_unsigned(x.dtype),
        op.output_unsigned or t.is_unsigned(dtype),
    )
    centred = widened(x, from_unsigned) - widened(only_element(input_zero), from_unsigned)
    result = scaled(centred, per_channel(multiplier), per_channel(shift), op.rounding_mode)
    result = result + widened(only_element(output_zero), to_unsigned)
    container = np.dtype(f"{'u' if to_unsigned else 'i'}{dtype.itemsize}")
    return saturated(result, container, bits_of(op.output)).cast(dtype)


@lowers(tosa.Negate)
def _negate(op: tosa.Negate, x: Tensor, input_zero: Tensor, output_zero: Tensor) -> Tensor:
    if t.is_float(x.dtype):
        return -x
    wide = t.I32 if x.dtype.itemsize < 4 else t.I64
    zeros = only_element(input_zero).cast(wide) + only_element(output_zero).cast(wide)
    return saturated(zeros - x.cast(wide), x.dtype, bits_of(op.output))


@lowers(tosa.Cast)
def _cast(op: tosa.Cast, x: Tensor) -> Tensor:
    dtype, bits = dtype_of(op.output), bits_of(op.output)
    if dtype == t.BOOL or t.is_float(dtype):
        return x.cast(dtype)
    spare = 8 * dtype.itemsize - bits
    if t.is_float(x.dtype):
        whole = t.saturating_cast(t.round_to_even(x.cast(t.accumulation_dtype(x.dtype))), dtype)
        return t.clamp(whole, *_range(dtype, bits)) if spare else whole
    return t.shift_right(t.shift_left(x.cast(dtype), spare), spare) if spare else x.cast(dtype)


@lowers(tosa.Table)
def _table(op: tosa.Table, x: Tensor, table: Tensor) -> Tensor:
    position = with_sign(x, is_unsigned=False).cast(t.I32) + (1 << (bits_of(op.input) - 1))
    if x.dtype.itemsize == 1:
        return t.gather(table, [position]).cast(dtype_of(op.output))
    entry, fraction = t.shift_right(position, _TABLE_FRACTION_BITS), position & (_TABLE_STEP - 1)
    base, following = (t.gather(table, [each]).cast(t.I32) for each in (entry, entry + 1))
    return (t.shift_left(base, _TABLE_FRACTION_BITS) + (following - base) * fraction).cast(
        dtype_of(op.output)
    )


_REDUCTIONS: dict[type[tosa.Operator], Callable[..., Tensor]] = {
    tosa.ReduceAll: t.reduce_all,
    tosa.ReduceAny: t.reduce_any,
    tosa.ReduceSum: t.reduce_sum,
    tosa.ReduceProduct: t.reduce_product,
}


@lowers(*_REDUCTIONS)
def _reduce(op: tosa.Reduction, x: Tensor) -> Tensor:
    return _REDUCTIONS[type(op)](x, op.axis, keepdims=True)


def identity_of_extreme(dtype: DType, nan_mode: str, *, is_max: bool) -> Operand:
    if nan_mode == "IGNORE" and t.is_float(dtype):
        return nan
    return t.lowest(dtype) if is_max else t.highest(dtype)


def extreme(x: Tensor, axes: list[int], nan_mode: str, *, is_max: bool) -> Tensor:
    start = t.as_tensor(identity_of_extreme(x.dtype, nan_mode, is_max=is_max), x.dtype)
    combine = extremum(nan_mode, is_max=is_max)
    return t.reduce([x], axes, [start], lambda best, new: [combine(best, new)])[0]


@lowers(tosa.ReduceMax, tosa.ReduceMin)
def _reduce_to_extreme(op: tosa.OrderedReduction, x: Tensor) -> Tensor:
    return t.expand_dims(extreme(x, [op.axis], op.nan_mode, is_max=isinstance(op, tosa.ReduceMax)), op.axis)


@lowers(tosa.Argmax)
def _argmax(op: tosa.Argmax, x: Tensor) -> Tensor:
    size, positions = x.shape[op.axis], t.iota(x.shape, op.axis)
    if size == 0:
        raise Error("its axis is empty")
    if op.nan_mode == "IGNORE" and t.is_float(x.dtype):  # a NaN loses even to minus infinity
        x, positions = (
            t.where(t.isnan(x), t.lowest(x.dtype), x),
            t.where(t.isnan(x), positions + size, positions),
        )
    best = t.extreme_with_position(x, positions, op.axis, is_max=True)[1]
    return t.where(best < size, best, 0).cast(dtype_of(op.output))
