"""Indices as sums of values, read in one pass over a function, so that many pairs compare cheaply."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from tilery.affine import Expr, Linear
from tilery.dialects import affine, arith, tensor
from tilery.dialects.shaped import DimLike
from tilery.ir import INDEX, Index, Operation, Trait, Value, as_static

_MOST_TERMS = 8


class Sum(NamedTuple):
    """An index as a number plus a multiple of each of some values."""

    terms: frozenset[tuple[Value, int]]
    constant: int

    def plus(self, other: Sum, factor: int = 1) -> Sum:
        terms = dict(self.terms)
        for value, weight in other.terms:
            terms[value] = terms.get(value, 0) + factor * weight
        kept = frozenset(term for term in terms.items() if term[1])
        return Sum(kept, self.constant + factor * other.constant)

    def is_at_most(self, other: Sum) -> bool:
        return self.terms == other.terms and self.constant <= other.constant


def number(constant: int) -> Sum:
    return Sum(frozenset(), constant)


class IndexSums:
    """Indices that are computed alike get equal sums, whichever ops computed them."""

    def __init__(self, ops: Iterable[Operation]) -> None:
        self._sums: dict[Value, Sum] = {}
        self._first_of: dict[Hashable, Value] = {}
        for op in ops:
            if len(op.results) == 1 and op.results[0].type is INDEX and op.traits & Trait.NO_EFFECT:
                self._sums[op.results[0]] = self._linear(op) or self._opaque(op)

    def of(self, index: Index) -> Sum:
        index = as_static(index)
        if isinstance(index, int):
            return number(index)
        return self._sums.get(index) or Sum(frozenset([(index, 1)]), 0)

    def _linear(self, op: Operation) -> Sum | None:
        total = None
        if isinstance(op, arith.AddI | arith.SubI):
            total = self.of(op.lhs).plus(self.of(op.rhs), 1 if isinstance(op, arith.AddI) else -1)
        elif isinstance(op, arith.MulI) and not (factor := self.of(op.rhs)).terms:
            total = number(0).plus(self.of(op.lhs), factor.constant)
        elif isinstance(op, affine.Apply):
            total = self.of_expr(op.map.results[0], op)
        return total if total is not None and len(total.terms) <= _MOST_TERMS else None

    def of_expr(self, expr: Expr, op: affine.Apply | affine.Min) -> Sum | None:
        """A result of the op's map, if that is linear."""
        terms, constant = Linear.of(expr)
        total = number(constant)
        for atom, weight in terms.items():
            if not (atom.is_dim or atom.is_symbol):
                return None
            total = total.plus(self.of(op.operands[op.map.input_position(atom)]), weight)
        return total

    def _opaque(self, op: Operation) -> Sum:
        key: Hashable = (op.name, *op.attrs.items(), *map(self.of, op.operands))
        if isinstance(op, DimLike) and op.position is not None:
            key = (tensor.size_origin(op.source, op.position), op.position)
        return Sum(frozenset([(self._first_of.setdefault(key, op.results[0]), 1)]), 0)
