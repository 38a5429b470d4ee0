"""Estimates the work that code must charge to its fuel (see `polls`), in steps.

A step is about one instruction. An estimate that is a hundred times too low is still good enough.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from tilery.dialects import affine, arith, bounds, func, memref, scf
from tilery.ir import (
    DYNAMIC,
    INDEX,
    Block,
    Index,
    MemRefType,
    Operation,
    Region,
    Type,
    Value,
    VectorType,
    constant_int,
    strided_layout,
)
from tilery.ir.dominance import reverse_post_order

SHORT = 2**15
"""A loop, a call or a copy of at most this many steps is counted in with the code around it."""

ELEMENTS_PER_STEP = 16

_HEAVY_BODY = 256  # steps, beside which a charge costs nothing
_QUICK_BODY = 48  # steps that take a second or two for the longest axis of an array
_SHORT_IF_EXACT = 2**22  # the longest loop that is charged for as a whole, if its length is known
_SHORT_BY_BOUND = 2**18  # if only a bound is, which may be far too high


class Charging(Enum):
    NEVER = "the code around the loop counts it in"
    AHEAD = "once, for the most that it can take"
    BY_LENGTH = "once, for its length at run time, which the size of memory limits"
    BY_STRIP = "for each strip of iterations"
    BY_ITERATION = "in each iteration"


class Pace(NamedTuple):
    """How long one loop runs, which decides when it charges for its work."""

    trips: int | None  # at most
    is_exact: bool
    body: int  # steps
    is_innermost: bool
    is_limited_by_memory: bool = False

    @property
    def total(self) -> int:
        return (2**64 if self.trips is None else self.trips) * self.body

    @property
    def charging(self) -> Charging:
        if self.total <= SHORT:
            return Charging.NEVER
        if self.total <= (_SHORT_IF_EXACT if self.is_exact else _SHORT_BY_BOUND):
            return Charging.AHEAD
        if self.body >= _HEAVY_BODY or not self.is_innermost:
            return Charging.BY_ITERATION
        is_quick = self.is_limited_by_memory and self.body <= _QUICK_BODY
        return Charging.BY_LENGTH if is_quick else Charging.BY_STRIP

    @property
    def uncharged(self) -> int:
        return 1 + (self.total if self.charging is Charging.NEVER else 0)


class Work:
    """Counts the steps that ops don't charge for themselves. It remembers, so the IR must not change."""

    def __init__(self) -> None:
        self._regions: dict[Region, int] = {}
        self._paces: dict[Operation, list[Pace]] = {}
        self._is_leaf: dict[func.Func, bool] = {}

    def of_region(self, region: Region) -> int:
        """Of one pass through each of its blocks."""
        if region not in self._regions:
            self._regions[region] = 1 + sum(self._of_op(op) for block in region.blocks for op in block)
        return self._regions[region]

    def of_body(self, op: Operation) -> int:
        return sum(map(self.of_region, op.regions))

    def paces(self, loop: scf.Loop) -> list[Pace]:
        """For each dimension, outermost first."""
        if loop not in self._paces:
            paces: list[Pace] = []
            for limits in reversed([*zip(loop.lower_bounds, loop.upper_bounds, loop.steps)]):
                if paces:
                    paces.append(around(paces[-1], *_trips(loop, *limits)))
                else:
                    is_innermost = not any(map(self._charges, loop.regions[0].block))
                    paces.append(
                        Pace(*_trips(loop, *limits), self.of_body(loop), is_innermost, _walks_memory(loop))
                    )
            self._paces[loop] = paces[::-1]
        return self._paces[loop]

    def flattened_pace(self, loop: scf.Loop) -> Pace:
        """For one loop over the iterations of all dimensions."""
        paces = self.paces(loop)
        counts = [pace.trips for pace in paces if pace.trips is not None]
        trips = math.prod(counts) if len(counts) == len(paces) else None
        return Pace(trips, all(pace.is_exact for pace in paces), paces[-1].body, paces[-1].is_innermost)

    def charge_for(self, call: func.Call | func.CallIndirect) -> int:
        """What the call must charge, or 0 if the code around it counts it in."""
        if isinstance(call, func.CallIndirect) or call.function.is_external:
            return SHORT
        steps = self.of_body(call.function)
        return 0 if self._calls_leaf(call) and steps <= SHORT else steps

    def _calls_leaf(self, call: func.Call) -> bool:
        callee = call.function
        if callee not in self._is_leaf:
            self._is_leaf[callee] = not callee.walk(func.Call)
        return self._is_leaf[callee]

    def _charges(self, op: Operation) -> bool:
        if isinstance(op, scf.Loop):
            return any(pace.charging is not Charging.NEVER for pace in self.paces(op))
        return isinstance(op, scf.While)

    def _of_op(self, op: Operation) -> int:
        if isinstance(op, scf.Loop) and op.rank:
            return self.paces(op)[0].uncharged
        if isinstance(op, func.Call) and self._calls_leaf(op):
            return 1 if self.charge_for(op) else self.of_body(op.function)
        if isinstance(op, memref.Copy):
            return _steps_for(op.operands[0].type)
        vectors = (each.type for each in (*op.operands, *op.results) if isinstance(each.type, VectorType))
        own = max((1 + type.num_elements // ELEMENTS_PER_STEP for type in vectors), default=1)
        return own * (_QUICK_BODY if op.dialect == "math" and op.name != "math.fma" else 1) + self.of_body(op)


def around(inner: Pace, trips: int | None, is_exact: bool) -> Pace:
    """The pace of a loop that holds nothing but another."""
    return Pace(trips, is_exact, inner.uncharged, inner.charging is Charging.NEVER)


def loop_heads(region: Region) -> set[Block]:
    """Blocks such that each cycle of branches passes through one."""
    if len(region.blocks) <= 1:
        return set()
    heads, seen = set(), set()
    for block in reverse_post_order(region):
        seen.add(block)
        heads.update(seen.intersection(block.terminator.successors))
    return heads


def _steps_for(copied: Type) -> int:
    """A long copy charges for itself."""
    is_static = copied.has_rank and DYNAMIC not in copied.shape
    return min(1 + copied.num_elements, SHORT) if is_static else 1


def _trips(loop: scf.Loop, lower: Index, upper: Index, step: Index) -> tuple[int | None, bool]:
    """A bound on the iterations, and whether it is their number."""
    first, last, stride = map(constant_int, (lower, upper, step))
    if getattr(loop, "unsigned_cmp", False):
        return None, False
    if first is not None and last is not None:
        extent = last - first
    elif isinstance(upper, Value) and upper.type is not INDEX:
        return None, False
    else:
        facts = bounds.Facts()
        extent = facts.greatest(facts.of(upper).minus(facts.of(lower)))
    return max(-(-extent // max(stride or 1, 1)), 0), None not in (first, last, stride)


def _walks_memory(loop: scf.Loop) -> bool:
    """Whether each iteration of the last dimension seems to touch another element of some buffer."""
    body, moving = loop.regions[0].block, {loop.induction_vars[-1]}
    for op in body:
        if moving.isdisjoint(op.operands):
            continue
        if isinstance(op, arith.AddI) or (isinstance(op, affine.Apply) and "mod" not in str(op.map)):
            moving.add(op.result)
        elif isinstance(indices := getattr(op, "indices", ()), Sequence) and not moving.isdisjoint(indices):
            for operand in op.operands:
                if isinstance(operand.type, MemRefType) and _is_spread_out(operand.type, indices, moving):
                    return True
    return False


def _is_spread_out(type: MemRefType, indices: Sequence[Value], moving: set[Value]) -> bool:
    """Along the axes that move. A stride that only run time knows may be 0, as in a broadcast array."""
    layout = strided_layout(type)
    if type.layout is None or layout is None:
        return type.layout is None
    strides = (stride for index, stride in zip(indices, layout.strides) if index in moving)
    return any(stride not in (0, DYNAMIC) for stride in strides)
