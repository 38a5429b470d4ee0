"""Writes tests/golden/nests: the loop nests that the automatic scheduler gives tests/golden/kernels."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

import tilery
from tilery.arrays.functions import defined_functions
from tilery.cli.files import write_atomically
from tilery.dialects.builtin import Module
from tilery.driver.pipeline import PIPELINE, run_passes
from tilery.passes.context import Context
from tilery.target.processor import AVX2, AVX512, NEON, Target
from tilery.tools.report.kernels import kernels_of
from tilery.tools.report.outline import Outliner

GOLDEN = Path(__file__).resolve().parents[1] / "tests" / "golden"
KERNELS = sorted((GOLDEN / "kernels").glob("*.mlir"))
NESTS = GOLDEN / "nests"
TARGETS = {"AVX2": AVX2, "AVX-512": AVX512, "NEON": NEON}
THREADS = (2, 32)

# Every decision has been made by then, and the plans can still be read.
_PASSES = PIPELINE[: PIPELINE.index("tilery-bufferize") + 1]


def nests_file(kernel: Path) -> Path:
    return NESTS / f"{kernel.stem}.txt"


def nests_text(kernel: Path) -> str:
    """Machines that get the same outline share a section."""
    module = tilery.parse(kernel)
    machines: dict[str, list[str]] = {}
    for name, target in TARGETS.items():
        for threads in THREADS:
            outline = "".join(f"{line}\n" for line in _outline(module.clone(), target, threads))
            machines.setdefault(outline, []).append(f"{name}, {threads} threads")
    return "\n".join(f"== {'; '.join(names)}\n{outline}" for outline, names in machines.items())


def _outline(module: Module, target: Target, threads: int) -> Iterator[str]:
    run_passes(module, _PASSES, Context(target=target, threads=threads))
    outliner = Outliner(target, threads)
    for function in defined_functions(module).values():
        for ops in kernels_of(function):
            for line in outliner.lines(ops):
                # Notes are not lined up, so that a change to one line leaves the others out of the diff.
                code = "  " * line.depth + line.code
                yield f"{code}  # {line.note}" if line.note else code


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for kernel in KERNELS:
        write_atomically(str(nests_file(kernel)), nests_text(kernel))
    for stale in set(NESTS.glob("*.txt")) - set(map(nests_file, KERNELS)):
        stale.unlink()


if __name__ == "__main__":
    main()
