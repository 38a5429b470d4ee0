"""Vectorizes an op of any size, as loops over tiles whose accumulators stay in registers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tilery.analysis.bounds.loop_sizes import longest_extent
from tilery.analysis.loop_roles import revisiting_loops
from tilery.analysis.reductions.accumulations import Accumulation, accumulations_of
from tilery.dialects import arith, linalg, vector
from tilery.ir import FloatType, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.reordering import allow_reordered_accumulation
from tilery.transforms.sums.blocks import SummedLoop, plan_blocks, summed_results, terms_per_block
from tilery.transforms.sums.policy import wants_accurate_sums
from tilery.transforms.tiling.peeling import Positions, Segment, TilePosition, for_each_tile
from tilery.transforms.vector.vectorize.accesses import Access
from tilery.transforms.vector.vectorize.body import Body
from tilery.transforms.vector.vectorize.long_sums import accumulate_in_blocks
from tilery.transforms.vector.vectorize.space import Space


class Start(NamedTuple):
    """What an output is taken to hold, in place of its elements, if the condition is None or true."""

    value: Value
    condition: Value | None = None


def tile_space(rewriter: Rewriter, positions: Positions, num_loops: int) -> Space:
    """A loop without a position stays at 0."""
    every = [positions.get(loop, TilePosition(0, 1, 1)) for loop in range(num_loops)]
    full = [loop for loop, position in enumerate(every) if position.size == position.capacity]
    lanes = [(position.capacity, False) for position in every]
    sizes, origin = [each.size for each in every], [each.start for each in every]
    return Space(rewriter, lanes, sizes, full, origin, may_be_empty=False)


def vectorize_in_tiles(
    rewriter: Rewriter,
    op: linalg.StructuredOp,
    sizes: Sequence[int],
    order: Sequence[int],
    starts: Mapping[int, Start],
) -> None:
    """Replaces an op on buffers. The loops are nested in that order, but with the reduced ones inside."""
    here, reduced = rewriter.before(op), revisiting_loops(op, 0)
    extents = op.loop_sizes(here)
    segments = [Segment.whole(loop, extents[loop], sizes[loop]) for loop in order]
    tiles = _Tiles(here, op, [each for each in segments if each.loop in reduced], starts)
    for_each_tile(here, [each for each in segments if each.loop not in reduced], {}, (), tiles.build)
    sources = [value.op for value in op.operands]
    rewriter.erase(op)
    rewriter.erase_if_dead(*sources)


class _Tiles:
    """The accumulators are vectors over all the loops, so the op's own body updates them, lane by lane.

    Where the reduction may be reordered they start from the neutral element, and meet the outputs' present
    values only at the end: then nothing waits for those to load.
    """

    def __init__(
        self,
        rewriter: Rewriter,
        op: linalg.StructuredOp,
        reduced: Sequence[Segment],
        starts: Mapping[int, Start],
    ) -> None:
        self.op, self.reduced, self.starts = op, reduced, starts
        is_strict = not wants_accurate_sums(op)
        keeps_order = is_strict and any(isinstance(arg.type, FloatType) for arg in op.init_args)
        is_split = any(segment.step > 1 for segment in reduced)
        self.accumulations = accumulations_of(op) if reduced and (is_split or not keeps_order) else None
        if self.accumulations:
            allow_reordered_accumulation(op)
            for link in (link for found in self.accumulations for link in found.ops):
                if isinstance(link, arith.MaximumF | arith.MinimumF) and not is_strict:
                    link.fastmath |= {"nsz"}  # telling the zeros apart would double the work
        self.summed, self.blocks = summed_results(op), None
        if self.summed:
            loops = [SummedLoop(s.loop, s.extent, longest_extent(op, s.loop), s.step) for s in reduced]
            self.blocks = plan_blocks(rewriter, loops, terms_per_block(op))

    def build(self, rewriter: Rewriter, positions: Positions, carried: Sequence[Value]) -> Sequence[Value]:
        op = self.op
        space = tile_space(rewriter, positions, op.num_loops)
        outputs = [Access.following(space, init, map) for init, map in zip(op.inits, op.init_maps)]
        if self.accumulations is None:
            present = [self._present(space, i, output) for i, output in enumerate(outputs)]
            for total, output in zip(self._accumulate(rewriter, positions, present), outputs):
                output.write(output.own_lanes(total))
            return carried
        steps = {each.loop: TilePosition(0, each.step, each.step) for each in self.reduced}
        wide = tile_space(rewriter, {**positions, **steps}, op.num_loops)
        neutrals = [wide.splat(rewriter.value(arith.Constant(found.neutral))) for found in self.accumulations]
        totals = self._accumulate(rewriter, positions, neutrals)
        for i, (found, total, output) in enumerate(zip(self.accumulations, totals, outputs)):
            lanes = self._present(space, i, output)
            if output.loops:
                start = output.own_lanes(lanes)
            else:
                start = vector.extract(rewriter, lanes, [0] * len(space.dims))
            output.write(self._finish(rewriter, found, total, start, is_sum=i in self.summed))
        return carried

    def _finish(
        self, rewriter: Rewriter, found: Accumulation, total: Value, start: Value, *, is_sum: bool
    ) -> Value:
        """Combines the accumulator's lanes along the reduced loops, and the output's present value."""
        loops = sorted(each.loop for each in self.reduced)
        if not is_sum or all(each.step == 1 for each in self.reduced):
            return rewriter.value(vector.MultiDimReduction(found.kind, total, start, loops))
        # The present value may be far larger than a lane, so it is rounded only once.
        zero = arith.constant(rewriter, -0.0, start.type)
        return rewriter.value(
            arith.AddF(start, rewriter.value(vector.MultiDimReduction("add", total, zero, loops)))
        )

    def _accumulate(
        self, rewriter: Rewriter, positions: Positions, starts: Sequence[Value]
    ) -> Sequence[Value]:
        def over(here: Rewriter, segments: Sequence[Segment], values: Sequence[Value]) -> Sequence[Value]:
            is_split = self.accumulations is not None
            return for_each_tile(here, segments, positions, values, self._step, equal_capacities=is_split)

        if self.blocks is None:
            return over(rewriter, self.reduced, starts)
        return accumulate_in_blocks(rewriter, self.blocks, self.reduced, starts, self.summed, over)

    def _present(self, space: Space, result_index: int, output: Access) -> Value:
        if result_index not in self.starts:
            return output.read()
        value, condition = self.starts[result_index]
        if condition is None:
            return space.splat(value)
        return space.rewriter.value(arith.Select(condition, space.splat(value), output.read()))

    def _step(self, rewriter: Rewriter, positions: Positions, totals: Sequence[Value]) -> list[Value]:
        op = self.op
        space = tile_space(rewriter, positions, op.num_loops)
        body = Body(space)
        for argument, total in zip(op.init_args, totals):
            body.bind(argument, total)
        body.run_all(op)
        updated = [body.lanes(value) for value in op.yielded]
        partial = [each.loop for each in self.reduced if space.partial[each.loop]]
        if not partial:
            return updated
        sizes = [space.sizes[loop] if loop in partial else space.lanes[loop][0] for loop in space.dims]
        mask = vector.create_mask(rewriter, sizes, space.type(totals[0].type.element))
        return [rewriter.value(arith.Select(mask, new, old)) for new, old in zip(updated, totals)]
