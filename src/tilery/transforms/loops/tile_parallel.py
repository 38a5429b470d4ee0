"""Tiles an scf.parallel into one over the tiles and one within a tile."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import AffineMap, dims
from tilery.dialects import affine, arith, scf
from tilery.ir import INDEX, Block, Value
from tilery.rewrite import Rewriter


def tile_parallel(
    rewriter: Rewriter, loop: scf.Parallel, sizes: Sequence[int], *, test_in_the_body: bool = False
) -> scf.Parallel:
    """With `test_in_the_body`, every tile is whole, and its iterations past the end do nothing."""
    if loop.results:
        raise loop.refusal("it reduces")
    if any(size >= 2**31 for size in sizes):
        raise loop.refusal("a tile's step might not fit in an index")
    here = rewriter.before(loop)
    zero, sizes = arith.constant(here, 0), [*sizes, *[1] * loop.rank][: loop.rank]
    factors = arith.as_values(here, sizes)
    steps = [here.value(arith.MulI(step, factor)) for step, factor in zip(loop.step, factors)]
    outer = here.insert(scf.Parallel(loop.lower_bound, loop.upper_bound, steps, (), _body(loop.rank)))
    here, starts = rewriter.at_start(outer.body.block), outer.induction_vars
    counts = loop.static_trip_counts
    partial = [i for i, (count, size) in enumerate(zip(counts, sizes)) if count is None or count % size]
    extents = list(steps)
    if not test_in_the_body:
        step, end, start = dims(3)
        for i in partial:
            operands = [steps[i], loop.upper_bound[i], starts[i]]
            extents[i] = here.value(affine.Min(AffineMap(3, 0, [step, end - start]), operands))
    inner = here.insert(scf.Parallel([zero] * loop.rank, extents, loop.step, (), _body(loop.rank)))
    here = rewriter.at_start(inner.body.block)
    point: list[Value] = [here.value(arith.AddI(*pair)) for pair in zip(inner.induction_vars, starts)]
    if test_in_the_body and partial:
        inside = arith.all_of(
            here, [arith.compare(here, "slt", point[i], loop.upper_bound[i]) for i in partial]
        )
        assert inside is not None
        here = rewriter.at_start(scf.If.build(here, inside).then_region.block)
    here.inline_body(loop.body.block, point)
    rewriter.erase(loop)
    return outer


def _body(rank: int) -> Block:
    block = Block([INDEX] * rank)
    block.insert(scf.Reduce())
    return block
