"""Draws a plan or a tile near a given one, for the tuner to try."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from random import Random

from tilery.autoschedule.planning import plan_kernel
from tilery.autoschedule.registers import RegisterTile
from tilery.autoschedule.sizes import round_up
from tilery.autoschedule.workload import Workload
from tilery.transforms.structured.kernel import Plan, obstacle

_SCALES = (1 / 8, 1 / 4, 1 / 2, 1 / 2, 2 / 3, 3 / 2, 2, 2, 4, 8)
_USUAL_RANK = 8  # of another register tile, in the cost model's order
_WORST_ESTIMATE = 4  # times that of the best tile
_FIRST_CUTS = (2, 4, 16)  # into how many parts a loop that was whole is cut
_CHANCE_OF_WHOLE_LOOP = 0.2
_CHANCE_OF_SMALL_MOVE = 0.5  # that changes one field of the plan, where there is also a larger one
_LARGEST_SIZE = 2**30  # a plan's sizes must stay below 2**31 when they are rounded up
_USUAL_TILE_ROWS = 6  # of a product's register tile


def another_plan(
    workload: Workload, threads: int, tiles: Callable[[], list[RegisterTile]], plan: Plan, random: Random
) -> Plan:
    """Gives the same plan back in place of one that the op can't follow."""
    move = random.choice(list(_moves(workload, threads, tiles, plan)))
    changed = move(random)
    changed = replace(
        changed,
        threads=_fitted(workload, changed.threads, changed.registers),
        cache=_fitted(workload, changed.cache, changed.registers),
    )
    if not changed.threads:
        changed = replace(changed, tasks=0, least_task=0)
    return plan if obstacle(workload.op, changed) else changed


def _moves(
    workload: Workload, threads: int, tiles: Callable[[], list[RegisterTile]], plan: Plan
) -> Iterator[Callable[[Random], Plan]]:
    """Those that are more often worth trying come more than once."""
    long = [loop for loop in plan.order if workload.sizes[loop] > plan.registers[loop]]
    parallel = [loop for loop in long if loop in workload.parallel]
    # Blocks of an inner reduced loop would change the order of the sum.
    blockable = [loop for loop in long if workload.may_reorder or loop not in workload.reduced[1:]]
    reorderable = [parallel, workload.reduced] if workload.may_reorder else [parallel]
    swappable = [loops for loops in reorderable if len(loops) > 1]
    packable = [
        operand.position
        for operand in workload.inputs
        if plan.lanes in operand.loops and workload.reuse(operand) > 1 and workload.reduced
    ]
    shared = plan.threads or (0,) * len(workload.sizes)

    def retile(random: Random) -> Plan:
        likely = [tile for tile in tiles() if tile.cycles <= _WORST_ESTIMATE * tiles()[0].cycles]
        tile = likely[int(random.expovariate(1 / _USUAL_RANK)) % len(likely)]
        if tile.lanes == plan.lanes and random.random() < _CHANCE_OF_SMALL_MOVE:
            return replace(plan, registers=tile.sizes)
        return plan_kernel(workload, threads, tile)

    def resized(
        sizes: Sequence[int], loops: Sequence[int], whole: Sequence[int], random: Random
    ) -> tuple[int, ...]:
        loop = random.choice([*loops, *(loop for loop in loops if sizes[loop])])
        if sizes[loop] and random.random() < _CHANCE_OF_WHOLE_LOOP:
            return _with(sizes, loop, 0)
        size = sizes[loop] or whole[loop] // random.choice(_FIRST_CUTS)
        return _with(sizes, loop, _scaled(size, plan.registers[loop], random))

    def share(random: Random) -> Plan:
        if plan.tasks and random.random() < _CHANCE_OF_SMALL_MOVE:
            return replace(plan, tasks=_scaled(plan.tasks, threads, random))
        return replace(plan, threads=resized(shared, parallel, workload.sizes, random))

    def block(random: Random) -> Plan:
        tasks = [task or size for task, size in zip(shared, workload.sizes)]
        return replace(plan, cache=resized(plan.cache or (0,) * len(tasks), blockable, tasks, random))

    def reorder(random: Random) -> Plan:
        a, b = random.sample(random.choice(swappable), 2)
        return replace(plan, order=tuple({a: b, b: a}.get(loop, loop) for loop in plan.order))

    def repack(random: Random) -> Plan:
        packed = tuple(sorted({*plan.packed} ^ {random.choice(packable)}))
        return replace(plan, packed=packed, converted=tuple(i for i in plan.converted if i in packed))

    def prefetch(random: Random) -> Plan:
        operand = random.choice([each for each in workload.operands if each.loops])
        if operand in workload.outputs:
            return replace(plan, prefetch_output=not plan.prefetch_output)
        return replace(plan, prefetched=tuple(sorted({*plan.prefetched} ^ {operand.position})))

    yield from (retile, retile, retile)
    if threads > 1 and parallel:
        yield from (share, share, share)
    if blockable and len(workload.sizes) > 1:
        yield from (block, block)
    if swappable:
        yield reorder
    if packable:
        yield repack
    if workload.is_contraction:
        yield prefetch


def _scaled(size: int, step: int, random: Random) -> int:
    return round_up(max(round(size * random.choice(_SCALES)), 1), step)


def _with(sizes: Sequence[int], loop: int, size: int) -> tuple[int, ...]:
    return (*sizes[:loop], size, *sizes[loop + 1 :])


def _fitted(workload: Workload, sizes: Sequence[int], registers: Sequence[int]) -> tuple[int, ...]:
    """Multiples of the register tile, with 0 for any that would take the whole loop."""
    rounded = [round_up(min(size, _LARGEST_SIZE), step) for size, step in zip(sizes, registers)]
    cut = tuple(
        0 if static and size >= whole else size
        for size, whole, static in zip(rounded, workload.sizes, workload.is_static)
    )
    return cut if any(cut) else ()


def another_group_tile(
    root: Workload, proposed: Sequence[int], tile: Sequence[int], random: Random
) -> tuple[int, ...]:
    loop = random.choice([loop for loop, size in enumerate(proposed) if size])
    # The members' register tiles should still fit.
    step = math.gcd(proposed[loop], _USUAL_TILE_ROWS * root.vector_width)
    size = _scaled(tile[loop], random.choice((1, step, step)), random)
    return _with(tile, loop, min(size, root.sizes[loop]))
