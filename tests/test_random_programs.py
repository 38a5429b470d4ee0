"""A seeded few hundred random programs and schedules, and proof that the generator can see a fault."""

import contextlib
import ctypes
import faulthandler
import json
import os
import random
import re
import resource
import sys
from functools import partial

import numpy as np
import pytest

import tilery
from conformance.workers import Crash, run_each
from fuzz.programs import campaign, each_step
from fuzz.programs.__main__ import main
from fuzz.programs.cases import Case, Failure, add_steps
from fuzz.programs.families import seeds_of, start_case
from fuzz.programs.fences import fenced
from fuzz.programs.memrefs.calls import OVERLAPS, Call, View
from fuzz.programs.memrefs.verdict import run_compiled
from fuzz.programs.steps import KINDS
from fuzz.programs.sums import bounds
from fuzz.programs.text import dtype_of
from tilery.codegen.arithmetic import RULES
from tilery.dialects import transform
from tilery.interpreter.comparison import Reference
from tilery.schedule.state import STEPS


@pytest.mark.parametrize("first", range(0, 1050, 350))
def test_compiled_code_agrees_with_the_interpreter(first):
    reports = campaign.run_seeds(seeds_of(["tensors"], first, 100), optimize_every=10)
    assert [(report.seed, report.failure) for report in reports if report.failure] == []
    applied, refused = (
        sum(len(getattr(report, part)) for report in reports) for part in ("applied", "refused")
    )
    assert applied > 4 * refused > 0


@pytest.mark.parametrize("first", [0, 175])
def test_compiled_code_on_memrefs_gives_the_interpreters_answer_or_fault(first):
    reports = campaign.run_seeds(seeds_of(["memrefs"], first, 75), optimize_every=10)
    assert [(report.seed, report.failure) for report in reports if report.failure] == []
    features = {feature for report in reports for feature in report.features}
    assert {f"arguments: {placement}" for placement in OVERLAPS} <= features
    assert {"fault: out of bounds", "fault: use after free", "fault: write to a constant"} <= features


@pytest.mark.parametrize("first", [0, 175])
def test_long_and_narrow_sums_are_accurate(first):
    reports = campaign.run_seeds(seeds_of(["sums"], first, 50), optimize_every=10)
    assert [(report.seed, report.failure) for report in reports if report.failure] == []
    features = {feature for report in reports for feature in report.features}
    assert {"f16", "bf16", "f32", "f64", "dynamic sizes", "on memrefs", "user's schedule"} <= features


def test_every_step_that_changes_a_program_is_drawn_and_keeps_its_answer():
    drawn = set()
    for kind in KINDS:
        case = each_step.start_case(rng := random.Random(kind.name), kind)
        case.steps_to_try = 0
        add_steps(case, rng)
        reference = Reference(tilery.parse(case.payload.text), "f", case.payload.arguments)
        assert reference.difference_in(case.scheduled()) is None, case.text
        drawn |= set(re.findall(r"transform\.[\w.]+", "".join(case.steps)))
    modules = {f"{transform.__name__}.{name}" for name in ("control", "handles")}
    steps = [kind for kind in STEPS.everything() if kind.__module__.startswith(transform.__name__)]
    changing = {kind.name for kind in steps if not kind.is_matcher and kind.__module__ not in modules}
    assert changing - drawn == set()


def test_a_wrong_result_is_found_and_saved(monkeypatch, tmp_path):
    monkeypatch.setitem(RULES, "arith.addf", RULES["arith.subf"])
    reports = (campaign.check_seed(seed, 99) for seed in seeds_of(["tensors"], 1, 30))
    failed = next(report for report in reports if report.failure)
    assert failed.failure.startswith("compiled: result")
    campaign.save_reduced(failed.seed, tmp_path)
    assert "transform." not in (tmp_path / f"{failed.seed}.mlir").read_text()
    assert "1 failed" in campaign.summary([failed])


def failures_on_memrefs(symptom):
    reports = (campaign.check_seed(seed, 99) for seed in seeds_of(["memrefs"], 1, 60))
    return (report for report in reports if (report.failure or "").startswith(symptom))


def with_behaviour(monkeypatch, behaviour):
    """The interpreter stands in for compiled code, called through `behaviour`."""
    monkeypatch.setattr(
        Case, "compiled", lambda case: partial(behaviour, tilery.interpret(case.payload.text).f)
    )


