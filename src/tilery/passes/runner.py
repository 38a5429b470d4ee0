"""Reads and runs lists of passes, in the notation of mlir-opt's flags and `--pass-pipeline`."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tilery.ir import Error, Operation, Trait, suggestion, verify
from tilery.passes import PASSES, Option, Pass
from tilery.passes.context import Context
from tilery.passes.record import record_stage
from tilery.syntax import limits

_MOST_NESTED = 100
_CLOSERS = {"{": "}", "(": ")", "[": "]"}
_PIECE = re.compile(r""""[^"]*"|'[^']*'|.""", re.DOTALL)
_ELEMENT = re.compile(r"([\w.$-]+)\s*(?:\((.*)\)|\{(.*)\})?", re.DOTALL)
_REPLACED = {  # passes of earlier MLIR releases, and what does their work now
    r"(arith|bufferization|finalizing|func|linalg|scf|std|tensor|tensor-constant|vector)-bufferize": (
        "one-shot-bufferize"
    ),
    r"buffer-deallocation": "buffer-deallocation-pipeline",
    r"convert-(linalg|std)-to-llvm": "convert-to-llvm",
    r"convert-memref-to-llvm": "finalize-memref-to-llvm",
    r"convert-scf-to-std": "convert-scf-to-cf",
}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


class PassCall(NamedTuple):
    definition: Pass
    options: dict[str, object]


class Pipeline(NamedTuple):
    """Passes to run on each op named `anchor`; on each op that is isolated from above, if that is "any"."""

    anchor: str
    items: Sequence[PassCall | Pipeline]


AtPass = Callable[[str, Operation], None]
"""Gets the pass's name, and the op that it runs on."""

AfterPass = Callable[[str, Operation, float], None]
"""Gets the pass's name, the op that it ran on, and the seconds that it took."""


def parse_pass(name: str, options: str = "") -> PassCall:
    """A pass with options such as `a=1 flag list=2,3`."""
    definition = PASSES.get(name)
    if definition is None:
        raise Error(f"there is no pass '{name}'{successor(name) or suggestion(name, PASSES.everything())}")
    given: dict[str, object] = {}
    for assignment in filter(None, _split(_unwrapped(options.strip()), " \t\r\n")):
        key, equals, text = assignment.partition("=")
        option = definition.options.get(key)
        if option is None:
            known = f"; it has {', '.join(definition.options) or 'none'}"
            raise Error(
                f"the pass '{name}' has no option '{key}'{suggestion(key, definition.options) or known}"
            )
        try:
            given[option.keyword] = _value(option, text if equals or option.type != "bool" else "true")
        except (KeyError, ValueError):
            wanted = _wanted(option)
            raise Error(f"the option '{key}' of the pass '{name}' must be {wanted}, not '{text}'") from None
    return PassCall(definition, given)


def successor(name: str) -> str:
    """The end of a message about a pass that MLIR no longer has, or nothing."""
    new = next((new for old, new in _REPLACED.items() if re.fullmatch(old, name)), None)
    return "" if new is None else f"; since MLIR dropped it, '{new}' does its work"


def _wanted(option: Option) -> str:
    if option.choices:
        return f"{'a list from' if option.is_list else 'one of'} {', '.join(option.choices)}"
    kind = f"a list of {option.type}" if option.is_list else f"of type {option.type}"
    return kind if option.least is None else f"{kind}, from {option.least} up to 2^63"


def _value(option: Option, text: str) -> object:
    def scalar(text: str) -> object:
        text = _unwrapped(text.strip())
        if option.type == "bool":
            return _BOOLEANS[text.lower()]
        if option.type == "int":
            if option.least is not None and not option.least <= int(text) < 2**63:
                raise ValueError(text)
            return int(text)
        if option.choices and text not in option.choices:
            raise ValueError(text)
        return float(text) if option.type == "float" else text

    if not option.is_list:
        return scalar(text)
    return tuple(map(scalar, filter(None, _split(_unwrapped(text), ","))))


def _unwrapped(text: str) -> str:
    """Without the quotes or braces around it, if it has any."""
    is_wrapped = text[:1] + text[-1:] in ('""', "''", "{}") and len(text) > 1
    return text[1:-1] if is_wrapped and len(_split(text, " ,")) == 1 else text


