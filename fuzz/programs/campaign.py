"""Runs many cases in a process that may crash, reduces those that fail, and counts."""

from __future__ import annotations

import random
import traceback
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from conformance.workers import Crash, run_each
from fuzz.programs.cases import Case, Failure, add_steps, judge, start_case
from tilery.dialects.reader import collector_paused


class Report(NamedTuple):
    seed: int
    failure: str | None
    refusal: str | None = None  # of the whole case, when compiled or run
    applied: Sequence[str] = ()
    refused: Sequence[str] = ()
    auto: bool = False


def _described(error: Exception) -> str:
    if isinstance(error, Failure):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    message, file = getattr(error, "message", error), "/".join(Path(frame.filename).parts[-2:])
    return f"{type(error).__name__}: {message!s:.300} ({file}:{frame.lineno})"


def check_seed(seed: int, optimize_every: int = 1) -> Report:
    rng = random.Random(seed)
    case, length = start_case(rng)
    case.optimize = seed % optimize_every == 0
    try:
        with collector_paused():
            add_steps(case, rng, length)
            return Report(seed, None, judge(case), case.applied, case.refused, case.auto)
    except Exception as error:
        return Report(seed, _described(error))


def run_seeds(seeds: Sequence[int], workers: int = 1, optimize_every: int = 1) -> list[Report]:
    answers = zip(seeds, run_each(partial(check_seed, optimize_every=optimize_every), seeds, workers))
    return [Report(seed, each.reason) if isinstance(each, Crash) else each for seed, each in answers]


def _drawn(seed: int) -> Case:
    rng = random.Random(seed)
    case, length = start_case(rng)
    with suppress(Exception):
        add_steps(case, rng, length)
    return case


def _failure_of(case: Case) -> str | None:
    try:
        judge(case)
    except Exception as error:
        return _described(error)
    return None


def _symptom(case: Case) -> str | None:
    (answer,) = run_each(_failure_of, [case])
    return answer.reason if isinstance(answer, Crash) else answer


def save_reduced(seed: int, folder: Path) -> None:
    """Writes SEED.mlir and SEED.npz, without the steps and options that the failure doesn't need."""
    (drawn,) = run_each(_drawn, [seed])
    case = start_case(random.Random(seed))[0] if isinstance(drawn, Crash) else drawn
    case.optimize = not _symptom(replace(case, optimize=False))
    symptom = _symptom(case) or "the failure is in drawing the schedule"

    def prefer(simpler: Case) -> Case:
        return simpler if simpler != case and (_symptom(simpler) or "")[:10] == symptom[:10] else case

    for step in reversed(case.steps):
        case = prefer(replace(case, steps=[other for other in case.steps if other != step]))
    case = prefer(replace(case, auto=False))
    case = prefer(replace(case, strict=False, registers=None, reprinted=False))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{seed}.mlir").write_text(f"// {symptom.splitlines()[0]}\n{case.text}")
    np.savez(folder / f"{seed}.npz", *case.payload.arguments)


def summary(reports: Sequence[Report]) -> str:
    applied, refused = (
        Counter(k for r in reports for k in getattr(r, part)) for part in ("applied", "refused")
    )
    tried = applied + refused
    lines = [f"  {kind:40}{applied[kind]:7} applied{refused[kind]:7} refused" for kind in sorted(tried)]
    failures, late = (sum(bool(getattr(r, part)) for r in reports) for part in ("failure", "refusal"))
    return "\n".join(
        [
            *lines,
            f"{tried.total()} steps, of which {refused.total() / max(tried.total(), 1):.1%} were refused",
            f"{len(reports)} cases, {sum(report.auto for report in reports)} with the automatic scheduler: "
            f"{failures} failed, and {late} were refused when compiled or run",
        ]
    )
