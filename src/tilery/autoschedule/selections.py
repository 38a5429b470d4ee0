"""Decides which argmaxes and argmins are separated into two plain reductions."""

from __future__ import annotations

from tilery.autoschedule.splitting import LEAST_ROW_PER_TASK
from tilery.autoschedule.workload import Workload
from tilery.ir import Refusal
from tilery.transforms.structured.selections import check_separation

_FEWEST_VECTORS = 4  # in a reduced row, to pay for combining the lanes twice


def pays_to_separate(workload: Workload, threads: int) -> bool:
    """As it stands, the op reads its input once, but has only its parallel loops for lanes and threads."""
    if workload.may_reorder or len(workload.outputs) != 2:
        return False
    try:
        check_separation(workload.op)
    except Refusal:
        return False
    if workload.volume(workload.reduced) < _FEWEST_VECTORS * workload.vector_width:
        return False
    largest, results = workload.largest_input, workload.volume(workload.parallel)
    runs_along_rows = largest is None or largest.contiguous in workload.reduced
    return runs_along_rows or results < min(LEAST_ROW_PER_TASK * threads, workload.volume(workload.reduced))
