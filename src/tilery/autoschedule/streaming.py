"""Decides which operands of elementwise ops and plain reductions are asked for a page before their use.

The processor's own prefetchers stop at the end of each page, and idle while a group works in the cache.
"""

from __future__ import annotations

import math
from dataclasses import replace

from tilery.autoschedule.workload import UNKNOWN_SIZE, AccessPattern, Workload
from tilery.dialects import linalg, scf, tensor
from tilery.ir import DYNAMIC, Value
from tilery.transforms.structured.kernel import Plan

_MOST_LINES = 32  # that one step asks for


def with_streams(workload: Workload, plan: Plan, threads: int) -> Plan:
    """`threads` are all those whose caches could hold an operand, also for an op inside their loop."""
    target = workload.target
    if workload.is_matmul_like or plan.packed or plan.prefetched or not workload.op.on_tensors:
        return plan
    streamed = [
        each
        for each in workload.operands
        if _is_one_run(workload, plan, each)
        and _whole_bytes(workload, each) > threads * target.l2_bytes
        and not _is_read_earlier(workload.op, workload.op.operands[each.position])
    ]
    step_bytes = [math.prod(plan.registers) * each.item_bytes for each in streamed]
    line = target.cache_line_bytes
    if not streamed or min(step_bytes) < line or sum(step_bytes) > _MOST_LINES * line:
        return plan
    ahead = max(_distance(workload, plan, each) for each in streamed)
    return replace(plan, streamed=tuple(each.position for each in streamed), ahead=ahead)


def _is_one_run(workload: Workload, plan: Plan, operand: AccessPattern) -> bool:
    """Whether the op takes each element once, and what follows an element in memory comes soon after it."""
    is_once = workload.volume(operand.loops) == math.prod(workload.sizes)
    if operand.is_window or operand.contiguous != plan.lanes or not is_once:
        return False
    run = (plan.threads and plan.threads[plan.lanes]) or workload.sizes[plan.lanes]
    return (
        run >= operand.row_length or run * operand.item_bytes >= workload.target.prefetcher.long_stream_bytes
    )


def _distance(workload: Workload, plan: Plan, operand: AccessPattern) -> int:
    """Past the short rows that are in use side by side."""
    sizes = [block or tile for block, tile in zip(plan.cache, plan.registers)] or plan.registers
    rows = sizes[operand.order[-2]] if len(operand.order) > 1 else 1
    side_by_side, least = rows * operand.row_bytes, workload.target.prefetcher.page_bytes
    return side_by_side if rows > 1 and least < side_by_side <= workload.target.l1_bytes // 2 else least


def _whole(value: Value) -> Value:
    while isinstance(value.op, tensor.ExtractSlice | tensor.Cast):
        value = value.op.operands[0]
    return value


def _whole_bytes(workload: Workload, operand: AccessPattern) -> int:
    value = workload.op.operands[operand.position]
    if _whole(value) is value:
        return workload.footprint(operand)
    sizes = (UNKNOWN_SIZE if size == DYNAMIC else size for size in _whole(value).type.shape)
    return math.prod(sizes) * operand.item_bytes


def _is_read_earlier(op: linalg.StructuredOp, value: Value) -> bool:
    """By another op of the same group, which has brought the tile into the cache."""
    whole = _whole(value)
    if whole is value:
        return value.op is not None and value.op.parent is op.parent and op.enclosing(scf.Forall) is not None
    slices = (user.result for user in whole.users if isinstance(user, tensor.ExtractSlice))
    readers = (user for part in slices for user in part.users if isinstance(user, linalg.StructuredOp))
    return any(reader.parent is op.parent and reader.is_before(op) for reader in readers)
