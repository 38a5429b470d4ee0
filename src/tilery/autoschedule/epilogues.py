"""Decides where a contraction's tiles also compute the elementwise op that follows it in its group."""

from __future__ import annotations

from dataclasses import replace

from tilery.autoschedule.workload import Workload, is_on_one_thread
from tilery.dialects import linalg, tensor
from tilery.transforms.structured.kernel import Plan
from tilery.transforms.structured.kernel.epilogues import is_epilogue

_COSTLIEST_EPILOGUE = 12  # vector additions; a longer body wouldn't fit the registers beside the tile


def with_epilogue(workload: Workload, plan: Plan) -> Plan:
    op = workload.op
    if not workload.is_contraction or plan.lanes in workload.reduced or len(op.results) != 1:
        return plan
    if not is_on_one_thread(op) or (plan.cache and any(plan.cache[loop] for loop in workload.reduced)):
        return plan
    users = {user: None for user in op.result.users if not isinstance(user, tensor.Dim)}
    follower = next(iter(users)) if len(users) == 1 else None
    if not isinstance(follower, linalg.StructuredOp) or not is_epilogue(op, follower, op.result):
        return plan
    after = Workload(follower, workload.target, strict=False)
    read = follower.indexing_maps[follower.operands.index(op.result)]
    lanes = read.results[op.init_maps[0].positions.index(plan.lanes)].value
    has_whole_vectors = all(each.contiguous == lanes for each in after.operands if lanes in each.loops)
    if not has_whole_vectors or after.body_cost > _COSTLIEST_EPILOGUE:
        return plan
    is_stored = any(
        isinstance(user, tensor.ParallelInsertSlice) for each in follower.results for user in each.users
    )
    return replace(plan, epilogue=True, prefetch_output=is_stored and workload.is_matmul_like)
