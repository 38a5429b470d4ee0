"""Schedules linalg.pack and linalg.unpack: a few inner tiles at a time go through the registers."""

from __future__ import annotations

import math

from tilery.autoschedule.blocking import LEAST_CYCLES_FOR_THREADS
from tilery.autoschedule.nest import UNKNOWN_SIZE
from tilery.autoschedule.script import Script
from tilery.dialects import linalg
from tilery.ir import DYNAMIC, Operation

_LARGEST_TILE = 4096  # elements
_SHORTEST_ROW = 32
_TASKS_PER_THREAD = 4


def schedule_relayout(script: Script, op: linalg.Relayout, threads: int) -> None:
    tiles = op.tile_of_dim
    sizes = [UNKNOWN_SIZE if size == DYNAMIC else size for size in op.unpacked.type.shape]
    inner = [tile if isinstance(tile := tiles.get(d, 1), int) else 0 for d in range(len(sizes))]
    if not sizes or not all(sizes) or not 0 < math.prod(inner) <= _LARGEST_TILE:
        return
    counts = [1] * len(sizes)  # of inner tiles in a step
    if len(sizes) - 1 not in tiles:
        counts[-1] = min(sizes[-1], _SHORTEST_ROW)
    is_pack = isinstance(op, linalg.Pack)
    order = list(op.outer_order) if is_pack else list(range(len(sizes)))
    steps = [counts[d] * (1 if is_pack else inner[d]) for d in order]
    tiled: Operation = op
    if threads > 1 and math.prod(sizes) * op.source.type.bits / 100 > LEAST_CYCLES_FOR_THREADS:
        wanted, shared = _TASKS_PER_THREAD * threads, []
        for d, step in zip(order, steps):
            count = -(-sizes[d] // (counts[d] * inner[d]))
            merged = count // wanted if op.unpacked.type.is_static and count > 4 * wanted else 1
            shared.append(step * merged if wanted > 1 else 0)
            wanted = -(-wanted // count)
        tiled = script.tile(op, shared, on_threads=True)
        inside = [0 if cut == step else step for cut, step in zip(shared, steps)]
    else:
        inside = steps
    if any(inside):
        tiled = script.tile(tiled, inside, on_threads=False)
    script.vectorize(tiled, steps)
