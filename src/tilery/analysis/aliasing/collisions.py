"""Proves that two different iterations of a parallel loop never reach the same element."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from tilery.affine import Expr, Kind, Linear
from tilery.analysis.aliasing.footprints import Footprint
from tilery.analysis.aliasing.memory import is_identified
from tilery.analysis.aliasing.places import Places
from tilery.analysis.aliasing.views import base_of
from tilery.analysis.linear_forms.subscripts import steps_over_zero
from tilery.dialects import arith, memref, scf
from tilery.dialects.bounds.solver import Limit, constant, key_of
from tilery.dialects.tilery.addresses import Snapshot
from tilery.dialects.tilery.lifetimes import Track
from tilery.ir import Index, Operation, Value

Conditions = list[tuple[Index, Index]]
"""Pairs of indices from outside the loop. The first of each must be at most the second."""

_ZERO, _ONE = constant(0), constant(1)
_MOST_NESTED_PRODUCTS = 4


class _Digit(NamedTuple):
    """A counter of a loop, or one digit of it if the body takes it apart with floordiv and mod."""

    axis: int
    weight: int = 1
    radix: int | None = None  # the leading digit has none


def never_collide(loop: scf.Loop, first: Footprint, second: Footprint) -> Conditions | None:
    """Under what conditions they can't, taking both to be in one memory. None if there is no proof."""
    conditions = _prove(loop, first, second)
    wholes = [each._replace(spans=None) for each in (first, second)]
    if conditions is None and wholes != [first, second]:  # an access stays within the view that it names
        conditions = _prove(loop, *wholes)
    return conditions


def _prove(loop: scf.Loop, first: Footprint, second: Footprint) -> Conditions | None:
    """Shows, for one digit after another, that iterations which collide must agree on it."""
    digits, agreed = _digits(loop, first, second), list[_Digit]()
    conditions: Conditions = []
    orders = [(first, second)] if first == second else [(first, second), (second, first)]
    while len(agreed) < len(digits):
        for digit in (each for each in digits if each not in agreed):
            proofs = [_TwoIterations(loop).miss(digits, agreed, digit, *order) for order in orders]
            if None not in proofs:
                conditions += (condition for proof in proofs for condition in proof or ())
                agreed.append(digit)
                break
        else:
            return None
    return conditions


