"""Finds short products of one input with constant weights, which are quicker as one op.

The threads then wait for each other once, and each has a longer run of panels to prefetch.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tilery.analysis.contractions import is_contraction
from tilery.autoschedule.script import Script
from tilery.autoschedule.workload import Workload, is_on_one_thread
from tilery.dialects import linalg
from tilery.ir import Refusal
from tilery.target.processor import Target
from tilery.transforms.graph.siblings import check_siblings, likeness
from tilery.transforms.structured.kernel import PLAN

_LONGEST_SHARE = 50  # times the work from which threads pay; starting a longer one costs too little to count


def stack_short_products(script: Script, target: Target, threads: int) -> None:
    families: dict[Hashable, list[linalg.StructuredOp]] = {}
    for op in script.module.walk(linalg.StructuredOp):
        varying = [value for value in op.inputs if value.constant is None]
        if len(varying) != 1 or varying[0].has_one_use or len(op.results) != 1 or PLAN in op.attrs:
            continue
        if is_contraction(op) and not is_on_one_thread(op):
            kinds = tuple(map(likeness, (op, *_followers(op))))
            families.setdefault((varying[0], kinds), []).append(op)
    with script.numbering():
        for ops in families.values():
            if len(ops) > 1 and _pays(ops, target, threads):
                followers = [each for op in ops for each in _followers(op)]
                script.stack_siblings(ops)
                if followers and _can_stack(followers):
                    script.stack_siblings(followers)


def _followers(op: linalg.StructuredOp) -> list[linalg.StructuredOp]:
    """The elementwise ops that could be computed in its tiles."""
    users = dict.fromkeys(op.result.users)
    return [user for user in users if isinstance(user, linalg.StructuredOp) and not user.reduction_dims]


def _pays(ops: Sequence[linalg.StructuredOp], target: Target, threads: int) -> bool:
    """Not if an op that follows would then have to run by itself."""
    workload = Workload(ops[0], target, strict=False)
    if workload.cycles / threads > _LONGEST_SHARE * target.least_parallel_cycles:
        return False
    if any(operand.is_window for operand in workload.inputs):
        return False
    for op in ops:
        if not all(value.has_one_use for value in op.inputs if value.constant is not None):
            return False  # each use of a shared weight would get a copy
        followers = _followers(op)
        others = (value for each in followers for value in each.inputs if value is not op.result)
        if len(followers) > 1 or any(value.constant is None for value in others):
            return False
    return _can_stack(ops)


def _can_stack(ops: Sequence[linalg.StructuredOp]) -> bool:
    try:
        check_siblings(ops)
    except Refusal:
        return False
    return True
