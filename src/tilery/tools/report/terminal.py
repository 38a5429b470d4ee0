"""An explanation as plain text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from tilery.ir import plural
from tilery.tools.report.explanation import Explanation
from tilery.tools.report.outline import Line

_WIDEST_CODE = 56


def as_text(explanation: Explanation) -> str:
    return printable(_lines(explanation))


def printable(lines: Iterable[str]) -> str:
    """Control characters from the source's names can't reach the terminal."""
    return "".join("".join(c if c.isprintable() else "?" for c in line) + "\n" for line in lines)


def machine_text(explanation: Explanation) -> str:
    target, threads = explanation.options.target, plural(explanation.options.threads, "thread")
    registers = f"{target.vector_registers} vector registers of {8 * target.vector_bytes} bits"
    if target.cores is not None:
        threads += f" on {plural(target.cores, 'core')}"
    facts = [target.cpu, threads, registers]
    if target.has_fma:
        facts.append("FMA")
    if target.dot_products:
        elements = [kind.value for kind in target.dot_products]
        facts.append(f"dot products of {' and '.join(elements)} (not used)")
    return ", ".join(facts)


def aligned(lines: Sequence[Line]) -> list[tuple[str, str]]:
    """Each line's code, indented and padded so that the notes form a column, and its note."""
    codes = ["  " * line.depth + line.code for line in lines]
    width = min(max(map(len, codes), default=0), _WIDEST_CODE)
    return [
        (f"{code:{width}}  ", f"# {line.note}") if line.note else (code, "")
        for code, line in zip(codes, lines)
    ]


def _lines(explanation: Explanation) -> Iterator[str]:
    yield f"For {machine_text(explanation)}"
    for name, kernels in explanation.kernels.items():
        yield from ("", f"@{name}: {plural(len(kernels), 'kernel')}")
        if refusal := explanation.generated.refused.get(name):
            yield f"  It can't be called: {refusal.message}"
        for number, kernel in enumerate(kernels, 1):
            place = f" at {kernel.location}" if kernel.location else ""
            yield from ("", f"  {number}. {kernel.title}{place}")
            yield from (f"     {code}{note}" for code, note in aligned(kernel.lines))
            yield from (f"     - {remark}" for remark in kernel.remarks)
    if explanation.other_remarks:
        yield from ("", "On ops that have no kernel of their own:")
        yield from (f"  - {remark}" for remark in explanation.other_remarks)
    yield from ("", f"Copies made by bufferization: {len(explanation.copies) or 'none'}")
    for copy in explanation.copies:
        yield f"  {copy.location}: {copy}" if copy.location else f"  {copy}"
