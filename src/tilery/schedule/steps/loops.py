"""The steps on loops, branches and affine ops."""

from __future__ import annotations

from functools import partial

from tilery.dialects import affine, scf, transform
from tilery.dialects.affine.canonical.extremes import WITH_BOUNDS
from tilery.dialects.regions import take_branch
from tilery.ir import INDEX, Operation, plural
from tilery.lowering.shared_memory.races import hide_other_insertions
from tilery.rewrite import Patterns
from tilery.schedule.state import State, applies
from tilery.schedule.wiring import Outcome, applies_to_each, pattern_set
from tilery.transforms.loops import convert
from tilery.transforms.loops.affine import normalize
from tilery.transforms.loops.coalesce import coalesce
from tilery.transforms.loops.extremes import simplify_extremes
from tilery.transforms.loops.fuse_sibling import fuse_sibling
from tilery.transforms.loops.invariants import hoist_loop_invariants
from tilery.transforms.loops.outline import outline
from tilery.transforms.loops.peel import peel, peel_front
from tilery.transforms.loops.pipelining import pipeline
from tilery.transforms.loops.unroll import unroll, unroll_and_jam

_For = scf.For | affine.For


@applies_to_each(transform.ApplyLoopInvariantCodeMotion)
def apply_licm(step: transform.Step, target: Operation, state: State) -> None:
    hoist_loop_invariants(state.rewriter, target)


@applies_to_each(transform.LoopPeel, scf.For)
def peel_loop(step: transform.LoopPeel, target: scf.For, state: State) -> Outcome:
    if step.peel_front:
        return peel_front(state.rewriter, target)[::-1]
    return peel(state.rewriter, target, fail_if_already_divisible=step.fail_if_already_divisible)


@applies_to_each(transform.LoopUnroll, _For)
def unroll_loop(step: transform.LoopUnroll, target: _For, state: State) -> None:
    convert.as_scf_for(state.rewriter, target, partial(unroll, factor=step.factor))


@applies_to_each(transform.LoopUnrollAndJam, _For)
def unroll_and_jam_loop(step: transform.LoopUnrollAndJam, target: _For, state: State) -> None:
    convert.as_scf_for(state.rewriter, target, partial(unroll_and_jam, factor=step.factor))


@applies_to_each(transform.LoopPipeline, scf.For)
def pipeline_loop(step: transform.LoopPipeline, target: scf.For, state: State) -> Outcome:
    if min(step.iteration_interval, step.read_latency) < 1:
        raise step.refusal("'iteration_interval' and 'read_latency' must be positive")
    return pipeline(state.rewriter, target, -(-step.read_latency // step.iteration_interval))


@applies_to_each(transform.LoopCoalesce, _For)
def coalesce_nest(step: transform.Step, target: _For, state: State) -> Outcome:
    if isinstance(target, affine.For) and step.results[0].type is transform.OperationType(target.name):
        return normalize.coalesce(state.rewriter, target)
    return convert.as_scf_for(state.rewriter, target, coalesce)


@applies(transform.LoopFuseSibling)
def fuse_siblings(step: transform.LoopFuseSibling, state: State) -> None:
    target, source = state.one_op(step.operands[0]), state.one_op(step.source, "source")
    if not (isinstance(target, scf.Loop) and isinstance(source, scf.Loop)):
        raise target.refusal("the loops must be two scf.for or two scf.forall")
    state.set(step.results[0], [fuse_sibling(state.rewriter, target, source)])


def _check_result_count(step: transform.Step, target: Operation, count: int) -> None:
    if len(step.results) != count:
        made = plural(count, "loop")
        raise target.refusal(f"the step has {plural(len(step.results), 'result')}, but would give {made}")


@applies_to_each(transform.ForallToFor, scf.Forall)
def forall_to_for(step: transform.Step, target: scf.Forall, state: State) -> Outcome:
    _check_result_count(step, target, target.rank)
    hide_other_insertions(state.rewriter, target)
    return convert.to_nested_fors(state.rewriter, target)


@applies_to_each(transform.ParallelForToNestedFor, scf.Parallel)
def parallel_to_nested_fors(step: transform.Step, target: scf.Parallel, state: State) -> Outcome:
    _check_result_count(step, target, 1)
    return convert.to_nested_fors(state.rewriter, target)[0]


@applies_to_each(transform.ForallToParallel, scf.Forall)
def forall_to_parallel(step: transform.Step, target: scf.Forall, state: State) -> Outcome:
    _check_result_count(step, target, 1)
    return convert.forall_to_parallel(state.rewriter, target)


@applies_to_each(transform.LoopOutline)
def outline_op(step: transform.LoopOutline, target: Operation, state: State) -> Outcome:
    return outline(state.rewriter, target, step.func_name)


@applies_to_each(transform.LoopPromoteIfOneIteration, scf.Loop)
def promote_if_one_iteration(step: transform.Step, target: scf.Loop, state: State) -> None:
    convert.promote_if_one_iteration(state.rewriter, target)


@applies_to_each(transform.TakeAssumedBranch, scf.If)
def take_assumed_branch(step: transform.TakeAssumedBranch, target: scf.If, state: State) -> None:
    take_branch(state.rewriter, target, target.else_region if step.take_else_branch else target.then_region)


def _extremes(step: transform.Step, state: State) -> list[affine.MinMax]:
    found: dict[affine.MinMax, None] = {}
    for op in state.ops(step.operands[0]):
        if not isinstance(op, affine.MinMax):
            raise op.refusal(f"it applies to 'affine.min' or 'affine.max', not to '{op.name}'")
        found[op] = None
    return list(found)


@applies(transform.SimplifyMinMaxAffineOps)
def simplify_min_max(step: transform.Step, state: State) -> None:
    simplify_extremes(state.rewriter, _extremes(step, state))


@applies(transform.SimplifyBoundedAffineOps)
def simplify_bounded(step: transform.SimplifyBoundedAffineOps, state: State) -> None:
    assumed = []
    for handle, low, high in zip(step.bounded_values, step.lower_bounds, step.upper_bounds):
        for op in state.ops(handle):
            if len(op.results) != 1 or op.result.type is not INDEX:
                raise op.refusal("a bounded op must have one result, an index")
            if low >= high:
                raise op.refusal(f"no value is at least {low} and below {high}")
            assumed.append((op.result, low, high - 1))
    simplify_extremes(state.rewriter, _extremes(step, state), assumed)


@pattern_set(transform.ApplyForLoopCanonicalizationPatterns)
def for_loop_canonicalization(step: transform.PatternSet) -> Patterns:
    return WITH_BOUNDS
