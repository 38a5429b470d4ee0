"""Finds the ops that are best computed tile by tile together, while their data is in the cache."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from tilery.analysis.graph_roles import batch_loops
from tilery.autoschedule.blocking import LEAST_CYCLES_FOR_THREADS, even_tile, plan_kernel, task_sizes
from tilery.autoschedule.nest import Nest
from tilery.autoschedule.registers import choose_tile
from tilery.dialects import linalg, tensor
from tilery.ir import Operation, program_order

Loops = dict[int, int]  # for some parallel loops of a group's root, the loop of a member that runs along it

_FEWEST_ROWS = 32  # of a tile that packs another operand for itself
_MOST_MEMBERS = 24  # more save little memory traffic, and make one huge function for LLVM


class Group(NamedTuple):
    root: linalg.StructuredOp
    producers: list[Operation]
    tile: list[int]


def find_groups(nests: Mapping[Operation, Nest], threads: int) -> list[Group]:
    """`nests` are the ops that may join one, in program order."""
    groups, free = [], dict(nests)
    for op, nest in reversed(list(nests.items())):
        if op not in free:
            continue
        members = (
            _batch_members(nest, free, threads) if nest.is_contraction else _members(nest, free, threads)
        )
        if any(not isinstance(member, linalg.Fill) for member in list(members)[1:]):
            taken = {free.pop(member): loops for member, loops in members.items()}
            tile = (_batch_tile if nest.is_contraction else _tile)(nest, taken, threads)
            groups += [Group(nest.op, list(members)[1:], tile)] * any(tile)
    return groups


def _producers(root: Nest, free: Mapping[Operation, Nest], members: Collection[Operation]) -> Iterator[Nest]:
    """Those of the members, the latest first. The caller adds to the members the ones that it accepts."""
    waiting, seen = [root.op], {root.op}
    while waiting:
        op = max(waiting, key=program_order)
        waiting.remove(op)
        if op is not root.op and op.parent is root.op.parent:
            yield free[op]
        for producer in (free[v.op].op for v in op.operands if op in members and v.op and v.op in free):
            waiting += [producer] * (producer not in seen)
            seen.add(producer)


def _batch_members(root: Nest, free: Mapping[Operation, Nest], threads: int) -> dict[Operation, Loops]:
    """Batched products and the work between them, such as attention, are independent for each batch entry."""
    batches = batch_loops(root.op)
    count = root.volume(batches)
    if not batches or (count < 4 * threads and count % threads):
        return {}
    members: dict[Operation, Loops] = {root.op: {loop: loop for loop in root.parallel}}
    for nest in _producers(root, free, members):
        loops = _loops_in(nest, members, set(root.parallel))
        if loops is not None and set(batches) <= loops.keys():
            members[nest.op] = loops
    return members if sum(free[op].is_contraction for op in members) > 1 else {}


def _batch_tile(root: Nest, members: Mapping[Nest, Loops], threads: int) -> list[int]:
    """One batch entry, or only some of its rows if its intermediate results would overflow the cache."""
    if sum(nest.cycles for nest in members) < LEAST_CYCLES_FOR_THREADS:
        return []
    batches = batch_loops(root.op)
    tile = [int(loop in batches) for loop in range(len(root.sizes))]
    largest = max(nest.volume(nest.parallel) * nest.outputs[0].item_bytes for nest in members)
    excess = largest / root.volume(batches) / (root.target.l2_bytes / 4)
    rows = [
        loop for loop in root.parallel if not tile[loop] and all(loop in each for each in members.values())
    ]
    if rows and excess > 1:
        size, step = root.sizes[rows[0]], _FEWEST_ROWS
        tile[rows[0]] = _dividing(even_tile(size, int(size / excess), step), size, step)
    return tile


def _members(root: Nest, free: Mapping[Operation, Nest], threads: int) -> dict[Operation, Loops]:
    """A producer joins if nothing else uses it, and no tile would compute what another does."""
    members: dict[Operation, Loops] = {root.op: {loop: loop for loop in root.parallel}}
    shared, contraction = set(root.parallel), None
    for nest in _producers(root, free, members):
        if len(members) >= _MOST_MEMBERS:
            break
        op, loops = nest.op, _loops_in(nest, members, shared)
        if loops is None:
            continue
        anchor = nest if nest.is_contraction else contraction
        if anchor is not None and not isinstance(op, linalg.Fill):
            feeds_contraction = contraction is not None and any(v.op is op for v in contraction.op.inputs)
            along = loops if anchor is nest else members[anchor.op]
            is_whole = {along[loop] for loop in loops} >= {d for d in anchor.parallel if anchor.sizes[d] > 1}
            if feeds_contraction or not is_whole or (contraction is not None and anchor is nest):
                continue
        elif len(loops) < len(shared) and not _can_share_out(root, nest, loops, threads):
            continue
        members[nest.op], shared, contraction = loops, set(loops), anchor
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
            for loop, own in loops.items():
                step = plan.registers[own] if own == plan.lanes else 1
                even = _dividing(tile[loop], root.sizes[loop], step) if root.is_static[loop] else 0
                tile[loop] = even if even >= 0.75 * tile[loop] else tile[loop]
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