def _split(text: str, separators: str) -> list[str]:
    """Cuts at the separators that are outside quotes and brackets."""
    parts: list[str] = []
    closers: list[str] = []
    start = 0
    for match in _PIECE.finditer(text):
        piece = match[0]
        if piece in _CLOSERS:
            closers.append(_CLOSERS[piece])
        elif piece in _CLOSERS.values() and (not closers or closers.pop() != piece):
            raise Error(f"the '{piece}' at character {match.end()} of '{text}' closes nothing")
        elif not closers and piece in separators:
            parts.append(text[start : match.start()])
            start = match.end()
    if closers:
        raise Error(f"'{text}' lacks a closing '{closers[-1]}'")
    return [*parts, text[start:]]


def parse_pipeline(text: str) -> Pipeline:
    """`builtin.module(cse, func.func(canonicalize{top-down=true}))`."""
    items = parse_items(text)
    if len(items) != 1 or not isinstance(items[0], Pipeline):
        raise Error(f"a pass pipeline must be wrapped in the op that it runs on: 'builtin.module({text})'")
    return items[0]


def parse_items(text: str, depth: int = 0) -> list[PassCall | Pipeline]:
    """Passes and nested pipelines, with commas between."""
    if depth > _MOST_NESTED:
        raise Error(f"the pass pipeline is nested more than {_MOST_NESTED} levels deep")
    items: list[PassCall | Pipeline] = []
    if not text.strip():
        return items
    for part in _split(text, ","):
        match = _ELEMENT.fullmatch(part.strip())
        if match is None:
            raise Error(f"expected a pass or 'op(passes)' in the pipeline, but found '{part.strip()}'")
        name, nested, options = match.groups()
        if nested is None:
            items.append(parse_pass(name, options or ""))
        else:
            items.append(Pipeline(name, parse_items(nested, depth + 1)))
    return items


@limits.deep_nesting
def run_pipeline(
    root: Operation,
    pipeline: Pipeline,
    context: Context | None = None,
    *,
    before_pass: AtPass | None = None,
    after_pass: AfterPass | None = None,
    after_failure: AtPass | None = None,
    verify_each: bool = True,
) -> None:
    """Runs the passes in order. For plain flags, give `Pipeline("any", calls)`."""
    if pipeline.anchor not in ("any", root.name):
        raise Error(
            f"the pass pipeline runs on '{pipeline.anchor}', but the top op is '{root.name}'", root.loc
        )
    shared = context or Context()

    def run(op: Operation, items: Sequence[PassCall | Pipeline]) -> None:
        for item in items:
            if isinstance(item, Pipeline):
                for child in _anchors(op, shared.anchor_for(item.anchor)):
                    run(child, item.items)
                continue
            definition = item.definition
            if before_pass is not None:
                before_pass(definition.name, op)
            try:
                start = time.perf_counter()
                run_pass(op, item, shared)
                seconds = time.perf_counter() - start
                if verify_each:
                    _verify_after(definition, op)
            except Error:
                if after_failure is not None:
                    after_failure(definition.name, op)
                raise
            if after_pass is not None:
                after_pass(definition.name, op, seconds)

    run(root, pipeline.items)


def run_pass(op: Operation, call: PassCall, context: Context) -> None:
    definition = call.definition
    if definition.is_stage:
        if op.name != "builtin.module":
            raise op.error(f"is not a module, which the pass '{definition.name}' needs")
        record_stage(op, definition.name)
    if definition.takes_context:
        definition.function(op, context, **call.options)
    else:
        definition.function(op, **call.options)


def run_items(op: Operation, text: str, context: Context) -> None:
    """For a pass that is made of others: `cse, func.func(canonicalize)`."""
    run_pipeline(op, Pipeline("any", parse_items(text)), context)


def pipeline_text(item: PassCall | Pipeline) -> str:
    """As `--pass-pipeline` takes it."""
    if isinstance(item, Pipeline):
        return f"{item.anchor}({','.join(map(pipeline_text, item.items))})"
    options = " ".join(f"{key.replace('_', '-')}={option_text(value)}" for key, value in item.options.items())
    return f"{item.definition.name}{{{options}}}" if options else item.definition.name


def option_text(value: object) -> str:
    if isinstance(value, tuple | list):
        return ",".join(map(option_text, value))
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value) if re.fullmatch(r"[\w.+-]+", str(value)) else f"{{{value}}}"


def _anchors(holder: Operation, anchor: str) -> list[Operation]:
    children = [op for region in holder.regions for block in region.blocks for op in block]
    for op in children:
        if op.name == anchor and not op.has(Trait.ISOLATED):
            raise op.error("is not isolated from above, so passes can't be run on it")
    return [op for op in children if anchor in ("any", op.name) and op.has(Trait.ISOLATED)]


def _verify_after(definition: Pass, op: Operation) -> None:
    try:
        verify(op)
    except Error as error:
        raise error.note(f"the pass '{definition.name}' left the IR invalid") from None
