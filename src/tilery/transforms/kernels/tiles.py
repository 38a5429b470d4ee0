"""The code for one register tile of a kernel's results, with the reduced loops inside it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tilery.dialects import arith, linalg, vector
from tilery.ir import FloatType, Value
from tilery.rewrite import Rewriter
from tilery.transforms.kernels.checks import accumulations_of
from tilery.transforms.kernels.long_sums import accumulate_in_blocks
from tilery.transforms.kernels.packing import Panels, space_of
from tilery.transforms.kernels.sweep import Spot, Stretch, sweep
from tilery.transforms.reductions import allow_reordered_accumulation, revisiting_loops
from tilery.transforms.sums.blocks import Blocks, summed_results
from tilery.transforms.vectorize.accesses import Access
from tilery.transforms.vectorize.body import Body
from tilery.transforms.vectorize.space import Space


class Tiles:
    """The accumulators are vectors over all the loops, so the op's own body updates them, lane by lane.

    Where the reduction may be reordered they start from the neutral element, and meet the results' present
    values only at the end: then nothing waits for those to load.
    """

    def __init__(self, op: linalg.StructuredOp, registers: Sequence[int], *, strict: bool) -> None:
        self.op, self.registers, self.reduced = op, registers, revisiting_loops(op, 0)
        self.panels: dict[int, Panels] = {}
        self.fills: dict[int, Value] = {}  # the value of each init that a fill was to set
        self.is_first_block: Value | None = None  # None where there is only one
        keeps_order = strict and any(isinstance(arg.type, FloatType) for arg in op.init_args)
        is_split = any(registers[loop] > 1 for loop in self.reduced)
        self.accumulations = accumulations_of(op) if self.reduced and (is_split or not keeps_order) else None
        if self.accumulations:
            allow_reordered_accumulation(op)
            for link in (link for found in self.accumulations for link in found.ops):
                if isinstance(link, arith.MaximumF | arith.MinimumF) and not strict:
                    link.fastmath |= {"nsz"}  # telling the zeros apart would double the work
        self.summed = summed_results(op)
        self.blocks: Blocks | None = None

    def build(
        self, rewriter: Rewriter, spots: dict[int, Spot], inner: Sequence[tuple[int, Stretch, int]]
    ) -> None:
        op = self.op
        space = space_of(rewriter, spots, op.num_loops)
        outputs = [Access.following(space, init, map) for init, map in zip(op.inits, op.init_maps)]
        if self.accumulations:
            steps = {loop: Spot(0, step, step) for loop, _, step in inner}
            wide = space_of(rewriter, spots | steps, op.num_loops)
            neutrals = [
                wide.splat(rewriter.value(arith.Constant(found.neutral))) for found in self.accumulations
            ]
            totals = self._accumulate(rewriter, spots, inner, neutrals)
            for i, (found, total, output) in enumerate(zip(self.accumulations, totals, outputs)):
                lanes = self._present(space, i, output)
                present = (
                    output.own_lanes(lanes)
                    if output.loops
                    else vector.extract(rewriter, lanes, [0] * len(space.dims))
                )
                result = rewriter.value(vector.MultiDimReduction(found.kind, total, present, self.reduced))
                output.write(result)
            return
        starts = [self._present(space, i, output) for i, output in enumerate(outputs)]
        for total, output in zip(self._accumulate(rewriter, spots, inner, starts), outputs):
            output.write(output.own_lanes(total))

    def _accumulate(
        self,
        rewriter: Rewriter,
        spots: dict[int, Spot],
        inner: Sequence[tuple[int, Stretch, int]],
        starts: Sequence[Value],
    ) -> Sequence[Value]:
        def over(here: Rewriter, box: dict[int, Stretch], values: Sequence[Value]) -> Sequence[Value]:
            loops = [(loop, box[loop], step) for loop, _, step in inner]
            return sweep(here, loops, spots, values, self._step, same_lanes=bool(self.accumulations))

        whole = {loop: stretch for loop, stretch, _ in inner}
        if self.blocks is None:
            return over(rewriter, whole, starts)
        return accumulate_in_blocks(rewriter, self.blocks, whole, starts, self.summed, over)

    def _present(self, space: Space, i: int, output: Access) -> Value:
        if i not in self.fills:
            return output.read()
        filled = space.splat(self.fills[i])
        if self.is_first_block is None:
            return filled
        return space.rewriter.value(arith.Select(self.is_first_block, filled, output.read()))

    def _step(self, rewriter: Rewriter, spots: Mapping[int, Spot], totals: Sequence[Value]) -> list[Value]:
        op = self.op
        space = space_of(rewriter, spots, op.num_loops)
        body = Body(space)
        for position, panels in self.panels.items():
            body.bind(op.body.block.args[position], panels.read(space, spots))
        for argument, total in zip(op.init_args, totals):
            body.bind(argument, total)
        body.run_all(op)
        updated = [body.lanes(value) for value in op.yielded]
        partial = [loop for loop in self.reduced if space.partial[loop]]
        if not partial:
            return updated
        sizes = [space.sizes[loop] if loop in partial else space.lanes[loop][0] for loop in space.dims]
        mask = vector.create_mask(rewriter, sizes, space.type(totals[0].type.element))
        return [rewriter.value(arith.Select(mask, new, old)) for new, old in zip(updated, totals)]
