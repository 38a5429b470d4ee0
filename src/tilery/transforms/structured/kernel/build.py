"""Builds a kernel from an op and its plan: tiles for threads and for the cache, panels, register tiles."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from tilery.affine import Expr, dim, dims
from tilery.analysis.aliasing.assumptions import assume_apart
from tilery.analysis.bounds.loop_sizes import longest_extent
from tilery.analysis.loop_roles import revisiting_loops
from tilery.dialects import affine, arith, linalg, scf
from tilery.ir import Index, Operation, Refusal, Value
from tilery.rewrite import Rewriter
from tilery.transforms.linalg_to_loops import convert_to_loops
from tilery.transforms.structured.kernel.checks import check_plan
from tilery.transforms.structured.kernel.epilogues import following_epilogue, take_over_epilogue
from tilery.transforms.structured.kernel.fills import leading_fills
from tilery.transforms.structured.kernel.plan import PLAN, Plan
from tilery.transforms.structured.kernel.tiles import PlannedTiles
from tilery.transforms.structured.long_sums import total_after_each_block
from tilery.transforms.structured.loop_order import permute_loops
from tilery.transforms.sums.blocks import SummedLoop, plan_blocks, summed_results
from tilery.transforms.tiling.nests import Cut
from tilery.transforms.tiling.tile import cut_into_tiles
from tilery.transforms.vector.vectorize.register_tiles import Start, vectorize_in_tiles


def build_planned_kernels(root: Operation) -> None:
    """Builds each op on buffers that has a plan. One that can't follow its plan is left for plain loops."""
    planned = [op for op in root.walk(linalg.StructuredOp) if PLAN in op.attrs and op.on_buffers]
    # An op may take over the fill before it, and the op after it if its plan says so.
    plans = {op: Plan.of(op) for op in reversed(planned)}
    for op in sorted(plans, key=lambda op: not plans[op].epilogue):
        if op.parent is not None:
            with suppress(Refusal):
                build_kernel(Rewriter(), op, plans[op])


def build_kernel(rewriter: Rewriter, op: linalg.StructuredOp, plan: Plan) -> None:
    """Replaces an op on buffers whose operands don't overlap, and the fills of its outputs just before it."""
    check_plan(op, plan)
    assume_apart(op)
    op.attrs.pop(PLAN, None)
    fills = leading_fills(op)
    epilogue = None
    is_in_blocks = bool(_cuts(op, revisiting_loops(op, 0), plan.cache))
    if plan.epilogue and not is_in_blocks and (follower := following_epilogue(op)):
        op, epilogue = take_over_epilogue(rewriter, op, follower, list(fills.values()))
    op, plan = _with_lanes_last(rewriter, op, plan)
    reduced = [loop for loop in plan.order if loop in revisiting_loops(op, 0)]
    parallel = [loop for loop in plan.order if loop not in reduced]
    if fills:
        _fill_if_empty(rewriter.before(op), op, fills, _cuts(op, reduced, plan.cache))

    op = _share_among_threads(rewriter, op, plan, parallel)
    op, outer_blocks = _tile(rewriter, op, _cuts(op, parallel, plan.cache))
    op, reduced_blocks = _tile_reduction(rewriter, op, reduced, plan.cache)
    outermost_block = next(iter([*outer_blocks, *reduced_blocks]), None)
    tiles = PlannedTiles(rewriter, op, plan, outermost_block, epilogue)
    starts = _take_over(rewriter.before(op), fills, reduced_blocks)
    vectorize_in_tiles(rewriter, op, plan.registers, plan.order, starts, tiles, plan.dot)
    if epilogue is not None:
        epilogue.erase(rewriter)


def _with_lanes_last(
    rewriter: Rewriter, op: linalg.StructuredOp, plan: Plan
) -> tuple[linalg.StructuredOp, Plan]:
    """A vector's lanes run along its last axis."""
    order = [*(loop for loop in plan.order if loop != plan.lanes), plan.lanes]
    if order == sorted(order):
        return op, plan
    return permute_loops(rewriter, op, order), plan.permuted(order)


def _cuts(op: linalg.StructuredOp, loops: Sequence[int], sizes: Sequence[int]) -> list[Cut]:
    """For the loops that may be longer than their sizes."""
    given = [Cut(loop, sizes[loop]) for loop in loops if sizes and sizes[loop]]
    return [cut for cut in given if (most := longest_extent(op, cut.loop)) is None or most > sizes[cut.loop]]


