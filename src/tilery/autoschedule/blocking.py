"""Chooses what goes around the register tile: the order of loops, cache blocks, packing and threads."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilery.autoschedule.nest import Nest, Stream
from tilery.autoschedule.registers import Tile, must_pack, ranked_tiles
from tilery.transforms.structured.kernel import Plan

LEAST_CYCLES_FOR_THREADS = 8000  # a few times what a fork and a join take
_TASKS_PER_THREAD = 8  # so that a thread that is held up delays the others little
_LONGEST_PANEL = 8192  # bytes of a row that a packed block spans along the reduction
_SHORTEST_STREAM = 16384  # bytes


def round_up(size: int, step: int) -> int:
    return -(-size // step) * step


def even_tile(size: int, most: int, step: int) -> int:
    """A multiple of `step`, near `most`, that cuts the size into nearly equal parts."""
    return round_up(-(-size // -(-size // max(most, step))), step)


def plan_kernel(nest: Nest, threads: int, tile: Tile | None = None) -> Plan:
    threads = threads if nest.cycles >= LEAST_CYCLES_FOR_THREADS else 1
    tile = tile or _best_tile(nest, threads)
    packed = [stream for stream in nest.inputs if _should_pack(nest, stream, tile)]
    order = _loop_order(nest, tile, packed)
    merging = {}
    if packed and nest.volume(_swept_loops(nest, packed)) > 1:
        tasks, cache = _packed_blocks(nest, tile, packed, order, threads)
    else:
        parallel, steps = [loop for loop in order if loop in nest.parallel], _least_task(nest, tile)
        if nest.is_contraction:  # few tiles must be shared out evenly
            parallel.sort(key=lambda loop: _is_uneven(nest.sizes[loop], steps[loop], threads))
        tasks = task_sizes(nest, parallel, steps, nest.cycles, threads) if threads > 1 else [0] * len(order)
        cache = [0] * len(order) if packed else _streamed_blocks(nest, tile, tasks)
        if any(tasks) and not all(nest.is_static):  # only run time knows how much work there is to share
            first = next(loop for loop in parallel if tasks[loop])
            tasks[first] = steps[first]
            least = nest.volume(order) * LEAST_CYCLES_FOR_THREADS / 2 / nest.cycles
            merging = {"tasks": threads * _TASKS_PER_THREAD, "least_task": math.ceil(least)}
    if threads == 1:
        cache, tasks = [inner or outer for inner, outer in zip(cache, tasks)], []
    shared, blocked = (tuple(sizes) if any(sizes) else () for sizes in (tasks, cache))
    positions = tuple(stream.position for stream in packed)
    return Plan(tuple(order), tile.sizes, tile.lanes, shared, blocked, positions, **merging)


def _best_tile(nest: Nest, threads: int) -> Tile:
    best, *others = ranked_tiles(nest)
    row = _row_to_pair(nest, threads)
    if row is None or best.sizes[row] > 1:
        return best
    return next((tile for tile in others if tile.sizes[row] == 2 and tile.lanes == best.lanes), best)


def _row_to_pair(nest: Nest, threads: int) -> int | None:
    """A core reads two long rows at once faster than one, since its prefetchers follow each by itself."""
    stream = nest.largest_input
    if not nest.reduced or nest.is_contraction or stream is None or not stream.order:
        return None
    row, size = stream.order[0], nest.volume(stream.loops) * stream.item_bytes
    is_alone = sum(other.loops == stream.loops for other in nest.inputs) == 1
    is_long = size > threads * nest.target.l2_bytes and size // nest.sizes[row] >= _SHORTEST_STREAM
    if not is_alone or not is_long or row in nest.reduced or nest.sizes[row] < 4 * threads:
        return None
    return row


def _should_pack(nest: Nest, stream: Stream, tile: Tile) -> bool:
    if must_pack(nest, stream, tile.lanes):
        return True
    if not nest.reduced or tile.lanes not in stream.loops or tile.lanes in nest.reduced:
        return False
    if stream.is_constant or not nest.is_contraction:
        return stream.is_constant and not stream.loops.isdisjoint(nest.reduced)
    passes = nest.reuse(stream) / math.prod(
        tile.sizes[loop] for loop in nest.parallel if loop not in stream.loops
    )
    row_bytes = stream.row_length * stream.item_bytes
    span = row_bytes * nest.volume(nest.reduced)
    is_spread = row_bytes > 4 * nest.target.cache_line and span > nest.target.l1_bytes / 2
    return passes > 1 and is_spread and not stream.is_window


def _loop_order(nest: Nest, tile: Tile, packed: Sequence[Stream]) -> list[int]:
    """Follows the largest operand through memory."""
    streams = sorted((*nest.outputs, *nest.inputs), key=lambda stream: -nest.volume(stream.loops))
    lead = nest.outputs[0] if nest.is_contraction or not nest.reduced else streams[0]
    if not nest.reduced:  # a transposition reads in sequence, and writes whole cache lines
        lead = next(
            (s for s in nest.inputs if s.loops == lead.loops and s.contiguous != lead.contiguous), lead
        )
    parallel = sorted(nest.parallel, key=lambda loop: lead.order.index(loop) if loop in lead.loops else -1)
    if packed:  # each panel in turn meets the same few rows of the other input
        parallel.sort(key=lambda loop: 2 if loop == tile.lanes else int(loop not in packed[0].loops))
    reduced = list(nest.reduced)
    if nest.may_reorder:
        lead = next((stream for stream in streams if stream in nest.inputs and stream not in packed), lead)
        reduced.sort(key=lambda loop: lead.order.index(loop) if loop in lead.loops else -1)
    return parallel + reduced


def _is_uneven(size: int, step: int, threads: int) -> bool:
    """Whether the busiest thread would have much more than its share."""
    return min(round_up(-(-size // threads), step), size) * threads > 1.12 * size


def _least_task(nest: Nest, tile: Tile) -> list[int]:
    """Along rows a task takes several cache lines, so that threads don't share any and prefetching works."""
    steps = list(tile.sizes)
    for stream in (*nest.inputs, *nest.outputs) if not nest.is_contraction else ():
        if stream.contiguous in nest.parallel and stream.contiguous is not None:
            least = (
                (1 if stream in nest.outputs and nest.reduced else 4)
                * nest.target.cache_line
                // stream.item_bytes
            )
            if stream in nest.inputs or not nest.reduced:
                steps[stream.contiguous] = round_up(
                    max(least, steps[stream.contiguous]), tile.sizes[stream.contiguous]
                )
    return steps


