"""Schedules linalg.pack and linalg.unpack: a few inner tiles at a time go through the registers."""

from __future__ import annotations

import math

from tilery.autoschedule.script import Script
from tilery.autoschedule.sizes import ceil_div
from tilery.autoschedule.tasks import too_little_work
from tilery.autoschedule.workload import UNKNOWN_SIZE
from tilery.dialects import linalg
from tilery.ir import DYNAMIC, Operation
from tilery.ir.remarks import Missed, remark
from tilery.target.processor import Target

_LARGEST_TILE = 4096  # elements; a step is unrolled, so a larger one is too much code
_UNTILED_ROW = 32  # elements that a step takes of a last dimension that isn't tiled
_TASKS_PER_THREAD = 4  # the steps are all alike, so few are enough
_FEWEST_MERGED_STEPS = 4  # in a task; short of that, each step is a task


def schedule_relayout(script: Script, op: linalg.Relayout, target: Target, threads: int) -> None:
    """Raises a Refusal that says why, if the op can't go through the registers."""
    sizes = [UNKNOWN_SIZE if size == DYNAMIC else size for size in op.unpacked.type.shape]
    if not sizes or not all(sizes):
        raise op.refusal("it has no dimensions, or no elements")
    inner = _inner_tile(op)
    counts = [1] * len(sizes)  # of inner tiles in a step
    if len(sizes) - 1 not in op.tile_of_dim:
        counts[-1] = min(sizes[-1], _UNTILED_ROW)
    extents = [count * tile for count, tile in zip(counts, inner)]
    # A pack's loops run over the tiles, and an unpack's over the elements.
    if isinstance(op, linalg.Pack):
        order = list(op.outer_order)
        steps = [counts[d] for d in order]
    else:
        order = list(range(len(sizes)))
        steps = extents

    tiled: Operation = op
    inside = steps
    cycles = math.prod(sizes) * op.source.type.bits / target.memory.relayout_bits_per_cycle
    if threads > 1 and cycles > target.least_parallel_cycles:
        trips = [ceil_div(sizes[d], extents[d]) for d in order]
        tasks = _task_sizes(steps, trips, threads, is_static=op.unpacked.type.is_static)
        tiled = script.tile(op, tasks, on_threads=True)
        inside = [0 if task == step else step for task, step in zip(tasks, steps)]
    elif threads > 1:
        remark(op, Missed.THREADS, too_little_work(cycles, target))
    if any(inside):
        tiled = script.tile(tiled, inside, on_threads=False)
    script.vectorize(tiled, steps)


def _inner_tile(op: linalg.Relayout) -> list[int]:
    """Its size along each unpacked dimension."""
    tiles = [op.tile_of_dim.get(d, 1) for d in range(op.unpacked.type.rank)]
    static = [tile for tile in tiles if isinstance(tile, int) and tile > 0]
    if len(static) < len(tiles):
        raise op.refusal("its inner tiles' sizes are known only at run time")
    if math.prod(static) > _LARGEST_TILE:
        raise op.refusal(f"its inner tiles have more than {_LARGEST_TILE} elements")
    return static


def _task_sizes(steps: list[int], trips: list[int], threads: int, *, is_static: bool) -> list[int]:
    """Cuts the outer loops until there are enough tasks."""
    wanted, sizes = _TASKS_PER_THREAD * threads, []
    for step, count in zip(steps, trips):
        if wanted == 1:
            sizes.append(0)
        elif is_static and count > _FEWEST_MERGED_STEPS * wanted:
            sizes.append(step * (count // wanted))
        else:
            sizes.append(step)
        wanted = ceil_div(wanted, count)
    return sizes
