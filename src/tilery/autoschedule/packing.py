"""Decides which inputs are copied into panels, and the sizes of the blocks that are packed at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilery.autoschedule.registers import RegisterTile
from tilery.autoschedule.sizes import ceil_div, even_tile, round_up
from tilery.autoschedule.tile_costs import must_pack
from tilery.autoschedule.workload import AccessPattern, Workload

_LONGEST_CLOSE_ROW = 4  # cache lines; shorter rows lie about as close as a panel's would
_DEEPEST_PANEL = 8192  # bytes of a row that a packed block spans along the reduction
_DEPTH_STEP, _LEAST_STEPPED_DEPTH = 16, 64  # a deep block is a round number of rows
_HOLDUP = 0.25  # of a task, for which a thread is taken to be late; this favours short tasks
_WIDTHS_PER_THREAD, _HEIGHTS_PER_THREAD = 4, 2  # how many shapes of a task are compared


def why_not_packed(workload: Workload, operand: AccessPattern, lanes: int, tile: Sequence[int]) -> str | None:
    """None for an input that should be packed, with a register tile of these sizes."""
    target = workload.target
    if must_pack(workload, operand, lanes):
        return None
    if not workload.reduced:
        return "it is read once"
    if lanes not in operand.loops:
        return "it isn't read along the lanes"
    if lanes in workload.reduced:
        return "the lanes run along the reduction"
    if operand.is_constant:
        return "the reduction doesn't move along it" if operand.loops.isdisjoint(workload.reduced) else None
    reuse_in_tile = math.prod(tile[loop] for loop in workload.parallel if loop not in operand.loops)
    if not workload.is_matmul_like or workload.reuse(operand) <= reuse_in_tile:
        return "it is read once"
    if operand.is_window:
        return "its windows overlap, so panels would repeat elements"
    if operand.row_bytes <= _LONGEST_CLOSE_ROW * target.cache_line_bytes:
        return "its rows lie close together already"
    if operand.row_bytes * workload.volume(workload.reduced) <= target.l1_bytes / 2:
        return "it fits the L1 cache as it is"
    return None


def swept_loops(workload: Workload, packed: Sequence[AccessPattern]) -> list[int]:
    """The loops along which the same panels are used again."""
    return [loop for loop in workload.parallel if not any(loop in operand.loops for operand in packed)]


def packed_blocks(
    workload: Workload,
    tile: RegisterTile,
    packed: Sequence[AccessPattern],
    order: Sequence[int],
    threads: int,
) -> tuple[list[int], list[int]]:
    """The sizes of a task and of a cache block. A task takes panels, and sweeps the other input past them."""
    sizes, lanes = workload.sizes, tile.lanes
    cache, depth = _blocks_of_the_reduction(workload, tile, packed[0], order)
    tasks = [0] * len(sizes)
    swept = swept_loops(workload, packed)
    batches = [loop for loop in workload.parallel if loop != lanes and loop not in swept]
    for loop in batches:
        tasks[loop] = tile.sizes[loop]
    batch_count = math.prod(ceil_div(sizes[loop], tasks[loop]) for loop in batches)
    tallest = max(swept, key=lambda loop: sizes[loop] // tile.sizes[loop])
    rows_per_step = workload.volume(swept) / sizes[tallest]
    memory = workload.target.memory
    fetching = memory.prepacked_rows if packed[0].is_constant else memory.packing_rows
    holdup = _HOLDUP if threads > 1 else 0

    def finish_time(shape: tuple[int, int]) -> float:
        width, height = shape
        work = width * (height * rows_per_step + fetching) + memory.sweeping_columns * height * rows_per_step
        count = batch_count * ceil_div(sizes[lanes], width) * ceil_div(sizes[tallest], height)
        return work * (ceil_div(count, threads) + holdup)

    def parts(loop: int, fewest: int, choices: int) -> list[int]:
        counts = range(fewest, fewest + choices)
        return sorted({round_up(ceil_div(sizes[loop], count), tile.sizes[loop]) for count in counts})

    widest = _widest_block(workload, tile, packed, depth)
    widths = parts(lanes, ceil_div(sizes[lanes], widest), _WIDTHS_PER_THREAD * threads)
    widths = [width for width in widths if width <= widest] or [widest]
    heights = parts(tallest, 1, _HEIGHTS_PER_THREAD * threads)
    tasks[lanes], tasks[tallest] = min(((w, h) for w in widths for h in heights), key=finish_time)
    for loop in (*batches, lanes, tallest):
        if workload.is_static[loop] and tasks[loop] >= sizes[loop]:
            tasks[loop] = 0
    return tasks, cache


def _blocks_of_the_reduction(
    workload: Workload, tile: RegisterTile, operand: AccessPattern, order: Sequence[int]
) -> tuple[list[int], int]:
    """The cache block's sizes, and how many terms of the reduction it holds."""
    sizes = workload.sizes
    reduced = [loop for loop in order if loop in workload.reduced]
    loop = max(reduced, key=sizes.__getitem__) if workload.may_reorder else reduced[0]
    cache, depth = [0] * len(sizes), workload.volume(reduced)
    rows = max(_DEEPEST_PANEL // operand.item_bytes * sizes[loop] // depth, 1)
    if rows >= sizes[loop] and workload.is_static[loop]:
        return cache, depth
    step = math.lcm(tile.sizes[loop], _DEPTH_STEP if rows >= _LEAST_STEPPED_DEPTH else 1)
    cache[loop] = even_tile(sizes[loop], rows, step)
    return cache, depth // sizes[loop] * cache[loop]


def _widest_block(workload: Workload, tile: RegisterTile, packed: Sequence[AccessPattern], depth: int) -> int:
    """Along the lanes: as many panels as half fill the L2 cache."""
    target, panel_width = workload.target, tile.sizes[tile.lanes]
    panel_bytes = depth * packed[0].item_bytes * panel_width
    room = target.l2_bytes // 2
    swept_bytes = sum(workload.footprint(operand) for operand in workload.inputs if operand not in packed)
    if swept_bytes <= room and all(workload.is_static):
        # The other input stays in that cache, so the panels may as well fit the first level.
        room = min(room, target.l1_bytes)
    return max(room // panel_bytes, 1) * panel_width
