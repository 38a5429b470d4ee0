"""Steps that build register-tiled kernels."""

from __future__ import annotations

from tilery.analysis.aliasing.overlaps import check_no_overlap
from tilery.dialects import linalg, scf, transform
from tilery.ir import Operation
from tilery.schedule.state import State, applies
from tilery.schedule.wiring import Outcome, applies_to_each
from tilery.transforms.graph.siblings import stack_siblings
from tilery.transforms.structured.elementwise import fuse_elementwise
from tilery.transforms.structured.kernel import Plan, build_kernel, check_plan
from tilery.transforms.structured.layout.panels import check_packing, pack_into_panels
from tilery.transforms.structured.microkernels import replace_with_call
from tilery.transforms.structured.offsets import offset_factor
from tilery.transforms.structured.on_buffers import move_to_buffers
from tilery.transforms.sums.widening import widen_accumulators


@applies_to_each(transform.BuildKernel, linalg.StructuredOp)
def _build_kernel(step: transform.BuildKernel, target: linalg.StructuredOp, state: State) -> Outcome:
    plan = Plan.parse(step.plan, target)
    check_plan(target, plan)
    check_no_overlap(target)
    widen_accumulators(state.rewriter, target)
    op = move_to_buffers(state.rewriter, target) if target.on_tensors else target
    block, earlier = op.block, set(op.block)
    build_kernel(state.rewriter, op, plan)
    return [[loop for new in block if new not in earlier for loop in new.walk(scf.Loop)]]


@applies_to_each(transform.PackPanels, linalg.StructuredOp)
def _pack_panels(step: transform.PackPanels, target: linalg.StructuredOp, state: State) -> Operation:
    check_packing(target, step.input, step.width)
    check_no_overlap(target)
    return pack_into_panels(state.rewriter, target, step.input, step.width, _panels_first(target))


@applies_to_each(transform.FuseInput, linalg.StructuredOp)
def _fuse_input(step: transform.FuseInput, target: linalg.StructuredOp, state: State) -> Operation:
    if step.input >= len(target.inputs):
        raise target.refusal(f"the op has no input #{step.input}")
    return fuse_elementwise(state.rewriter, target, step.input)


@applies_to_each(transform.OffsetFactor, linalg.StructuredOp)
def _offset_factor(step: transform.OffsetFactor, target: linalg.StructuredOp, state: State) -> Operation:
    return offset_factor(state.rewriter, target, step.input)


@applies(transform.StackSiblings)
def _stack_siblings(step: transform.StackSiblings, state: State) -> None:
    ops = []
    for op in state.ops(step.target):
        if not isinstance(op, linalg.StructuredOp):
            raise op.refusal("only structured ops can be stacked")
        ops.append(op)
    state.set(step.result, [stack_siblings(state.rewriter, ops)] if ops else [])


@applies_to_each(transform.ReplaceWithCall, linalg.StructuredOp)
def _replace_with_call(
    step: transform.ReplaceWithCall, target: linalg.StructuredOp, state: State
) -> Operation:
    return replace_with_call(state.rewriter, target, step.callee)


def _panels_first(op: linalg.StructuredOp) -> list[int]:
    return [op.num_loops - 1, *range(op.num_loops - 1)]
