"""Runs many cases in a process that may crash, reduces those that fail, and counts."""

from __future__ import annotations

import re
import time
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
from fuzz.programs.cases import Case, Failure, add_steps, judge
from fuzz.programs.families import FAMILIES, family_of, start_case
from tilery.dialects.reader import collector_paused


class Report(NamedTuple):
    seed: int
    failure: str | None
    refusal: str | None = None  # of the whole case, when compiled or run
    applied: Sequence[str] = ()
    refused: Sequence[str] = ()
    features: Sequence[str] = ()
    seconds: float = 0  # of CPU time


def _described(error: Exception) -> str:
    if isinstance(error, Failure):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    message, file = getattr(error, "message", error), "/".join(Path(frame.filename).parts[-2:])
    return f"{type(error).__name__}: {message!s:.300} ({file}:{frame.lineno})"


def check_seed(seed: int, optimize_every: int = 1) -> Report:
    start, failure, refusal = time.process_time(), None, None
    case, rng = start_case(seed)
    case.optimize = seed % optimize_every == 0
    try:
        with collector_paused():
            add_steps(case, rng)
            refusal = judge(case)
    except Exception as error:
        failure = _described(error)
    seconds = round(time.process_time() - start, 3)
    return Report(seed, failure, refusal, case.applied, case.refused, case.features, seconds)


def run_seeds(seeds: Sequence[int], workers: int = 1, optimize_every: int = 1) -> list[Report]:
    answers = zip(seeds, run_each(partial(check_seed, optimize_every=optimize_every), seeds, workers))
    return [Report(seed, each.reason) if isinstance(each, Crash) else each for seed, each in answers]


def _drawn(seed: int) -> Case:
    case, rng = start_case(seed)
    with suppress(Exception):
        add_steps(case, rng)
    return replace(case, step_kinds=(), aim=None)  # which don't pickle


def _failure_of(case: Case) -> str | None:
    try:
        judge(case)
    except Exception as error:
        return _described(error)
    return None


def _symptom(case: Case) -> str | None:
    (answer,) = run_each(_failure_of, [case])
    return answer.reason if isinstance(answer, Crash) else answer


def _kind_of(symptom: str | None) -> str:
    return re.sub(r"\d+", "", symptom or "")[:14]


def _reduced(case: Case, symptom: str) -> Case:
    def fails_alike(simpler: Case) -> bool:
        return _kind_of(_symptom(simpler)) == _kind_of(symptom)

    def prefer(simpler: Case) -> Case:
        return simpler if fails_alike(simpler) else case

    for step in reversed(case.steps):
        case = prefer(replace(case, steps=[other for other in case.steps if other != step]))
    case = prefer(replace(case, auto=False))
    case = prefer(replace(case, strict=False, registers=None, reprinted=False))
    while True:
        candidates = (replace(case, payload=payload) for payload in case.payload.simplifications())
        if (simpler := next(filter(fails_alike, candidates), None)) is None:
            return case
        case = simpler


def save_reduced(seed: int, folder: Path) -> None:
    """Writes SEED.mlir and SEED.npz, without the ops, steps and options that the failure doesn't need."""
    (drawn,) = run_each(_drawn, [seed])
    case = start_case(seed)[0] if isinstance(drawn, Crash) else drawn
    case.optimize = not _symptom(replace(case, optimize=False))
    if symptom := _symptom(case):
        case = _reduced(case, symptom)
    symptom = _symptom(case) or symptom or "the failure is in drawing the schedule"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{seed}.mlir").write_text(f"// {symptom.splitlines()[0]}\n{case.text}")
    np.savez(folder / f"{seed}.npz", *case.payload.arguments)


def _totals(reports: Sequence[Report]) -> str:
    failures, late = (sum(bool(getattr(r, part)) for r in reports) for part in ("failure", "refusal"))
    seconds = sum(report.seconds for report in reports) / max(len(reports), 1)
    return (
        f"{len(reports)} cases at {seconds:.3f} CPU-seconds each: "
        f"{failures} failed, and {late} were refused when compiled or run"
    )


def summary(reports: Sequence[Report]) -> str:
    applied, refused = (
        Counter(k for r in reports for k in getattr(r, part)) for part in ("applied", "refused")
    )
    tried = applied + refused
    lines = [f"{tried.total()} steps, of which {refused.total() / max(tried.total(), 1):.1%} were refused"]
    lines += [f"  {kind:40}{applied[kind]:7} applied{refused[kind]:7} refused" for kind in sorted(tried)]
    for family in FAMILIES:
        if members := [report for report in reports if family_of(report.seed) == family]:
            features = Counter(feature for report in members for feature in report.features)
            lines.append(f"{family}: {_totals(members)}")
            lines += [f"  {feature:40}{features[feature]:7}" for feature in sorted(features)]
    return "\n".join([*lines, f"In all, {_totals(reports)}"])
