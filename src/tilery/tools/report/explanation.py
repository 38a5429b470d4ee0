"""Compiles a module, and keeps what a reader would want to know of that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tilery.arrays.functions import defined_functions
from tilery.bufferize import Copy
from tilery.dialects import linalg
from tilery.dialects.builtin import Module
from tilery.driver import compiler
from tilery.driver.options import Options
from tilery.ir import Location, Operation
from tilery.ir.remarks import sending_remarks
from tilery.passes.context import Warner, Watcher
from tilery.schedule import remove_schedule
from tilery.tools.report.kernels import kernels_of
from tilery.tools.report.outline import Line, Outliner, title
from tilery.tools.report.remarks import RemarkLog
from tilery.tools.report.steps import StepRecorder


class Kernel(NamedTuple):
    title: str
    location: Location | None
    lines: list[Line]
    remarks: list[str]  # what it does without, and why


class Explanation(Watcher):
    """The automatic schedule is written out and replayed, so that its steps show like the user's."""

    def __init__(self, module: Module, options: Options, *, with_steps: bool = False) -> None:
        self.module = module
        scheduled = module.clone()
        self._log = RemarkLog(scheduled)
        with sending_remarks(self._log):
            self.schedule = compiler.whole_schedule(scheduled, options, watcher=Warner())
        self.options = replace(options, schedule=self.schedule, auto=False)
        self.kernels: dict[str, list[Kernel]] = {}  # by function
        self.other_remarks: list[str] = []  # on ops that are in no kernel
        self.copies: list[Copy] = []
        self._payload = module.clone()
        remove_schedule(self._payload, unmark=False)
        self._recorder = StepRecorder(self._payload, self.schedule) if with_steps else None
        self.generated = compiler.lower(self._payload, self.options, self)
        self.steps = self._recorder.steps if self._recorder else []

    def before_schedule(self) -> None:
        if self._recorder:
            self._recorder.start()

    def after_step(self, step: Operation) -> None:
        if self._recorder:
            self._recorder.after_step(step)

    def after_bufferizing(self, copies: list[Copy]) -> None:
        self.copies = copies
        outliner = Outliner(self.options.target, self.options.threads)
        functions = defined_functions(self._payload)
        found = [(name, ops) for name, function in functions.items() for ops in kernels_of(function)]
        remarks, self.other_remarks = self._log.sorted_into([ops for _, ops in found])
        self.kernels = {name: [] for name in functions}
        for (name, ops), own in zip(found, remarks):
            self.kernels[name].append(Kernel(title(ops), _location(ops), list(outliner.lines(ops)), own))

    def after_lowering(self) -> None:
        if self._recorder:
            self._recorder.record(
                "lower to loops", "// After the schedule: what has no kernel becomes plain loops."
            )


def _location(ops: Sequence[Operation]) -> Location | None:
    """That of the op which does most, as far as its number of loops tells."""
    structured = [each for op in ops for each in op.walk(linalg.StructuredOp) if each.loc]
    return max(structured, key=lambda op: (op.num_loops, len(op.reduction_dims)), default=ops[-1]).loc
