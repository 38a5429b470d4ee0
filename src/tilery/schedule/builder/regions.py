"""Fills the regions of a step, and defines the sequences that it calls, from the user's functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tilery import ir
from tilery.dialects import transform
from tilery.dialects.reader import read_module
from tilery.ir import Block, Error, Op, Region, Source, Type, Value, plural
from tilery.ir.fields import RegionField
from tilery.schedule.builder.recorder import Recorder


@dataclass(frozen=True)
class Steps:
    """A function that adds steps: it gets a block's arguments, and returns what the block yields."""

    name: str
    write: Callable[..., Sequence[Value]]


def _as_steps(given: object, what: str) -> Steps:
    if not isinstance(given, Steps):
        raise Error(f"expected a function for {what}, but got {given!r}")
    return given


def fill_with_steps(recorder: Recorder, step: Op, field: RegionField, given: Any) -> tuple[Op, list[Value]]:
    """Returns the step, made again with a result for each handle that is yielded, and its results."""
    is_choice = isinstance(step, transform.TuneAlternatives)
    takes_root = isinstance(step, transform.Alternatives) and recorder.root in step.operands
    bodies = given if field.variadic and isinstance(given, tuple) else (given,)
    if not bodies:
        raise Error(f"'{step.name}' needs at least one function")
    step.regions = tuple(Region(Block(() if is_choice else ir.types_of(step.operands))) for _ in bodies)
    earlier, consumers, root = recorder.consumers, dict(recorder.consumers), recorder.root
    yields, roots = [], []
    for region, body in zip(step.regions, bodies):
        region.parent = step
        recorder.consumers = dict(earlier)  # only one region takes effect
        with recorder.inside(region.block):
            recorder.root = region.block.args[0] if takes_root else root
            yields.append(_write(recorder, region.block, body, field))
            roots.append(recorder.root)
        consumers |= recorder.consumers
    recorder.consumers = consumers
    counts = [len(each) for each in yields]
    if min(counts) != max(counts):
        raise Error(f"one function returns {plural(max(counts), 'handle')}, and another {min(counts)}")
    # The schedule must keep a handle to the root, so a step that uses that up yields the new one last.
    renews_root = takes_root or (is_choice and any(each is not root for each in roots))
    rows = [[*yielded, new] if renews_root else yielded for yielded, new in zip(yields, roots)]
    types = [_common_type(column) for column in zip(*rows)]
    for region, row in zip(step.regions, rows):
        if field.terminator is not None:
            with recorder.inside(region.block):
                _end(recorder, field.terminator, row, types)
    whole = step.create(step.operands, types, step.attrs, [Region(each.block) for each in step.regions])
    step.erase()
    recorder.place(whole)
    if renews_root:
        recorder.root = whole.results[-1]
    return whole, list(whole.results[: counts[0]])


def _write(recorder: Recorder, block: Block, body: object, field: RegionField) -> Sequence[Value]:
    """A region that yields nothing may have MLIR text, such as PDL patterns, before its function."""
    *texts, last = body if isinstance(body, tuple) and body and field.terminator is None else (body,)
    for text in texts:
        fill_with_text(block, text)
    yielded = _as_steps(last, field.name).write(*block.args)
    if yielded and field.terminator is None:
        raise Error(f"the function for {field.name} can't return handles")
    for handle in yielded:
        recorder.check_usable(handle)
    return yielded


def _common_type(handles: Sequence[Value]) -> Type:
    first, *others = ir.types_of(handles)
    if not all(transform.same_sort(first, other) for other in others):
        raise Error("the functions return handles of different sorts: to ops, to values or to parameters")
    return transform.ANY_OP if transform.OPS.accepts(first) else first


def _end(recorder: Recorder, name: str, handles: Sequence[Value], types: Sequence[Type]) -> None:
    terminator = ir.lookup_op(name)
    assert terminator is not None
    recorder.place(terminator.create([cast(recorder, *pair) for pair in zip(handles, types)]))


def cast(recorder: Recorder, handle: Value, type: Type) -> Value:
    """Only handles to ops can change their type."""
    if handle.type is type or not (transform.OPS.accepts(handle.type) and transform.OPS.accepts(type)):
        return handle
    recorder.place(step := transform.Cast.create([handle], [type]))
    return step.result


def fill_with_text(block: Block, text: object) -> None:
    if not isinstance(text, str):
        raise Error(f"expected MLIR text, but got {text!r}")
    for op in list(read_module(Source("<string>", text)).body.block):
        block.insert(op)


def define_callees(recorder: Recorder, step_class: type[Op], fields: dict[str, Any]) -> Sequence[Type] | None:
    """Puts symbols in place of the functions among the fields. Returns the types that the step passes on."""
    types = ir.types_of(
        handle for field in step_class.schema.operands for handle in fields.get(field.name, ())
    )

    def define(given: object, what: str, inputs: Sequence[Type]) -> tuple[ir.SymbolRef, Sequence[Type]]:
        steps = _as_steps(given, what)
        sequence = recorder.define(steps.name, inputs, steps.write)
        return ir.SymbolRef((sequence.sym_name,)), sequence.function_type.results

    if step_class in (transform.Include, transform.CollectMatching):
        name = "target" if step_class is transform.Include else "matcher"
        fields[name], results = define(fields.get(name), name, types)
        return results
    if step_class is not transform.ForeachMatch:
        return None
    matchers, actions = fields.get("matchers"), fields.get("actions")
    if not (isinstance(matchers, tuple) and isinstance(actions, tuple) and len(matchers) == len(actions) > 0):
        raise Error("expected lists of functions for matchers and actions, of the same length")
    fields["matchers"], fields["actions"] = [], []
    for matcher, action in zip(matchers, actions):
        matcher_name, matched = define(matcher, "a matcher", types)
        action_name, results = define(action, "an action", matched)
        fields["matchers"].append(matcher_name)
        fields["actions"].append(action_name)
    return results
