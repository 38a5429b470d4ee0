"""Loops over tiles in which each loop's partial tile is peeled off, so that the others have static sizes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tilery.affine import dim
from tilery.analysis.bounds.multiples import known_remainder
from tilery.dialects import affine, arith, scf
from tilery.ir import Index, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.conditions import guarded


class Segment(NamedTuple):
    """The iterations from `start` to `stop` of a loop that has `extent`, to be taken `step` at a time.

    `start` is a multiple of `step`, and so is `stop` unless it is the loop's end.
    """

    loop: int
    start: Index
    stop: Index
    extent: Index
    step: int

    @staticmethod
    def whole(loop: int, extent: Index, step: int) -> Segment:
        return Segment(loop, 0, extent, extent, step)

    def part(self, rewriter: Rewriter, start: Value, length: Index) -> Segment:
        stop = affine.minimum(rewriter, [dim(0) + dim(1), dim(2)], start, length, self.stop)
        return self._replace(start=start, stop=stop)


class TilePosition(NamedTuple):
    """Where a tile lies along one loop. It has room for `capacity` iterations, of which `size` are in use."""

    start: Index
    capacity: int
    size: Index


Positions = Mapping[int, TilePosition]
BuildTile = Callable[[Rewriter, Positions, Sequence[Value]], Sequence[Value]]


def for_each_tile(
    rewriter: Rewriter,
    segments: Sequence[Segment],
    outer: Positions,
    carried: Sequence[Value],
    build: BuildTile,
    *,
    equal_capacities: bool = False,
) -> Sequence[Value]:
    """Calls `build` for each kind of tile, at the `outer` positions, and threads `carried` through them all.

    A partial tile of known size gets just that capacity, unless `equal_capacities` is asked for. Inside one
    of unknown size no further such tile is peeled: that keeps the kinds few, and slows only the edges.
    """
    if not segments:
        return build(rewriter, outer, carried)
    (loop, start, stop, extent, step), *inner = segments

    def tile(here: Rewriter, position: TilePosition, values: Sequence[Value]) -> Sequence[Value]:
        positions = {**outer, loop: position}
        return for_each_tile(here, inner, positions, values, build, equal_capacities=equal_capacities)

    def tiles_up_to(end: Index, *, are_full: bool) -> Sequence[Value]:
        def tile_at(here: Rewriter, at: Index, values: Sequence[Value]) -> Sequence[Value]:
            size = step if are_full else affine.minimum(here, [step, dim(0) - dim(1)], stop, at)
            return tile(here, TilePosition(at, step, size), values)

        if isinstance(start, int) and isinstance(end, int) and end - start <= step:
            return tile_at(rewriter, start, carried) if end > start else carried
        return scf.loop(rewriter, (start, end, step), carried, tile_at)

    remainder = known_remainder(extent, step)
    if remainder == 0:
        return tiles_up_to(stop, are_full=True)
    is_on_an_edge = any(isinstance(position.size, Value) for position in outer.values())
    if remainder is None and is_on_an_edge and not equal_capacities:
        return tiles_up_to(stop, are_full=False)
    last_start = affine.apply(rewriter, dim(0) // step * step, extent)
    end = last_start if stop is extent else affine.minimum(rewriter, [dim(0), dim(1)], stop, last_start)
    values = tiles_up_to(end, are_full=True)
    if remainder is None:
        last = TilePosition(last_start, step, affine.apply(rewriter, dim(0) % step, extent))
    else:
        last = TilePosition(last_start, step if equal_capacities else remainder, remainder)
    if isinstance(stop, int) and isinstance(last_start, int):
        return tile(rewriter, last, values) if last_start < stop else values
    has_partial_tile = arith.compare(rewriter, "slt", last_start, stop)
    return guarded(rewriter, has_partial_tile, lambda here: tile(here, last, values), values)
