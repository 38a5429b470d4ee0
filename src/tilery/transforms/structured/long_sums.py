"""Sums in blocks whose running values are in the op's own outputs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from tilery.affine import AffineMap
from tilery.analysis.aliasing.overlaps import find_overlap
from tilery.analysis.bounds.loop_sizes import longest_extent
from tilery.analysis.loop_roles import reduced_loops
from tilery.dialects import affine, arith, linalg, memref, scf, tensor
from tilery.ir import Index, Operation, Refusal, Value, as_static
from tilery.rewrite import Rewriter
from tilery.transforms.linalg_to_loops import convert_to_loops
from tilery.transforms.sums.blocks import SummedLoop, add_to_total, plan_blocks, summed_results
from tilery.transforms.tiling.tile import tile_using_for


def add_in_blocks(root: Operation) -> None:
    """For the long sums on buffers that are to become plain loops."""
    for op in root.walk(linalg.StructuredOp, post_order=True):
        if op.on_buffers and (summed := summed_results(op)) and not find_overlap(op):
            with suppress(Refusal):
                _add_in_blocks(Rewriter().before(op), op, summed)


def _add_in_blocks(rewriter: Rewriter, op: linalg.StructuredOp, summed: Sequence[int]) -> None:
    extents = op.loop_sizes(rewriter)
    reduced = reduced_loops(op, summed)
    blocks = plan_blocks(rewriter, [SummedLoop(d, extents[d], longest_extent(op, d)) for d in reduced])
    if blocks is None:
        return
    outputs = [op.inits[i] for i in summed]
    tiled = tile_using_for(rewriter, op, [blocks.sizes.get(loop, 0) for loop in range(op.num_loops)])
    total_after_each_block(rewriter, [loop for loop in tiled.loops if isinstance(loop, scf.For)], outputs)


def total_after_each_block(rewriter: Rewriter, loops: Sequence[scf.For], outputs: Sequence[Value]) -> None:
    """Takes nested loops whose body adds a block of terms to the outputs.

    After each block their values move into totals on the side, and after the last the totals move back. If
    there turns out to be just one block, nothing is moved, and totals of dynamic size take no memory.
    """
    before, after = rewriter.before(loops[0]), rewriter.after(loops[0])
    inside = rewriter.before(loops[-1].body.block.terminator)
    is_first = _for_all(inside, "eq", [(loop.induction_var, loop.lower_bounds[0]) for loop in loops])
    ends = [(affine.add(inside, loop.induction_var, loop.steps[0]), loop.upper_bounds[0]) for loop in loops]
    is_last = _for_all(inside, "sge", ends)
    # The constants of an inner loop are not in scope before the outer one.
    ranges = [tuple(map(as_static, loop.ranges[0])) for loop in loops]
    firsts = [(affine.add(before, lower, step), upper) for lower, upper, step in ranges]
    is_single = _for_all(before, "sge", firsts)
    branch = scf.If.build(inside, is_single, [], with_else=True)
    moves = branch.else_region.block.terminator

    def move(here: Rewriter, arguments: list[Value]) -> list[Value]:
        block_sum, total = arguments
        nothing = arith.constant(here, -0.0, total.type)  # keeps the sign of an element with no terms
        total = here.value(arith.Select(is_first, nothing, total))
        total, rest = add_to_total(here, total, block_sum, compensate=True)
        return [here.value(arith.Select(is_last, total, rest)), total]

    for output in outputs:
        totals = _allocate_unless(before, is_single, output)
        rank = output.type.rank
        maps, iterators = [AffineMap.identity(rank)] * 2, [linalg.PARALLEL] * rank
        convert_to_loops(
            rewriter, linalg.generic(rewriter.before(moves), [], [output, totals], maps, iterators, move)
        )
        after.insert(memref.Dealloc(totals))


def _for_all(rewriter: Rewriter, predicate: str, pairs: Sequence[tuple[Index, Index]]) -> Value:
    holds = arith.all_of(rewriter, [arith.compare(rewriter, predicate, *pair) for pair in pairs])
    assert holds is not None
    return holds


def _allocate_unless(rewriter: Rewriter, is_needless: Value, model: Value) -> Value:
    sizes = [
        rewriter.value(arith.Select(is_needless, *arith.as_values(rewriter, [0, size])))
        if isinstance(size, Value)
        else size
        for size in tensor.sizes(rewriter, model)
    ]
    return memref.alloc(rewriter, sizes, model.type.element)