def test_code_that_ignores_overlap_is_found_and_reduced(monkeypatch, tmp_path):
    def on_copies(function, *args):
        copies = [np.copy(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        results = function(*copies)
        for arg, copy in zip(args, copies):
            if isinstance(arg, np.ndarray) and (arg != copy).any():
                arg[...] = copy
        return results

    with_behaviour(monkeypatch, on_copies)
    seed = next(
        report.seed
        for report in failures_on_memrefs("wrong answer")
        if sum(feature.startswith("statement") for feature in report.features) > 1
    )
    campaign.save_reduced(seed, tmp_path)
    saved = (tmp_path / f"{seed}.mlir").read_text()
    assert saved.startswith("// wrong answer") and "View(start=" in saved
    assert len(list(tilery.parse(saved).walk())) < len(list(tilery.parse(start_case(seed)[0].text).walk()))


def test_a_fault_that_raises_nothing_is_found(monkeypatch):
    def silent(function, *args):
        with contextlib.suppress(tilery.Error):
            return function(*args)

    with_behaviour(monkeypatch, silent)
    assert "fault: " in " ".join(next(failures_on_memrefs("missed fault")).features)


def test_an_error_that_the_interpreter_lacks_is_found(monkeypatch):
    def refusing(function, *args):
        raise tilery.Error("the operands overlap")

    with_behaviour(monkeypatch, refusing)
    assert "overlap" in next(failures_on_memrefs("only in compiled code")).failure


def test_a_write_between_an_arguments_elements_is_found():
    call = Call("apart", np.zeros(12, np.int32), [View(4, (3,), (2,))])

    def write(offset, array):
        ctypes.memset(array.ctypes.data + 4 * offset, 1, 1)

    assert run_compiled(partial(write, 2), call, at_end=True)["the storage"][6] == 1
    for offset in (-1, 1, 5):
        with pytest.raises(Failure, match=f"stray write: to element {4 + offset} "):
            run_compiled(partial(write, offset), call, at_end=True)


@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64"])
def test_the_bound_admits_a_pairwise_sum_but_not_one_in_order(element):
    dtype = dtype_of(element)
    terms = np.full(30_000, 0.1).astype(dtype)
    exact, room, _ = bounds.of_sum(terms.astype(bounds.exact_type(dtype)), dtype)
    pairwise = terms.astype(np.float64 if element == "f64" else np.float32).sum().astype(dtype)
    assert abs(float(pairwise) - exact) <= room < abs(float(np.add.accumulate(terms)[-1]) - exact)
    if dtype.itemsize == 2:
        assert room < 0.6 * float(np.spacing(pairwise))


def test_a_run_resumes_from_its_log(monkeypatch, tmp_path, capsys):
    log = tmp_path / "log"
    log.write_text(
        '[1, null, null, [], [], ["logged"], 0.1]\n[2, "it failed", null, [], [], [], 0.1]\n[3, nu'
    )
    monkeypatch.setenv("TILERY_CACHE", "off")
    monkeypatch.setattr(campaign, "judge", lambda case: None)
    monkeypatch.setattr(sys, "argv", ["fuzz", "1", "3", "--families", "memrefs", "sums", "--log", str(log)])
    assert not main()
    printed = capsys.readouterr().out
    assert "logged" in printed and "memrefs: 2 cases" in printed and "sums: 1 cases" in printed
    assert [json.loads(line)[0] for line in log.read_text().splitlines()[3:]] == [2, 3]


def test_a_crash_is_survived_and_reported(monkeypatch):
    monkeypatch.setattr(campaign, "judge", lambda case: os._exit(11))
    assert [report.failure for report in campaign.run_seeds([0, 1])] == [
        "the process died with status 11"
    ] * 2


@pytest.mark.parametrize("at_end", [False, True])
def test_a_stray_access_to_a_fenced_array_crashes(at_end):
    array = fenced(np.arange(1, 6, dtype=np.uint8), at_end=at_end)
    start = array.ctypes.data

    def access(offset):
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        return ctypes.memset(start, 0, 1) if offset is None else ctypes.string_at(start + offset, 1)

    first, last, stray, write = run_each(access, [0, 4, 5 if at_end else -1, None], 1)
    assert (first, last) == (b"\x01", b"\x05")
    assert isinstance(stray, Crash) and isinstance(write, Crash)
