"""Reads indices and sizes from the IR as linear forms over bounded unknowns."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from tilery.affine import AffineMap, Expr, Kind, Linear
from tilery.dialects import affine, arith, scf, tensor
from tilery.dialects.bounds.solver import Limit, Solver, constant, key_of
from tilery.dialects.shaped import DimLike, Sized
from tilery.dialects.slices import TakesSlice
from tilery.ir import DYNAMIC, INDEX, Index, Operation, Value, constant_int

MOST_RESULTS = 16  # those of a minimum or a maximum are compared in pairs
_MOST_DEPTH = 12  # how far a query looks along a chain of producers
_MOST_VALUES = 100
GREATEST_SIZE = 2**62
_ZERO, _ONE = constant(0), constant(1)

_SUMS: dict[type, int] = {arith.AddI: 1, arith.SubI: -1}
_EXTREMES: dict[type, int] = {arith.MinSI: 1, arith.MaxSI: -1}
_UNSIGNED_EXTREMES: dict[type, int] = {arith.MinUI: 1, arith.MaxUI: -1}
SIGNED_DIVISIONS: dict[type, Kind] = {arith.FloorDivSI: Kind.FLOORDIV, arith.CeilDivSI: Kind.CEILDIV}
NATURAL_DIVISIONS: dict[type, Kind] = {  # these agree with the affine ones where the dividend isn't negative
    **dict.fromkeys((arith.DivSI, arith.DivUI), Kind.FLOORDIV),
    **dict.fromkeys((arith.RemSI, arith.RemUI), Kind.MOD),
    arith.CeilDivUI: Kind.CEILDIV,
}
_BINARY = {arith.MulI, *_SUMS, *_EXTREMES, *_UNSIGNED_EXTREMES, *SIGNED_DIVISIONS, *NATURAL_DIVISIONS}


def stated_size(value: Value, axis: int) -> Index | None:
    """The size of a dimension, if the value's type or an operand of its op gives it."""
    op = value.op
    if value.type.shape[axis] != DYNAMIC:
        return value.type.shape[axis]
    if isinstance(op, Sized):
        return op.mixed_sizes[axis]
    if isinstance(op, TakesSlice):
        return op.mixed_sizes[op.kept_dims[axis]]
    return None


