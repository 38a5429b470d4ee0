"""`tilery opt`: reads MLIR, runs passes and prints the result, as mlir-opt does."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tilery.cli.files import write_atomically
from tilery.cli.opt_flags import Settings, help_text, parse_flags
from tilery.dialects.reader import collector_paused, read_module
from tilery.ir import Diagnostic, Error, Operation, Source
from tilery.ir.diagnostics import handling_diagnostics
from tilery.ir.registry import DIALECTS
from tilery.passes.runner import run_pipeline
from tilery.syntax import print_ir
from tilery.syntax.sources import read_source
from tilery.version import __version__


def main(argv: Sequence[str]) -> int:
    settings = parse_flags(argv)
    if settings.has("help"):
        print(help_text())
    elif settings.has("version"):
        print(f"tilery {__version__}")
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

    def whole_file(self) -> int:
        settings = self._settings
        marker = settings.flags.get("split-input-file")
        source = read_source(settings.input, verbatim=bool(marker))
        outcomes = [self._checked(part) for part in (split_source(source, marker) if marker else [source])]
        succeeded = all(is_good for _, is_good in outcomes)
        output = settings.flags.get("o", "-")
        if succeeded or output == "-":  # a failed run leaves an existing file alone
            write_atomically(output, f"{marker}\n".join(text for text, _ in outcomes))
        if settings.has("mlir-timing"):
            self._report_timing()
        return 0 if succeeded else 1

    def _checked(self, source: Source) -> tuple[str, bool]:
        """The output for one part, and whether all went as it should."""
        is_expecting = self._settings.has("verify-diagnostics")
        held: list[Diagnostic] = []
        text = None
        report = held.append if is_expecting else _show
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
            _show(problem)
        return text or "", not problems

    def _transformed(self, source: Source) -> str:
        settings = self._settings
        with self._timing("parse and verify"):
            module = read_module(source, allow_unregistered=settings.has("allow-unregistered-dialect"))
        verify_each = settings.flags.get("verify-each", "true") == "true"
        run_pipeline(module, settings.pipeline, after_pass=self._after_pass, verify_each=verify_each)
        with self._timing("print"):
            return self._text(module) + "\n"

    def _after_pass(self, name: str, op: Operation, seconds: float) -> None:
        self._seconds[name] = self._seconds.get(name, 0) + seconds
        chosen = self._settings.flags.get("mlir-print-ir-after", "").split(",")
        if self._settings.has("mlir-print-ir-after-all") or name in chosen:
            print(f"// -----// IR Dump After {name} //----- //\n{self._text(op)}", file=sys.stderr)

    def _text(self, op: Operation) -> str:
        has = self._settings.has
        return print_ir(
            op,
            generic=has("mlir-print-op-generic"),
            local_scope=has("mlir-print-local-scope"),
            debug_info=has("mlir-print-debuginfo"),
        )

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


def _show(diagnostic: Diagnostic) -> None:
    print(diagnostic, file=sys.stderr)
