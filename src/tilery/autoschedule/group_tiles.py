"""Chooses the tile of a group, in the loops of its root."""

from __future__ import annotations

import math
from collections.abc import Mapping

from tilery.analysis.loop_roles import batch_loops
from tilery.autoschedule.planning import plan_kernel
from tilery.autoschedule.registers import choose_tile
from tilery.autoschedule.sizes import dividing_tile, even_tile
from tilery.autoschedule.tasks import keeps_threads_busy, task_sizes
from tilery.autoschedule.workload import Workload

LoopMap = dict[int, int]  # for some parallel loops of a group's root, the loop of a member that runs along it

_FEWEST_ROWS = 32  # of a tile that packs another operand for itself
_RESULTS_IN_L2 = 4  # so many of a batch entry's largest result should fit, to leave room for the rest
_MOST_SHRINKING = 0.75  # what is left of a product's tile, at least, when it is made to divide its loop
_MINOR_SHARE = 20  # a member with less than one part in so many of the work doesn't shape the tile
_PAGES_OF_A_STREAMED_TILE = 1.5  # then the next tile arrives while this one is worked on
_REGISTER_TILES_PER_ROW = 16  # so that a member's innermost loop runs long enough to pay for its start


def group_tile(root: Workload, members: Mapping[Workload, LoopMap], threads: int) -> list[int]:
    if root.is_matmul_like:
        return _tile_of_batches(root, members)
    for member, loops in members.items():
        if member.is_matmul_like:
            return _tile_of_matmul(root, member, loops, threads)
    return _tile_of_rows(root, members, threads)


def _tile_of_batches(root: Workload, members: Mapping[Workload, LoopMap]) -> list[int]:
    """One batch entry, or only some of its rows if its intermediate results would overflow the cache."""
    batches = batch_loops(root.op)
    tile = [1 if loop in batches else 0 for loop in range(len(root.sizes))]
    largest = max(member.volume(member.parallel) * member.outputs[0].item_bytes for member in members)
    excess = largest / root.volume(batches) / (root.target.l2_bytes / _RESULTS_IN_L2)
    rows = [
        loop for loop in root.parallel if not tile[loop] and all(loop in each for each in members.values())
    ]
    if rows and excess > 1:
        size = root.sizes[rows[0]]
        tile[rows[0]] = dividing_tile(even_tile(size, int(size / excess), _FEWEST_ROWS), size, _FEWEST_ROWS)
    return tile


def _tile_of_matmul(root: Workload, matmul: Workload, loops: LoopMap, threads: int) -> list[int]:
    """The task that the product would have alone, made small enough for its result to stay in the cache."""
    plan = plan_kernel(matmul, max(threads, 2))  # a plan for one thread has no tasks
    tasks = plan.threads or [0] * len(matmul.sizes)
    tile = [tasks[loops[loop]] if loop in loops else 0 for loop in range(len(root.sizes))]
    extents = {loop: tile[loop] or root.sizes[loop] for loop in loops}
    excess = math.prod(extents.values()) * matmul.outputs[0].item_bytes / root.target.l2_bytes
    if excess > 1:
        tallest = max(extents, key=lambda loop: 0 if loops[loop] == plan.lanes else extents[loop])
        height = extents[tallest]
        tile[tallest] = even_tile(height, int(height / excess), plan.registers[loops[tallest]])
    for loop, own in loops.items():
        if root.is_static[loop]:
            step = plan.registers[own] if own == plan.lanes else 1
            dividing = dividing_tile(tile[loop], root.sizes[loop], step)
            if dividing >= _MOST_SHRINKING * tile[loop]:
                tile[loop] = dividing
    return tile


def _tile_of_rows(root: Workload, members: Mapping[Workload, LoopMap], threads: int) -> list[int]:
    """So few rows that the largest operand's part half fills the L1 cache, or is nearly all prefetched."""
    costs = {member: _cycles_at_the_roots_sizes(member, loops, root) for member, loops in members.items()}
    cycles = sum(costs.values())
    steps = [1] * len(root.sizes)
    for member, loops in members.items():
        for loop, own in loops.items():
            if costs[member] > cycles / _MINOR_SHARE and _streams_along(member, own):
                steps[loop] = _REGISTER_TILES_PER_ROW * choose_tile(member).sizes[own]
            elif member.is_contraction and keeps_threads_busy(
                root.sizes[loop] // member.vector_width, threads
            ):
                steps[loop] = max(steps[loop], member.vector_width)
    # A matrix-vector product reads its matrix once, so that needn't stay in the cache.
    kept = ((each, each.outputs if each.is_contraction else each.operands) for each in members)
    footprint = max(member.footprint(operand) for member, operands in kept for operand in operands)
    target = root.target
    has_known_rows = all(each.is_static[loop] for each in members for loop in each.reduced)
    is_streamed = has_known_rows and footprint > threads * target.l2_bytes
    part = _PAGES_OF_A_STREAMED_TILE * target.prefetcher.page_bytes if is_streamed else target.l1_bytes / 2
    longest = cycles * part / footprint
    shared = sorted(members[root], key=root.outputs[0].order.index)
    tile = task_sizes(root, shared, steps, cycles, threads, longest)
    return [
        dividing_tile(size, root.sizes[loop], steps[loop]) if root.is_static[loop] else size
        for loop, size in enumerate(tile)
    ]


def _cycles_at_the_roots_sizes(member: Workload, loops: LoopMap, root: Workload) -> float:
    """Each op guesses its dynamic sizes by itself, and the less it does for a row, the more rows."""
    guessed = ((loop, own) for loop, own in loops.items() if not member.is_static[own])
    return member.cycles * math.prod(root.sizes[loop] / member.sizes[own] for loop, own in guessed)


def _streams_along(member: Workload, loop: int) -> bool:
    """Whether the loop runs along the rows of an input that gives each iteration an element of its own."""
    return any(each.contiguous == loop and len(each.loops) == len(member.sizes) for each in member.inputs)
