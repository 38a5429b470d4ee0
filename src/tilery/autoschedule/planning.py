"""Makes a kernel's plan: the register tile, and around it the order of loops, cache blocks and tasks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tilery.autoschedule.dot_products import plan_with_dot_products
from tilery.autoschedule.packing import packed_blocks, swept_loops, why_not_packed
from tilery.autoschedule.registers import RegisterTile, ranked_tiles, why_scalar
from tilery.autoschedule.sizes import round_up
from tilery.autoschedule.streams import inputs_in_strips, prefetched_inputs, prefetches_output
from tilery.autoschedule.tasks import TASKS_PER_THREAD, is_uneven, smallest_task, task_sizes, too_little_work
from tilery.autoschedule.tile_costs import is_converted_first
from tilery.autoschedule.wide_rows import plan_wide_rows, wide_matrix
from tilery.autoschedule.workload import AccessPattern, Workload
from tilery.ir.remarks import Missed, remark
from tilery.transforms.structured.kernel import Plan

_FEWEST_PAIRED_ROWS_PER_THREAD = 4  # pairing halves the number of tasks
_LEAST_MERGED_TASK = 0.5  # of the work from which threads pay: two such tasks are just worth sharing
_FEWEST_BLOCK_ROWS = 8  # of a cache block, so that reloading the accumulators costs little
_FEWEST_MATMUL_BLOCK_ROWS = 64  # a product has many more accumulators
_STREAMED_BLOCK_IN_L1 = 2  # times that cache, which a product's longer blocks may fill
_FEWEST_BLOCKS = 8  # a shorter reduction isn't cut


def plan_kernel(workload: Workload, threads: int, tile: RegisterTile | None = None) -> Plan:
    if tile is None and (plan := plan_with_dot_products(workload, partial(plan_kernel, threads=threads))):
        return plan
    if not workload.is_worth_threads:
        threads = 1
    if tile is None and (matrix := wide_matrix(workload)):
        return plan_wide_rows(workload, matrix, threads)
    plan = _plan_loops(workload, threads, tile or _best_tile(workload, threads))
    packed = sorted({*plan.packed, *inputs_in_strips(workload, plan)})
    converted = [
        operand.position
        for operand in workload.inputs
        if operand.position in packed and is_converted_first(workload, operand, plan.lanes)
    ]
    plan = replace(plan, packed=tuple(packed), converted=tuple(converted))
    prefetched = tuple(prefetched_inputs(workload, plan))
    return replace(plan, prefetched=prefetched, prefetch_output=prefetches_output(workload, plan))


def _plan_loops(workload: Workload, threads: int, tile: RegisterTile) -> Plan:
    packed = [
        operand
        for operand in workload.inputs
        if not why_not_packed(workload, operand, tile.lanes, tile.sizes)
    ]
    order = _loop_order(workload, tile, packed)
    plan = Plan(tuple(order), tile.sizes, tile.lanes, packed=tuple(each.position for each in packed))
    if packed and workload.volume(swept_loops(workload, packed)) > 1:
        tasks, cache = packed_blocks(workload, tile, packed, order, threads)
    else:
        steps = smallest_task(workload, tile)
        loops = _loops_to_share(workload, order, steps, threads)
        tasks = task_sizes(workload, loops, steps, workload.cycles, threads)
        cache = [0] * len(order) if packed else _streamed_blocks(workload, tile, tasks)
        if any(tasks) and not all(workload.is_static):  # only run time knows how much work there is to share
            first = next(loop for loop in loops if tasks[loop])
            tasks[first] = steps[first]
            plan = replace(plan, tasks=threads * TASKS_PER_THREAD, least_task=_least_merged_task(workload))
    if threads == 1:
        blocks = [block or task for block, task in zip(cache, tasks)]
        return replace(plan, cache=_unless_whole(blocks))
    return replace(plan, threads=_unless_whole(tasks), cache=_unless_whole(cache))


def remark_on_plan(workload: Workload, plan: Plan, threads: int) -> None:
    """Says what the plan does without. It is apart from planning, since equal ops are planned only once."""
    op = workload.op
    if plan.registers[plan.lanes] == 1:
        remark(op, Missed.VECTORS, why_scalar(workload))
    if threads > 1 and not workload.is_worth_threads:
        remark(op, Missed.THREADS, too_little_work(workload.cycles, workload.target))
    elif threads > 1 and not plan.threads:
        remark(op, Missed.THREADS, "its parallel loops make only one task")
    if workload.is_matmul_like and not plan.packed:
        for operand in workload.inputs:
            reason = why_not_packed(workload, operand, plan.lanes, plan.registers)
            if reason and plan.lanes in operand.loops:
                remark(op, Missed.PACKING, f"for input {operand.position}, {reason}")


def _unless_whole(sizes: Sequence[int]) -> tuple[int, ...]:
    return tuple(sizes) if any(sizes) else ()


def _least_merged_task(workload: Workload) -> int:
    """In iterations."""
    cycles = workload.target.least_parallel_cycles * _LEAST_MERGED_TASK
    return math.ceil(math.prod(workload.sizes) * cycles / workload.cycles)


def _best_tile(workload: Workload, threads: int) -> RegisterTile:
    best, *others = ranked_tiles(workload)
    row = _row_to_pair(workload, threads)
    if row is None or best.sizes[row] > 1:
        return best
    return next((tile for tile in others if tile.sizes[row] == 2 and tile.lanes == best.lanes), best)


def _row_to_pair(workload: Workload, threads: int) -> int | None:
    """A core reads two long rows at once faster than one, since its prefetchers follow each by itself."""
    operand, target = workload.largest_input, workload.target
    if not workload.reduced or workload.is_matmul_like or operand is None or not operand.order:
        return None
    row, size = operand.order[0], workload.footprint(operand)
    rows = workload.sizes[row]
    is_alone = sum(other.loops == operand.loops for other in workload.inputs) == 1
    is_long = size > threads * target.l2_bytes and size // rows >= target.prefetcher.long_stream_bytes
    has_rows_to_spare = row not in workload.reduced and rows >= _FEWEST_PAIRED_ROWS_PER_THREAD * threads
    return row if is_alone and is_long and has_rows_to_spare else None


def _loop_order(workload: Workload, tile: RegisterTile, packed: Sequence[AccessPattern]) -> list[int]:
    """Follows the largest operand through memory."""
    output = workload.outputs[0]
    by_size = sorted((*workload.outputs, *workload.inputs), key=lambda each: -workload.volume(each.loops))
    if not workload.reduced:  # a transposition reads in sequence, and writes whole cache lines
        alike = (operand for operand in workload.inputs if operand.loops == output.loops)
        lead = next((operand for operand in alike if operand.contiguous != output.contiguous), output)
    elif workload.is_matmul_like and (packed or not _is_read_once(workload, by_size[0])):
        lead = output
    else:
        lead = by_size[0]
    parallel = _in_memory_order(workload.parallel, lead)
    if packed:  # each panel in turn meets the same few rows of the other input: batches, rows, then lanes
        parallel.sort(key=lambda loop: (loop == tile.lanes, loop not in packed[0].loops))
    elif workload.is_matmul_like:
        parallel.sort(key=lambda loop: loop not in lead.loops)
    if not workload.may_reorder:
        return parallel + workload.reduced
    lead = next(
        (operand for operand in by_size if operand in workload.inputs and operand not in packed), lead
    )
    return parallel + _in_memory_order(workload.reduced, lead)


def _is_read_once(workload: Workload, operand: AccessPattern) -> bool:
    """Whether a product should sweep its other inputs past each part of this one, which no cache holds."""
    others = sum(workload.footprint(each) for each in workload.inputs if each is not operand)
    room = workload.target.l2_bytes / 2
    return not operand.is_window and workload.footprint(operand) > room > others


def _in_memory_order(loops: Sequence[int], operand: AccessPattern) -> list[int]:
    """Those that don't move along the operand come first."""
    return sorted(loops, key=lambda loop: operand.order.index(loop) if loop in operand.loops else -1)


