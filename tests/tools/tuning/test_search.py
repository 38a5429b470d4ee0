"""The search runs real candidates, but its clock is simulated: a candidate's time depends on when it was made."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pytest
from helpers.explaining import matmul, options
from helpers.kernels import compile_like, whole_numbers

import tilery
from benchmarks.race import kernels
from tilery.autoschedule.revisions import RevisedChoices
from tilery.driver import compiler
from tilery.interpreter.comparison import observe
from tilery.schedule.knobs import knobs_of
from tilery.tools.tuning import Search, search
from tilery.tools.tuning.answers import CompiledReference

TEXT, ARGUMENTS = matmul(20, 24, 28), whole_numbers((20, 28), (28, 24), (20, 24))


def searched(monkeypatch, timers, candidates, prepare=None):
    """`timers` are the default's, and then each candidate's."""
    timers = iter(timers)
    monkeypatch.setattr(search, "timer", lambda call: next(timers))
    found = Search(tilery.parse(TEXT), "main", ARGUMENTS, options())
    if prepare:
        prepare(found)
    for _ in range(candidates):
        found.try_another()
    found.measure_again()
    return found


def steady(*times):
    return [lambda time=time: time for time in times]


def test_the_fastest_candidate_is_kept_and_its_schedule_replays(monkeypatch):
    found = searched(monkeypatch, steady(1.0, 0.8, 0.5, 0.7, 2.0), 4)
    assert (found.tried, found.gain, found.rejected) == (4, 2, [])
    assert str(found.best.schedule) != str(found.default.schedule)
    assert any(decision.changes() for decision in found.best.decisions.values())
    program = tilery.compile(TEXT, schedule=str(found.best.schedule))
    np.testing.assert_array_equal(program.main(*ARGUMENTS), ARGUMENTS[0] @ ARGUMENTS[1])


@pytest.mark.parametrize("in_the_file", [False, True])
def test_knobs_are_searched_together(in_the_file, monkeypatch):
    s = tilery.Schedule()
    tile = s.match("linalg.matmul", "linalg.generic").tile(s.knob("rows", [1, 2]), 0, 1)
    tile.loops[1].unroll(s.knob("unroll", [1, 2]))
    s.switch(s.knob("refused", [False, True]), lambda on: (on and s.match("linalg.dot"), None)[1])
    text = str(s).replace("= 1 : i64 from ", "")
    is_made = []

    def lower(module, settings, *rest):
        holder = settings.schedule if settings.schedule is not True else module
        is_made.append([knob.selected for knob in knobs_of(holder)])
        return real_lower(module, settings, *rest)

    def timer(call):
        """Neither knob helps by itself."""
        return steady(0.5 if is_made[-1] == [1, 1, 0] else 1.0)[0]

    real_lower = compiler.lower
    monkeypatch.setattr(compiler, "lower", lower)
    monkeypatch.setattr(search, "timer", timer)
    monkeypatch.setattr(RevisedChoices, "_decide", lambda self, kind, work, threads, proposed, *_: proposed)
    settings = options() if in_the_file else replace(options(), schedule=tilery.parse(text))
    found = Search(tilery.parse(TEXT + text * in_the_file), "main", ARGUMENTS, settings)
    while found.try_another():
        pass
    assert found.gain == 2 and len(found.rejected) == 4
    assert found.best.decisions["knobs"].changes() == "rows 1 -> 2, unroll 1 -> 2"
    program = tilery.compile(TEXT, schedule=str(found.best.schedule))
    np.testing.assert_array_equal(program.main(*ARGUMENTS), ARGUMENTS[0] @ ARGUMENTS[1])


def test_the_default_stays_if_nothing_is_faster(monkeypatch):
    found = searched(monkeypatch, steady(1.0, 1.0, 1.2), 2)
    assert found.best is found.default
    assert found.gain == 1


def test_a_winner_that_does_not_hold_up_is_dropped(monkeypatch):
    lucky = itertools.chain([0.5] * 30, itertools.repeat(1.1))
    found = searched(monkeypatch, [*steady(1.0), lambda: next(lucky)], 1)
    assert next(lucky) == 1.1
    assert found.best is found.default


def test_a_wrong_answer_never_wins(monkeypatch):
    def miscompile(found):
        load = found._loaded
        monkeypatch.setattr(found, "_loaded", lambda code: lambda *args: load(code)(*args) + np.float32(0.25))

    found = searched(monkeypatch, steady(1.0, 0.1, 0.1), 2, miscompile)
    assert found.best is found.default
    assert len(found.rejected) == 2
    assert "result 1 at" in found.rejected[0]


def test_the_check_allows_rounding_but_not_a_lost_term():
    values = np.random.default_rng(0).standard_normal(2**14, np.float32)
    module = tilery.parse(kernels.total(values.size).mlir())
    reference = CompiledReference(module, "main", [values], tilery.compile(module).main)
    assert reference.difference(observe(lambda x: np.cumsum(x)[-1], [values])) is None
    assert "should be" in reference.difference(observe(lambda x: x[1:].sum(), [values]))


@pytest.mark.parametrize(
    ("kernel", "dynamic"),
    [
        (kernels.matmul("", 37, 50, 300), False),
        (kernels.matmul("", 9, 19, 33, 3), True),
        (kernels.column_sums(9001, 11), False),
        (kernels.rms_norm(301, 130), False),
        (kernels.transpose(70, 45), False),
    ],
)
@pytest.mark.parametrize("strict", [False, True])
def test_random_revisions_keep_the_answer(kernel, dynamic, strict):
    """With `strict`, to the last bit."""
    text, draw, revisions, schedules = kernel.mlir(dynamic), random.Random(kernel.name), {}, set()
    arguments = [np.random.default_rng(0).standard_normal(shape, np.float32) for shape in kernel.shapes]
    expected = tilery.compile(text, auto=False, strict=True).main(*arguments)
    for _ in range(12):
        choices = RevisedChoices("main", revisions)
        schedule = compiler.whole_schedule(tilery.parse(text), options(strict=strict), choices)
        schedules.add(str(schedule))
        revisions = {key: each.vary(each.chosen, draw) for key, each in choices.decisions.items()}
    assert len(schedules) > 2
    actual = compile_like(text, threads=2, schedule=schedule, strict=strict).main(*arguments)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=0 if strict else 2e-3)


def test_other_functions_are_left_alone():
    choices = RevisedChoices("second", {})
    compiler.whole_schedule(tilery.parse(matmul(8, 8, 8) + matmul(9, 9, 9, "second")), options(), choices)
    assert {each.subject.rpartition(" ")[2] for each in choices.decisions.values()} == {"9x9", "9x9x9"}


@pytest.mark.parametrize("size", [2**18, 2**20])
def test_a_long_sum_of_squares_gets_room_although_random_nudges_cancel(size):
    module = tilery.parse(kernels.distance(size).mlir())
    function = tilery.compile(module).main
    for seed in range(3):
        arrays = list(np.random.default_rng(seed).standard_normal((2, size), np.float32))
        reference, total = CompiledReference(module, "main", arrays, function), function(*arrays)
        for factor, is_right in ((1 + 2e-6, True), (1 + 2e-4, False)):
            outcome = reference.outcome | {"result 1": np.asarray(total * np.float32(factor))}
            assert (reference.difference(outcome) is None) == is_right
