"""How far an op's subscripts reach into its operand, found by computing them at the ends of their loops."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tilery import ir
from tilery.affine import AffineMap
from tilery.dialects import affine, scf, vector
from tilery.dialects.func import Func
from tilery.ir import Value

GREATEST_LOOKUP = 3  # of the random integers that a program may use as subscripts
_MOST_POINTS = 256

Point = dict[Value, int]

_ARITHMETIC: dict[str, Callable[..., int]] = {
    name: function
    for names, function in (
        ("arith.addi index.add", operator.add),
        ("arith.subi index.sub", operator.sub),
        ("arith.muli index.mul", operator.mul),
        ("arith.divsi arith.divui arith.floordivsi index.divs index.divu index.floordivs", operator.floordiv),
        ("arith.ceildivsi arith.ceildivui index.ceildivs index.ceildivu", lambda a, b: -(-a // b)),
        ("arith.remsi arith.remui index.rems index.remu", lambda a, b: b - 1),  # it peaks between the ends
        ("arith.minsi arith.minui index.mins index.minu", min),
        ("arith.maxsi arith.maxui index.maxs index.maxu", max),
        ("arith.index_cast arith.index_castui index.casts index.castu", int),
        ("arith.extsi arith.extui arith.trunci", int),
    )
    for name in names.split()
}
_OF_MAPS: dict[str, Callable[[list[int]], int]] = {"affine.apply": min, "affine.min": min, "affine.max": max}
_ELEMENT_ACCESSES = ("load", "store", "rmw", "extract", "insert")  # how their names end
_LOADS = ("memref.load", "affine.load", "tensor.extract")


class Subscript(NamedTuple):
    """An op touches `shaped` along `axis` at each of `positions(*operands)`."""

    shaped: Value
    axis: int
    operands: Sequence[ir.Index]
    positions: Callable[..., Sequence[int]]


def subscripts_of(op: Any) -> Iterator[Subscript]:
    if isinstance(op, affine.Read | affine.Write):
        moved = op.result if op.results else op.operands[0]
        for axis, extent in enumerate(_extents(op.memref, moved.type)):
            yield Subscript(op.memref, axis, op.indices, _mapped(op.map, axis, extent))
    elif isinstance(op, vector.Transfer):
        may_leave = [dim for dim, is_inside in zip(op.base_dims, op.in_bounds) if not is_inside]
        for axis, extent in enumerate(op.window):
            is_clipped = axis in may_leave or op.active_mask is not None
            yield _run(op.base, axis, op.indices[axis], 1 if is_clipped else extent)
    elif isinstance(op, vector.Load | vector.Store):
        moved = op.result if op.results else op.operands[0]
        for axis, extent in enumerate(_extents(op.base, moved.type)):
            yield _run(op.base, axis, op.indices[axis], extent)
    elif op.dialect in ("memref", "tensor") and op.name.endswith(_ELEMENT_ACCESSES):
        shaped = op.operands[-1 - len(op.indices)]
        yield from (_run(shaped, axis, index, 1) for axis, index in enumerate(op.indices))
    elif hasattr(op, "dropped_dims") and op.name != "memref.reinterpret_cast":
        whole = op.dest if "insert" in op.name else op.operands[0]
        for axis, triple in enumerate(zip(op.mixed_offsets, op.mixed_sizes, op.mixed_strides)):
            yield Subscript(whole, axis, triple, lambda at, n, by: (at, at + (n - 1) * by) if n > 0 else ())


def _extents(shaped: Value, moved: ir.Type) -> Sequence[int]:
    lanes = () if moved is shaped.type.element else moved.shape
    return ((1,) * shaped.type.rank + lanes)[len(lanes) :]


def _run(shaped: Value, axis: int, start: Value, extent: int) -> Subscript:
    return Subscript(shaped, axis, [start], lambda at: (at, at + extent - 1))


def _mapped(map: AffineMap, axis: int, extent: int) -> Callable[..., Sequence[int]]:
    return lambda *inputs: (at := map.evaluate(inputs)[axis], at + extent - 1)


def is_computed(value: Value) -> bool:
    """Whether the value is arithmetic that `Indices` can follow."""
    return value.op is not None and (value.op.name in _ARITHMETIC or value.op.name in _OF_MAPS)


class Indices:
    """Computes integers from the ones that are given: sizes, and the arguments of the first function."""

    def __init__(self, passed: Mapping[Value, Value]) -> None:
        self._passed = passed  # what a call gives for each argument of the other functions

    def inputs_of(self, roots: Sequence[ir.Index]) -> list[Value]:
        """All that the roots depend on, themselves included. Each comes after its own inputs."""
        ordered: dict[Value, None] = {}
        entered: set[Value] = set()
        pending = [root for root in roots if isinstance(root, Value)]
        while pending:
            value = pending[-1]
            if value in entered:
                ordered[pending.pop()] = None
            else:
                entered.add(value)
                pending += (each for each in self._operands(value) if each not in entered)
        return list(ordered)

    def _operands(self, value: Value) -> Sequence[Value]:
        if value in self._passed:
            return [self._passed[value]]
        if value.op is not None:
            return value.op.operands if is_computed(value) else ()
        return bounds_of(value)

    def evaluate(self, roots: Sequence[ir.Index], given: Callable[[Any], int]) -> list[list[int]]:
        """The roots' values where each loop is at its first or last step. Empty if they can't be told."""
        points: list[Point] = [{}]
        try:
            for value in self.inputs_of(roots):
                grown = []
                for point in points:
                    for number in self._choices(value, point, given)[::-1]:
                        grown.append(point if value not in point else dict(point))
                        grown[-1][value] = number
                points = grown[:_MOST_POINTS]
        except (KeyError, ZeroDivisionError):  # an integer of unknown origin, or a program that will fault
            return []
        return [[_at(point, root) for root in roots] for point in points]

    def _choices(self, value: Value, point: Point, given: Callable[[Any], int]) -> Sequence[int]:
        op: Any = value.op
        if value in self._passed:
            return [point[self._passed[value]]]
        if (constant := ir.constant_int(value)) is not None:
            return [constant]
        if op is None and isinstance(value.owner, Func):
            return [given(value)]
        if op is None:
            steps = _steps_of(value, point)
        elif op.name == "linalg.index":
            structured = next(each for each in op.ancestors() if hasattr(each, "iterator_types"))
            steps = range(given((structured, op.dim)))
        elif op.name in ("memref.dim", "tensor.dim"):
            return [given(value)]
        elif op.name in _LOADS:
            return [GREATEST_LOOKUP]
        else:
            inputs = [point[operand] for operand in op.operands]
            if op.name in _OF_MAPS:
                return [_OF_MAPS[op.name](op.map.evaluate(inputs))]
            return [_ARITHMETIC[op.name](*inputs)]
        return list(dict.fromkeys([*steps[:1], *steps[-1:]]))


def is_induction_variable(value: Value) -> bool:
    if value.op is not None:
        return value.op.name == "linalg.index"
    loop = value.owner
    if isinstance(loop, affine.For):
        return value is loop.induction_var
    return isinstance(loop, scf.Loop | affine.Parallel) and value in loop.induction_vars


def bounds_of(value: Value) -> list[Value]:
    """What the bounds and the step of an induction variable are computed from."""
    loop: Any = value.owner
    if value.op is not None or not is_induction_variable(value):
        return []
    if isinstance(loop, scf.Loop):
        return [bound for bound in loop.ranges[value.index] if isinstance(bound, Value)]
    return [*loop.lower_bound_operands, *loop.upper_bound_operands]


def _steps_of(variable: Value, point: Point) -> range:
    loop: Any = variable.owner
    if not is_induction_variable(variable):
        raise KeyError(variable)
    if isinstance(loop, scf.Loop):
        first, stop, step = (_at(point, bound) for bound in loop.ranges[variable.index])
        return range(first, stop, max(step, 1))
    if isinstance(loop, affine.For):
        lower, upper, step = loop.lower_bound_map, loop.upper_bound_map, loop.step
    else:
        lower, upper, step = (
            each[variable.index] for each in (loop.lower_bound_maps, loop.upper_bound_maps, loop.steps)
        )
    first = max(lower.evaluate([point[operand] for operand in loop.lower_bound_operands]))
    stop = min(upper.evaluate([point[operand] for operand in loop.upper_bound_operands]))
    return range(first, stop, max(step, 1))


def _at(point: Point, index: ir.Index) -> int:
    return point[index] if isinstance(index, Value) else index
