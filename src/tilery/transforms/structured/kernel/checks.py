"""Which ops can be kernels, and which plans they can follow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tilery.analysis.aliasing.overlaps import find_overlap
from tilery.analysis.loop_roles import revisiting_loops
from tilery.analysis.reductions.accumulations import accumulations_of
from tilery.dialects import linalg
from tilery.ir import Diagnostic, Operation, Refusal
from tilery.transforms.structured.kernel.plan import PLAN, Plan
from tilery.transforms.vector.vectorize.accesses import check_inputs
from tilery.transforms.vector.vectorize.body import check_body
from tilery.transforms.vector.vectorize.dot_products import widenings_of


def check_kernel(op: linalg.StructuredOp) -> None:
    """Refuses an op that no plan suits."""
    check_body(op, in_tiles=True)
    if not op.num_loops or not op.inits:
        raise op.refusal("the op has no loops, or no outputs")
    for map in op.init_maps:
        if (
            not map.is_projected_permutation(allow_zeros=True)
            or map.used_dims() != op.init_maps[0].used_dims()
        ):
            raise op.refusal("each output must be indexed by the same loops, and by nothing else")


def check_plan(op: linalg.StructuredOp, plan: Plan) -> None:
    check_kernel(op)
    check_inputs(op, [(size, False) for size in plan.registers], in_tiles=True)
    reduced = revisiting_loops(op, 0)
    nested = [loop for loop in plan.order if loop in reduced]
    blocked = [loop for loop in reduced[1:] if plan.cache and plan.cache[loop]]
    reorders = nested != reduced or blocked or any(plan.registers[loop] > 1 for loop in reduced)
    if reorders and accumulations_of(op) is None:
        raise op.refusal("the plan reorders a reduction that isn't associative")
    if any(plan.threads[loop] for loop in reduced if plan.threads):
        raise op.refusal("the plan gives a reduced loop to the threads")
    for verb, positions in (("packed", plan.packed), ("prefetched", plan.prefetched)):
        for position in positions:
            if not op.indexing_maps[position].used_dims() or not op.reads(position):
                raise op.refusal(f"input #{position} is {verb}, but isn't read along any loop")
    if plan.dot > 1:
        _check_dot_product(op, plan, nested)


def _check_dot_product(op: linalg.StructuredOp, plan: Plan, reduced: Sequence[int]) -> None:
    if not reduced or widenings_of(op) is None:
        raise op.refusal("a dot product adds the product of two widened values to an i32 or an f32")
    terms = plan.registers[reduced[-1]]
    if terms % plan.dot:
        raise op.refusal(f"a step takes {terms} terms of the innermost loop, which {plan.dot} doesn't divide")
    if plan.packed and plan.lanes not in reduced and terms != plan.dot:
        raise op.refusal(f"a step on panels takes just {plan.dot} terms of the innermost loop")


def obstacle(op: linalg.StructuredOp, plan: Plan) -> str | None:
    """Why the op can't follow the plan, if it can't."""
    try:
        check_plan(op, plan)
    except Refusal as refusal:
        return refusal.message
    return None


def review_plans(root: Operation) -> Iterator[Diagnostic]:
    """Refuses a plan that could change a result, and warns of one that the op can't follow."""
    for op in root.walk(linalg.StructuredOp):
        if PLAN in op.attrs:
            if reason := obstacle(op, Plan.of(op)):
                yield Diagnostic(
                    "warning", f"'{op.name}' can't follow its plan, and runs as plain loops: {reason}", op.loc
                )
            elif overlap := find_overlap(op):
                raise op.refusal(f"{overlap}, so the iterations must keep their order")
