"""An explanation as one web page, which has no scripts and loads nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from itertools import groupby
from typing import NamedTuple

from tilery import runtime
from tilery.ir import plural
from tilery.syntax.highlight import highlight
from tilery.timing import duration_text
from tilery.tools.report.explanation import Explanation
from tilery.tools.report.peaks import Peaks
from tilery.tools.report.probes import Measurement
from tilery.tools.report.roofline import roofline, share_of_roof
from tilery.tools.report.steps import Change, Step
from tilery.tools.report.terminal import aligned, machine_text

_MOST_LINES = 3000  # of one step's changes
_MOST_OPEN_LINES = 120
_ROWS = {"+": "added", "-": "removed", " ": "same", "": "gap"}


class Timings(NamedTuple):
    entry: str
    arguments: str  # in words
    kernels: dict[int, Measurement]
    peaks: Peaks


def as_page(name: str, explanation: Explanation, timings: Timings | str) -> str:
    """In place of timings there may be the reason why there are none."""
    assembly = runtime.assembly(explanation.generated.native.llvm, explanation.options.target)
    if isinstance(timings, Timings):
        speed, entry = list(_speed(explanation, timings)), timings.entry
    else:
        speed, entry = [_aside(f"Not measured: {timings}")], None
    sections = {
        "Speed": speed,
        "Kernels": _kernels(explanation, entry),
        "Copies": _copies(explanation),
        "Steps": [_step(number, step) for number, step in enumerate(explanation.steps, 1)],
        "Assembly": [f'<pre class="card assembly">{escape(assembly)}</pre>'],
    }
    links = "".join(f'<a href="#{title.lower()}">{title}</a>' for title in sections)
    body = "\n".join(
        f'<section id="{title.lower()}"><h2>{title}</h2>\n' + "\n".join(parts) + "</section>"
        for title, parts in sections.items()
    )
    page = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{escape(name)} - tilery explain</title>
<style>{files(__package__).joinpath("page.css").read_text("utf-8")}</style></head>
<body><header><h1>{escape(name)}</h1><nav>{links}</nav></header>
<main>{_aside(f"Compiled for {machine_text(explanation)}.")}
{body}</main></body></html>
"""
    return page.encode("utf-8", "replace").decode()  # a name may hold bytes that are no text


def _aside(text: str) -> str:
    return f'<p class="aside">{escape(text)}</p>'


def _speed(explanation: Explanation, timings: Timings) -> Iterator[str]:
    titles = dict(enumerate(kernel.title for kernel in explanation.kernels.get(timings.entry, ())))
    total = sum(each.seconds for each in timings.kernels.values())
    rows = []
    for number, each in sorted(timings.kernels.items(), key=lambda item: -item[1].seconds):
        share, limit = share_of_roof(each, timings.peaks)
        rates = (f"{amount / each.seconds / 1e9:.1f}" for amount in (each.operations, each.bytes))
        cells = [
            duration_text(each.seconds),
            f"{each.seconds / total:.0%}",
            *rates,
            f"{share:.0%} of {limit}",
        ]
        link = f'<a href="#kernel{number + 1}">{number + 1}. {escape(titles[number])}</a>'
        rows.append(f"<tr><td>{link}<td>{'<td>'.join(cells)}")
    count = plural(len(timings.kernels), "kernel")
    yield _aside(f"@{timings.entry} spends {duration_text(total)} in {count}, on {timings.arguments}.")
    yield f'<div class="speed"><div class="card">{roofline(timings.kernels, titles, timings.peaks)}</div>'
    yield '<div class="card times"><table><tr><th>Kernel<th>Time<th>Share<th>GFLOP/s<th>GB/s<th>Roof'
    yield "\n".join(rows) + "</table></div></div>"


def _kernels(explanation: Explanation, entry: str | None) -> Iterator[str]:
    for name, kernels in explanation.kernels.items():
        yield f"<h3>@{escape(name)}: {plural(len(kernels), 'kernel')}</h3>"
        if refusal := explanation.generated.refused.get(name):
            yield _aside(f"It can't be called: {refusal.message}")
        for number, kernel in enumerate(kernels, 1):
            anchor = f' id="kernel{number}"' if name == entry else ""
            place = f"<small>{escape(str(kernel.location or ''))}</small>"
            outline = "\n".join(
                f"{escape(code)}<i>{escape(note)}</i>" for code, note in aligned(kernel.lines)
            )
            yield f'<div class="card kernel"{anchor}><h4>{number}. {escape(kernel.title)} {place}</h4>'
            yield f"<pre>{outline}</pre>{_remarks(kernel.remarks)}</div>"
    if explanation.other_remarks:
        yield '<div class="card kernel"><h4>On ops that have no kernel of their own</h4>'
        yield f"{_remarks(explanation.other_remarks)}</div>"


def _remarks(remarks: Sequence[str]) -> str:
    items = "".join(f"<li>{escape(remark)}" for remark in remarks)
    return f'<ul class="remarks">{items}</ul>' if items else ""


def _copies(explanation: Explanation) -> Iterator[str]:
    if not explanation.copies:
        yield _aside("Bufferization made no copies.")
    for copy in explanation.copies:
        place = f"<small>{escape(str(copy.location or ''))}</small>"
        source = f"<pre>{highlight(copy.location.excerpt())}</pre>" if copy.location else ""
        yield f'<div class="card kernel"><h4>{escape(str(copy))} {place}</h4>{source}</div>'


def _step(number: int, step: Step) -> str:
    added, removed = (sum(change.sign == sign for change in step.changes) for sign in "+-")
    counts = f'<small><b class="plus">+{added}</b> <b class="minus">-{removed}</b></small>'
    rows = "".join(_rows(step.changes[:_MOST_LINES]))
    if len(step.changes) > _MOST_LINES:
        rows += f'<div class="gap">{len(step.changes) - _MOST_LINES} more lines</div>'
    state = " open" if len(step.changes) <= _MOST_OPEN_LINES else ""
    return (
        f'<details class="card step"{state}>'
        f'<summary>{number}. {escape(step.name)} {counts}</summary><div class="sides">'
        f'<pre class="schedule">{highlight(step.text)}</pre><div class="diff">{rows}</div></div></details>'
    )


def _rows(changes: Sequence[Change]) -> Iterator[str]:
    """Where one line takes the place of one other, the part that is new stands out."""
    removed: list[str] = []
    for sign, run in groupby(changes, lambda change: change.sign):
        lines = [change.text for change in run]
        for line in lines:
            is_edit = sign == "+" and len(lines) == len(removed) == 1
            markup = _marked(line, removed[0]) if is_edit else highlight(line)
            yield f'<div class="{_ROWS[sign]}">{markup}</div>'
        removed = lines if sign == "-" else []


def _marked(line: str, old: str) -> str:
    start = _shared_length(line, old)
    end = len(line) - _shared_length(line[start:][::-1], old[start:][::-1])
    return f"{highlight(line[:start])}<mark>{highlight(line[start:end])}</mark>{highlight(line[end:])}"


def _shared_length(a: str, b: str) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b)) if x != y), min(len(a), len(b)))
