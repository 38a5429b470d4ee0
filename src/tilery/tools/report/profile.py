"""Where the time goes: a table of kernels, the slowest first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from tilery.ir import Location
from tilery.timing import duration_text
from tilery.tools.report.explanation import Explanation
from tilery.tools.report.probes import measure_kernels

_SECONDS = 0.5  # for timing one program's kernels
_HEADINGS = ("Share", "Time", "Runs", "GFLOP/s", "GB/s", "Number", "Kernel")


class Row(NamedTuple):
    """Kernels of one title and one place share a row."""

    seconds: float
    runs: int
    operations: int
    bytes: int
    label: str  # of the first, as `explain` numbers it
    title: str


def measured_rows(
    explanation: Explanation, entry: str, arguments: Sequence[Any], calls: int = 1, prefix: str = ""
) -> Iterator[Row]:
    measured = measure_kernels(explanation.module, explanation.options, entry, arguments, _SECONDS)
    for number, (seconds, operations, size) in measured.items():
        kernel = explanation.kernels[entry][number]
        title = kernel.title + _place(kernel.location)
        yield Row(seconds * calls, calls, operations * calls, size * calls, f"{prefix}{number + 1}", title)


def _place(location: Location | None) -> str:
    return f" at {PurePath(location.source.name).name}:{location.line}" if location else ""


def _merged(rows: Sequence[Row]) -> list[Row]:
    alike: dict[tuple[str, int], list[Row]] = {}
    for row in rows:
        alike.setdefault((row.title, row.operations // row.runs), []).append(row)
    return [
        Row(
            sum(row.seconds for row in each),
            sum(row.runs for row in each),
            sum(row.operations for row in each),
            sum(row.bytes for row in each),
            each[0].label,
            each[0].title,
        )
        for each in alike.values()
    ]


def profile_lines(rows: Sequence[Row]) -> Iterator[str]:
    total = sum(row.seconds for row in rows)
    table = [_HEADINGS]
    for row in sorted(_merged(rows), reverse=True):
        rates = (f"{amount / row.seconds / 1e9:.1f}" for amount in (row.operations, row.bytes))
        share, time = f"{row.seconds / total:.1%}", duration_text(row.seconds)
        table.append((share, time, str(row.runs), next(rates), next(rates), row.label, row.title))
    widths = [max(map(len, column)) for column in zip(*table)]
    for *figures, title in table:
        yield "  ".join([*(cell.rjust(width) for cell, width in zip(figures, widths)), title])
    yield from ("", f"In kernels: {duration_text(total)}")
