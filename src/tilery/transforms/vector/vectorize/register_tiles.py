"""Vectorizes an op of any size, as loops over tiles whose accumulators stay in registers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tilery.analysis.bounds.loop_sizes import longest_extent
from tilery.analysis.loop_roles import revisiting_loops
from tilery.analysis.reductions.accumulations import Accumulation, accumulations_of
from tilery.dialects import arith, linalg, vector
from tilery.ir import I1, FloatType, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.reordering import allow_reordered_accumulation
from tilery.transforms.sums.blocks import SummedLoop, plan_blocks, summed_results, terms_per_block
from tilery.transforms.sums.policy import wants_accurate_sums
from tilery.transforms.tiling.peeling import Positions, Segment, TilePosition, for_each_tile
from tilery.transforms.vector.vectorize.accesses import Access
from tilery.transforms.vector.vectorize.body import Body
from tilery.transforms.vector.vectorize.dot_products import add_dot_products, widenings_of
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


class PlainTiles:
    """The places at which a kernel can add to its tiles. Here they add nothing."""

    def enter(self, rewriter: Rewriter, op: linalg.StructuredOp, positions: Positions) -> None:
        """Before the parallel loops, and at the start of each. The `positions` come outermost first."""

    def run_body(self, body: Body, op: linalg.StructuredOp, positions: Positions) -> None:
        body.run_all(op)

    def store(self, space: Space, op: linalg.StructuredOp, output: Access, value: Value) -> None:
        output.write(value)


def vectorize_in_tiles(
    rewriter: Rewriter,
    op: linalg.StructuredOp,
    sizes: Sequence[int],
    order: Sequence[int],
    starts: Mapping[int, Start],
    additions: PlainTiles | None = None,
    dot: int = 1,
) -> None:
    """Replaces an op on buffers. The loops are nested in that order, but with the reduced ones inside.

    With `dot`, so many neighbouring terms along the innermost loop go into each lane in one step.
    """
    here, reduced, added = rewriter.before(op), revisiting_loops(op, 0), additions or PlainTiles()
    extents = op.loop_sizes(here)
    segments = [Segment.whole(loop, extents[loop], sizes[loop]) for loop in order]
    parallel = [each for each in segments if each.loop not in reduced]
    tiles = _Tiles(here, op, [each for each in segments if each.loop in reduced], starts, added, dot)

    def nest(inside: Rewriter, positions: Positions, carried: Sequence[Value]) -> Sequence[Value]:
        added.enter(inside, op, positions)
        if len(positions) == len(parallel):
            return tiles.build(inside, positions, carried)
        return for_each_tile(inside, [parallel[len(positions)]], positions, carried, nest)

    nest(here, {}, ())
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
        additions: PlainTiles,
        dot: int,
    ) -> None:
        self.op, self.reduced, self.starts, self.additions = op, reduced, starts, additions
        self.widenings = widenings_of(op) if dot > 1 else None
        self.reduced_lanes = {each.loop: each.step // (dot if each is reduced[-1] else 1) for each in reduced}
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
                self.additions.store(space, op, output, output.own_lanes(total))
            return carried
        steps = {loop: TilePosition(0, count, count) for loop, count in self.reduced_lanes.items()}
        wide = tile_space(rewriter, {**positions, **steps}, op.num_loops)
        neutrals = [wide.splat(rewriter.value(arith.Constant(found.neutral))) for found in self.accumulations]
        totals = self._accumulate(rewriter, positions, neutrals)
        for i, (found, total, output) in enumerate(zip(self.accumulations, totals, outputs)):
            lanes = self._present(space, i, output)
            if output.loops:
                start = output.own_lanes(lanes)
            else:
                start = vector.extract(rewriter, lanes, [0] * len(space.dims))
            finished = self._finish(rewriter, found, total, start, is_sum=i in self.summed)
            self.additions.store(space, op, output, finished)
        return carried

    def _finish(
        self, rewriter: Rewriter, found: Accumulation, total: Value, start: Value, *, is_sum: bool
    ) -> Value:
        """Combines the accumulator's lanes along the reduced loops, and the output's present value."""
        loops = sorted(each.loop for each in self.reduced)
        if not is_sum or all(count == 1 for count in self.reduced_lanes.values()):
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
            # A dot product takes the factors from the body. The body's own sum, of more lanes, is dropped.
            zero = self.widenings and arith.constant(rewriter, 0, space.type(argument.type))
            body.bind(argument, zero or total)
        self.additions.run_body(body, op, positions)
        if self.widenings:
            factors = [body.lanes(cast.source) for cast in self.widenings]
            if mask := self._terms_in_use(space):
                zeros = [arith.constant(rewriter, 0, factor.type) for factor in factors]
                factors = [rewriter.value(arith.Select(mask, *pair)) for pair in zip(factors, zeros)]
            total = add_dot_products(rewriter, self.widenings, factors, totals[0], self.reduced[-1].loop)
            rewriter.erase_if_dead(body.lanes(op.yielded[0]).op)
            return [total]
        updated = [body.lanes(value) for value in op.yielded]
        if mask := self._terms_in_use(space):
            return [rewriter.value(arith.Select(mask, new, old)) for new, old in zip(updated, totals)]
        return updated

    def _terms_in_use(self, space: Space) -> Value | None:
        """None unless the step runs past the end of a reduced loop."""
        partial = [each.loop for each in self.reduced if space.partial[each.loop]]
        if not partial:
            return None
        sizes = [space.sizes[loop] if loop in partial else space.lanes[loop][0] for loop in space.dims]
        return vector.create_mask(space.rewriter, sizes, space.type(I1))
