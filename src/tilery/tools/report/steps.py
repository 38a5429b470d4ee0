"""Records what each step of a schedule does to the IR."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from textwrap import dedent
from typing import NamedTuple, TypeGuard

from tilery import api
from tilery.dialects import transform
from tilery.dialects.builtin import Module
from tilery.ir import Attribute, DenseElements, DenseResource, Operation
from tilery.ir.attributes import Resource
from tilery.passes.record import record_hidden
from tilery.syntax import print_ir

_CONTEXT = 2  # lines around a change
_MOST_ELEMENTS = 64  # of a constant that is shown
_LARGE_MODULE = 400  # lines
_ELIDED = Resource("__elided__")
_VALUE_NAME = re.compile(r"%[\w$.\-]+")


class Change(NamedTuple):
    sign: str  # "+", "-", " " for a line that stays, or "" for lines that are left out
    text: str


class Step(NamedTuple):
    name: str
    text: str  # the steps that changed nothing since the last one that did, and then this one
    changes: list[Change]


class StepRecorder:
    def __init__(self, payload: Module, schedule: Module) -> None:
        self.steps: list[Step] = []
        self._payload, self._texts = payload, _step_texts(schedule)
        self._before: list[str] = []
        self._waiting: dict[Operation, None] = {}

    def start(self) -> None:
        self._before = _listing(self._payload)

    def after_step(self, step: Operation) -> None:
        """In a large module, a run of annotations counts as one step: there would be too many to list."""
        self._waiting[step] = None
        only_finds = isinstance(step, transform.Match | transform.ParamConstant)
        if only_finds or (len(self._before) > _LARGE_MODULE and _more_annotations_follow(step)):
            return
        shown = [each for each in self._waiting if each in self._texts]
        name = step.pass_name if isinstance(step, transform.ApplyRegisteredPass) else step.name
        if self.record(name.removeprefix("transform."), "\n".join(self._texts[each] for each in shown)):
            self._waiting = {}
        elif step.regions:  # its own steps have been listed
            del self._waiting[step]

    def record(self, name: str, text: str) -> bool:
        """Whether anything has changed since the last record."""
        before, self._before = self._before, _listing(self._payload)
        if before != self._before:
            self.steps.append(Step(name, text, list(changes_between(before, self._before))))
        return before != self._before


def _more_annotations_follow(step: Operation) -> bool:
    following = step.next
    while isinstance(following, transform.Match | transform.ParamConstant):
        following = following.next
    return isinstance(step, transform.Annotate) and isinstance(following, transform.Annotate)


def _step_texts(schedule: Module) -> dict[Operation, str]:
    """Each op's lines in the printed schedule, which are found by reading that back."""
    text = print_ir(schedule, local_scope=True)
    lines, texts = text.split("\n"), {}
    for op, printed in zip(schedule.walk(), api.parse(text).walk()):
        if printed.loc and printed.next:
            first = printed.loc.line - 1
            end = printed.next.loc.line - 1 if printed.next.loc else first + 1
            texts[op] = dedent("\n".join(lines[first : max(end, first + 1)]))
    return texts


def _listing(module: Module) -> list[str]:
    """The module's lines, without the elements of large constants."""
    large = [
        (op, name, value) for op in module.walk() for name, value in op.attrs.items() if _is_large(value)
    ]
    try:
        for op, name, value in large:
            op.attrs[name] = DenseResource(_ELIDED, value.type)
        with record_hidden(module):
            return print_ir(module, local_scope=True).rstrip().split("\n")
    finally:
        for op, name, value in large:
            op.attrs[name] = value


def _is_large(value: Attribute) -> TypeGuard[DenseElements | DenseResource]:
    if isinstance(value, DenseElements):
        return value.type.num_elements > _MOST_ELEMENTS and not value.is_splat
    return isinstance(value, DenseResource)


def changes_between(before: Sequence[str], after: Sequence[str]) -> Iterator[Change]:
    """Lines that differ only in the names of values count as equal: a new op renumbers all after it."""
    old, new = ([_VALUE_NAME.sub("%", line).strip() for line in lines] for lines in (before, after))
    if old == new:  # values have changed places
        old, new = list(before), list(after)
    for number, hunk in enumerate(SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT)):
        if number:
            yield Change("", "")
        for kind, a, b, c, d in hunk:
            if kind == "equal":
                yield from (Change(" ", line) for line in after[c:d])
            else:
                yield from (Change("-", line) for line in before[a:b])
                yield from (Change("+", line) for line in after[c:d])
