"""Tiles one op, into a nest of scf.for or into an scf.forall."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tilery.affine import is_permutation
from tilery.analysis.loop_roles import reduced_loops
from tilery.dialects import arith, linalg, scf, vector
from tilery.ir import DYNAMIC, Attribute, Index, Operation, Refusal
from tilery.rewrite import Rewriter
from tilery.transforms.builders.reordering import allow_reordered_accumulation
from tilery.transforms.sums.widening import accumulations_to_widen, widen_accumulators
from tilery.transforms.tiling.interface import Tiling
from tilery.transforms.tiling.nests import (
    Cut,
    check_mapping,
    parallel_nest,
    plan_cuts,
    real_cuts,
    sequential_nest,
)
from tilery.transforms.tiling.registry import tiling_of


class Tiled(NamedTuple):
    """The op that computes a tile, and the loops around it, outermost first."""

    op: Operation
    loops: Sequence[scf.For | scf.Forall]


def in_nest_order(tiling: Tiling[Any], cuts: Sequence[Cut], interchange: Sequence[int]) -> list[Cut]:
    """`interchange` lists loops, outermost first. Those past its end keep their places."""
    count = len(tiling.static_sizes)
    order = [*interchange, *range(len(interchange), count)][:count]
    if not is_permutation(order):
        raise tiling.op.refusal(f"the interchange {list(interchange)} is not a permutation of the op's loops")
    return sorted(cuts, key=lambda cut: order.index(cut.loop))


def in_two_stages(tile_sizes: Sequence[Index], outer: Sequence[int]) -> list[Sequence[Index]]:
    """Sizes that tile just the `outer` loops, and sizes that tile just the others."""
    return [
        [size if loop in outer else 0 for loop, size in enumerate(tile_sizes)],
        [0 if loop in outer else size for loop, size in enumerate(tile_sizes)],
    ]


def tile_using_for(
    rewriter: Rewriter,
    op: Operation,
    tile_sizes: Sequence[Index],
    interchange: Sequence[int] = (),
    scalable: Sequence[bool] = (),
) -> Tiled:
    """Makes a loop for each size that is not 0. A `scalable` size is multiplied by `vector.vscale`."""
    if any(scalable):
        return _tile_scalably(rewriter.before(op), op, tile_sizes, interchange, scalable)
    tiling = tiling_of(op)
    cuts = in_nest_order(tiling, plan_cuts(tiling, tile_sizes), interchange)
    reorders = tiling.check_sequence(real_cuts(tiling, cuts))
    if (depth := _first_cut_of_a_narrow_sum(op, cuts)) == 0:
        widen_accumulators(rewriter, op)
    elif depth:  # inside the other loops, the wide accumulators are just a tile, and producers can still fuse
        outer_sizes, inner_sizes = in_two_stages(tile_sizes, [cut.loop for cut in cuts[:depth]])
        first = tile_using_for(rewriter, op, outer_sizes, interchange)
        second = tile_using_for(rewriter, first.op, inner_sizes, interchange)
        return Tiled(second.op, [*first.loops, *second.loops])
    tiled = cut_into_tiles(rewriter, op, cuts)
    if reorders and isinstance(tiled.op, linalg.StructuredOp):
        allow_reordered_accumulation(tiled.op)
    return tiled


def _first_cut_of_a_narrow_sum(op: Operation, cuts: Sequence[Cut]) -> int | None:
    if not isinstance(op, linalg.StructuredOp):
        return None
    reduced = reduced_loops(op, accumulations_to_widen(op))
    return next((depth for depth, cut in enumerate(cuts) if cut.loop in reduced), None)


def tile_using_forall(
    rewriter: Rewriter,
    op: Operation,
    tile_sizes: Sequence[Index] = (),
    *,
    num_threads: Sequence[Index] = (),
    interchange: Sequence[int] = (),
    mapping: Sequence[Attribute] | None = None,
) -> Tiled:
    """Makes one parallel loop, with a dimension for each size, or else each thread count, that is not 0."""
    tiling = tiling_of(op)
    cuts = plan_cuts(tiling, num_threads or tile_sizes, by_count=bool(num_threads))
    cuts = in_nest_order(tiling, cuts, interchange)
    tiling.check_parallel(list(real_cuts(tiling, cuts)))
    check_mapping(op, cuts, mapping)
    return cut_into_tiles(rewriter, op, cuts, in_parallel=True, mapping=mapping)


def cut_into_tiles(
    rewriter: Rewriter,
    op: Operation,
    cuts: Sequence[Cut],
    *,
    in_parallel: bool = False,
    mapping: Sequence[Attribute] | None = None,
) -> Tiled:
    """Builds the loops and the tile, for a caller that has checked the cuts."""
    if not cuts:
        return Tiled(op, [])
    tiling, here = tiling_of(op), rewriter.before(op)
    sizes, destinations = tiling.sizes(here), tiling.destinations(here)
    if in_parallel:
        nest = parallel_nest(here, sizes, cuts, destinations, mapping)
    else:
        nest = sequential_nest(here, sizes, cuts, destinations)
    tile = tiling.tile(nest.inside, nest.box, nest.carried)
    nest.inside.replace(tiling.op, nest.finish(tile.values, tile.places))
    return Tiled(tile.op, nest.loops)


def _tile_scalably(
    rewriter: Rewriter,
    op: Operation,
    sizes: Sequence[Index],
    interchange: Sequence[int],
    scalable: Sequence[bool],
) -> Tiled:
    previous, scaled = op.prev, list(sizes)
    for i in (i for i, is_scalable in enumerate(scalable) if is_scalable):
        size = arith.as_value(rewriter, sizes[i])
        scaled[i] = rewriter.value(arith.MulI(size, rewriter.value(vector.VectorScale())))
    try:
        return tile_using_for(rewriter, op, scaled, interchange)
    except Refusal:
        while op.prev is not previous and op.prev is not None:
            rewriter.erase(op.prev)
        raise


def scalarize(rewriter: Rewriter, op: Operation) -> Tiled:
    """Tiles the loops of dynamic size by 1, so that the op is left with static sizes."""
    return tile_using_for(rewriter, op, [1 if size == DYNAMIC else 0 for size in tiling_of(op).static_sizes])
