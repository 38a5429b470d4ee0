"""Cuts parallel loops into tasks, the tiles that the threads take one at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilery.autoschedule.registers import RegisterTile
from tilery.autoschedule.sizes import ceil_div, round_up
from tilery.autoschedule.workload import Workload
from tilery.target.processor import Target

TASKS_PER_THREAD = 8  # so that a thread that is held up delays the others little
_FEWEST_UNEVEN_TASKS_PER_THREAD = 4  # with fewer, one left over keeps the other threads waiting too long
_MOST_IMBALANCE = 1.12  # the busiest thread's work, over its share
_LEAST_LINES_PER_TASK = 4  # cache lines of each row, so that threads share none and prefetching works
_LEAST_FURTHER_CUTS = 2  # for fewer, it isn't worth cutting another loop


def too_little_work(cycles: float, target: Target) -> str:
    """The reason for leaving it to one thread."""
    return f"about {cycles:,.0f} cycles of work, and threads pay from {target.least_parallel_cycles:,.0f}"


def keeps_threads_busy(tasks: int, threads: int) -> bool:
    """Whether so many equal tasks can be shared out evenly enough."""
    return tasks >= _FEWEST_UNEVEN_TASKS_PER_THREAD * threads or (tasks > 0 and tasks % threads == 0)


def is_uneven(size: int, step: int, threads: int) -> bool:
    """Whether the busiest thread would have much more than its share of the loop."""
    busiest = min(round_up(ceil_div(size, threads), step), size)
    return busiest * threads > _MOST_IMBALANCE * size


def smallest_task(workload: Workload, tile: RegisterTile) -> list[int]:
    """The register tile, made several cache lines long where it runs along rows."""
    sizes = list(tile.sizes)
    if workload.is_matmul_like:
        return sizes
    streamed = workload.inputs if workload.reduced else workload.operands
    for operand in streamed:
        loop = operand.contiguous
        if loop is not None and loop in workload.parallel:
            least = _LEAST_LINES_PER_TASK * workload.target.cache_line_bytes // operand.item_bytes
            sizes[loop] = round_up(max(least, sizes[loop]), tile.sizes[loop])
    return sizes


def task_sizes(
    workload: Workload,
    loops: Sequence[int],
    steps: Sequence[int],
    cycles: float,
    threads: int,
    longest: float = math.inf,
) -> list[int]:
    """Cuts the outer of `loops` until there are enough tasks, and none takes more than `longest` cycles."""
    worthwhile = min(threads * TASKS_PER_THREAD, cycles / workload.target.least_parallel_cycles)
    wanted = max(worthwhile, threads, cycles / longest)
    sizes = [0] * len(workload.sizes)
    if wanted <= 1:
        return sizes
    for loop in loops:
        size, step = workload.sizes[loop], steps[loop]
        if size <= step and workload.is_static[loop]:
            continue
        count = math.ceil(wanted) if any(sizes) else round_up(math.ceil(wanted), threads)
        sizes[loop] = round_up(ceil_div(size, count), step)
        wanted /= ceil_div(size, sizes[loop])
        if sizes[loop] > step or wanted <= _LEAST_FURTHER_CUTS:
            break
    return sizes
