"""Bounds a linear form by replacing its unknowns, the latest first, with their own bounds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tilery.affine import Linear, dim

_EFFORT = 200  # how many unknowns one query may replace
_PRUNING_EFFORT = 40  # for tidying an extreme, where a tile's size takes about ten
_UNBOUNDED = -(2**256)


def constant(value: int) -> Linear:
    return Linear({}, value)


def key_of(form: Linear) -> tuple[object, ...]:
    return (frozenset(form.terms.items()), form.constant)


class Limit(NamedTuple):
    """The bound `form / divisor`."""

    form: Linear
    divisor: int = 1

    @staticmethod
    def at_most(form: Linear, divisor: int) -> Limit:
        """An upper bound of an integer, rounded down where that is possible."""
        common = math.gcd(divisor, *form.terms.values())
        terms = {atom: weight // common for atom, weight in form.terms.items()}
        return Limit(Linear(terms, form.constant // common), divisor // common)

    def negated(self) -> Limit:
        return Limit(self.form.times(-1), self.divisor)


class Unknown(NamedTuple):
    """Every limit holds, and it equals one of the `cases`, if any. All mention only earlier unknowns."""

    lows: Sequence[Limit]
    highs: Sequence[Limit]
    cases: Sequence[Linear]


class Solver:
    def __init__(self) -> None:
        self._unknowns: list[Unknown] = []
        self._quotients: dict[object, Linear] = {}
        self._effort = 0
        self._spent = 0  # by all queries

    def unknown(
        self, lows: Sequence[Limit] = (), highs: Sequence[Limit] = (), cases: Sequence[Linear] = ()
    ) -> Linear:
        """A new integer of 64 bits."""
        lows, highs = [*lows, Limit(constant(-(2**63)))], [*highs, Limit(constant(2**63 - 1))]
        self._unknowns.append(Unknown(lows, highs, cases))
        return Linear({dim(len(self._unknowns) - 1): 1})

    def extreme(self, sign: int, forms: Sequence[Linear]) -> Linear:
        """The least of the forms if `sign` is 1, and the greatest if it is -1."""
        # Without this test, each link of a long chain of extremes would spend the effort again.
        if self._spent < _PRUNING_EFFORT:
            forms = [forms[i] for i in self.deciding(sign, forms)]
        limits = [Limit(form) for form in forms]
        if len(forms) == 1:
            return forms[0]
        return self.unknown((), limits, forms) if sign > 0 else self.unknown(limits, (), forms)

    def deciding(self, sign: int, forms: Sequence[Linear]) -> list[int]:
        """The positions that are left once each form that another always beats is dropped."""
        kept = list(range(len(forms)))
        for i in sorted(kept, key=lambda i: (not forms[i].terms, -i)):
            margins = (forms[i].minus(forms[j]).times(sign) for j in kept if j != i)
            if any(self.least(margin, _PRUNING_EFFORT) >= 0 for margin in margins):
                kept.remove(i)
        return kept

    def quotient(self, form: Linear, divisor: int) -> Linear:
        """`form floordiv divisor`, for a positive divisor."""
        terms = {atom: weight // divisor for atom, weight in form.terms.items() if weight % divisor == 0}
        whole = Linear(terms, form.constant // divisor)
        rest = form.minus(whole.times(divisor))
        if not rest.terms:
            return whole
        key = (key_of(rest), divisor)
        if key not in self._quotients:
            low = Limit.at_most(constant(divisor - 1).minus(rest), divisor).negated()
            self._quotients[key] = self.unknown([low], [Limit.at_most(rest, divisor)])
        return whole.plus(self._quotients[key])

    def least(self, form: Linear, effort: int = _EFFORT) -> int:
        """A number that the form is never below."""
        self._effort = effort
        return self._least(form)

    def greatest(self, form: Linear) -> int:
        return -self.least(form.times(-1))

    def _least(self, form: Linear) -> int:
        if not form.terms:
            return form.constant
        self._effort -= 1
        if self._effort < 0:
            return _UNBOUNDED
        self._spent += 1
        common = math.gcd(*form.terms.values())
        terms = {atom: weight // common for atom, weight in form.terms.items()}
        latest = max(terms, key=lambda atom: atom.value)
        weight, rest, unknown = terms.pop(latest), Linear(terms), self._unknowns[latest.value]
        *limits, widest = unknown.lows if weight > 0 else unknown.highs
        # The limits of an extreme are its cases, and the best of them is no worse than the worst.
        cases = () if limits else unknown.cases
        best = min((self._least(rest.plus(case.times(weight))) for case in cases), default=_UNBOUNDED)
        if not limits and not unknown.cases:
            limits = [widest]
        for limit in limits:
            scaled = self._least(rest.times(limit.divisor).plus(limit.form.times(weight)))
            best = max(best, -(-scaled // limit.divisor)) if scaled > _UNBOUNDED else best
        return max(best * common + form.constant, _UNBOUNDED) if best > _UNBOUNDED else _UNBOUNDED