def _tile(
    rewriter: Rewriter, op: linalg.StructuredOp, cuts: Sequence[Cut]
) -> tuple[linalg.StructuredOp, list[scf.For]]:
    tile, loops = cut_into_tiles(rewriter, op, cuts)
    assert isinstance(tile, linalg.StructuredOp)
    return tile, [loop for loop in loops if isinstance(loop, scf.For)]


def _share_among_threads(
    rewriter: Rewriter, op: linalg.StructuredOp, plan: Plan, loops: Sequence[int]
) -> linalg.StructuredOp:
    cuts = _cuts(op, loops, plan.threads)
    if cuts and plan.tasks:
        cuts[0] = Cut(cuts[0].loop, _merged_task(rewriter.before(op), op, plan, cuts))
    tile = cut_into_tiles(rewriter, op, cuts, in_parallel=True).op
    assert isinstance(tile, linalg.StructuredOp)
    return tile


def _merged_task(rewriter: Rewriter, op: linalg.StructuredOp, plan: Plan, cuts: Sequence[Cut]) -> Index:
    """The size of the first cut that gives about `plan.tasks` tasks, none of them too short."""
    extents, (first, *others) = op.loop_sizes(rewriter), cuts
    across = dict(enumerate(extents)) | {cut.loop: cut.amount for cut in others}
    del across[first.loop]
    row = affine.maximum(rewriter, [dim(0), 1], affine.product(rewriter, across.values()))
    least, step = affine.ceildiv(rewriter, plan.least_task, row), plan.threads[first.loop]
    sizes: list[Expr | int] = [dim(0).ceildiv(plan.tasks * step) * step, dim(1).ceildiv(step) * step, step]
    return affine.maximum(rewriter, sizes, extents[first.loop], least)


def _tile_reduction(
    rewriter: Rewriter, op: linalg.StructuredOp, reduced: Sequence[int], sizes: Sequence[int]
) -> tuple[linalg.StructuredOp, list[scf.For]]:
    """Each tile adds a term to the outputs, so where the tiles are many they are summed in blocks."""
    here, cuts = rewriter.before(op), _cuts(op, reduced, sizes)
    groups: list[scf.For] = []
    if cuts and (summed := summed_results(op)):
        extents, outputs = op.loop_sizes(here), [op.inits[i] for i in summed]
        loops = [SummedLoop(d, extents[d], longest_extent(op, d), sizes[d]) for d, _, _ in cuts]
        if blocks := plan_blocks(here, loops):
            op, groups = _tile(rewriter, op, [Cut(*pair) for pair in blocks.sizes.items()])
            total_after_each_block(rewriter, groups, outputs)
    op, tiles = _tile(rewriter, op, cuts)
    return op, [*groups, *tiles]


def _fill_if_empty(
    rewriter: Rewriter, op: linalg.StructuredOp, fills: dict[int, linalg.Fill], reduced: Sequence[Cut]
) -> None:
    """An empty reduction has no first block to store the fills."""
    extents = op.loop_sizes(rewriter) if reduced else []
    dynamic = [extents[cut.loop] for cut in reduced if isinstance(extents[cut.loop], Value)]
    if not dynamic:
        return
    shortest = affine.minimum(rewriter, dims(len(dynamic)), *dynamic)
    branch = scf.If.build(rewriter, arith.compare(rewriter, "eq", shortest, 0), [])
    inside = rewriter.before(branch.then_region.block.terminator)
    for fill in fills.values():
        convert_to_loops(inside, inside.clone(fill))


def _take_over(
    rewriter: Rewriter, fills: dict[int, linalg.Fill], blocks: Sequence[scf.For]
) -> dict[int, Start]:
    """Erases the fills. The first of the `blocks` of the reduction starts from their values instead."""
    if not fills:
        return {}
    is_first = arith.all_of(
        rewriter, [arith.compare(rewriter, "eq", loop.induction_var, 0) for loop in blocks]
    )
    starts = {i: Start(fill.value, is_first) for i, fill in fills.items()}
    for fill in fills.values():
        rewriter.erase(fill)
    return starts
