"""The shape dialect. A shape is an array of extents, a size is a number, and either may be `Invalid`.

A value paired with its shape is just the value, and a witness is a boolean.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tilery import ir
from tilery.arrays.dtypes import dtype_of
from tilery.dialects import shape
from tilery.interpreter.machine import AssertionFailed, Fault, Invalid, Machine, check_shape, evaluates
from tilery.interpreter.memory import MemRef
from tilery.ir import Operation, Type

Extents = tuple[int, ...]


def _failure(op: Operation, message: str) -> AssertionFailed:
    return AssertionFailed(f"assertion failed: {message}", op.loc)


def _require(op: Operation, holds: Any, message: str) -> np.bool_:
    if not holds:
        raise _failure(op, message)
    return np.True_


def _fail(op: shape.Computation, error: Invalid) -> list[Invalid]:
    if not op.holds_errors:
        raise error.error
    return [error] * len(op.results)


def _plain(value: Any) -> Any:
    """A size as an int, or a shape as a tuple."""
    return tuple(value.tolist()) if value.ndim else int(value)


def _stored(result: int | Extents, type: Type) -> Any:
    if isinstance(result, int):
        return np.int64(ir.wrap_signed(result, 64))
    if isinstance(type, ir.TensorType):
        check_shape([len(result)], type.shape, "an extent tensor")
    return np.array(result, np.int64)


def _shape_of(value: Any) -> Extents:
    return (value.array if isinstance(value, MemRef) else value).shape


def _broadcast(*shapes: Extents) -> Extents | None:
    result = [1] * max(map(len, shapes), default=0)
    for extents in shapes:
        for i, extent in enumerate(extents, -len(extents)):
            if extent != 1 and result[i] not in (1, extent):
                return None
            result[i] = result[i] if extent == 1 else extent
    return tuple(result)


def _extreme(pick: Callable[[int, int], int]) -> Callable[[Any, Any], Any]:
    def compute(a: Any, b: Any) -> Any:
        if np.shape(a) != np.shape(b):
            return None
        return pick(a, b) if isinstance(a, int) else tuple(map(pick, a, b))

    return compute


def _extent(extents: Extents, i: int) -> int | None:
    return extents[i] if 0 <= i < len(extents) else None


def _as_shape(value: Any) -> Extents | None:
    is_list = not isinstance(value, MemRef) and value.ndim == 1 and value.dtype.kind in "iub"
    return tuple(map(int, value)) if is_list and (value.astype(np.int64) >= 0).all() else None


# Each gives the op's result, or a list of them, or None for the op's own error.
_ON_SHAPES: dict[type, Callable[..., Any]] = {
    shape.Add: lambda a, b: a + b,
    shape.Any: lambda first=(), *others: first,
    shape.Broadcast: _broadcast,
    shape.Concat: lambda a, b: a + b,
    shape.Div: lambda a, b: a // b if b else None,
    shape.FromExtents: lambda *extents: extents,
    shape.FromExtentTensor: lambda extents: extents,
    shape.GetExtent: _extent,
    shape.IndexToSize: lambda size: size,
    shape.Max: _extreme(max),
    shape.Meet: lambda a, b: a if a == b else None,
    shape.Min: _extreme(min),
    shape.Mul: lambda a, b: a * b,
    shape.NumElements: math.prod,
    shape.Rank: len,
    shape.SizeToIndex: lambda size: size,
    shape.SplitAt: lambda extents, i: [extents[:i], extents[i:]] if abs(i) <= len(extents) else None,
    shape.ToExtentTensor: lambda extents: extents,
}
# The first operand of these is any shaped value.
_ON_VALUES: dict[type, Callable[..., Any]] = {
    shape.Dim: lambda value, i: _extent(_shape_of(value), int(i)),
    shape.ShapeOf: _shape_of,
    shape.ValueAsShape: _as_shape,
    shape.ValueOf: lambda value: value,
    shape.With: lambda value, extents: value if _shape_of(value) == _plain(extents) else None,
}


@evaluates(*_ON_SHAPES, *_ON_VALUES)
def _compute(op: shape.Computation, m: Machine) -> list[Any]:
    operands, kind = m.all(op.operands), type(op)
    for operand in operands:
        if isinstance(operand, Invalid):
            return _fail(op, operand)
    result = _ON_VALUES[kind](*operands) if kind in _ON_VALUES else _ON_SHAPES[kind](*map(_plain, operands))
    if result is None:
        return _fail(op, Invalid(_failure(op, op.failure)))
    if kind is shape.ValueOf:
        _check_value(result, op.result.type)
    if kind in (shape.ValueOf, shape.With):
        return [result]
    return list(map(_stored, result if isinstance(result, list) else [result], ir.types_of(op.results)))


def _check_value(value: Any, type: Type) -> None:
    held = value.array if isinstance(value, MemRef) else value
    if isinstance(value, MemRef) != ir.is_memref(type) or held.dtype != dtype_of(type.element):
        raise Fault(f"can't give the value in its pair as a {type}")
    if type.has_rank:
        check_shape(held.shape, type.shape, "a value")


@evaluates(shape.ConstShape)
def _const_shape(op: shape.ConstShape, m: Machine) -> Any:
    return np.array([extent.value for extent in op.shape.elements()], np.int64)


@evaluates(shape.ConstSize)
def _const_size(op: shape.ConstSize, m: Machine) -> Any:
    return np.int64(op.value)


@evaluates(shape.ConstWitness)
def _const_witness(op: shape.ConstWitness, m: Machine) -> Any:
    return np.bool_(op.passing)


@evaluates(shape.Reduce)
def _reduce(op: shape.Reduce, m: Machine) -> list[Any]:
    extents, carried = m[op.shape], m.all(op.init_vals)
    if isinstance(extents, Invalid):
        return _fail(op, extents)
    for i, extent in enumerate(extents):
        carried = m.run(op.body, [np.int64(i), extent, *carried])
    return carried


def _holds(kind: type[shape.Predicate], values: list[Any]) -> bool:
    shapes = [None if isinstance(value, Invalid) else _plain(value) for value in values]
    if kind is shape.ShapeEq:
        return len(set(shapes)) <= 1
    return None not in shapes and _broadcast(*filter(None, shapes)) is not None


@evaluates(shape.ShapeEq, shape.IsBroadcastable)
def _predicate(op: shape.Predicate, m: Machine) -> Any:
    return np.bool_(_holds(type(op), m.all(op.shapes)))


@evaluates(shape.CstrEq, shape.CstrBroadcastable)
def _constraint(op: shape.ShapeConstraint, m: Machine) -> Any:
    return _require(op, _holds(op.predicate, m.all(op.shapes)), op.failure)


@evaluates(shape.CstrRequire)
def _cstr_require(op: shape.CstrRequire, m: Machine) -> Any:
    return _require(op, m[op.pred], op.msg)


@evaluates(shape.AssumingAll)
def _assuming_all(op: shape.AssumingAll, m: Machine) -> Any:
    return np.bool_(all(m.all(op.inputs)))


@evaluates(shape.Assuming)
def _assuming(op: shape.Assuming, m: Machine) -> list[Any]:
    _require(op, m[op.witness], op.failure)
    return m.run(op.body, [])


@evaluates(shape.DebugPrint)
def _debug_print(op: shape.DebugPrint, m: Machine) -> list[Any]:
    value = m[op.source]
    if op.source.type is not op.result.type:
        raise Fault("is not supported at run time")
    if isinstance(value, Invalid):
        sys.stdout.write("invalid\n")
    else:
        sys.stdout.write(f"( {', '.join(map(str, value))} )\n" if value.ndim else f"{value}\n")
    return [value]
