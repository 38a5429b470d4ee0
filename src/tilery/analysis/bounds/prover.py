"""Finds a condition, on values from outside a loop, under which a polynomial is never negative inside it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tilery.analysis.bounds.polynomials import ONE, Fact, Limit, Polynomial, Unknown, order_of

NOTHING_GIVEN = -1  # the depth at which a condition is plain true or false
_EFFORT = 400  # how many unknowns one query may replace
_LONGEST_CHAIN = 30


class Junction(NamedTuple):
    needs_all: bool
    parts: tuple[Condition, ...]


Condition = bool | Polynomial | Junction
"""A polynomial stands for its not being negative."""

KnownFacts = tuple[Fact, ...]


def all_of(conditions: Iterable[Condition]) -> Condition:
    return _joined(conditions, needs_all=True)


def any_of(conditions: Iterable[Condition]) -> Condition:
    return _joined(conditions, needs_all=False)


def _joined(conditions: Iterable[Condition], *, needs_all: bool) -> Condition:
    """Stops at a part that decides it. Of polynomials that differ by a constant, one is enough."""
    kept: dict[Condition, Condition] = {}
    for condition in conditions:
        if isinstance(condition, bool):
            if condition != needs_all:
                return condition
            continue
        parts: tuple[Condition, ...] = (condition,)
        if isinstance(condition, Junction) and condition.needs_all == needs_all:
            parts = condition.parts
        for part in parts:
            if not isinstance(part, Polynomial):
                kept[part] = part
                continue
            other = kept.setdefault(key := part - part.constant, part)
            if isinstance(other, Polynomial) and (part.constant < other.constant) == needs_all:
                kept[key] = part
    parts = tuple(kept.values())
    if len(parts) > 1:
        return Junction(needs_all, parts)
    return parts[0] if parts else needs_all


class Prover:
    """Replaces unknowns by their limits, the latest first, until only those of a given depth are left."""

    def __init__(self) -> None:
        self._answers: dict[KnownFacts, dict[tuple[Polynomial, int], Condition]] = {}
        self._effort = self._chain = 0

    def condition(self, forms: Iterable[Polynomial], facts: KnownFacts, depth: int) -> Condition:
        """A condition that is enough, where the facts hold, for none of the forms to be negative."""
        self._effort = _EFFORT
        return self._all(forms, facts, depth)

    def _all(self, forms: Iterable[Polynomial], facts: KnownFacts, depth: int) -> Condition:
        return all_of(self._one(form, facts, depth) for form in forms)

    def _one(self, form: Polynomial, facts: KnownFacts, depth: int) -> Condition:
        form = form.reduced()
        low, high = form.interval
        if low >= 0 or high < 0:
            return low >= 0
        answers, key = self._answers.setdefault(facts, {}), (form, depth)
        if key not in answers:
            if self._effort <= 0 or self._chain >= _LONGEST_CHAIN:
                return False
            self._effort, self._chain = self._effort - 1, self._chain + 1
            answers[key] = False  # a fact can't vouch for its own premise
            answers[key] = self._without_latest(form, facts, depth)
            self._chain -= 1
        return answers[key]

    def _without_latest(self, form: Polynomial, facts: KnownFacts, depth: int) -> Condition:
        varying = [unknown for unknown in form.unknowns if unknown.depth > depth or unknown.build is None]
        if not varying:
            return self._one(form, facts, NOTHING_GIVEN) or form
        unknown = max(varying, key=order_of)
        if (parts := form.split(unknown)) is None:
            return False
        slope, rest = parts

        def at(limit: Limit, facts: KnownFacts) -> Condition:
            # An integer above -1 isn't negative, so a fractional limit needs no rounding.
            scaled = (rest + 1) * limit.divisor + slope * limit.form - 1
            return self._all((scaled, *limit.premises), facts, depth)

        def at_end(sign: int) -> Iterator[Condition]:
            """Each is enough for the form to hold at the low end (`sign` 1) or the high end (-1)."""
            # The range of a type is a proof or nothing: no real size is above it.
            widest = unknown.interval[0 if sign > 0 else 1]
            yield self._one(rest + slope * widest, facts, NOTHING_GIVEN)
            own = unknown.lows if sign > 0 else unknown.highs
            for limit in (*own, *_limits_in(facts, unknown, sign)):
                yield at(limit, facts)

        def ways() -> Iterator[Condition]:
            signs = _signs_of(slope)
            yield all_of(any_of(at_end(sign)) for sign in signs)
            if unknown.cases and not all(unknown.lows if sign > 0 else unknown.highs for sign in signs):
                yield all_of(at(case.limit, facts + case.facts) for case in unknown.cases)

        return any_of(ways())


def _signs_of(slope: Polynomial) -> list[int]:
    """Those that it may have. A slope of 0 counts as rising."""
    least, greatest = slope.interval
    if least >= 0:
        return [1]
    return [-1] if greatest <= 0 else [1, -1]


def _limits_in(facts: KnownFacts, unknown: Unknown, sign: int) -> Iterator[Limit]:
    """The lower (`sign` 1) or upper limits that the facts put on the unknown, in terms of earlier ones."""
    for form, premises in facts:
        if max(form.unknowns, key=order_of, default=None) is unknown and (parts := form.split(unknown)):
            weight = (parts[0].static or 0) * sign
            if weight > 0:
                yield Limit(parts[1] * -sign, premises, ONE * weight)
