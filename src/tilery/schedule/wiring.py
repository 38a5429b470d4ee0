"""Shorthands that turn transformations and sets of patterns into steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import UnionType
from typing import Any, TypeVar, get_args

from tilery.dialects import transform
from tilery.ir import Attribute, Error, Op, Operation, Refusal, Value
from tilery.rewrite import Patterns
from tilery.schedule.handles import Item
from tilery.schedule.state import State, applies
from tilery.support import extensions
from tilery.support.catalog import Catalog

F = TypeVar("F", bound=Callable[..., Any])
Outcome = Item | Sequence[Item | Sequence[Item] | None] | None
TargetClass = type[Operation] | tuple[type[Operation], ...] | UnionType

PATTERN_SETS: Catalog[type[Op], Callable[[Any], Patterns | Sequence[Patterns]]] = Catalog(
    "tilery.schedule.steps"
)


def pattern_set(*descriptors: type[transform.PatternSet]) -> Callable[[F], F]:
    """Registers `patterns(descriptor)`, which returns one or several `Patterns`."""

    def register(patterns: F) -> F:
        extensions.note_rule(*descriptors)
        for descriptor in descriptors:
            PATTERN_SETS.add(descriptor, patterns)
        return patterns

    return register


def applies_to_each(
    step_class: type[transform.Step], target_class: TargetClass = Operation
) -> Callable[[F], F]:
    """Registers `apply(step, target, state)` for each op of the step's first operand.

    It returns an entry for each of the step's results: an item, a list of them, or None. Result i then
    lists entry i of every target. A target that is refused doesn't keep the others from their turn.
    """

    def register(apply: F) -> F:
        def apply_to_all(step: transform.Step, state: State) -> None:
            apply_to_each(step, state, lambda target: apply(step, target, state), target_class)

        applies(step_class)(apply_to_all)
        return apply

    return register


def apply_to_each(
    step: transform.Step,
    state: State,
    apply: Callable[[Any], Outcome],
    target_class: TargetClass = Operation,
) -> None:
    targets = state.ops(step.operands[0])
    if 0 in step.consumed_operands():
        _check_inner_ops_come_first(targets)
    for result in step.results:
        state.set(result, ())
    refusals: list[Refusal] = []
    for listed in targets:
        try:
            target = state.handles.current(listed)
            if target is None:
                raise listed.refusal("the op was erased while an earlier target was rewritten")
            if not isinstance(target, target_class):
                raise listed.refusal(f"it applies to {_describe(target_class)}, not to '{listed.name}'")
            for result, entry in zip(step.results, _entries(apply(target), len(step.results))):
                state.handles.extend(result, entry)
        except Error as error:
            if error.location in (None, step.loc):
                error.location = listed.loc
            if not isinstance(error, Refusal):
                raise
            refusals.append(error)
    if refusals:
        raise state.joined(refusals)


def _entries(outcome: Outcome, count: int) -> list[Sequence[Item]]:
    entries = _as_sequence(outcome)
    if len(entries) != count:
        raise Error(f"unexpected number of results (got {len(entries)} expected {count})")
    return list(map(_as_sequence, entries))


def _as_sequence(given: Outcome) -> Sequence[Any]:
    if given is None:
        return ()
    return (given,) if isinstance(given, Operation | Value | Attribute) else given


def _check_inner_ops_come_first(targets: Sequence[Operation]) -> None:
    earlier: set[Operation] = set()
    for target in targets:
        for outer in target.ancestors():
            if outer in earlier:
                error = Error("the handle lists this op after one that holds it and is rewritten", target.loc)
                raise error.note("this is the op that holds it", outer.loc)
        earlier.add(target)


def _describe(target_class: TargetClass) -> str:
    classes = target_class if isinstance(target_class, tuple) else get_args(target_class) or (target_class,)
    names = (f"'{each.name}'" if "name" in vars(each) else f"any {each.__name__}" for each in classes)
    return " or ".join(names)
