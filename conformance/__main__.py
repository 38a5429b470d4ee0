"""Measures Tilery on public MLIR files, and fails if a figure has fallen."""

from __future__ import annotations

import argparse
import random
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from conformance import execution, oracle, pipelines, round_trips, slips
from conformance.corpus import Chunk, read_corpus
from conformance.figures import Figure

_PARTS = ("round-trips", "slips", "functions", "schedules", "other-schedules", "passes")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m conformance", description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder that holds index.tsv")
    parser.add_argument("--all", action="store_true", help="take no samples, and give programs more steps")
    parser.add_argument(
        "--share", type=float, default=1, help="of the usual chunks, in the parts without schedules"
    )
    parser.add_argument("--part", action="append", choices=_PARTS, help="measure only this; may be repeated")
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="use the chunks whose names hold this text"
    )
    parser.add_argument("--seed", type=int, default=0, help="for samples, slips and inputs")
    parser.add_argument(
        "--verbose", action="store_true", help="list every failure, and the reasons for skips"
    )
    options = parser.parse_args(argv)
    if not (options.corpus / "index.tsv").is_file():
        parser.error(f"there is no index.tsv in {options.corpus}")
    if not shutil.which(oracle.PROGRAM):
        parser.error(f"{oracle.PROGRAM} is not installed; Debian has it in mlir-22-tools")

    chunks = [chunk for chunk in read_corpus(options.corpus) if options.only in chunk.name]
    seed, steps = options.seed, 200_000 if options.all else 10_000

    def sample(count: int) -> list[Chunk]:
        wanted = len(chunks) if options.all else round(count * options.share)
        return chunks if wanted >= len(chunks) else random.Random(seed).sample(chunks, wanted)

    parts: dict[str, Callable[[], list[Figure]]] = {
        "round-trips": lambda: round_trips.measure(sample(len(chunks))),
        "slips": lambda: slips.measure(sample(len(chunks)), 4 if options.all else 1, seed),
        "functions": lambda: execution.measure_functions(sample(2000), sample(600), steps, seed),
        "schedules": lambda: execution.measure_schedules(chunks, "core", steps, seed),
        "other-schedules": lambda: execution.measure_schedules(chunks, "other", steps, seed),
        "passes": lambda: pipelines.measure(sample(2000), steps, seed),
    }
    figures = []
    for part in options.part or _PARTS:
        start = time.monotonic()
        for figure in parts[part]():
            figures.append(figure)
            print(figure.summary())
            print(figure.details("failed", len(figure.cases) if options.verbose else 3), end="")
            print(figure.details("skipped", 1) if options.verbose else "", end="")
        print(f"({part} took {time.monotonic() - start:.0f} s)\n", flush=True)
    print("\n".join(figure.summary() for figure in figures))
    return 0 if all(figure.holds for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
