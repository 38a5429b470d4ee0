"""Asks mlir-opt-22 about many texts at once."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from conformance.corpus import MARKER
from conformance.workers import CORES

PROGRAM = "mlir-opt-22"

_FLAGS = (
    "--split-input-file",
    "--mlir-print-op-generic",
    "--allow-unregistered-dialect",
    "--mlir-disable-threading",
)
_BATCH = 250


def generic_forms(texts: Sequence[str]) -> list[str | None]:
    """What the oracle prints for each text: "" if it refuses the text, and None if it crashes."""
    batches = [texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH)]
    with ThreadPoolExecutor(CORES) as pool:
        return [form for forms in pool.map(_ask, batches) for form in forms]


def complaint(text: str) -> str:
    """The first line of the oracle's error."""
    return _run(text).stderr.partition("\n")[0].partition("error: ")[2]


def _ask(texts: Sequence[str]) -> list[str | None]:
    done = _run(f"\n{MARKER}\n".join(texts))
    forms = done.stdout.split(MARKER)
    if done.returncode in (0, 1) and len(forms) == len(texts):
        return [form.strip() for form in forms]
    half = len(texts) // 2
    return _ask(texts[:half]) + _ask(texts[half:]) if half else [None]


def _run(text: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [PROGRAM, *_FLAGS],
        input=text,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        env={**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"},
    )
