"""Puts the scheduler's remarks into words, and finds the kernel that each is about."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from copy import copy
from typing import NamedTuple

from tilery.autoschedule.scheduler import why_no_plan_suits
from tilery.dialects import linalg
from tilery.ir import Attribute, Location, Operation
from tilery.ir.remarks import Listener, Missed, Remark
from tilery.tools.report.kernels import LOOPS, merged_fills, vector_types
from tilery.tools.report.outline import label
from tilery.transforms.structured.kernel import PLAN
from tilery.transforms.structured.schedule_attributes import NUMBER

Ops = Sequence[Operation]  # of one kernel


class _Entry(NamedTuple):
    """The words are chosen at once, since a later rewrite may take the ops apart."""

    op: Operation
    location: Location | None
    subject: str  # empty where the kernel's heading names the op
    missed: Missed
    producer: str | None
    reason: str


class RemarkLog(Listener):
    """Listens while one copy of a module is scheduled, and is asked about another with the same schedule.

    Many ops may come from one place in the source. So an op with a remark gets a copy of its location, which
    its tiles and replacements inherit. Their final numbers are the same in the other module.
    """

    def __init__(self, scheduled: Operation) -> None:
        self._scheduled = scheduled
        self._entries: list[_Entry] = []
        self._originals: dict[Location, Location] = {}  # of the copied locations
        self._followed: set[Operation] = set()

    def add(self, remark: Remark) -> None:
        op = remark.op
        if op.loc and op not in self._followed:
            original, op.loc = op.loc, copy(op.loc)
            self._originals[op.loc] = original
            self._followed.add(op)
        self._entries.append(_entry(remark))

    def retract(self, missed: Missed) -> None:
        self._entries = [entry for entry in self._entries if entry.missed is not missed]

    def sorted_into(self, kernels: Sequence[Ops]) -> tuple[list[list[str]], list[str]]:
        """The lines for each kernel, and those about ops that are in none."""
        by_number: dict[Attribute, int] = {}
        by_location: dict[Location | None, set[int]] = defaultdict(set)
        for index, ops in enumerate(kernels):
            by_number.update((op.attrs[NUMBER], index) for op in _running_ops(ops) if NUMBER in op.attrs)
            for op in _nested(ops):
                by_location[op.loc].add(index)
        has_one_subject = [len(set(map(_subject, _running_ops(ops)))) == 1 for ops in kernels]

        heirs = self._heirs()
        found: list[list[_Entry]] = [[] for _ in kernels]
        elsewhere = []
        for entry in self._entries:
            numbers = heirs[entry.location or entry.op]
            if indices := {by_number[number] for number in numbers if number in by_number}:
                for index in indices:
                    found[index].append(entry._replace(subject="") if has_one_subject[index] else entry)
            elif isinstance(entry.op, linalg.Fill):
                continue  # the op after it has taken it over
            elif entry.location and (indices := by_location[self._lineage(entry.location)[-1]]):
                for index in indices:
                    found[index].append(entry)
            else:
                elsewhere.append(entry)
        lines = [_lines([*own, *_unexplained_loops(ops, own)]) for ops, own in zip(kernels, found)]
        return lines, _lines(elsewhere)

    def _heirs(self) -> dict[Hashable, list[Attribute]]:
        """The final numbers of what has become of each location, or of an op that has none."""
        heirs: dict[Hashable, list[Attribute]] = defaultdict(list)
        for op in self._scheduled.walk(linalg.StructuredOp):
            if NUMBER in op.attrs:
                ancestors: Sequence[Hashable] = self._lineage(op.loc) if op.loc else [op]
                for ancestor in ancestors:
                    heirs[ancestor].append(op.attrs[NUMBER])
        return heirs

    def _lineage(self, location: Location) -> list[Location]:
        """The location, and those that it is a copy of, back to the source's own."""
        lineage = [location]
        while lineage[-1] in self._originals:
            lineage.append(self._originals[lineage[-1]])
        return lineage


def _entry(remark: Remark) -> _Entry:
    producer = None if remark.producer is None else _subject(remark.producer)
    return _Entry(remark.op, remark.op.loc, _subject(remark.op), remark.missed, producer, remark.reason)


def _subject(op: Operation) -> str:
    name = label(op) if isinstance(op, linalg.StructuredOp) else op.name
    return f"{name} at line {op.loc.line}" if op.loc else name


def _nested(ops: Ops) -> list[Operation]:
    return [nested for op in ops for nested in op.walk()]


def _running_ops(ops: Ops) -> list[linalg.StructuredOp]:
    """The structured ops of a kernel, but for the fills that the next op takes over."""
    structured = [op for op in _nested(ops) if isinstance(op, linalg.StructuredOp)]
    merged = merged_fills(structured)
    return [op for op in structured if op not in merged]


def _unexplained_loops(ops: Ops, entries: Sequence[_Entry]) -> Iterator[_Entry]:
    """Plain loops on which the scheduler made no remark, because it never met them."""
    if any(entry.missed is Missed.PLAN for entry in entries):
        return
    structured, nested = _running_ops(ops), _nested(ops)
    for op in structured:
        if PLAN not in op.attrs:
            yield _entry(Remark(op, Missed.PLAN, why_no_plan_suits(op) or "it was made after planning"))
    if not structured and not any(map(vector_types, nested)) and any(isinstance(op, LOOPS) for op in nested):
        yield _Entry(ops[-1], None, "", Missed.PLAN, None, "these are loops already, not a structured op")


def _lines(entries: Sequence[_Entry]) -> list[str]:
    """Decisions that have the same reason share a line, and then so do ops that have the same decisions."""
    producers: dict[tuple[str, str], dict[Missed, list[str]]] = defaultdict(dict)
    for entry in entries:
        others = producers[entry.subject, entry.reason].setdefault(entry.missed, [])
        if entry.producer and entry.producer not in others:
            others.append(entry.producer)
    subjects: dict[str, list[str]] = defaultdict(list)
    for (subject, reason), missed in producers.items():
        decisions = ", ".join(_decision(*each) for each in missed.items())
        subjects[f"{decisions}: {reason}"].append(subject)
    return [f"{' and '.join(ops)}: {text}" if all(ops) else text for text, ops in subjects.items()]


def _decision(missed: Missed, producers: Sequence[str]) -> str:
    return f"{missed.value} with {' or '.join(producers)}" if producers else missed.value
