"""Decides what a product asks for ahead of its use, and which inputs it copies a few rows at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilery.autoschedule.packing import is_swept_across_rows
from tilery.autoschedule.tile_costs import is_converted_first
from tilery.autoschedule.workload import AccessPattern, Workload
from tilery.transforms.structured.kernel import Plan

_LEAST_PREFETCHED_REUSE = 5
_MOST_PREFETCHED_REUSE = 256  # with more reads of each element, waiting for the first hardly counts
_SHORT_DYNAMIC_LOOP = 64  # a prefetch costs a long loop little, and its lack costs a short one much
_WEIGHTS_DISTANCE = 4  # times that of an activation, which was written just before
_LEAST_DEPTH_TO_GUESS = 64  # terms; a shorter tile prefetches only an output that no second cache can hold
_FEWEST_RIVAL_ROWS = 8  # first caches have 8 or 12 lines in a set
_FEWEST_STRIP_TILES = 2  # that read a strip of scattered rows


def prefetched_inputs(workload: Workload, plan: Plan) -> list[int]:
    """The input that costs a task the most traffic from beyond the second cache, or all that stream past."""
    if not workload.is_contraction:
        return []
    extents = [
        extent if is_static else min(extent, _SHORT_DYNAMIC_LOOP)
        for extent, is_static in zip(_task_extents(workload, plan), workload.is_static)
    ]
    streamed = [
        operand
        for operand in workload.inputs
        if _is_far_away(workload, operand)
        and keeps_the_core_busy(workload, operand)
        and _lies_in_runs(workload, plan, operand)
    ]

    def reuse(operand: AccessPattern) -> int:
        return math.prod(extents[loop] for loop in workload.parallel if loop not in operand.loops)

    weights = [each for each in streamed if all(workload.is_static[loop] for loop in each.loops)]
    if weights and not all(workload.is_static):  # only a few rows may come to read them
        return [weights[0].position]
    streamed = [operand for operand in streamed if reuse(operand) <= _MOST_PREFETCHED_REUSE]
    if not plan.packed and _is_in_blocks(workload, plan):
        return [operand.position for operand in streamed]
    chosen = min(
        streamed, key=lambda each: reuse(each) / (_WEIGHTS_DISTANCE if each.is_constant else 1), default=None
    )
    return [chosen.position] if chosen else []


def keeps_the_core_busy(workload: Workload, operand: AccessPattern) -> bool:
    """With less arithmetic on each element, the processor runs far enough ahead by itself."""
    return operand.conversion is not None or workload.reuse(operand) >= _LEAST_PREFETCHED_REUSE


def prefetches_output(workload: Workload, plan: Plan) -> bool:
    """Otherwise a tile's stores would wait for their cache lines, with nothing else to do."""
    if not workload.is_matmul_like or workload.outputs[0].contiguous != plan.lanes:
        return False
    is_short = workload.volume(workload.reduced) < _LEAST_DEPTH_TO_GUESS
    least = workload.target.l2_bytes * (2 if is_short else 0.5)
    return not _is_in_blocks(workload, plan) and workload.footprint(workload.outputs[0]) > least


def _is_in_blocks(workload: Workload, plan: Plan) -> bool:
    return bool(plan.cache) and any(plan.cache[loop] for loop in workload.reduced)


def _task_extents(workload: Workload, plan: Plan) -> list[int]:
    tasks = plan.threads or [0] * len(workload.sizes)
    return [task or size for task, size in zip(tasks, workload.sizes)]


def _is_far_away(workload: Workload, operand: AccessPattern) -> bool:
    """Between two uses of a weight come all the other weights of its network."""
    target = workload.target
    if operand.is_constant:
        return workload.footprint(operand) > target.l1_bytes / 2
    return workload.footprint(operand) > target.l2_bytes / 2


def _lies_in_runs(workload: Workload, plan: Plan, operand: AccessPattern) -> bool:
    """Whether what a tile reads of it is one run of memory, with the next tile's run after it."""
    reduced = [loop for loop in operand.order if loop in workload.reduced]
    if operand.is_window or not reduced:
        return False
    is_in_blocks = _is_in_blocks(workload, plan)
    if operand.is_constant and operand.position in plan.packed and operand.position not in plan.converted:
        return plan.lanes in operand.loops and not is_in_blocks
    along = operand.contiguous
    if along is None or operand.row_length != workload.sizes[along]:
        return False
    if along in reduced:
        outer, inner = operand.order[: -len(reduced)], operand.order[-len(reduced) :]
        rows = [plan.registers[loop] for loop in outer]
        run = math.prod(rows) * workload.volume(reduced) * operand.item_bytes
        is_one_run = list(inner) == reduced and math.prod(rows[:-1]) == 1 and not is_in_blocks
        return is_one_run and run <= workload.target.l2_bytes * workload.target.memory.panel_share
    is_cut = any(sizes and sizes[along] for sizes in (plan.threads, plan.cache))
    return not is_cut and operand.position not in plan.packed and operand.order[-2:-1] == (reduced[-1],)


def inputs_in_strips(workload: Workload, plan: Plan) -> list[int]:
    """Of the inputs whose elements a tile broadcasts."""
    if not workload.is_matmul_like or plan.lanes in workload.reduced:
        return []
    return [
        operand.position
        for operand in workload.inputs
        if plan.lanes not in operand.loops
        and not operand.is_window
        and not operand.loops.isdisjoint(workload.reduced)
        and (
            is_converted_first(workload, operand, plan.lanes)
            or _is_scattered(workload, plan, operand)
            or _evicts_itself(workload, plan, operand)
        )
    ]


def _evicts_itself(workload: Workload, plan: Plan, operand: AccessPattern) -> bool:
    """Whether the rows of a tile that streams through memory would fill one set of the first cache."""
    if workload.reuse(operand) > _FEWEST_STRIP_TILES * plan.registers[plan.lanes] or not _is_in_blocks(
        workload, plan
    ):
        return False
    way = workload.target.l1_way_bytes
    rivals = math.prod(
        plan.registers[loop]
        for loop, stride in zip(operand.order, operand.strides)
        if stride * operand.item_bytes % way == 0
    )
    return rivals >= _FEWEST_RIVAL_ROWS


def _is_scattered(workload: Workload, plan: Plan, operand: AccessPattern) -> bool:
    """Whether each step would read another cache line of it, which the first cache couldn't keep."""
    if not is_swept_across_rows(workload, operand, plan.lanes):
        return False
    blocks: Sequence[int] = plan.cache or [0] * len(workload.sizes)
    depth = math.prod(blocks[loop] or workload.sizes[loop] for loop in workload.reduced)
    tiles = _task_extents(workload, plan)[plan.lanes] // plan.registers[plan.lanes]
    is_reused = tiles >= _FEWEST_STRIP_TILES or (bool(plan.packed) and _is_in_blocks(workload, plan))
    return operand.row_bytes * depth > workload.target.l1_bytes and is_reused
