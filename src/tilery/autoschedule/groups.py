"""Finds the ops that are best computed tile by tile together, while their data is in the cache."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from tilery.analysis.loop_roles import batch_loops
from tilery.autoschedule.group_tiles import LoopMap, group_tile
from tilery.autoschedule.tasks import keeps_threads_busy
from tilery.autoschedule.wide_rows import wide_matrix
from tilery.autoschedule.workload import Workload
from tilery.dialects import linalg, tensor
from tilery.ir import Operation, program_order
from tilery.ir.remarks import Missed, remark

MOST_MEMBERS = 24  # more save little memory traffic, and make one huge function for LLVM
_CUTS_ROWS = "the tiles would cut across the rows that it reads"

Members = dict[Operation, LoopMap]  # the root comes first


class Group(NamedTuple):
    root: linalg.StructuredOp
    producers: list[Operation]
    tile: list[int]


def find_groups(workloads: Mapping[Operation, Workload], threads: int) -> list[Group]:
    """`workloads` are the ops that may join one, in program order."""
    groups, ungrouped = [], dict(workloads)
    for op, root in reversed(list(workloads.items())):
        if op not in ungrouped:
            continue
        find_members = _batch_members if root.is_matmul_like else _members
        members = find_members(root, ungrouped, threads)
        producers = list(members)[1:]
        if all(isinstance(producer, linalg.Fill) for producer in producers):
            continue
        taken = {ungrouped.pop(member): loops for member, loops in members.items()}
        if sum(member.cycles for member in taken) < root.target.least_parallel_cycles:
            remark(op, Missed.GROUP, "it and its producers are too little work to cut into tiles")
        elif any(tile := group_tile(root, taken, threads)):
            groups.append(Group(root.op, producers, tile))
        else:
            remark(op, Missed.GROUP, "it and its producers would make just one tile")
    return groups


def producers_of(
    root: Workload, ungrouped: Mapping[Operation, Workload], members: Collection[Operation]
) -> Iterator[Workload]:
    """Those of the members, the latest first. The caller adds to the members the ones that it accepts."""
    waiting: list[Operation] = [root.op]
    seen = set(waiting)
    while waiting:
        op = max(waiting, key=program_order)
        waiting.remove(op)
        if op is not root.op and op.parent is root.op.parent:
            yield ungrouped[op]
        if op not in members:
            continue
        for value in op.operands:
            if value.op is not None and value.op in ungrouped and value.op not in seen:
                waiting.append(value.op)
                seen.add(value.op)


def _leave_out(root: Workload, producer: Workload, reason: str) -> None:
    if not isinstance(producer.op, linalg.Fill):  # which its user takes over in any case
        remark(root.op, Missed.GROUP, reason, producer.op)


def _batch_members(root: Workload, ungrouped: Mapping[Operation, Workload], threads: int) -> Members:
    """Batched products and the work between them, such as attention, are independent for each batch entry."""
    members: Members = {root.op: {loop: loop for loop in root.parallel}}

    def alone(reason: str) -> Members:
        for producer in producers_of(root, ungrouped, [root.op]):
            _leave_out(root, producer, reason)
        return {}

    batches = batch_loops(root.op)
    if not batches:
        return alone("several of the product's tiles read each element")
    if not keeps_threads_busy(root.volume(batches), threads):
        return alone("the batches can't be shared evenly between the threads")
    left_out = []
    for producer in producers_of(root, ungrouped, members):
        loops = common_loops(producer, members, set(root.parallel))
        if set(batches) <= loops.keys():
            members[producer.op] = loops
        else:
            left_out.append(producer)
    if sum(ungrouped[op].is_matmul_like for op in members) < 2:
        return alone("no other batched product can join it")
    for producer in left_out:
        _leave_out(root, producer, _why_unaligned(producer, members))
    return members


def _members(root: Workload, ungrouped: Mapping[Operation, Workload], threads: int) -> Members:
    """A producer joins if nothing else uses it, and no tile would compute what another does."""
    members: Members = {root.op: {loop: loop for loop in root.parallel}}
    shared = set(root.parallel)  # the root's loops that all members run along
    matmul: Workload | None = None
    for producer in producers_of(root, ungrouped, members):
        loops = common_loops(producer, members, shared)
        if len(members) >= MOST_MEMBERS:
            reason: str | None = f"a group has at most {MOST_MEMBERS} ops"
        elif not loops:
            reason = _why_unaligned(producer, members)
        elif wide_matrix(producer):
            reason = _CUTS_ROWS
        elif producer.is_matmul_like and matmul is not None:
            reason = "the group has a product already"
        elif producer.is_matmul_like:
            reason = _why_matmul_suffers(producer, loops, producer, loops)
        elif matmul is not None and not isinstance(producer.op, linalg.Fill):
            reason = _why_matmul_suffers(matmul, members[matmul.op], producer, loops)
        elif len(loops) < len(shared) or _would_idle_threads(root, producer, loops, threads):
            reason = _why_too_few_loops(root, producer, loops, threads)
        else:
            reason = None
        if reason:
            _leave_out(root, producer, reason)
            continue
        members[producer.op], shared = loops, set(loops)
        if producer.is_matmul_like:
            matmul = producer
    return {op: {loop: own for loop, own in loops.items() if loop in shared} for op, loops in members.items()}


def _users(producer: Workload) -> Iterator[Operation]:
    return (user for each in producer.op.results for user in each.users if not isinstance(user, tensor.Dim))


def common_loops(producer: Workload, members: Members, shared: set[int]) -> LoopMap:
    """The root's loops on which all the uses of the producer agree: none, if one is outside the group."""
    agreed: LoopMap | None = None
    for result, written in zip(producer.op.results, producer.op.init_maps):
        for user, position in result.uses:
            if isinstance(user, tensor.Dim):
                continue
            if user not in members or not isinstance(user, linalg.StructuredOp):
                return {}
            pairs = zip(user.indexing_maps[position].results, written.results)
            own = {read.value: write.value for read, write in pairs if read.is_dim and write.is_dim}
            found = {
                loop: own[along] for loop, along in members[user].items() if along in own and loop in shared
            }
            if agreed is not None:
                found = {loop: along for loop, along in agreed.items() if found.get(loop) == along}
            agreed = found
    return agreed or {}


