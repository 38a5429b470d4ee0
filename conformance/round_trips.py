"""Does MLIR read Tilery's output as it reads the original?"""

from __future__ import annotations

from collections.abc import Sequence

from conformance import oracle
from conformance.corpus import Chunk
from conformance.figures import PASSED, Figure, Verdict
from conformance.workers import run_each
from tilery.ir import Error


def measure(chunks: Sequence[Chunk]) -> list[Figure]:
    figure = Figure("chunks that round-trip", 0.995)
    printed = run_each(_reprint, chunks)
    expected = oracle.generic_forms([chunk.text for chunk in chunks])
    actual = oracle.generic_forms([text if isinstance(text, str) else "" for text in printed])
    for chunk, text, want, have in zip(chunks, printed, expected, actual):
        figure.add(chunk.name, _compare(text, want or "", have) if isinstance(text, str) else text)
    return [figure]


def _reprint(chunk: Chunk) -> str | Verdict:
    try:
        return str(chunk.read())
    except Error as error:
        return Verdict("failed", error.message)


def _compare(text: str, expected: str, actual: str | None) -> Verdict:
    if not actual:
        return Verdict("failed", f"MLIR refuses the output: {oracle.complaint(text)}")
    if actual == expected:
        return PASSED
    pairs = zip(f"{expected}\n".split("\n"), f"{actual}\n".split("\n"))
    want, have = next((want.strip(), have.strip()) for want, have in pairs if want != have)
    return Verdict("failed", f"MLIR reads {have:.300} in place of {want:.300}")
