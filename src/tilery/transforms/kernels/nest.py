"""A kernel's loops: over the threads' tiles, then over cache blocks, then over register tiles."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tilery.affine import Expr, dim, invert_permutation
from tilery.dialects import affine, arith, linalg, memref, scf
from tilery.ir import Index, Operation, Refusal, Value
from tilery.rewrite import Rewriter
from tilery.transforms.aliasing import assume_apart
from tilery.transforms.kernels.checks import check_plan
from tilery.transforms.kernels.fills import leading_fills
from tilery.transforms.kernels.packing import Panels
from tilery.transforms.kernels.plan import PLAN, Plan
from tilery.transforms.kernels.sweep import Spot, Stretch, narrowed, sweep
from tilery.transforms.kernels.tiles import Tiles
from tilery.transforms.loop_indices import reindex
from tilery.transforms.restructure.loops import generic_like, index_at
from tilery.transforms.sums.blocks import SummedLoop, longest_extent, plan_blocks, terms_per_block
from tilery.transforms.sums.in_memory import transfer_after_each_block
from tilery.transforms.tiling.interface import Span, slice_of
from tilery.transforms.tiling.structured import operand_box


def build_planned_kernels(root: Operation, *, strict: bool = False) -> None:
    """Builds each op that has a plan. One that can't follow its plan is left for plain loops."""
    for op in reversed(root.walk(linalg.StructuredOp)):  # an op may take over the fill before it
        if PLAN in op.attrs and op.parent is not None:
            plan = Plan.of(op)
            with suppress(Refusal):
                build_kernel(Rewriter(), op, plan, strict=strict)


def build_kernel(rewriter: Rewriter, op: linalg.StructuredOp, plan: Plan, *, strict: bool = False) -> None:
    """With `strict`, floating-point arithmetic is reordered only as far as the plan demands."""
    if op.on_tensors:
        raise op.refusal("a kernel is built on buffers")
    check_plan(op, plan)
    assume_apart(op)
    rewriter = rewriter.before(op)
    fills = {}
    for i, fill in leading_fills(op).items():
        fills[i] = fill.inputs[0]
        rewriter.erase(fill)
    op, plan = _with_lanes_last(rewriter, op, plan)
    tiles = Tiles(op, plan.registers, strict=strict)
    tiles.fills = fills
    _Nest(op, plan, tiles).build(rewriter.before(op))
    sources = [value.op for value in op.inputs]
    rewriter.erase(op)
    rewriter.erase_if_dead(*sources)  # so that a constant that was packed isn't kept as well


def _with_lanes_last(
    rewriter: Rewriter, op: linalg.StructuredOp, plan: Plan
) -> tuple[linalg.StructuredOp, Plan]:
    """Renumbers the loops, since a vector's lanes run along its last axis."""
    former = [*(loop for loop in plan.order if loop != plan.lanes), plan.lanes]
    if former == sorted(former):
        return op, plan
    new = invert_permutation(former)
    exprs = [dim(position) for position in new]
    maps = [map.replace(exprs, (), op.num_loops, 0) for map in op.indexing_maps]
    renumbered = generic_like(rewriter, op, op.operands, maps, [op.iterator_types[loop] for loop in former])
    reindex(rewriter, renumbered, index_at(exprs))
    rewriter.erase(op)

    def moved(sizes: tuple[int, ...]) -> tuple[int, ...]:
        return sizes and tuple(sizes[loop] for loop in former)

    sizes: dict[str, Any] = {
        "registers": moved(plan.registers),
        "threads": moved(plan.threads),
        "cache": moved(plan.cache),
    }
    return renumbered, replace(
        plan, order=tuple(new[loop] for loop in plan.order), lanes=new[plan.lanes], **sizes
    )