def _loops_to_share(
    workload: Workload, order: Sequence[int], steps: Sequence[int], threads: int
) -> list[int]:
    """The parallel loops, in the order in which they are cut into tasks."""
    if threads == 1:
        return []
    loops = [loop for loop in order if loop in workload.parallel]
    if workload.is_matmul_like:  # few tiles must be shared out evenly
        loops.sort(key=lambda loop: is_uneven(workload.sizes[loop], steps[loop], threads))
    return loops


def _streamed_blocks(workload: Workload, tile: RegisterTile, tasks: Sequence[int]) -> list[int]:
    """Where several tiles share the cache lines of a long reduction, they take a part of it in turn."""
    target, cache = workload.target, [0] * len(workload.sizes)
    if not workload.reduced or tile.lanes in workload.reduced:
        return cache
    loop = workload.longest_reduced_loop if workload.may_reorder else workload.reduced[0]
    extents = [task or size for task, size in zip(tasks, workload.sizes)]
    several_tiles = [other for other in workload.parallel if extents[other] > tile.sizes[other]]
    shared = [
        operand
        for operand in workload.inputs
        if loop in operand.loops
        and any(other not in operand.loops or other == operand.contiguous for other in several_tiles)
    ]
    if not shared and workload.is_matmul_like and tile.sizes[loop] == 1:
        # Its many accumulators then need no registers for the compensation of a long sum.
        shared = [operand for operand in workload.inputs if loop in operand.loops]
    if not shared:
        return cache
    step_bytes = sum(each.item_bytes * math.prod(extents[d] for d in each.loops - {loop}) for each in shared)
    # Rows that lie far apart are so many streams, of which the prefetchers follow only a few.
    is_spread = any(
        each.contiguous != loop and each.row_bytes > target.prefetcher.longest_stride_bytes for each in shared
    )
    fewest = _FEWEST_BLOCK_ROWS
    if workload.is_matmul_like and not is_spread:
        fitting = max(_STREAMED_BLOCK_IN_L1 * target.l1_bytes // step_bytes, _FEWEST_MATMUL_BLOCK_ROWS)
        fewest = min(target.memory.streamed_block_rows, fitting)
    rows = max(target.l1_bytes // 2 // step_bytes, fewest)
    rows = 2 ** (rows.bit_length() - 1)
    if rows * _FEWEST_BLOCKS <= workload.sizes[loop]:
        cache[loop] = round_up(rows, tile.sizes[loop])
    return cache
