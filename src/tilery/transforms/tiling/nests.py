"""Builds the loops that visit the tiles of an op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tilery import ir
from tilery.affine import dim, dims
from tilery.analysis.aliasing.assumptions import MAY_RACE, RACE_FREE
from tilery.analysis.bounds.multiples import known_divisor
from tilery.dialects import affine, scf, tensor
from tilery.ir import Attribute, Index, Operation, Value, plural
from tilery.rewrite import Rewriter
from tilery.transforms.tiling.interface import Box, Span, Tiling, offsets_of, sizes_of


class Cut(NamedTuple):
    """A loop that is tiled, either by a size of tile or (with `by_count`) into a number of tiles."""

    loop: int
    amount: Index
    by_count: bool = False

    def static_tile(self, size: int) -> int | None:
        """The size of a full tile of a loop of this static size, if known."""
        if not isinstance(self.amount, int) or (self.by_count and size < 0):
            return None
        return max(-(-size // self.amount), 1) if self.by_count else self.amount

    def is_single(self, size: int) -> bool:
        """Whether there is known to be just one tile."""
        tile = self.static_tile(size)
        return self.amount == 1 if self.by_count else tile is not None and 0 <= size <= tile

    def grain(self, size: int) -> int:
        if self.is_single(size):
            return 0
        return self.static_tile(size) or (1 if self.by_count else known_divisor(self.amount) or 1)


def plan_cuts(tiling: Tiling[Any], amounts: Sequence[Index], *, by_count: bool = False) -> list[Cut]:
    """A cut for each amount that is not 0. Refuses those that make no sense, or that the op can't follow."""
    op, sizes = tiling.op, tiling.static_sizes
    noun = "thread count" if by_count else "tile size"
    if len(amounts) > len(sizes):
        raise op.refusal(
            f"{op.name} has {plural(len(sizes), 'loop')}, but is given {plural(len(amounts), noun)}"
        )
    cuts = [Cut(loop, ir.as_static(amount), by_count) for loop, amount in enumerate(amounts)]
    for cut in cuts:
        check_amount(op, cut.amount, noun)
    cuts = [cut for cut in cuts if cut.amount != 0]
    tiling.check({cut.loop: cut.grain(sizes[cut.loop]) for cut in cuts})
    return cuts


def check_amount(op: Operation, amount: Index, noun: str) -> None:
    if isinstance(amount, int) and amount < 0:
        raise op.refusal(f"a {noun} can't be negative, but one is {amount}")
    if isinstance(amount, Value) and (amount.type is not ir.INDEX or not ir.Dominance().reaches(amount, op)):
        raise op.refusal(f"a {noun} must be an index that is computed before the op")


def real_cuts(tiling: Tiling[Any], cuts: Sequence[Cut]) -> dict[int, int | None]:
    """The size of tile along each loop that may have several, in the order of the nest."""
    sizes = tiling.static_sizes
    return {cut.loop: cut.static_tile(sizes[cut.loop]) for cut in cuts if not cut.is_single(sizes[cut.loop])}


def _span(rewriter: Rewriter, cut: Cut, offset: Index, tile: Index, size: Index) -> Span:
    static = size if isinstance(size, int) else ir.DYNAMIC
    if cut.is_single(static):
        return Span.whole(size)
    # Of a given number of tiles, the last ones may lie past the end.
    may_be_empty = cut.by_count
    if isinstance(tile, int) and isinstance(size, int) and isinstance(cut.amount, int):
        may_be_empty = cut.by_count and (cut.amount - 1) * tile >= size
    if may_be_empty:
        offset = affine.minimum(rewriter, dims(2), offset, size)
    elif isinstance(tile, int) and known_divisor(size) % tile == 0:
        return Span(offset, tile, cut.grain(static))
    length = affine.minimum(rewriter, [dim(0) - dim(1), dim(2)], size, offset, tile)
    return Span(offset, length, cut.grain(static), may_be_empty)


class TileLoops(NamedTuple):
    """`inside` inserts in the innermost body, where `carried` are the destinations and `box` is the tile."""

    loops: Sequence[scf.For | scf.Forall]
    inside: Rewriter
    box: Box
    carried: Sequence[Value]

    def finish(self, values: Sequence[Value], places: Sequence[Box]) -> Sequence[Value]:
        """Puts each iteration's values into the destinations, and returns the results of the nest."""
        innermost = self.loops[-1]
        parts = list(zip(values, self.carried, map(offsets_of, places), map(sizes_of, places), strict=True))
        if isinstance(innermost, scf.Forall):
            for part in parts:
                tensor.parallel_insert_slice(self.inside, *part)
        else:
            results: Sequence[Value] = [tensor.insert_slice(self.inside, *part) for part in parts]
            for loop in reversed(self.loops):
                loop.body.block.terminator.set_operands(results)
                self.inside.modified(loop.body.block.terminator)
                results = loop.results
        return self.loops[0].results


def sequential_nest(
    rewriter: Rewriter, sizes: Sequence[Index], cuts: Sequence[Cut], inits: Sequence[Value]
) -> TileLoops:
    """One scf.for for each cut, in their order."""
    loops = []
    for cut in cuts:
        loops.append(scf.For.build(rewriter, 0, sizes[cut.loop], cut.amount, inits))
        rewriter, inits = rewriter.before(loops[-1].body.block.terminator), loops[-1].iter_args
    box = [Span.whole(size) for size in sizes]
    for cut, loop in zip(cuts, loops):
        box[cut.loop] = _span(rewriter, cut, loop.induction_var, cut.amount, sizes[cut.loop])
    return TileLoops(loops, rewriter, box, inits)


def tile_counts(rewriter: Rewriter, sizes: Sequence[Index], cuts: Sequence[Cut]) -> list[Index]:
    return [
        cut.amount if cut.by_count else affine.ceildiv(rewriter, sizes[cut.loop], cut.amount) for cut in cuts
    ]


def check_mapping(op: Operation, cuts: Sequence[Cut], mapping: Sequence[Attribute] | None) -> None:
    if mapping and len(mapping) != len(cuts):
        raise op.refusal(
            f"the mapping is for {plural(len(mapping), 'loop')}, but the tiling makes {len(cuts)}"
        )


def parallel_nest(
    rewriter: Rewriter,
    sizes: Sequence[Index],
    cuts: Sequence[Cut],
    inits: Sequence[Value],
    mapping: Sequence[Attribute] | None = None,
) -> TileLoops:
    """One scf.forall, which counts tiles."""
    loop = scf.Forall.build(
        rewriter, [0] * len(cuts), tile_counts(rewriter, sizes, cuts), [1] * len(cuts), inits
    )
    if mapping:
        loop.mapping = tuple(mapping)
    if any(MAY_RACE in outer.attrs for outer in loop.ancestors()):
        loop.attrs[RACE_FREE] = ir.UNIT
    inside, box = rewriter.before(loop.in_parallel), [Span.whole(size) for size in sizes]
    for cut, variable in zip(cuts, loop.induction_vars):
        size = sizes[cut.loop]
        tile = affine.ceildiv(rewriter.before(loop), size, cut.amount) if cut.by_count else cut.amount
        box[cut.loop] = _span(inside, cut, affine.mul(inside, variable, tile), tile, size)
    return TileLoops([loop], inside, box, loop.iter_args)