class _Nest:
    def __init__(self, op: linalg.StructuredOp, plan: Plan, tiles: Tiles) -> None:
        self.op, self.plan, self.tiles = op, plan, tiles
        self.outer = [loop for loop in plan.order if loop not in tiles.reduced]
        self.inner = [loop for loop in plan.order if loop in tiles.reduced]

    def build(self, rewriter: Rewriter) -> None:
        op, plan = self.op, self.plan
        totals = self.totals = op.loop_sizes(rewriter)
        box = [Stretch(0, total, total) for total in totals]
        self.tiles.panels = {i: Panels(op, i, plan, [*self.outer, *self.inner]) for i in plan.packed}
        copied = [panels for panels in self.tiles.panels.values() if not panels.pack_now(rewriter)]
        extents = list(totals)  # bounds on the stretches
        shared = self._cut(self.outer, plan.threads, extents)
        if shared:
            if plan.tasks:
                extents[shared[0]] = self._merged_tile(rewriter, shared[0], extents)
            lists = ([0] * len(shared), [totals[loop] for loop in shared], [extents[loop] for loop in shared])
            forall = scf.Forall.build(rewriter, *lists)
            rewriter = rewriter.before(forall.body.block.terminator)
            for loop, start in zip(shared, forall.induction_vars):
                box[loop] = narrowed(rewriter, box[loop], start, extents[loop])
        blocked = self._cut([*self.outer, *self.inner], plan.cache, extents)
        for panels in copied:
            panels.allocate(rewriter, extents)
        self._blocks(rewriter, box, blocked, copied)
        for panels in copied:
            rewriter.insert(memref.Dealloc(panels.buffer))

    def _merged_tile(self, rewriter: Rewriter, loop: int, extents: Sequence[Index]) -> Index:
        plan, step = self.plan, self.plan.threads[loop]
        others = affine.product(rewriter, [*extents[:loop], *extents[loop + 1 :]])
        least = affine.ceildiv(rewriter, plan.least_task, affine.maximum(rewriter, [dim(0), 1], others))
        sizes: list[Expr | int] = [
            dim(0).ceildiv(plan.tasks * step) * step,
            dim(1).ceildiv(step) * step,
            step,
        ]
        return affine.maximum(rewriter, sizes, self.op.loop_sizes(rewriter)[loop], least)

    def _cut(self, loops: Sequence[int], sizes: Sequence[int], extents: list[Index]) -> list[int]:
        """The loops that the sizes really cut. Their extents become those sizes."""
        cut = []
        for loop in loops if sizes else ():
            extent = extents[loop]
            if sizes[loop] and (isinstance(extent, Value) or sizes[loop] < extent):
                cut.append(loop)
                extents[loop] = sizes[loop]
        return cut

    def _blocks(
        self, rewriter: Rewriter, box: list[Stretch], blocked: Sequence[int], copied: Sequence[Panels]
    ) -> None:
        plan, tiles = self.plan, self.tiles
        for loop in (loop for loop in blocked if loop in self.outer):
            rewriter, _ = self._enter(rewriter, box, loop, plan.cache[loop])
        reduced = [loop for loop in blocked if loop in self.inner]
        rewriter = self._enter_long_sums(rewriter, box, reduced)
        for loop in reduced:
            rewriter, nest = self._enter(rewriter, box, loop, plan.cache[loop])
            if tiles.fills:
                first = arith.compare(rewriter, "eq", nest.induction_var, 0)
                tiles.is_first_block = arith.all_of(rewriter, [tiles.is_first_block, first])
        for panels in copied:
            panels.fill(rewriter, box)
        if tiles.summed:
            loops = [self._summed_loop(d, plan.registers[d], d in reduced) for d in self.inner]
            terms = terms_per_block(rewriter, self.op, [self.totals[d] for d in self.inner])
            tiles.blocks = plan_blocks(rewriter, loops, terms)
        outer, inner = ([(d, box[d], plan.registers[d]) for d in loops] for loops in (self.outer, self.inner))

        def visit(here: Rewriter, spots: dict[int, Spot], carried: Sequence[Value]) -> Sequence[Value]:
            tiles.build(here, spots, inner)
            return ()

        sweep(rewriter, outer, {}, (), visit)

    def _enter(
        self, rewriter: Rewriter, box: list[Stretch], loop: int, size: Index
    ) -> tuple[Rewriter, scf.For]:
        """Builds a loop over blocks of that size, and narrows the box to one of them."""
        start, stop, _ = box[loop]
        if loop in self.inner and self.tiles.fills:  # an empty reduction still has to store the fill
            stop = affine.maximum(rewriter, [dim(0), 1], stop)
        nest = scf.For.build(rewriter, start, stop, size)
        inside = rewriter.before(nest.body.block.terminator)
        box[loop] = narrowed(inside, box[loop], nest.induction_var, size)
        return inside, nest

    def _enter_long_sums(self, rewriter: Rewriter, box: list[Stretch], reduced: Sequence[int]) -> Rewriter:
        """Each cache block of the `reduced` loops adds a term to the outputs, and those may be too many."""
        op, summed = self.op, self.tiles.summed
        loops = [self._summed_loop(loop, self.plan.cache[loop]) for loop in reduced]
        blocks = plan_blocks(rewriter, loops) if summed else None
        if blocks is None:
            return rewriter
        spans = [Span(start, affine.sub(rewriter, stop, start)) for start, stop, _ in box]
        places = [operand_box(rewriter, op.inits[i], op.init_maps[i], spans) for i in summed]
        outputs = [slice_of(rewriter, op.inits[i], place) for i, place in zip(summed, places)]
        nests = []
        for loop, size in blocks.sizes.items():
            rewriter, nest = self._enter(rewriter, box, loop, size)
            nests.append(nest)
        return transfer_after_each_block(rewriter, nests, outputs)

    def _summed_loop(self, loop: int, step: int, within_block: bool = False) -> SummedLoop:
        if within_block:
            return SummedLoop(loop, self.plan.cache[loop], self.plan.cache[loop], step)
        return SummedLoop(loop, self.totals[loop], longest_extent(self.op, loop), step)
