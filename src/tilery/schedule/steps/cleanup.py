"""Patterns, passes and other steps that tidy the inside of their target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tilery.dialects import transform
from tilery.ir import (
    ArrayAttr,
    Attribute,
    Error,
    FloatAttr,
    IntegerAttr,
    Operation,
    StringAttr,
    verify,
)
from tilery.passes.runner import Pipeline, parse_pass, run_pipeline
from tilery.rewrite import CANONICAL, Patterns, apply_patterns
from tilery.schedule import State, applies, applies_to_each, pattern_set
from tilery.schedule.state import not_implemented
from tilery.schedule.wiring import PATTERN_SETS, apply_to_each
from tilery.transforms.cleanup.cse import eliminate_common_subexpressions
from tilery.transforms.cleanup.dce import eliminate_dead_code

_MOST_ROUNDS_WITH_CSE = 50
# Each round of these makes the indices longer, so the driver would take long to give up.
_INVERSES = (transform.ApplyExtractAddressComputationsPatterns, transform.ApplyFoldMemrefAliasOpsPatterns)


@pattern_set(transform.ApplyCanonicalizationPatterns)
def canonicalization(step: transform.ApplyCanonicalizationPatterns) -> Patterns:
    return CANONICAL


def _patterns_of(descriptor: Operation) -> Sequence[Patterns]:
    assert isinstance(descriptor, transform.PatternSet)
    build = PATTERN_SETS.get(type(descriptor))
    if build is None:
        raise Error(not_implemented(descriptor).message)
    patterns = build(descriptor)
    return [patterns] if isinstance(patterns, Patterns) else patterns


@applies(transform.ApplyPatterns)
def patterns(step: transform.ApplyPatterns, state: State) -> None:
    sets = [patterns for descriptor in step.body.block for patterns in _patterns_of(descriptor)]
    if set(_INVERSES) <= set(map(type, step.body.block)):
        names = " and ".join(f"'{each.name}'" for each in _INVERSES)
        raise step.refusal(f"{names} undo each other: apply them in separate steps")
    if step.max_num_rewrites != -1:
        raise step.refusal("'max_num_rewrites' is not supported: bound 'max_iterations' instead")
    if step.max_iterations < -1:
        raise step.refusal(f"'max_iterations' must be a count or -1, but it is {step.max_iterations}")

    def rewrite(target: Operation) -> bool:
        return apply_patterns(target, sets, state.rewriter, max_iterations=step.max_iterations)

    def apply(target: Operation) -> None:
        rewrite(target)
        if not step.apply_cse:
            return
        for _ in range(_MOST_ROUNDS_WITH_CSE):
            eliminate_common_subexpressions(target, state.rewriter)
            if not rewrite(target):
                break

    apply_to_each(step, state, apply)


@applies_to_each(transform.ApplyCommonSubexpressionElimination)
def cse(step: transform.Step, target: Operation, state: State) -> None:
    eliminate_common_subexpressions(target, state.rewriter)


@applies_to_each(transform.ApplyDeadCodeElimination)
def dce(step: transform.Step, target: Operation, state: State) -> None:
    eliminate_dead_code(target, state.rewriter)


@applies_to_each(transform.Verify)
def verify_target(step: transform.Step, target: Operation, state: State) -> None:
    verify(target)


@applies(transform.ApplyRegisteredPass)
def registered_pass(step: transform.ApplyRegisteredPass, state: State) -> None:
    def text(value: Attribute) -> str:
        if isinstance(value, transform.ParamOperandAttr):
            return ",".join(map(text, state.params(step.dynamic_options[value.index])))
        if isinstance(value, ArrayAttr):
            return ",".join(map(text, value.items))
        return str(value.value if isinstance(value, StringAttr | IntegerAttr | FloatAttr) else value)

    options = " ".join(f"{name}={{{text(value)}}}" for name, value in step.options.items())
    call = parse_pass(step.pass_name, options)
    # A schedule that this pass applies in turn is the payload's own, and has its own libraries.
    context = replace(state.context, libraries=[], schedule=False)

    def apply(target: Operation) -> Operation:
        run_pipeline(target, Pipeline("any", [call]), context, verify_each=not call.definition.is_stage)
        return target

    apply_to_each(step, state, apply)