def _digits(loop: scf.Loop, *footprints: Footprint) -> list[_Digit]:
    digits = []
    for axis, divisors in enumerate(_TwoIterations(loop).divisors(footprints)):
        weights = sorted({1, *divisors})
        if any(larger % smaller for smaller, larger in pairwise(weights)):
            weights = [1]
        digits.append(_Digit(axis, weights[-1]))
        digits += (_Digit(axis, smaller, larger // smaller) for smaller, larger in pairwise(weights))
    return digits


class _TwoIterations(Places):
    """Reads the body's indices twice, with other unknowns for the loop's counters.

    Arithmetic is taken not to wrap around, since the indices that it makes have to be in bounds.
    """

    def __init__(self, loop: scf.Loop) -> None:
        super().__init__()
        self._loop = loop
        self._positive: list[Linear] = []  # sizes and spans, since an access in an empty one doesn't happen
        self._factors: dict[Expr, tuple[Linear, Linear]] = {}  # of the unknowns that are products
        self._outer: dict[object, Value] = {}  # by their forms
        self._divided: dict[object, tuple[int, int]] = {}  # quotients of counters: the axis and the divisor

    def divisors(self, footprints: Sequence[Footprint]) -> list[list[int]]:
        """For each axis, the numbers that its counter is divided by on the way to these footprints."""
        for axis, variable in enumerate(self._loop.induction_vars):
            self._divided[key_of(self.of(variable))] = (axis, 1)
        for footprint in footprints:
            self._place(footprint)
        return [[n for each, n in self._divided.values() if each == axis] for axis in range(self._loop.rank)]

    def miss(
        self,
        digits: Sequence[_Digit],
        agreed: Collection[_Digit],
        growing: _Digit,
        first: Footprint,
        second: Footprint,
    ) -> Conditions | None:
        """For iterations that have the `agreed` digits in common, and the second of which is later in one."""
        mine = {digit: self._any_value(digit, _ZERO) for digit in digits}
        theirs = dict(mine)
        for digit in digits:
            if digit not in agreed:
                theirs[digit] = self._any_value(digit, mine[digit].plus(_ONE) if digit == growing else _ZERO)
        self._enter(mine)
        is_address, here = self._place(first)
        self._enter(theirs)
        is_other_address, there = self._place(second)
        if is_address != is_other_address or len(here) != len(there):
            return None
        proofs = [self._is_never_zero(a.minus(b)) for a, b in zip(here, there)]
        return min((proof for proof in proofs if proof is not None), key=len, default=None)

    def _any_value(self, digit: _Digit, least: Linear) -> Linear:
        lower, upper, step = map(self.of, self._loop.ranges[digit.axis])
        span = upper.minus(lower)
        self._positive += (span, step)
        highs = []
        if digit.radix is not None:
            highs.append(Limit(constant(digit.radix - 1)))
        elif not step.terms and step.constant > 0:
            highs.append(Limit.at_most(span.minus(_ONE), step.constant * digit.weight))
        return self.unknown([Limit(least)], highs)

    def _enter(self, digits: dict[_Digit, Linear]) -> None:
        """Forgets all that the loop defines, and takes its counters from these digits."""
        for key in list(self._forms):
            value = key[0] if isinstance(key, tuple) else key
            if isinstance(value, Value) and value.is_defined_inside(self._loop):
                del self._forms[key]
        for axis, (variable, (lower, _, step)) in enumerate(
            zip(self._loop.induction_vars, self._loop.ranges)
        ):
            count = _ZERO
            for digit, form in digits.items():
                if digit.axis == axis:
                    count = count.plus(form.times(digit.weight))
            self._forms[variable] = self.of(lower).plus(self.times(count, self.of(step)))

    def _place(self, footprint: Footprint) -> tuple[bool, list[Linear]]:
        """Any element of it, as indices in the memref from outside the loop, or as an address if True."""
        value, base = footprint.memory, base_of(footprint.memory, self._loop)
        if footprint.spans is None:
            indices = self._anywhere(value)
        else:
            indices = [
                self.along(offset, self._below(self.of(size)), step) for offset, size, step in footprint.spans
            ]
        while value is not base:
            view = value.op
            assert view is not None
            source = view.operands[0]
            if isinstance(view, memref.ReinterpretCast):
                untracked = base.op.source if isinstance(base.op, Track) else base
                if source is not base or not is_identified(untracked):
                    return False, []
                address = self.of(view.mixed_offsets[0])
                for index, stride in zip(indices, view.mixed_strides):
                    address = address.plus(self.times(index, self.of(stride)))
                return True, [address]
            value, indices = source, self._in_source(view, indices)
        return False, indices

    def _in_source(self, view: Operation, indices: list[Linear]) -> list[Linear]:
        source = view.operands[0]
        if isinstance(view, Snapshot | Track) and source.type.has_rank:
            return indices
        followed = self.in_source(view, indices)
        return self._anywhere(source) if followed is None else followed

    def _anywhere(self, value: Value) -> list[Linear]:
        return [
            self._below(self.size(value, axis))
            for axis in range(value.type.rank if value.type.has_rank else 0)
        ]

    def _below(self, size: Linear) -> Linear:
        self._positive.append(size)
        return self.any_below(size)

    def _is_never_zero(self, form: Linear) -> Conditions | None:
        if steps_over_zero(form):
            return []
        proof = self._is_positive(form)
        return self._is_positive(form.times(-1)) if proof is None else proof

    def _is_positive(self, form: Linear, depth: int = 0) -> Conditions | None:
        """Takes out a common factor, so that `i * n + j` is told from another row's by j being below n."""
        if self.least(form) > 0 or form in self._positive:
            return []
        if depth >= _MOST_NESTED_PRODUCTS:
            return None
        products = {atom: self._factors[atom] for atom in form.terms if atom in self._factors}
        factors = {key_of(factor): factor for pair in products.values() for factor in pair}
        for factor in factors.values():
            times, rest = _ZERO, form
            for atom, (a, b) in products.items():
                if factor in (a, b):
                    times = times.plus((b if a == factor else a).times(form.terms[atom]))
                    rest = rest.minus(Linear({atom: form.terms[atom]}))
            if times == _ZERO:
                proof = self._is_positive(rest, depth + 1)
            elif (proof := self._is_positive(times, depth + 1)) is not None:
                outweighs = self._outweighs(factor, rest, depth + 1)
                proof = None if outweighs is None else proof + outweighs
            if proof is not None:
                return proof
        return None

    def _outweighs(self, factor: Linear, rest: Linear, depth: int) -> Conditions | None:
        """Whether any positive multiple of the factor, plus the rest, is positive."""
        is_natural = any(self.least(factor.minus(size)) >= -1 for size in (_ONE, *self._positive))
        if is_natural and (proof := self._is_positive(factor.plus(rest), depth)) is not None:
            return proof
        if key_of(factor) not in self._outer:
            return None
        # Run time can tell whether a distance between rows is at least their length.
        for size in (_ONE, *self._positive):
            named = self._outer.get(key_of(size)) if size.terms else size.constant
            if named is not None and self.least(size.plus(rest)) > 0:
                return [(named, self._outer[key_of(factor)])]
        return None

    def of(self, index: Index) -> Linear:
        form = super().of(index)
        if isinstance(index, Value) and not index.is_defined_inside(self._loop):
            self._outer.setdefault(key_of(form), index)
        return form

    def quotient(self, form: Linear, divisor: int) -> Linear:
        whole = Linear({atom: n // divisor for atom, n in form.terms.items() if n % divisor == 0})
        rest = form.minus(whole.times(divisor))
        result = (
            whole
            if self.least(rest) >= 0 and self.greatest(rest) < divisor
            else super().quotient(form, divisor)
        )
        if (origin := self._divided.get(key_of(form))) is not None:
            self._divided[key_of(result)] = (origin[0], origin[1] * divisor)
        return result

    def _nonlinear(self, kind: Kind, lhs: Linear, rhs: Linear) -> Linear:
        form = super()._nonlinear(kind, lhs, rhs)
        if kind is Kind.MUL:
            (atom,) = form.terms
            self._factors[atom] = (lhs, rhs)
        return form

    def _arithmetic(self, op: Operation, kind: type, lhs: Linear, rhs: Linear) -> Linear | None:
        if kind is arith.MulI:
            return self.times(lhs, rhs)
        if kind in (arith.AddI, arith.SubI):
            return lhs.plus(rhs) if kind is arith.AddI else lhs.minus(rhs)
        return super()._arithmetic(op, kind, lhs, rhs)

    def _induction(self, lower: Linear, upper: Linear, step: Linear) -> Linear:
        self._positive.append(upper.minus(lower))
        return super()._induction(lower, upper, step)
