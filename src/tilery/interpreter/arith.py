"""The arith dialect, and the index dialect, whose ops mean the same on 64 bits."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tilery import ir
from tilery.arrays.constants import to_array
from tilery.arrays.dtypes import dtype_of
from tilery.dialects import arith
from tilery.interpreter import numbers
from tilery.interpreter.lanes import elementwise
from tilery.interpreter.machine import Fault, Machine, check_shape, evaluates
from tilery.interpreter.numbers import signed, unsigned, widened, wrap
from tilery.ir import Operation, Type

_INDEX_OPS = {
    "addi": "add", "subi": "sub", "muli": "mul", "andi": "and", "ori": "or", "xori": "xor",
    "divsi": "divs", "divui": "divu", "ceildivsi": "ceildivs", "ceildivui": "ceildivu",
    "floordivsi": "floordivs", "remsi": "rems", "remui": "remu", "shli": "shl", "shrsi": "shrs",
    "shrui": "shru", "maxsi": "maxs", "maxui": "maxu", "minsi": "mins", "minui": "minu",
    "cmpi": "cmp", "index_cast": "casts", "index_castui": "castu",
}  # fmt: skip
_ARITH_OPS = {f"index.{index}": name for name, index in _INDEX_OPS.items()}


def _arith(names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    twins = [f"index.{_INDEX_OPS[name]}" for name in names.split() if name in _INDEX_OPS]
    return elementwise(*(f"arith.{name}" for name in names.split()), *twins)


def _name(op: Operation) -> str:
    return _ARITH_OPS.get(op.name) or op.name.removeprefix("arith.")


def _reading(op: Operation) -> Callable[[Any, Type], Any]:
    """Whether the op takes its integers as signed or as unsigned."""
    return unsigned if "ui" in _name(op) else signed


@evaluates("arith.constant", "index.constant", "index.bool.constant")
def _constant(op: Operation, m: Machine) -> Any:
    array = m.once(op, lambda op: to_array(op.constant_value()))
    return array if isinstance(op.results[0].type, ir.ShapedType) else array[()]


@_arith(" ".join(name for name in numbers.COMBINERS if name not in ("addi", "muli")))
def _combine(op: Operation, m: Machine, type: Type, a: Any, b: Any) -> Any:
    return numbers.combine(m, _name(op), a, b, type)


def _unless_overflow(op: Any, m: Machine, result: Any, exact: Callable[[Any], Any]) -> Any:
    """`exact(reading)` is the result without wrapping, for operands read as signed or as unsigned."""
    type = op.result.type.element
    if m.options.undefined and "overflowFlags" in op.attrs:
        readings = [read for flag, read in (("nsw", signed), ("nuw", unsigned)) if flag in op.overflow]
        for overflowed in [exact(read) != widened(read(result, type), type.bits + 1) for read in readings]:
            result = m.undefined_where(overflowed, result, type)
    return result


_RING = {"addi": operator.add, "subi": operator.sub, "muli": operator.mul}


@_arith("addi subi muli")
def _ring(op: Operation, m: Machine, type: Type, a: Any, b: Any) -> Any:
    apply, bits = _RING[_name(op)], 2 * type.bits + 1
    result = wrap(apply(signed(a, type), signed(b, type)), type)
    return _unless_overflow(
        op, m, result, lambda read: apply(*(widened(read(x, type), bits) for x in (a, b)))
    )


@_arith("divsi divui ceildivsi ceildivui floordivsi remsi remui")
def _divide(op: Operation, m: Machine, type: Type, a: Any, b: Any) -> Any:
    name, read = _name(op), _reading(op)
    a, b = read(a, type), read(b, type)
    if np.any(b == 0):
        raise Fault("divides by zero")
    quotient, inexact = a // b, a % b != 0
    if not name.startswith("floor"):
        quotient = quotient + (inexact if name.startswith("ceil") else inexact & ((a < 0) != (b < 0)))
    if name.startswith("rem"):
        return wrap(a - quotient * b, type)
    overflows = (a == -(1 << (type.bits - 1))) & (b == -1)
    return m.undefined_where(overflows | (inexact & ("isExact" in op.attrs)), wrap(quotient, type), type)


@_arith("shli shrsi shrui")
def _shift(op: Operation, m: Machine, type: Type, a: Any, b: Any) -> Any:
    too_far = unsigned(b, type) >= type.bits
    x = _reading(op)(a, type)
    count = np.where(too_far, 0, unsigned(b, type)).astype(x.dtype)
    if _name(op) == "shli":
        bits = 2 * type.bits + 1
        result = wrap(x << count, type)
        result = _unless_overflow(
            op, m, result, lambda read: widened(read(a, type), bits) << widened(count, bits)
        )
        return m.undefined_where(too_far, result, type)
    inexact = (x >> count << count != x) & ("isExact" in op.attrs)
    return m.undefined_where(too_far | inexact, wrap(x >> count, type), type)


@_arith("addui_extended")
def _add_extended(op: Operation, m: Machine, type: Type, a: Any, b: Any) -> list[Any]:
    total = numbers.combine(m, "addi", a, b, type)
    return [total, unsigned(total, type) < unsigned(a, type)]


@_arith("mulsi_extended mului_extended")
def _multiply_extended(op: Operation, m: Machine, type: Type, *operands: Any) -> list[Any]:
    a, b = (widened(_reading(op)(x, type), 2 * type.bits + 1) for x in operands)
    return [wrap(a * b, type), wrap(a * b >> type.bits, type)]


@_arith("cmpi")
def _compare_integers(op: Any, m: Machine, type: Type, a: Any, b: Any) -> Any:
    predicate = op.predicate if op.dialect == "arith" else op.pred
    read = unsigned if predicate.startswith("u") else signed
    return getattr(operator, predicate[-2:])(read(a, type), read(b, type))


@_arith("cmpf")
def _compare_floats(op: arith.CmpF, m: Machine, type: Type, a: Any, b: Any) -> Any:
    predicate, unordered = op.predicate, np.isnan(a) | np.isnan(b)
    if predicate in ("true", "false"):
        return np.full_like(unordered, predicate == "true")[()]
    if predicate in ("ord", "uno"):
        return unordered == (predicate == "uno")
    holds = getattr(operator, predicate[1:])(a, b)
    return holds | unordered if predicate.startswith("u") else holds & ~unordered


@_arith("subf divf")
def _float_arithmetic(op: Operation, m: Machine, type: Type, a: Any, b: Any) -> Any:
    return numbers.combine(m, "addf", a, -b, type) if isinstance(op, arith.SubF) else m.rounded(a / b)


@_arith("remf")
def _float_remainder(op: Operation, m: Machine, type: Type, a: Any, b: Any) -> Any:
    return numbers.to_float(np.fmod(a.astype(np.float64), b.astype(np.float64)), type)


@_arith("negf")
def _negate(op: Operation, m: Machine, type: Type, x: Any) -> Any:
    return -x


@evaluates(arith.Select)
def _select(op: arith.Select, m: Machine) -> Any:
    condition, a, b = m.all(op.operands)
    if not condition.shape:
        return a if condition else b
    if ir.is_tensor(op.condition.type):
        for x in (a, b):
            check_shape(x.shape, condition.shape, "an operand")
    dtype = dtype_of(op.result.type.element)
    return np.where(condition, np.asarray(a, dtype), np.asarray(b, dtype))


@_arith("extsi extui trunci index_cast index_castui")
def _resize(op: Operation, m: Machine, type: Type, x: Any) -> Any:
    result = wrap(_reading(op)(x, type), op.result.type.element)
    return _unless_overflow(op, m, result, lambda read: widened(read(x, type), type.bits + 1))


@_arith("sitofp uitofp")
def _to_float(op: Operation, m: Machine, type: Type, x: Any) -> Any:
    return numbers.to_float(_reading(op)(x, type), op.result.type.element)


@_arith("fptosi fptoui")
def _to_integer(op: Operation, m: Machine, type: Type, x: Any) -> Any:
    result, whole = op.result.type.element, np.trunc(x.astype(np.float64))
    is_signed = isinstance(op, arith.FPToSI)
    limit = np.ldexp(1.0, result.bits - 1 if is_signed else result.bits)
    fits = np.isfinite(whole) & (whole < limit) & (whole >= (-limit if is_signed else 0))
    whole = np.where(fits, whole, 0)
    if result.bits > 64:
        integers = numbers.each(int, object, whole)
    else:
        integers = whole.astype(np.int64 if is_signed else np.uint64)
    return m.undefined_where(~fits, wrap(integers, result), result)


@_arith("extf truncf")
def _convert_float(op: Any, m: Machine, type: Type, x: Any) -> Any:
    result, exact = op.result.type.element, x.astype(np.float64)
    nearest = numbers.to_float(exact, result)
    mode = op.roundingmode if isinstance(op, arith.TruncF) else None
    if mode in (None, "to_nearest_even"):
        return nearest if op.name == "arith.extf" or m.options.exact_casts else m.rounded(nearest)
    error = exact - nearest.astype(np.float64)
    other = np.nextafter(nearest, np.copysign(np.inf, error).astype(nearest.dtype))
    other_is_outward = np.sign(error) == np.sign(exact)
    takes_other = {
        "downward": error < 0,
        "upward": error > 0,
        "toward_zero": (abs(error) > 0) & ~other_is_outward,
        "to_nearest_away": other_is_outward & (other.astype(np.float64) - exact == error) & (error != 0),
    }[mode]
    return np.where(takes_other, other, nearest)[()]


@_arith("bitcast")
def _bitcast(op: Operation, m: Machine, type: Type, x: Any) -> Any:
    return numbers.from_bits(numbers.to_bits(x, type), op.result.type.element)
