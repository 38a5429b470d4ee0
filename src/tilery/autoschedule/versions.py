"""Decides which ranges of a reduction's dynamic sizes deserve code of their own."""

from __future__ import annotations

from typing import NamedTuple

from tilery.autoschedule.splitting import LEAST_ROW_PER_TASK
from tilery.autoschedule.workload import Workload
from tilery.dialects import linalg
from tilery.ir.remarks import Missed, remark
from tilery.transforms.graph.versions import Version


class _Range(NamedTuple):
    """The sizes of one loop that a version is for."""

    limit: int  # 0 is no limit
    assumed: int  # the size to plan for


_Case = dict[int, _Range]  # by loop

# Each assumed size is one at which the planner makes the choice that suits the whole range.
_SHORT_REDUCTION = _Range(2048, 256)  # isn't split
_LONG_REDUCTION = _Range(0, 2**17)  # is split
_FEW_ROWS = _Range(64, 16)
_FEW_COLUMN_VECTORS = 4
_LESS_THAN_A_TASK = _Range(LEAST_ROW_PER_TASK, 128)
_ENOUGH_RESULTS_PER_THREAD = 2


def versions_for(workload: Workload, threads: int) -> list[Version]:
    """Few results want a split reduction and a narrow tile, which would be a poor plan for many."""
    if not workload.reduced or all(workload.is_static):
        return []
    if reason := _obstacle(workload):
        remark(workload.op, Missed.VERSIONS, reason)
        return []
    cases = _matmul_cases(workload) if workload.is_matmul_like else _reduction_cases(workload, threads)
    versions = [_version(workload, case) for case in cases if _is_decided_at_run_time(workload, case)]
    if not versions:
        remark(workload.op, Missed.VERSIONS, "one plan suits all the sizes that it can have")
    return versions


def _obstacle(workload: Workload) -> str | None:
    op, depth = workload.op, workload.longest_reduced_loop
    if not op.on_tensors:
        return "only an op on tensors gets them"
    if workload.order_obstacle:
        return workload.order_obstacle
    if not workload.inputs:
        return "it reads no input"
    if workload.is_static[depth] and workload.sizes[depth] <= _SHORT_REDUCTION.limit:
        return "the reduction is short"
    if workload.is_matmul_like and len(workload.row_and_column_loops) < len(workload.parallel):
        return "its batches can be shared between the threads"
    users = (user for result in op.results for user in result.users)
    if any(isinstance(user, linalg.StructuredOp) and not user.reduction_dims for user in users):
        return "they would keep the elementwise work after it out of its tiles"
    return None


def _matmul_cases(workload: Workload) -> list[_Case]:
    sides, depth, width = workload.row_and_column_loops, workload.longest_reduced_loop, workload.vector_width
    small = dict.fromkeys(sides, _FEW_ROWS)
    small[sides[-1]] = _Range(_FEW_ROWS.limit, _FEW_COLUMN_VECTORS * width)
    tiny = dict.fromkeys(sides, _Range(width // 2, width // 2))
    return [
        {**small, depth: _SHORT_REDUCTION},
        {**tiny, depth: _LONG_REDUCTION},
        {**small, depth: _LONG_REDUCTION},
    ]


def _reduction_cases(workload: Workload, threads: int) -> list[_Case]:
    largest, width = workload.largest_input, workload.vector_width
    if largest is not None and largest.contiguous in workload.parallel:
        ranges = [_Range(width, width), _LESS_THAN_A_TASK]
    elif threads > 1:
        ranges = [_Range(_ENOUGH_RESULTS_PER_THREAD * threads - 1, 1)]
    else:
        ranges = []
    depth = workload.longest_reduced_loop
    return [{**dict.fromkeys(workload.parallel, each), depth: _LONG_REDUCTION} for each in ranges]


def _is_decided_at_run_time(workload: Workload, case: _Case) -> bool:
    """Whether some loop may exceed its limit, and none is known to."""
    exceeding = [loop for loop, each in case.items() if 0 < each.limit < workload.sizes[loop]]
    return bool(exceeding) and not any(workload.is_static[loop] for loop in exceeding)


def _version(workload: Workload, case: _Case) -> Version:
    ranges = [case.get(loop, _Range(0, size)) for loop, size in enumerate(workload.sizes)]
    return Version([each.limit for each in ranges], [each.assumed for each in ranges])
