"""Polynomials over integers of which only bounds are known."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tilery.ir import Value
from tilery.rewrite import Rewriter

Monomial = tuple["Unknown", ...]


class Polynomial:
    def __init__(self, terms: Iterable[tuple[Monomial, int]] = ()) -> None:
        weights: dict[Monomial, int] = {}
        for monomial, weight in terms:
            weights[monomial] = weights.get(monomial, 0) + weight
        self.terms = {monomial: weight for monomial, weight in weights.items() if weight}

    @staticmethod
    def of(item: Polynomial | Unknown | int) -> Polynomial:
        if isinstance(item, Polynomial):
            return item
        return Polynomial([((), item) if isinstance(item, int) else ((item,), 1)])

    def __add__(self, other: Polynomial | int) -> Polynomial:
        return Polynomial([*self.terms.items(), *Polynomial.of(other).terms.items()])

    def __neg__(self) -> Polynomial:
        return Polynomial((monomial, -weight) for monomial, weight in self.terms.items())

    def __sub__(self, other: Polynomial | int) -> Polynomial:
        return self + -other

    def __mul__(self, other: Polynomial | int) -> Polynomial:
        if isinstance(other, int):
            return Polynomial((monomial, weight * other) for monomial, weight in self.terms.items())
        return Polynomial(
            (tuple(sorted(left + right, key=order_of)), a * b)
            for left, a in self.terms.items()
            for right, b in other.terms.items()
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    @property
    def constant(self) -> int:
        return self.terms.get((), 0)

    @property
    def static(self) -> int | None:
        return None if any(self.terms) else self.constant

    @property
    def unknowns(self) -> list[Unknown]:
        return [unknown for monomial in self.terms for unknown in monomial]

    @cached_property
    def interval(self) -> tuple[int, int]:
        """Bounds that follow from the intervals of the unknowns alone."""
        low = high = 0
        for monomial, weight in self.terms.items():
            ends = [weight]
            for unknown in monomial:
                products = [end * factor for end in ends for factor in unknown.interval]
                ends = [min(products), max(products)]
            low, high = low + ends[0], high + ends[-1]
        return low, high

    def split(self, unknown: Unknown) -> tuple[Polynomial, Polynomial] | None:
        """The slope and the rest, if the polynomial is linear in the unknown."""
        if any(monomial.count(unknown) > 1 for monomial in self.terms):
            return None
        slope = Polynomial(
            (tuple(factor for factor in monomial if factor is not unknown), weight)
            for monomial, weight in self.terms.items()
            if unknown in monomial
        )
        return slope, Polynomial(term for term in self.terms.items() if unknown not in term[0])

    def reduced(self) -> Polynomial:
        """The simplest polynomial that is negative exactly where this one is."""
        common = math.gcd(*(weight for monomial, weight in self.terms.items() if monomial))
        if common <= 1:
            return self
        return Polynomial((monomial, weight // common) for monomial, weight in self.terms.items())


ZERO, ONE = Polynomial.of(0), Polynomial.of(1)


class Limit(NamedTuple):
    """The bound `form / divisor`. It holds if no premise is negative, and the divisor is then positive."""

    form: Polynomial
    premises: tuple[Polynomial, ...] = ()
    divisor: Polynomial = ONE


class Fact(NamedTuple):
    """If no premise is negative, nor is the form."""

    form: Polynomial
    premises: tuple[Polynomial, ...] = ()


class Case(NamedTuple):
    """A value that an unknown may take, and what holds when it does."""

    limit: Limit
    facts: tuple[Fact, ...] = ()


Evaluate = Callable[[Polynomial], Value]


@dataclass(eq=False)
class Unknown:
    """Every limit holds, and it equals one of the cases, if there are any. All mention earlier unknowns."""

    depth: int  # it is fixed within any op that is nested in this many regions
    number: int
    height: int  # of the longest chain of unknowns that it is made from
    interval: tuple[int, int]
    build: Callable[[Rewriter, Evaluate], Value] | None  # computes it as an index, without any fault
    lows: Sequence[Limit] = ()
    highs: Sequence[Limit] = ()
    cases: Sequence[Case] = ()


def order_of(unknown: Unknown) -> tuple[int, int]:
    return unknown.depth, unknown.number


def signed_range(bits: int) -> tuple[int, int]:
    return -(2 ** (bits - 1)), 2 ** (bits - 1) - 1


def fits(form: Polynomial, bits: int = 64) -> tuple[Polynomial, ...]:
    """The premises under which the form doesn't wrap around in a signed integer."""
    (low, high), (least, greatest) = form.interval, signed_range(bits)
    premises = [form - least] if low < least else []
    if high > greatest:
        premises.append(-form + greatest)
    return tuple(premises)
