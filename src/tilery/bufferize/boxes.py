"""Which elements a slice or an access covers, and whether two such boxes meet."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from tilery.affine import Expr, Linear
from tilery.dialects import affine, arith, tensor, vector
from tilery.dialects.shaped import DimLike
from tilery.dialects.slices import Slice
from tilery.ir import INDEX, Index, Operation, Trait, Value, as_static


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


_ONE = number(1)
_MOST_TERMS = 8


class Span(NamedTuple):
    """One dimension of a box."""

    offset: Sum
    size: Sum
    stride: Sum
    end: Sum | None  # a position past the last element, if the stride is a positive constant

    @staticmethod
    def of(offset: Sum, size: Sum, stride: Sum = _ONE) -> Span:
        step = stride.constant
        end = None if stride.terms or step < 1 else offset.plus(size, step).plus(number(1 - step))
        return Span(offset, size, stride, end)

    def joined(self, other: Span) -> Span:
        """A span that holds both. It has no known end unless they are a constant distance apart."""
        if not (
            self.end
            and other.end
            and (self.offset.terms, self.end.terms) == (other.offset.terms, other.end.terms)
        ):
            return self._replace(end=None)
        first = self.offset if self.offset.is_at_most(other.offset) else other.offset
        end = other.end if self.end.is_at_most(other.end) else self.end
        return Span(first, end.plus(first, -1), _ONE, end)

    def is_before(self, other: Span) -> bool:
        end = self.end
        return end is not None and other.end is not None and end.is_at_most(other.offset)

    def holds(self, other: Span) -> bool:
        end, other_end = self.end, other.end
        if self.stride != _ONE or end is None or other_end is None:
            return self == other
        return self.offset.is_at_most(other.offset) and other_end.is_at_most(end)


Box = tuple[Span, ...]


def are_disjoint(first: Box, second: Box) -> bool:
    return any(a.is_before(b) or b.is_before(a) for a, b in zip(first, second))


def hull(first: Box, second: Box) -> Box:
    return tuple(a.joined(b) for a, b in zip(first, second))


def holds(outer: Box, inner: Box) -> bool:
    return all(a.holds(b) for a, b in zip(outer, inner))


class Boxes:
    """Gives boxes in which indices that are computed alike are equal, whichever ops computed them."""

    def __init__(self, ops: Iterable[Operation]) -> None:
        self._sums: dict[Value, Sum] = {}
        self._first_of: dict[Hashable, Value] = {}
        self._boxes: dict[Operation, Box | None] = {}
        for op in ops:
            if len(op.results) == 1 and op.results[0].type is INDEX and op.traits & Trait.NO_EFFECT:
                self._sums[op.results[0]] = self._linear(op) or self._opaque(op)

    def sum(self, index: Index) -> Sum:
        index = as_static(index)
        if isinstance(index, int):
            return number(index)
        return self._sums.get(index) or Sum(frozenset([(index, 1)]), 0)

    def _linear(self, op: Operation) -> Sum | None:
        total = None
        if isinstance(op, arith.AddI | arith.SubI):
            total = self.sum(op.lhs).plus(self.sum(op.rhs), 1 if isinstance(op, arith.AddI) else -1)
        elif isinstance(op, arith.MulI) and not (factor := self.sum(op.rhs)).terms:
            total = number(0).plus(self.sum(op.lhs), factor.constant)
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
            total = total.plus(self.sum(op.operands[op.map.input_position(atom)]), weight)
        return total

    def _opaque(self, op: Operation) -> Sum:
        key: Hashable = (op.name, *op.attrs.items(), *map(self.sum, op.operands))
        if isinstance(op, DimLike) and op.position is not None:
            key = (tensor.size_origin(op.source, op.position), op.position)
        return Sum(frozenset([(self._first_of.setdefault(key, op.results[0]), 1)]), 0)

    def of(self, op: Operation) -> Box | None:
        """The part of its tensor that a slice names, or beyond which an access doesn't reach."""
        if op not in self._boxes:
            self._boxes[op] = self._box(op)
        return self._boxes[op]

    def _box(self, op: Operation) -> Box | None:
        if isinstance(op, Slice):
            return tuple(Span.of(*map(self.sum, span)) for span in zip(*op.mixed_lists))
        if isinstance(op, tensor.Extract | tensor.Insert):
            return tuple(Span.of(self.sum(index), _ONE) for index in op.indices)
        if isinstance(op, vector.Transfer) and op.base.type.element is op.vector_type.element:
            spans = (Span.of(self.sum(index), number(size)) for index, size in zip(op.indices, op.window))
            return None if op.vector_type.scalable else tuple(spans)
        return None
