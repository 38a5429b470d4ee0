"""Finds the ops that are best computed tile by tile together, while their data is in the cache."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from tilery.autoschedule.blocking import LEAST_CYCLES_FOR_THREADS, even_tile, plan_kernel, task_sizes
from tilery.autoschedule.nest import Nest
from tilery.autoschedule.registers import choose_tile
from tilery.dialects import linalg, tensor
from tilery.ir import Operation
from tilery.transforms.tiling.fusion import program_order

Loops = dict[int, int]  # for some parallel loops of a group's root, the loop of a member that runs along it


class Group(NamedTuple):
    root: linalg.StructuredOp
    producers: list[Operation]
    tile: list[int]


def find_groups(nests: Mapping[Operation, Nest], threads: int) -> list[Group]:
    """`nests` are the ops that may join one, in program order."""
    groups, taken = [], set()
    for op, nest in reversed(nests.items()):
        if op not in taken and not nest.is_contraction:
            members = _members(
                nest, {other: each for other, each in nests.items() if other not in taken}, threads
            )
            if any(not isinstance(member, linalg.Fill) for member in list(members)[1:]):
                taken.update(members)
                tile = _tile(nest, {nests[member]: loops for member, loops in members.items()}, threads)
                groups += [Group(nest.op, list(members)[1:], tile)] * any(tile)
    return groups


def _members(root: Nest, free: Mapping[Operation, Nest], threads: int) -> dict[Operation, Loops]:
    """A producer joins if nothing else uses it, and no tile would compute what another does."""
    members: dict[Operation, Loops] = {root.op: {loop: loop for loop in root.parallel}}
    shared, contraction = set(root.parallel), None
    waiting = {value.op for value in root.op.operands if value.op in free}
    while waiting:
        op = max(waiting, key=program_order)  # type: ignore[arg-type]
        waiting.remove(op)
        nest = free[op]  # type: ignore[index]
        loops = _loops_in(nest, members, shared)
        if loops is None or nest.op.parent is not root.op.parent:
            continue
        anchor = nest if nest.is_contraction else contraction
        if anchor is not None and not isinstance(op, linalg.Fill):
            feeds_contraction = contraction is not None and contraction.op in nest.op.results[0].users
            along = loops if anchor is nest else members[anchor.op]
            is_whole = {along[loop] for loop in loops} >= {d for d in anchor.parallel if anchor.sizes[d] > 1}
            if feeds_contraction or not is_whole or (contraction is not None and anchor is nest):
                continue
        elif len(loops) < len(shared) and not _can_share_out(root, nest, loops, threads):
            continue
        members[nest.op], shared, contraction = loops, set(loops), anchor
        waiting |= {value.op for value in nest.op.operands if value.op in free}
    return {op: {loop: own for loop, own in loops.items() if loop in shared} for op, loops in members.items()}


def _loops_in(producer: Nest, members: Mapping[Operation, Loops], shared: set[int]) -> Loops | None:
    """The root's loops on which all the uses of the producer agree."""
    agreed: Loops | None = None
    for result, written in zip(producer.op.results, producer.op.init_maps):
        for user, position in result.uses:
            if isinstance(user, tensor.Dim):
                continue
            if user not in members or not isinstance(user, linalg.StructuredOp):
                return None
            pairs = zip(user.indexing_maps[position].results, written.results)
            own = {read.value: write.value for read, write in pairs if read.is_dim and write.is_dim}
            found = {
                loop: own[along] for loop, along in members[user].items() if along in own and loop in shared
            }
            agreed = found if agreed is None else {k: v for k, v in agreed.items() if found.get(k) == v}
    return agreed or None


def _can_share_out(root: Nest, producer: Nest, loops: Loops, threads: int) -> bool:
    """Whether tiles along just these loops are many enough, and don't cut across rows."""
    count = root.volume(loops)
    cuts_rows = any(
        stream.contiguous in loops.values() for stream in producer.inputs if len(stream.loops) > len(loops)
    )
    return not cuts_rows and (count >= 4 * threads or count % threads == 0)


def _tile(root: Nest, members: Mapping[Nest, Loops], threads: int) -> list[int]:
    cycles = sum(nest.cycles for nest in members)
    if cycles < LEAST_CYCLES_FOR_THREADS:
        return []
    target = root.target
    for nest, loops in members.items():
        if nest.is_contraction:
            plan = plan_kernel(nest, max(threads, 2))
            tasks = plan.threads or [0] * len(nest.sizes)
            tile = [tasks[loops[loop]] if loop in loops else 0 for loop in range(len(root.sizes))]
            # The intermediate results of a tile should stay in the second-level cache.
            extents = {loop: tile[loop] or root.sizes[loop] for loop in loops}
            tallest = max(extents, key=lambda loop: extents[loop] * (loops[loop] != plan.lanes))
            excess = math.prod(extents.values()) * nest.outputs[0].item_bytes / target.l2_bytes
            if excess > 1:
                tile[tallest] = even_tile(
                    extents[tallest], int(extents[tallest] / excess), plan.registers[loops[tallest]]
                )
            return tile
    shared = sorted(members[root], key=root.outputs[0].order.index)
    steps = [1] * len(root.sizes)
    for nest, loops in members.items():
        for loop, own in loops.items():
            if nest.cycles > cycles / 20 and any(
                s.contiguous == own and nest.reuse(s) == 1 and len(s.loops) == len(nest.sizes)
                for s in nest.inputs
            ):
                steps[loop] = 16 * choose_tile(nest).sizes[own]
    footprint = max(
        nest.volume(s.loops) * s.item_bytes for nest in members for s in (*nest.inputs, *nest.outputs)
    )
    tile = task_sizes(root, shared, steps, cycles, threads, cycles * target.l1_bytes / 2 / footprint)
    return [
        _dividing(size, root.sizes[loop], steps[loop]) if root.is_static[loop] else size
        for loop, size in enumerate(tile)
    ]


def _dividing(tile: int, size: int, step: int) -> int:
    """A somewhat smaller tile that divides the size, if there is one: then the tiles' shapes are static."""
    return next((each for each in range(tile, tile // 4, -step) if size % each == 0), tile)