def _why_unaligned(producer: Workload, members: Members) -> str:
    if any(user not in members for user in _users(producer)):
        return "its result is also used outside the group"
    return "each tile would have to compute the same part of it"


def _why_matmul_suffers(
    matmul: Workload, matmul_loops: LoopMap, producer: Workload, loops: LoopMap
) -> str | None:
    """A product must keep the tiles that it would have had alone. The producer may be the product itself."""
    if any(value.op is producer.op for value in matmul.op.inputs):
        return "several of the product's tiles read each element"
    tiled = {matmul_loops[loop] for loop in loops}
    if any(matmul.sizes[loop] > 1 and loop not in tiled for loop in matmul.parallel):
        return "the product couldn't be tiled along all its parallel loops"
    return None


def _would_idle_threads(root: Workload, producer: Workload, loops: LoopMap, threads: int) -> bool:
    """Whether the producer alone could use threads that the group would leave without a tile."""
    return producer.is_worth_threads and root.volume(loops) < min(threads, producer.volume(producer.parallel))


def _why_too_few_loops(root: Workload, producer: Workload, loops: LoopMap, threads: int) -> str | None:
    """With the producer, the group's tiles could be cut only along these loops."""
    if any(each.contiguous in loops.values() and len(each.loops) > len(loops) for each in producer.inputs):
        return _CUTS_ROWS
    if not producer.reduced and root.outputs[0].contiguous in loops:
        return "the tiles would cut across the rows of the result"
    if not keeps_threads_busy(root.volume(loops), threads):
        return "too few tiles would be left for the threads"
    return None
