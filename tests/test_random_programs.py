"""A seeded few hundred random programs and schedules, and proof that the generator can see a fault."""

import ctypes
import faulthandler
import os
import resource

import numpy as np
import pytest

from conformance.workers import Crash, run_each
from fuzz.programs import campaign
from fuzz.programs.families import seeds_of
from fuzz.programs.fences import fenced
from tilery.codegen.arithmetic import RULES


@pytest.mark.parametrize("first", range(0, 1050, 350))
def test_compiled_code_agrees_with_the_interpreter(first):
    reports = campaign.run_seeds(seeds_of(["tensors"], first, 100), optimize_every=10)
    assert [(report.seed, report.failure) for report in reports if report.failure] == []
    applied, refused = (
        sum(len(getattr(report, part)) for report in reports) for part in ("applied", "refused")
    )
    assert applied > 4 * refused > 0


def test_a_wrong_result_is_found_and_saved(monkeypatch, tmp_path):
    monkeypatch.setitem(RULES, "arith.addf", RULES["arith.subf"])
    reports = (campaign.check_seed(seed, 99) for seed in seeds_of(["tensors"], 1, 30))
    failed = next(report for report in reports if report.failure)
    assert failed.failure.startswith("compiled: result")
    campaign.save_reduced(failed.seed, tmp_path)
    assert "transform." not in (tmp_path / f"{failed.seed}.mlir").read_text()
    assert "1 failed" in campaign.summary([failed])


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
