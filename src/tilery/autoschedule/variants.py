"""Draws a plan or a tile near a given one, for the tuner to try."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from random import Random

from tilery.autoschedule.blocking import plan_kernel, round_up
from tilery.autoschedule.nest import Nest
from tilery.autoschedule.registers import Tile
from tilery.transforms.structured.kernel import Plan, obstacle

_SCALES = (1 / 8, 1 / 4, 1 / 2, 1 / 2, 2 / 3, 3 / 2, 2, 2, 4, 8)
_USUAL_RANK = 8  # of another register tile, in the cost model's order
_WORST_ESTIMATE = 4  # times that of the best tile


def another_plan(
    nest: Nest, threads: int, tiles: Callable[[], list[Tile]], plan: Plan, random: Random
) -> Plan:
    """Gives the same plan back in place of one that the op can't follow."""
    move = random.choice(list(_moves(nest, threads, tiles, plan)))
    changed = move(random)
    sizes = {name: _fitted(nest, getattr(changed, name), changed.registers) for name in ("threads", "cache")}
    merging = {} if sizes["threads"] else {"tasks": 0, "least_task": 0}
    changed = replace(changed, **sizes, **merging)  # type: ignore[arg-type]
    return plan if obstacle(nest.op, changed) else changed


def _moves(
    nest: Nest, threads: int, tiles: Callable[[], list[Tile]], plan: Plan
) -> Iterator[Callable[[Random], Plan]]:
    """Those that are more often worth trying come more than once."""
    long = [loop for loop in plan.order if nest.sizes[loop] > plan.registers[loop]]
    parallel = [loop for loop in long if loop in nest.parallel]
    # Blocks of an inner reduced loop would change the order of the sum.
    blockable = [loop for loop in long if nest.may_reorder or loop not in nest.reduced[1:]]
    swappable = [loops for loops in (parallel, nest.reduced * nest.may_reorder) if len(loops) > 1]
    packable = [
        s.position for s in nest.inputs if plan.lanes in s.loops and nest.reuse(s) > 1 and nest.reduced
    ]
    shared = plan.threads or (0,) * len(nest.sizes)

    def retile(random: Random) -> Plan:
        likely = [tile for tile in tiles() if tile.cycles <= _WORST_ESTIMATE * tiles()[0].cycles]
        tile = likely[int(random.expovariate(1 / _USUAL_RANK)) % len(likely)]
        if tile.lanes == plan.lanes and random.random() < 0.5:
            return replace(plan, registers=tile.sizes)
        return plan_kernel(nest, threads, tile)

    def resized(
        sizes: Sequence[int], loops: Sequence[int], whole: Sequence[int], random: Random
    ) -> tuple[int, ...]:
        loop = random.choice([*loops, *(loop for loop in loops if sizes[loop])])
        if sizes[loop] and random.random() < 0.2:
            return _with(sizes, loop, 0)
        size = sizes[loop] or whole[loop] // random.choice((2, 4, 16))
        return _with(sizes, loop, _scaled(size, plan.registers[loop], random))

    def share(random: Random) -> Plan:
        if plan.tasks and random.random() < 0.5:
            return replace(plan, tasks=_scaled(plan.tasks, threads, random))
        return replace(plan, threads=resized(shared, parallel, nest.sizes, random))

    def block(random: Random) -> Plan:
        tasks = [task or size for task, size in zip(shared, nest.sizes)]
        return replace(plan, cache=resized(plan.cache or (0,) * len(tasks), blockable, tasks, random))

    def reorder(random: Random) -> Plan:
        a, b = random.sample(random.choice(swappable), 2)
        return replace(plan, order=tuple({a: b, b: a}.get(loop, loop) for loop in plan.order))

    def repack(random: Random) -> Plan:
        return replace(plan, packed=tuple(sorted({*plan.packed} ^ {random.choice(packable)})))

    yield from [retile] * 3
    yield from [share] * 3 * bool(threads > 1 and parallel)
    yield from [block] * 2 * bool(blockable and len(nest.sizes) > 1)
    yield from [reorder] * bool(swappable)
    yield from [repack] * bool(packable)


def _scaled(size: int, step: int, random: Random) -> int:
    return round_up(max(round(size * random.choice(_SCALES)), 1), step)


def _with(sizes: Sequence[int], loop: int, size: int) -> tuple[int, ...]:
    return (*sizes[:loop], size, *sizes[loop + 1 :])


def _fitted(nest: Nest, sizes: Sequence[int], registers: Sequence[int]) -> tuple[int, ...]:
    """Multiples of the register tile, with 0 for any that would take the whole loop."""
    rounded = [round_up(min(size, 2**30), step) for size, step in zip(sizes, registers)]
    cut = tuple(
        size * (size < whole or not static)
        for size, whole, static in zip(rounded, nest.sizes, nest.is_static)
    )
    return cut if any(cut) else ()


def another_group_tile(
    root: Nest, proposed: Sequence[int], tile: Sequence[int], random: Random
) -> tuple[int, ...]:
    loop = random.choice([loop for loop, size in enumerate(proposed) if size])
    step = math.gcd(proposed[loop], 6 * root.width)  # the members' register tiles should still fit
    return _with(
        tile, loop, min(_scaled(tile[loop], random.choice((1, step, step)), random), root.sizes[loop])
    )
