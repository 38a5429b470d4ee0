"""`tilery opt`: reads MLIR, runs passes and prints the result, as mlir-opt does."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tilery.cli.files import write_atomically
from tilery.cli.opt_dumps import Dumps, ir_text
from tilery.cli.opt_flags import Settings, help_text, parse_flags
from tilery.dialects.reader import collector_paused, read_module
from tilery.ir import Diagnostic, Error, Operation, Refusal, Source
from tilery.ir.diagnostics import emit, handling_diagnostics
from tilery.ir.registry import DIALECTS
from tilery.passes import PASSES
from tilery.passes.attempts import reporting_refusals
from tilery.passes.context import Context, remark_on_conversions
from tilery.passes.runner import pipeline_text, run_pipeline
from tilery.syntax.sources import read_source
from tilery.version import __version__

_HIDDEN_AT_LEVEL = {"errors": ("warning", "remark"), "warnings": ("remark",), "remarks": ()}


def main(argv: Sequence[str]) -> int:
    settings = parse_flags(argv)
    if settings.has("help"):
        print(help_text())
    elif settings.has("version"):
        print(f"tilery {__version__}")
    elif settings.has("list-passes"):
        print("\n".join(f"--{name}" for name in sorted(PASSES.everything())))
    elif settings.has("show-dialects"):
        print(f"Available Dialects: {','.join(sorted(DIALECTS))}")
    else:
        with collector_paused():
            return _Run(settings).whole_file()
    return 0


def split_source(source: Source, marker: str) -> Iterator[Source]:
    """The parts between markers, each knowing its first line."""
    line = source.first_line
    for text in re.split(rf"{re.escape(marker)}(?!-)[^\n]*", source.text):
        yield Source(source.name, text, line)
        line += text.count("\n")


class _Run:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._seconds: dict[str, float] = {}
        self._dumps = Dumps(settings)
        self._pass_name = ""
        self._conversions: dict[str, None] = {}

    def whole_file(self) -> int:
        settings = self._settings
        marker = settings.flags.get("split-input-file")
        source = read_source(settings.input, verbatim=bool(marker))
        if settings.has("dump-pass-pipeline"):
            print(pipeline_text(settings.pipeline), file=sys.stderr)
        outcomes = [self._checked(part) for part in (split_source(source, marker) if marker else [source])]
        succeeded = all(is_good for _, is_good in outcomes)
        if self._conversions:
            self._show(remark_on_conversions(self._conversions))
        separator = settings.flags.get("output-split-marker", marker)
        output = settings.flags.get("o", "-")
        if succeeded or output == "-":  # a failed run leaves an existing file alone
            write_atomically(output, f"{separator}\n".join(text for text, _ in outcomes))
        if settings.has("mlir-timing"):
            self._report_timing()
        return 0 if succeeded else 1

    def _checked(self, source: Source) -> tuple[str, bool]:
        """The output for one part, and whether all went as it should."""
        is_expecting = self._settings.has("verify-diagnostics")
        held: list[Diagnostic] = []
        text = None
        report = held.append if is_expecting else self._show
        with handling_diagnostics(report):
            try:
                text = self._transformed(source)
            except Error as error:
                report(error.diagnostic)
        if not is_expecting:
            return text or "", text is not None
        from tilery.cli.expectations import unmet_expectations

        only_expected = self._settings.flags["verify-diagnostics"] == "only-expected"
        problems = unmet_expectations(source, held, only_expected=only_expected)
        for problem in problems:
            self._show(problem)
        return text or "", not problems

    def _transformed(self, source: Source) -> str:
        settings = self._settings
        with self._timing("parse and verify"):
            module = read_module(source, allow_unregistered=settings.has("allow-unregistered-dialect"))
        verify_each = settings.flags.get("verify-each", "true") == "true"
        context = Context(remarks_on_conversions=False)
        with reporting_refusals(self._report_refusal):
            run_pipeline(
                module,
                settings.pipeline,
                context,
                before_pass=self._before_pass,
                after_pass=self._after_pass,
                after_failure=self._dumps.after_failure,
                verify_each=verify_each,
            )
        self._conversions |= context.conversions
        with self._timing("print"):
            return ir_text(module, settings) + "\n"

    def _before_pass(self, name: str, op: Operation) -> None:
        self._pass_name = name
        self._dumps.before_pass(name, op)

    def _after_pass(self, name: str, op: Operation, seconds: float) -> None:
        self._seconds[name] = self._seconds.get(name, 0) + seconds
        self._dumps.after_pass(name, op)

    def _report_refusal(self, refusal: Refusal) -> None:
        wanted = self._settings.flags.get("remarks-filter-missed")
        if wanted is not None and re.search(wanted, self._pass_name):
            message = f"--{self._pass_name} leaves this op: {refusal.message}"
            emit(refusal.diagnostic._replace(severity="remark", message=message))

    def _show(self, diagnostic: Diagnostic) -> None:
        level = self._settings.flags.get("mlir-diagnostic-verbosity-level", "remarks")
        if self._settings.has("mlir-disable-diagnostic-notes"):
            diagnostic = diagnostic._replace(notes=())
        if diagnostic.severity not in _HIDDEN_AT_LEVEL[level]:
            print(diagnostic, file=sys.stderr)

    @contextmanager
    def _timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[name] = self._seconds.get(name, 0) + time.perf_counter() - start

    def _report_timing(self) -> None:
        total = sum(self._seconds.values())
        print("Execution time report\n   seconds   share  name", file=sys.stderr)
        for name, seconds in [*self._seconds.items(), ("total", total)]:
            print(f"{seconds:10.4f}  {seconds / (total or 1):6.1%}  {name}", file=sys.stderr)
