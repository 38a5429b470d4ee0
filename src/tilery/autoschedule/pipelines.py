"""Finds products of many rows and small weights, which take a few rows at a time with the ops around them.

A group has just one product, in the tiles that it would have had alone. Here the rows go through several
products, or on into reductions, and what lies between never leaves the cache.
"""

from __future__ import annotations

from collections.abc import Mapping

from tilery.autoschedule.groups import MOST_MEMBERS, Group, Members, common_loops, producers_of
from tilery.autoschedule.sizes import dividing_tile
from tilery.autoschedule.tasks import TASKS_PER_THREAD
from tilery.autoschedule.workload import Workload
from tilery.ir import Operation

_ROW_STEP = 48  # a multiple of the heights of most register tiles
_FEWEST_ROWS = 48  # in a tile, which packs the weights again unless they are constant
_MOST_ROWS = 384
_WEIGHTS_IN_L2, _RESULTS_IN_L2 = 2, 4  # so many times as much should fit
_LEAST_SAVING = 2  # times the threads' second caches: what would otherwise be stored between the ops


def find_pipelines(workloads: Mapping[Operation, Workload], threads: int) -> list[Group]:
    """`workloads` are the ops that may join one, in program order."""
    groups, free = [], dict(workloads)
    if not any(each.is_matmul_like and _has_small_weights(each) for each in free.values()):
        return []
    for op, root in reversed(list(workloads.items())):
        rows = next((loop for loop in root.outputs[0].order if root.sizes[loop] > 1), None)
        if op not in free or rows is None or not root.is_static[rows]:
            continue
        members = _members(root, rows, free)
        if size := _tile_size({free[each]: loops[rows] for each, loops in members.items()}, threads):
            tile = [size if loop == rows else 0 for loop in range(len(root.sizes))]
            groups.append(Group(root.op, list(members)[1:], tile))
            for member in members:
                del free[member]
    return groups


def _has_small_weights(product: Workload) -> bool:
    return min(map(product.footprint, product.inputs)) <= product.target.l2_bytes / _WEIGHTS_IN_L2


def _weight_bytes(member: Workload, rows: int) -> int:
    """What each tile reads again."""
    return sum(member.footprint(each) for each in member.inputs if rows not in each.loops)


def _takes_whole_rows(member: Workload, rows: int) -> bool:
    along = [each for each in member.operands if rows in each.loops]
    is_plain = not any(each.is_window for each in member.operands)
    is_batched = member.is_matmul_like and len(along) == len(member.operands)
    return is_plain and not is_batched and all(each.order[0] == rows for each in along)


def _members(root: Workload, rows: int, free: Mapping[Operation, Workload]) -> Members:
    members: Members = {root.op: {rows: rows}}
    room = root.target.l2_bytes // _WEIGHTS_IN_L2 - _weight_bytes(root, rows)
    if room < 0 or not _takes_whole_rows(root, rows):
        return members
    for producer in producers_of(root, free, members):
        loops = common_loops(producer, members, {rows})
        if not loops or len(members) >= MOST_MEMBERS or not _takes_whole_rows(producer, loops[rows]):
            continue
        if (weights := _weight_bytes(producer, loops[rows])) <= room:
            members[producer.op], room = loops, room - weights
    return members


def _tile_size(members: Mapping[Workload, int], threads: int) -> int:
    """Of the rows, whose loop is given for each member. 0 if a pipeline wouldn't pay."""
    root = next(iter(members))
    rows, cache = root.sizes[members[root]], root.target.l2_bytes
    by_op = {each.op: each for each in members}
    reducing = [each for each in members if each.reduced]
    if len(reducing) < 2 or not any(each.is_matmul_like for each in reducing):
        return 0
    sources = {value.op: None for each in reducing for value in each.op.inputs}
    between = [each.footprint(each.outputs[0]) for op, each in by_op.items() if op in sources]
    if sum(between) < _LEAST_SAVING * threads * cache:
        return 0
    fitting = rows * cache // _RESULTS_IN_L2 // max(between)
    size = min(fitting, rows // (threads * TASKS_PER_THREAD), _MOST_ROWS) // _ROW_STEP * _ROW_STEP
    if size < _FEWEST_ROWS:
        return 0
    dividing = dividing_tile(size, rows, 1)
    return dividing if 2 * dividing >= size else size
