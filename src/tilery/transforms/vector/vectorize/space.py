"""A box of indices, the vector that covers it, and the masks and checks that reconcile the two."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from tilery.dialects import arith, bounds, tensor, vector
from tilery.dialects.vector import Extent
from tilery.ir import (
    I1,
    INDEX,
    Index,
    Operation,
    Type,
    Value,
    VectorType,
    constant_int,
    plural,
)
from tilery.rewrite import Rewriter
from tilery.transforms.builders.conditions import ordered, require

Range = tuple[int | None, int | None]
UNIT: Extent = (1, False)
_LARGEST_INFERRED_BOUND = 4096


def check_elements(op: Operation, types: Iterable[Type]) -> None:
    for type in types:
        if not vector.is_lane_type(type):
            raise op.refusal(f"a vector can't hold elements of type {type}")


def size_ranges(value: Value) -> list[Range]:
    return [bounds.size_bounds(value, d) for d in range(value.type.rank)]


def lane_count(rewriter: Rewriter, extent: Extent) -> Index:
    size, scalable = extent
    if not scalable:
        return size
    return rewriter.value(arith.MulI(rewriter.value(vector.VectorScale()), arith.constant(rewriter, size)))


class Ramp(NamedTuple):
    """A value that is `first` in the first lane, and grows by `steps[d]` from lane to lane of dimension d."""

    first: Value
    steps: dict[int, int]


class Request(NamedTuple):
    """The vector sizes that a schedule asked for; none if they are to be inferred."""

    op: Operation
    lanes: Sequence[Extent]
    exact: bool = False

    def choose(self, ranges: Sequence[Range], noun: str) -> list[Extent]:
        """The vector that covers sizes in those ranges. Refuses one that is known to be too small."""
        if not self.lanes:
            return [(self._inferred(*limits, f"{noun} {d}"), False) for d, limits in enumerate(ranges)]
        if len(self.lanes) != len(ranges):
            given = plural(len(self.lanes), "vector size")
            raise self.op.refusal(f"the op has {plural(len(ranges), noun)}, but is given {given}")
        for d, ((low, _), (size, _)) in enumerate(zip(ranges, self.lanes)):
            if low is not None and low > size:
                raise self.op.refusal(
                    f"the vector size {size} would lose data: {noun} {d} has {low} elements"
                )
        return list(self.lanes)

    def _inferred(self, low: int | None, high: int | None, name: str) -> int:
        if high is None or (low != high and high > _LARGEST_INFERRED_BOUND):
            raise self.op.refusal(f"the size of {name} is dynamic: give vector sizes, or tile the op first")
        if high < 1:
            raise self.op.refusal(f"{name} is empty, and no vector is")
        return high

    def space(self, rewriter: Rewriter, lanes: Sequence[Extent], sizes: Sequence[Index], noun: str) -> Space:
        """The space of those sizes. Where only run time can tell whether they fit, it checks."""
        whole = []
        for d, (extent, size) in enumerate(zip(lanes, sizes, strict=True)):
            count, place = lane_count(rewriter, extent), f"{noun} {d} of {self.op.name}"
            if self.exact and constant_int(size) is None:
                whole.append(d)
                condition = ordered(rewriter, [(size, count), (count, size)])
                require(rewriter, condition, f"the size of {place} is not the vector size {extent[0]}")
            elif not bounds.prove_le(size, extent[0]):
                condition = ordered(rewriter, [(size, count)])
                require(rewriter, condition, f"the size of {place} exceeds the vector size {extent[0]}")
        return Space(rewriter, lanes, sizes, whole)


class Space:
    """Lane i of dimension d stands for index `origin[d] + i`, and is in use if i is below `sizes[d]`."""

    def __init__(
        self,
        rewriter: Rewriter,
        lanes: Sequence[Extent],
        sizes: Sequence[Index],
        whole: Sequence[int] = (),
        origin: Sequence[Index] | None = None,
        *,
        may_be_empty: bool = True,
    ) -> None:
        self.rewriter, self.lanes, self.sizes = rewriter, list(lanes), list(sizes)
        self.dims = tuple(range(len(lanes)))
        self.origin: Sequence[Index] = origin or [0] * len(lanes)
        self.partial = [
            d not in whole and (scalable or not bounds.prove_le(count, sizes[d]))
            for d, (count, scalable) in enumerate(lanes)
        ]
        self.may_be_empty = may_be_empty
        self._masks: dict[tuple[int, ...], Value] = {}

    @staticmethod
    def covering(rewriter: Rewriter, value: Value, lanes: Sequence[Extent]) -> Space:
        return Space(rewriter, lanes, tensor.sizes(rewriter, value))

    def with_all_lanes(self, d: int) -> Space:
        """The same space, but with every lane of one dimension in use."""
        sizes = [self.lanes[d][0] if other == d else size for other, size in enumerate(self.sizes)]
        whole = [other for other in self.dims if other == d or not self.partial[other]]
        return Space(self.rewriter, self.lanes, sizes, whole, self.origin, may_be_empty=self.may_be_empty)

    def type(self, element: Type, dims: Iterable[int] | None = None) -> VectorType:
        chosen = self.dims if dims is None else dims
        return vector.vector_of((self.lanes[d] for d in chosen), element)

    def mask(self, dims: Iterable[int] | None = None) -> Value | None:
        """Which lanes of those dimensions are in use; None if all are."""
        key = self.dims if dims is None else tuple(dims)
        if key not in self._masks and any(self.partial[d] for d in key):
            self._masks[key] = vector.create_mask(
                self.rewriter, [self.sizes[d] for d in key], self.type(I1, key)
            )
        return self._masks.get(key)

    def lanes_in_use(self) -> Value:
        return self.mask() or arith.constant(self.rewriter, 1, self.type(I1))

    @cached_property
    def has_points(self) -> Value | None:
        """Whether any lane is in use; None if that is proved."""
        if not self.may_be_empty:
            return None
        return ordered(self.rewriter, [(1, self.sizes[d]) for d in self.dims if self.partial[d]])

    def splat(self, value: Value) -> Value:
        """A vector over all dimensions, from one or from a scalar."""
        return vector.broadcast(self.rewriter, value, self.type(value.type.element))

    def index(self, d: int) -> Value:
        """Each lane's index in one dimension: a scalar if it has just one lane."""
        rewriter, first = self.rewriter, arith.as_value(self.rewriter, self.origin[d])
        if self.lanes[d] == UNIT:
            return first
        indices = rewriter.value(vector.Step(result=self.type(INDEX, [d])))
        if constant_int(first) != 0:
            indices = rewriter.value(arith.AddI(indices, vector.broadcast(rewriter, first, indices.type)))
        return vector.spread(rewriter, indices, [d], self.lanes)

    def read(self, source: Value, padding: Value | None = None) -> Value:
        """All of a value that has these sizes."""
        type = self.type(source.type.element)
        return vector.transfer_read(self.rewriter, source, type, padding=padding, mask=self.mask())

    def write(self, value: Value, dest: Value) -> Value:
        """A tensor of these sizes, overwritten."""
        return vector.transfer_write(self.rewriter, value, dest, mask=self.mask()).result
