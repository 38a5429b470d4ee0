"""Which elements a slice or an access covers, and whether two such boxes meet."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tilery.analysis.linear_forms.index_sums import IndexSums, Sum, number
from tilery.dialects import tensor, vector
from tilery.dialects.slices import Slice
from tilery.ir import Operation

_ONE = number(1)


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
        self.sums = IndexSums(ops)
        self._boxes: dict[Operation, Box | None] = {}

    def of(self, op: Operation) -> Box | None:
        """The part of its tensor that a slice names, or beyond which an access doesn't reach."""
        if op not in self._boxes:
            self._boxes[op] = self._box(op)
        return self._boxes[op]

    def _box(self, op: Operation) -> Box | None:
        if isinstance(op, Slice):
            return tuple(Span.of(*map(self.sums.of, span)) for span in zip(*op.mixed_lists))
        if isinstance(op, tensor.Extract | tensor.Insert):
            return tuple(Span.of(self.sums.of(index), _ONE) for index in op.indices)
        if isinstance(op, vector.Transfer) and op.base.type.element is op.vector_type.element:
            spans = (Span.of(self.sums.of(index), number(size)) for index, size in zip(op.indices, op.window))
            return None if op.vector_type.scalable else tuple(spans)
        return None
