"""The normal form of an expression: a weighted sum of atoms, plus a constant."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

from tilery.affine.expr import Expr, Kind, binary, const


class Linear(NamedTuple):
    """An atom is a dimension, a symbol, or a division, remainder or product that can't be taken apart."""

    terms: dict[Expr, int]
    constant: int = 0

    @staticmethod
    def of(expr: Expr) -> Linear:
        if not expr.depth:
            return Linear({}, expr.value) if expr.is_constant else Linear({expr: 1})
        lhs, rhs = Linear.of(expr.lhs), Linear.of(expr.rhs)
        if expr.kind is Kind.ADD:
            return lhs.plus(rhs)
        if expr.kind is Kind.MUL and not (lhs.terms and rhs.terms):
            return lhs.times(rhs.constant) if lhs.terms else rhs.times(lhs.constant)
        if expr.kind is Kind.MUL or rhs.terms or rhs.constant <= 0:
            return _atom(binary(expr.kind, lhs.expr(), rhs.expr()))
        return _divided(expr.kind, lhs, rhs.constant)

    def plus(self, other: Linear) -> Linear:
        terms = dict(self.terms)
        for atom, weight in other.terms.items():
            terms[atom] = terms.get(atom, 0) + weight
        return Linear({a: w for a, w in terms.items() if w}, self.constant + other.constant)

    def minus(self, other: Linear) -> Linear:
        return self.plus(other.times(-1))

    def times(self, factor: int) -> Linear:
        if factor == 1:
            return self
        terms = {atom: weight * factor for atom, weight in self.terms.items()} if factor else {}
        return Linear(terms, self.constant * factor)

    def expr(self) -> Expr:
        """Dimensions first, then symbols, then the other atoms."""
        total = const(0)
        for atom in sorted(self.terms, key=lambda atom: (atom.depth > 0, atom.is_symbol, atom.value)):
            total += atom * self.terms[atom]
        return total + self.constant


def _atom(expr: Expr) -> Linear:
    return Linear({}, expr.value) if expr.is_constant else Linear({expr: 1})


def _divided(kind: Kind, dividend: Linear, divisor: int) -> Linear:
    whole = Linear({a: w // divisor for a, w in dividend.terms.items() if w % divisor == 0})
    rest = dividend.minus(whole.times(divisor))
    if rest.constant % divisor == 0:
        whole, rest = Linear(whole.terms, rest.constant // divisor), Linear(rest.terms)
    if kind is Kind.MOD:
        return _atom(rest.expr() % divisor)
    common = math.gcd(divisor, rest.constant, *rest.terms.values())
    rest = Linear({a: w // common for a, w in rest.terms.items()}, rest.constant // common)
    return whole.plus(_atom(binary(kind, rest.expr(), const(divisor // common))))


@lru_cache(maxsize=4096)
def simplify(expr: Expr) -> Expr:
    """An equal expression in normal form; the expression itself if that would need more than 64 bits."""
    if not expr.depth:
        return expr
    simple = Linear.of(expr).expr()
    fits = all(-(2**63) <= node.value < 2**63 for node in simple.walk())
    return simple if fits else expr
