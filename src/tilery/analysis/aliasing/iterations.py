"""Whether two iterations of loop nests may touch the same element, judged by their linear subscripts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

from tilery.affine import AffineMap, Expr, Kind, Linear, dim
from tilery.affine.constraints import may_have_a_solution
from tilery.analysis.aliasing.dependences import Touch
from tilery.analysis.aliasing.memory import Aliasing
from tilery.analysis.aliasing.views import is_one_to_one, root_of
from tilery.dialects import affine, arith, memref, scf, vector
from tilery.ir import INDEX, Operation, Value, VectorType, constant_int

Relation = tuple[Value, Literal["<", "==", ">"], Value]
"""Between a value as the first touch sees it, and a value as the second does."""

_MOST_DEPTH = 24  # how far a subscript is followed along its producers
_GREATEST_FACTOR = 2**24  # with which arith's products of subscripts can't wrap onto each other
_ONE = Linear({}, 1)


class _System:
    """Linear constraints on two runs of the ops in `nests`, which share all the values from outside."""

    def __init__(self, nests: Sequence[Operation]) -> None:
        self.zeros: list[Linear] = []
        self.naturals: list[Linear] = []
        self._nests = nests
        self._forms: dict[object, Linear] = {}
        self._count = self._depth = 0

    def _unknown(self) -> Linear:
        self._count += 1
        return Linear({dim(self._count): 1})

    def form(self, value: Value, side: int) -> Linear:
        if (known := constant_int(value)) is not None:
            return Linear({}, known)
        key = (value, side if any(map(value.is_defined_inside, self._nests)) else None)
        if key not in self._forms:
            self._depth += 1
            is_followed = self._depth < _MOST_DEPTH and value.type is INDEX
            self._forms[key] = self._derived(value, side) if is_followed else self._unknown()
            self._depth -= 1
        return self._forms[key]

    def _derived(self, value: Value, side: int) -> Linear:
        op = value.op
        if op is None:
            return self._counter(value, side)
        if isinstance(op, affine.Apply):
            return self._results(op.map, op.operands, side)[0]
        if isinstance(op, arith.AddI | arith.SubI):
            lhs, rhs = self.form(op.lhs, side), self.form(op.rhs, side)
            return lhs.plus(rhs) if isinstance(op, arith.AddI) else lhs.minus(rhs)
        if isinstance(op, arith.MulI):
            for factor, other in ((constant_int(op.lhs), op.rhs), (constant_int(op.rhs), op.lhs)):
                if factor is not None and abs(factor) <= _GREATEST_FACTOR:
                    return self.form(other, side).times(factor)
        unknown = self._unknown()
        if isinstance(op, affine.MinMax):
            limits = self._results(op.map, op.operands, side)
            self.naturals += (limit.minus(unknown).times(op.sign) for limit in limits)
        return unknown

    def _counter(self, value: Value, side: int) -> Linear:
        loop, counter = value.owner, self._unknown()
        step: int | None
        if isinstance(loop, scf.Loop) and loop.is_plain and value.index < loop.rank:
            lower, upper, stride = loop.ranges[value.index]
            lows, highs = (
                [self.form(b, side) if isinstance(b, Value) else Linear({}, b)] for b in (lower, upper)
            )
            step = constant_int(stride)
        elif isinstance(loop, affine.For) and value.index == 0:
            lows = self._results(loop.lower_bound_map, loop.lower_bound_operands, side)
            highs = self._results(loop.upper_bound_map, loop.upper_bound_operands, side)
            step = loop.step
        elif isinstance(loop, affine.Parallel):
            lows = self._results(loop.lower_bound_maps[value.index], loop.lower_bound_operands, side)
            highs = self._results(loop.upper_bound_maps[value.index], loop.upper_bound_operands, side)
            step = loop.steps[value.index]
        else:
            return counter
        if len(lows) == 1 and step:
            counter = lows[0].plus(counter.times(step))
        self.naturals += (counter.minus(low) for low in lows)
        self.naturals += (high.minus(counter).minus(_ONE) for high in highs)
        return counter

    def _results(self, map: AffineMap, operands: Sequence[Value], side: int) -> list[Linear]:
        def read(expr: Expr) -> Linear:
            if expr.is_constant:
                return Linear({}, expr.value)
            if not expr.depth:
                return self.form(operands[map.input_position(expr)], side)
            return self._binary(expr.kind, read(expr.lhs), read(expr.rhs))

        return [read(result) for result in map.results]

    def _binary(self, kind: Kind, lhs: Linear, rhs: Linear) -> Linear:
        if kind is Kind.ADD:
            return lhs.plus(rhs)
        if kind is Kind.MUL and not (lhs.terms and rhs.terms):
            return lhs.times(rhs.constant) if lhs.terms else rhs.times(lhs.constant)
        if kind is Kind.MUL or rhs.terms or rhs.constant <= 0:
            return self._unknown()
        if kind is Kind.CEILDIV:
            lhs = lhs.plus(rhs).minus(_ONE)
        key = (frozenset(lhs.terms.items()), lhs.constant, rhs.constant)
        quotient = self._forms.setdefault(key, self._unknown())
        remainder = lhs.minus(quotient.times(rhs.constant))
        self.naturals += (remainder, rhs.minus(_ONE).minus(remainder))
        return remainder if kind is Kind.MOD else quotient

    def subscripts(self, op: Operation, side: int) -> list[Linear] | None:
        """Of any one of the elements that the op touches. None if that may be any."""
        if isinstance(op, affine.Read | affine.Write):
            starts, moved = self._results(op.map, op.indices, side), (*op.results, *op.operands)[0]
        elif isinstance(op, memref.Load | memref.Store | vector.Load | vector.Store) or (
            isinstance(op, vector.Transfer) and op.permutation_map.is_minor_identity
        ):
            starts, moved = [self.form(i, side) for i in op.indices], (*op.results, *op.operands)[0]
        else:
            return None
        if isinstance(op, affine.Load | affine.Store | memref.Access):
            return starts
        base = op.memref if isinstance(op, affine.Read | affine.Write) else op.base
        is_scalable = isinstance(moved.type, VectorType) and moved.type.scalable
        if base.type.element.rank or is_scalable or moved.type.rank > len(starts):
            return None
        for axis, lanes in enumerate(moved.type.shape, len(starts) - moved.type.rank):
            lane = self._unknown()
            self.naturals += (lane, Linear({}, lanes - 1).minus(lane))
            starts[axis] = starts[axis].plus(lane)
        return starts

    def relate(self, relation: Relation) -> None:
        first, sign, second = relation
        difference = self.form(first, 0).minus(self.form(second, 1))
        if sign == "==":
            self.zeros.append(difference)
        else:
            self.naturals.append(difference.times(1 if sign == ">" else -1).minus(_ONE))


def is_same_element(first: Operation, second: Operation) -> bool:
    """Whether two scalar accesses to one memref, of which one dominates the other, have equal subscripts."""
    system = _System(())
    return system.subscripts(first, 0) == system.subscripts(second, 0) is not None


class Iterations:
    """Answers for touches in `nests`. `aliasing` keeps what the answers took for granted."""

    def __init__(self) -> None:
        self.aliasing: dict[Value, Aliasing] = {}

    def check(
        self,
        nests: Sequence[Operation],
        firsts: Sequence[Touch],
        seconds: Sequence[Touch],
        relations: Sequence[Relation] = (),
    ) -> None:
        """Refuses if, where the relations hold, one of each may touch an element that either writes."""
        for first, second in self.conflicts(nests, firsts, seconds, relations):
            reason = f"this '{first.op.name}' would change places with a '{second.op.name}'"
            refusal = first.op.refusal(f"{reason} that may touch the same memory")
            raise refusal.note("the other op is here", second.op.loc)

    def conflicts(
        self,
        nests: Sequence[Operation],
        firsts: Sequence[Touch],
        seconds: Sequence[Touch],
        relations: Sequence[Relation] = (),
    ) -> Iterator[tuple[Touch, Touch]]:
        firsts, seconds = ([t for t in some if not _is_private(t, nests)] for some in (firsts, seconds))
        for first in firsts:
            for second in seconds:
                if (first.writes or second.writes) and self._may_meet(nests, first, second, relations):
                    yield first, second

    def _may_meet(
        self, nests: Sequence[Operation], first: Touch, second: Touch, relations: Sequence[Relation]
    ) -> bool:
        if first.memory is None or second.memory is None:
            return not (first.is_check and second.is_check)
        if first.memory is not second.memory:
            written, other = (first.memory, second.memory) if first.writes else (second.memory, first.memory)
            root = root_of(written)
            return self.aliasing.setdefault(root, Aliasing(root)).may_overlap(other)
        system = _System(nests)
        # A view that a nest makes may start somewhere else in each iteration.
        if is_one_to_one(first.memory) and not any(map(first.memory.is_defined_inside, nests)):
            pairs = zip(system.subscripts(first.op, 0) or (), system.subscripts(second.op, 1) or ())
            system.zeros += [a.minus(b) for a, b in pairs]
        for relation in relations:
            system.relate(relation)
        return may_have_a_solution(system.zeros, system.naturals)


def _is_private(touch: Touch, nests: Sequence[Operation]) -> bool:
    """Whether each iteration has that memory to itself."""
    root = touch.memory and root_of(touch.memory)
    return (
        root is not None
        and isinstance(root.op, memref.Allocation)
        and any(map(root.is_defined_inside, nests))
    )
