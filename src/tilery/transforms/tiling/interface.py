"""What an op must offer to be tiled and fused: a way to compute any box of its loops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from tilery import ir
from tilery.dialects import memref, tensor
from tilery.ir import Index, Operation, Value
from tilery.rewrite import Rewriter

OpT = TypeVar("OpT", bound=Operation)


class Span(NamedTuple):
    """Consecutive positions along a loop or a dimension. `offset` is a multiple of `grain`."""

    offset: Index
    size: Index
    grain: int = 1
    may_be_empty: bool = False
    is_whole: bool = False

    @staticmethod
    def whole(size: Index) -> Span:
        return Span(0, size, 0, may_be_empty=not isinstance(size, int) or size == 0, is_whole=True)


Box = Sequence[Span]


class Tile(NamedTuple):
    """The op that computes a box of the loops; and for each tensor result, its part and where that lies."""

    op: Operation
    values: Sequence[Value]
    places: Sequence[Box]


def offsets_of(box: Box) -> list[Index]:
    return [span.offset for span in box]


def sizes_of(box: Box) -> list[Index]:
    return [span.size for span in box]


def slice_of(rewriter: Rewriter, value: Value, box: Box) -> Value:
    """Of a tensor or a memref."""
    build = memref.subview if ir.is_memref(value.type) else tensor.extract_slice
    return build(rewriter, value, offsets_of(box), sizes_of(box))


class Tiling(Generic[OpT]):
    """The defaults suit an op with one result, whose leading dimensions are its loops."""

    def __init__(self, op: OpT) -> None:
        self.op = op

    @property
    def static_sizes(self) -> Sequence[int]:
        """Of the loops."""
        return self.op.results[0].type.shape

    def sizes(self, rewriter: Rewriter) -> list[Index]:
        """Of the loops."""
        return [tensor.dim(rewriter, self.op.results[0], loop) for loop in range(len(self.static_sizes))]

    def destinations(self, rewriter: Rewriter) -> list[Value]:
        """For each result, the tensor that its tiles go into."""
        return [init for init in getattr(self.op, "inits", ()) if ir.is_tensor(init.type)]

    def reads_destination(self, result_index: int) -> bool:
        """Whether anything of the destination shows in the result."""
        return False

    def check(self, grains: Mapping[int, int]) -> None:
        """Refuses unless the given loops can be cut, each at any multiple of its grain."""

    def check_sequence(self, cuts: Mapping[int, int | None]) -> bool:
        """Refuses unless tiles may run in turn, in a nest of these loops with these sizes (None if unknown).

        Returns whether that reorders a reduction.
        """
        return False

    def check_parallel(self, loops: Sequence[int]) -> None:
        """Refuses unless the tiles along these loops may run at once."""

    def tile(self, rewriter: Rewriter, box: Box, destinations: Sequence[Value]) -> Tile:
        raise NotImplementedError

    def loops_of_result(self, result_index: int) -> list[int | None]:
        """For each dimension of a result, the loop that runs along it; None if a tile always has all of it.

        Refuses if a part of the result can't be computed by itself.
        """
        count = len(self.static_sizes)
        return [d if d < count else None for d in range(self.op.results[result_index].type.rank)]

    def update(
        self, rewriter: Rewriter, box: Box, destinations: Sequence[Value]
    ) -> tuple[Operation, list[Value]]:
        """Computes a box. Returns the op that does so, and the destinations with its results put in."""
        tile = self.tile(rewriter, box, destinations)
        return tile.op, [
            tensor.insert_slice(rewriter, value, destination, offsets_of(place), sizes_of(place))
            for value, place, destination in zip(tile.values, tile.places, destinations, strict=True)
        ]