class Facts(Solver):
    """The forms hold wherever all of the values that were asked about are in scope."""

    def __init__(self) -> None:
        super().__init__()
        self._forms: dict[object, Linear] = {}
        self._multiples: set[object] = set()  # the pairs (form, a form that divides it)
        self._depth = 0

    def assume(self, value: Value, low: int, high: int) -> None:
        """Takes the value to lie between two numbers, both included. Call this before any query."""
        self._forms[value] = self.unknown([Limit(constant(low))], [Limit(constant(high))])

    def of(self, index: Index) -> Linear:
        if not isinstance(index, Value):
            return constant(index)
        if index not in self._forms:
            known, form = constant_int(index), None
            if known is not None:
                form = constant(known)
            elif index.type is INDEX and self._depth < _MOST_DEPTH and len(self._forms) < _MOST_VALUES:
                self._depth += 1
                form = self._argument(index) if index.op is None else self._result(index, index.op)
                self._depth -= 1
            self._forms[index] = self.unknown() if form is None else form
        return self._forms[index]

    def results(self, map: AffineMap, operands: Sequence[Value]) -> list[Linear]:
        @cache
        def read(expr: Expr) -> Linear:
            if expr.depth:
                return self._binary(expr.kind, read(expr.lhs), read(expr.rhs))
            if expr.is_constant:
                return constant(expr.value)
            return self.of(operands[map.input_position(expr)])

        return [read(result) for result in map.results]

    def without_dominated(self, sign: int, map: AffineMap, operands: Sequence[Value]) -> AffineMap:
        """Drops each result that another always beats, in a minimum (`sign` 1) or a maximum (-1)."""
        best = min((sign * result.value for result in map.results if result.is_constant), default=0)
        map = map.with_results(r for r in map.results if not r.is_constant or sign * r.value == best)
        if not 1 < len(map.results) <= MOST_RESULTS:
            return map
        return map.with_results(map.results[i] for i in self.deciding(sign, self.results(map, operands)))

    def size(self, value: Value, position: int) -> Linear:
        value = tensor.size_origin(value, position)
        op = value.op
        if (stated := stated_size(value, position)) is not None:
            return self.of(stated)
        if isinstance(op, tensor.Pad) and self._depth < _MOST_DEPTH:
            self._depth += 1
            padded = self.size(op.source, position).plus(self.of(op.mixed_low[position]))
            self._depth -= 1
            return padded.plus(self.of(op.mixed_high[position]))
        if (value, position) not in self._forms:
            self._forms[value, position] = self.unknown([Limit(_ZERO)], [Limit(constant(GREATEST_SIZE))])
        return self._forms[value, position]

    def _binary(self, kind: Kind, lhs: Linear, rhs: Linear) -> Linear:
        if kind is Kind.ADD:
            return lhs.plus(rhs)
        if kind is Kind.MUL and not (lhs.terms and rhs.terms):
            return lhs.times(rhs.constant) if lhs.terms else rhs.times(lhs.constant)
        if kind is Kind.MUL or rhs.terms or rhs.constant <= 0:
            key = (kind, key_of(lhs), key_of(rhs))
            if key not in self._forms:
                self._forms[key] = self._nonlinear(kind, lhs, rhs)
            return self._forms[key]
        if kind is Kind.CEILDIV:
            return self.quotient(lhs.plus(rhs).minus(_ONE), rhs.constant)
        quotient = self.quotient(lhs, rhs.constant)
        return quotient if kind is Kind.FLOORDIV else lhs.minus(quotient.times(rhs.constant))

    def _nonlinear(self, kind: Kind, lhs: Linear, rhs: Linear) -> Linear:
        left, right = self.least(lhs), self.least(rhs)
        if kind is Kind.MUL:
            corners = [a * b for a in (left, self.greatest(lhs)) for b in (right, self.greatest(rhs))]
            product = self.unknown([Limit(constant(min(corners)))], [Limit(constant(max(corners)))])
            self._multiples.update((key_of(product), key_of(factor)) for factor in (lhs, rhs))
            return product
        if kind is Kind.MOD:
            remainder = self.unknown([Limit(_ZERO)], [Limit(rhs.minus(_ONE))])  # a modulus must be positive
            self._multiples.add((key_of(lhs.minus(remainder)), key_of(rhs)))
            return remainder
        return self.unknown([Limit(_ZERO)], [Limit(lhs)]) if min(left, right) >= 0 else self.unknown()

    def _result(self, value: Value, op: Operation) -> Linear | None:
        if isinstance(op, affine.MapOp):
            return self.extreme(-1 if isinstance(op, affine.Max) else 1, self.results(op.map, op.operands))
        if isinstance(op, DimLike):
            if op.position is not None:
                return self.size(op.source, op.position)
            return self.unknown([Limit(_ZERO)])
        if (kind := getattr(op, "same_as", type(op))) in _BINARY:  # an index op names its twin in arith
            return self._arithmetic(op, kind, *map(self.of, op.operands))
        if isinstance(op, arith.Select):
            return self.unknown(cases=[self.of(op.true_value), self.of(op.false_value)])
        if isinstance(op, affine.DelinearizeIndex) and value.index:
            return self.unknown([Limit(_ZERO)], [Limit(self.of(op.inner_basis[value.index - 1]).minus(_ONE))])
        return self.unknown([Limit(_ZERO)]) if op.name in ("linalg.index", "vector.vscale") else None

    def _arithmetic(self, op: Operation, kind: type, lhs: Linear, rhs: Linear) -> Linear | None:
        if kind in _SUMS or kind is arith.MulI:
            if kind is arith.MulI and lhs.terms and rhs.terms:
                return None
            form = lhs.plus(rhs.times(_SUMS[kind])) if kind in _SUMS else self._binary(Kind.MUL, lhs, rhs)
            is_promised = isinstance(op, arith.Overflowing) and "nsw" in op.overflow
            fits = is_promised or (self.least(form) >= -(2**63) and self.greatest(form) < 2**63)
            return form if fits else None
        if kind in _EXTREMES:
            return self.extreme(_EXTREMES[kind], [lhs, rhs])
        if kind in SIGNED_DIVISIONS:
            return self._binary(SIGNED_DIVISIONS[kind], lhs, rhs)
        if self.least(lhs) < 0 or self.least(rhs) < 0:
            return None
        if kind in _UNSIGNED_EXTREMES:
            return self.extreme(_UNSIGNED_EXTREMES[kind], [lhs, rhs])
        return self._binary(NATURAL_DIVISIONS[kind], lhs, rhs)

    def _argument(self, value: Value) -> Linear | None:
        loop = value.owner
        if isinstance(loop, scf.Loop) and value.index < loop.rank:
            lower, upper, step = map(self.of, loop.ranges[value.index])
            if not loop.is_plain and min(map(self.least, (lower, upper, step))) < 0:
                return None
            return self._induction(lower, upper, step)
        if isinstance(loop, affine.For) and value.index == 0:
            lower_map, upper_map, stride = loop.lower_bound_map, loop.upper_bound_map, loop.step
        elif isinstance(loop, affine.Parallel):
            lower_map, upper_map = loop.lower_bound_maps[value.index], loop.upper_bound_maps[value.index]
            stride = loop.steps[value.index]
        else:
            return None
        lower = self.extreme(-1, self.results(lower_map, loop.lower_bound_operands))
        upper = self.extreme(1, self.results(upper_map, loop.upper_bound_operands))
        return self._induction(lower, upper, constant(stride))

    def _induction(self, lower: Linear, upper: Linear, step: Linear) -> Linear:
        span = upper.minus(lower)
        if not step.terms and step.constant > 0:
            count = self.unknown([Limit(_ZERO)], [Limit.at_most(span.minus(_ONE), step.constant)])
            return lower.plus(count.times(step.constant))
        highs = [Limit(upper.minus(_ONE))]
        if (key_of(span), key_of(step)) in self._multiples:
            highs.append(Limit(upper.minus(step)))
        return self.unknown([Limit(lower)], highs)
