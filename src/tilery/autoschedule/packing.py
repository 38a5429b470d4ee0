"""Decides which inputs are copied into panels, and the sizes of the blocks that are packed at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilery.autoschedule.registers import RegisterTile
from tilery.autoschedule.sizes import ceil_div, even_tile, round_up
from tilery.autoschedule.tile_costs import is_converted_first, must_pack
from tilery.autoschedule.workload import AccessPattern, Workload

_LONGEST_CLOSE_ROW = 4  # cache lines; shorter rows lie about as close as a panel's would
_DEEPEST_PANEL = 8192  # bytes of a row that a packed block spans along the reduction
_DEPTH_OF_TWO_PACKED_BLOCKS = 128  # terms, so that both can be wide
_FEW_SWEEPS = 2  # of a panel, which then should still be in the first cache
_DEPTH_STEP, _LEAST_STEPPED_DEPTH = 16, 64  # a deep block is a round number of rows
_COPYING_SWEEP = 2  # the cost of reading the other input's rows into strips, over that of just reading them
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
    if is_converted_first(workload, operand, lanes):
        return None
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
    fetching = memory.prepacked_rows if _is_prepacked(workload, packed[0], lanes) else memory.packing_rows
    sweeping = memory.sweeping_columns * (_COPYING_SWEEP if _copies_swept_rows(workload, lanes) else 1)
    if is_transposed := any(is_swept_across_rows(workload, each, lanes) for each in workload.inputs):
        sweeping = memory.packing_rows
    holdup = _HOLDUP if threads > 1 else 0

    def finish_time(shape: tuple[int, int]) -> float:
        width, height = shape
        work = width * (height * rows_per_step + fetching) + sweeping * height * rows_per_step
        count = batch_count * ceil_div(sizes[lanes], width) * ceil_div(sizes[tallest], height)
        return work * (ceil_div(count, threads) + holdup)

    def parts(loop: int, fewest: int, choices: int) -> list[int]:
        counts = range(fewest, fewest + choices)
        return sorted({round_up(ceil_div(sizes[loop], count), tile.sizes[loop]) for count in counts})

    widest = _widest_block(workload, tile, packed, depth)
    widths = parts(lanes, ceil_div(sizes[lanes], widest), _WIDTHS_PER_THREAD * threads)
    widths = [width for width in widths if width <= widest] or [widest]
    room = workload.target.l2_bytes // 2 // (depth * workload.outputs[0].item_bytes)
    fewest = ceil_div(sizes[tallest], max(room, 1)) if is_transposed else 1  # then its block is packed too
    heights = parts(tallest, fewest, _HEIGHTS_PER_THREAD * threads)
    tasks[lanes], tasks[tallest] = min(((w, h) for w in widths for h in heights), key=finish_time)
    for loop in (*batches, lanes, tallest):
        if workload.is_static[loop] and tasks[loop] >= sizes[loop]:
            tasks[loop] = 0
    return tasks, cache


def _is_prepacked(workload: Workload, operand: AccessPattern, lanes: int) -> bool:
    return operand.is_constant and not is_converted_first(workload, operand, lanes)


def _packed_bytes(workload: Workload, operand: AccessPattern, lanes: int) -> int:
    """Of one element in a panel."""
    if operand.conversion and is_converted_first(workload, operand, lanes):
        return operand.conversion.item_bytes
    return operand.item_bytes


def _blocks_of_the_reduction(
    workload: Workload, tile: RegisterTile, operand: AccessPattern, order: Sequence[int]
) -> tuple[list[int], int]:
    """The cache block's sizes, and how many terms of the reduction it holds."""
    sizes = workload.sizes
    reduced = [loop for loop in order if loop in workload.reduced]
    loop = max(reduced, key=sizes.__getitem__) if workload.may_reorder else reduced[0]
    cache, depth = [0] * len(sizes), workload.volume(reduced)
    rows = max(_deepest_block(workload, tile, operand) * sizes[loop] // depth, 1)
    if rows >= sizes[loop] and workload.is_static[loop]:
        return cache, depth
    step = math.lcm(tile.sizes[loop], _DEPTH_STEP if rows >= _LEAST_STEPPED_DEPTH else 1)
    cache[loop] = even_tile(sizes[loop], rows, step)
    return cache, depth // sizes[loop] * cache[loop]


def _deepest_block(workload: Workload, tile: RegisterTile, operand: AccessPattern) -> int:
    """In terms of the reduction."""
    if any(is_swept_across_rows(workload, each, tile.lanes) for each in workload.inputs):
        return _DEPTH_OF_TWO_PACKED_BLOCKS
    deepest = _DEEPEST_PANEL // _packed_bytes(workload, operand, tile.lanes)
    tiles = workload.volume(workload.parallel) / math.prod(tile.sizes[loop] for loop in workload.parallel)
    batches = workload.volume(workload.parallel) // workload.volume(workload.row_and_column_loops)
    if (
        tiles / batches <= _FEW_SWEEPS
        and not operand.is_constant
        and workload.volume(workload.reduced) > deepest
    ):
        return workload.target.memory.streamed_block_rows
    return deepest


def is_swept_across_rows(workload: Workload, operand: AccessPattern, lanes: int) -> bool:
    """As the left input is in `a.T @ b`."""
    is_broadcast = lanes not in operand.loops and not operand.loops.isdisjoint(workload.reduced)
    has_long_rows = operand.row_bytes > _LONGEST_CLOSE_ROW * workload.target.cache_line_bytes
    return is_broadcast and has_long_rows and operand.order[-1] in workload.parallel and not operand.is_window


def _copies_swept_rows(workload: Workload, lanes: int) -> bool:
    """Then it does so again for each block."""
    return any(
        is_converted_first(workload, operand, lanes) or is_swept_across_rows(workload, operand, lanes)
        for operand in workload.inputs
        if lanes not in operand.loops
    )


def _widest_block(workload: Workload, tile: RegisterTile, packed: Sequence[AccessPattern], depth: int) -> int:
    """Along the lanes: as many panels as fill their share of the L2 cache."""
    target, panel_width = workload.target, tile.sizes[tile.lanes]
    panel_bytes = depth * _packed_bytes(workload, packed[0], tile.lanes) * panel_width
    room = int(target.l2_bytes * target.memory.panel_share)
    swept_bytes = sum(workload.footprint(operand) for operand in workload.inputs if operand not in packed)
    if (
        swept_bytes <= target.l2_bytes / 2
        and all(workload.is_static)
        and not _copies_swept_rows(workload, tile.lanes)
    ):
        # The other input stays in that cache, so the panels may as well fit the first level.
        room = min(room, target.l1_bytes)
    return max(room // panel_bytes, 1) * panel_width