def task_sizes(
    nest: Nest,
    loops: Sequence[int],
    steps: Sequence[int],
    cycles: float,
    threads: int,
    longest: float = math.inf,
) -> list[int]:
    """Cuts the outer of `loops` until there are enough tasks, and each is short enough."""
    wanted = max(
        min(threads * _TASKS_PER_THREAD, cycles / LEAST_CYCLES_FOR_THREADS), threads, cycles / longest
    )
    sizes = [0] * len(nest.sizes)
    for loop in loops:
        size, step = nest.sizes[loop], steps[loop]
        if wanted > 1 and (size > step or not nest.is_static[loop]):
            count = round_up(math.ceil(wanted), threads) if not any(sizes) else math.ceil(wanted)
            sizes[loop] = round_up(-(-size // count), step)
            wanted /= -(-size // sizes[loop])
            wanted = wanted if sizes[loop] == step and wanted > 2 else 1
    return sizes


def _streamed_blocks(nest: Nest, tile: Tile, tasks: Sequence[int]) -> list[int]:
    """Where several tiles share the cache lines of a long reduction, they take a part of it in turn."""
    cache = [0] * len(nest.sizes)
    if not nest.reduced:
        return cache
    loop = max(nest.reduced, key=nest.sizes.__getitem__) if nest.may_reorder else nest.reduced[0]
    extents = [task or size for task, size in zip(tasks, nest.sizes)]

    def is_shared(stream: Stream) -> bool:
        revisits = (
            other for other in nest.parallel if other not in stream.loops or other == stream.contiguous
        )
        return loop in stream.loops and any(extents[other] > tile.sizes[other] for other in revisits)

    shared = list(filter(is_shared, nest.inputs))
    step_bytes = sum(s.item_bytes * math.prod(extents[d] for d in s.loops if d != loop) for s in shared)
    if shared and tile.lanes not in nest.reduced:
        # Rows that lie far apart are so many streams, of which the prefetchers follow only a few.
        is_spread = any(s.contiguous != loop and s.row_length * s.item_bytes > 1024 for s in shared)
        rows = max(nest.target.l1_bytes // 2 // step_bytes, 8 if is_spread or not nest.is_contraction else 64)
        rows = 1 << rows.bit_length() - 1
        cache[loop] = round_up(rows, tile.sizes[loop]) if rows * 8 <= nest.sizes[loop] else 0
    return cache


def _swept_loops(nest: Nest, packed: Sequence[Stream]) -> list[int]:
    """The loops along which the same panels are used again."""
    return [loop for loop in nest.parallel if not any(loop in stream.loops for stream in packed)]


def _packed_blocks(
    nest: Nest, tile: Tile, packed: Sequence[Stream], order: Sequence[int], threads: int
) -> tuple[list[int], list[int]]:
    """A task takes panels that half fill the second-level cache, and sweeps the other input past them."""
    lanes, stream, count = tile.lanes, packed[0], len(nest.sizes)
    tasks, cache = [0] * count, [0] * count
    reduced = [loop for loop in order if loop in nest.reduced]
    first, depth = (
        max(reduced, key=nest.sizes.__getitem__) if nest.may_reorder else reduced[0],
        nest.volume(reduced),
    )
    rows = max(_LONGEST_PANEL // stream.item_bytes * nest.sizes[first] // depth, 1)
    if rows < nest.sizes[first] or not nest.is_static[first]:
        cache[first] = even_tile(
            nest.sizes[first], rows, math.lcm(tile.sizes[first], 16 if rows >= 64 else 1)
        )
        depth = depth // nest.sizes[first] * cache[first]
    batches = [loop for loop in nest.parallel if loop != lanes and any(loop in each.loops for each in packed)]
    for loop in batches:
        tasks[loop] = tile.sizes[loop]
    others = _swept_loops(nest, packed)
    swept = max(others, key=lambda loop: nest.sizes[loop] // tile.sizes[loop])
    across = nest.volume(others) / nest.sizes[swept]
    packing = 6 if stream.is_constant else 16  # what fetching a block costs, in rows
    panels = max(nest.target.l2_bytes // 2 // (depth * stream.item_bytes) // tile.sizes[lanes], 1)
    swept_bytes = sum(nest.volume(s.loops) * s.item_bytes for s in nest.inputs if s not in packed)
    if swept_bytes <= nest.target.l2_bytes // 2 and all(nest.is_static):
        # The other input stays in that cache, so the panels may as well fit the first level.
        panels = min(panels, max(nest.target.l1_bytes // (depth * stream.item_bytes * tile.sizes[lanes]), 1))
    widest = panels * tile.sizes[lanes]
    batch = math.prod(-(-nest.sizes[loop] // tasks[loop]) for loop in batches)

    def finish_time(sizes: tuple[int, int]) -> float:
        columns, height = sizes
        work = columns * (height * across + packing) + 4 * height * across
        number = batch * -(-nest.sizes[lanes] // columns) * -(-nest.sizes[swept] // height)
        # The second term favours short tasks, which matter when a thread is held up.
        return work * (-(-number // threads) + 0.25 * (threads > 1))

    least = -(-nest.sizes[lanes] // widest)
    widths = {
        round_up(-(-nest.sizes[lanes] // n), tile.sizes[lanes]) for n in range(least, least + 4 * threads)
    }
    heights = {round_up(-(-nest.sizes[swept] // n), tile.sizes[swept]) for n in range(1, 2 * threads + 1)}
    widths = {width for width in widths if width <= widest} or {widest}
    tasks[lanes], tasks[swept] = min(
        ((w, h) for w in sorted(widths) for h in sorted(heights)), key=finish_time
    )
    for loop in (*batches, lanes, swept):
        if nest.is_static[loop] and tasks[loop] >= nest.sizes[loop]:
            tasks[loop] = 0
    return tasks, cache
