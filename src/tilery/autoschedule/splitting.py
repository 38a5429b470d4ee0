"""Decides where a reduction is split across threads, because its parallel loops can't keep them busy."""

from __future__ import annotations

from tilery.autoschedule.blocking import LEAST_CYCLES_FOR_THREADS
from tilery.autoschedule.nest import Nest

_PARTS_PER_THREAD = 4


def can_split(nest: Nest, threads: int) -> bool:
    return threads > 1 and nest.may_reorder and nest.op.on_tensors


def split_factor(nest: Nest, threads: int) -> int:
    """1 to leave the op as it is."""
    if not can_split(nest, threads) or nest.cycles < 4 * LEAST_CYCLES_FOR_THREADS:
        return 1
    depth = nest.volume(nest.reduced)
    if nest.is_contraction:
        own = nest.own_loops
        batches = nest.volume(nest.parallel) // nest.volume(own)
        # Otherwise each thread would read the whole of one input.
        is_starved = batches < 2 * threads and depth >= 16 * max(nest.sizes[loop] for loop in own)
        is_starved &= nest.volume(own) <= 128 * 128
    else:
        largest, tasks = nest.largest_input, nest.volume(nest.parallel)
        if largest is not None and largest.contiguous in nest.parallel:
            tasks //= 1024  # threads should take whole pages of each row
        is_starved = tasks < 4 * threads and (tasks % threads != 0 or not tasks) and depth >= 64 * threads
    parts = _PARTS_PER_THREAD if nest.is_contraction else 2 * _PARTS_PER_THREAD
    return threads * parts if is_starved else 1
