"""A change in a scheduling decision shows as a change in these files, on any machine."""

import difflib

import pytest

from tilery import runtime
from tilery.target.processor import SSE
from tools import golden

RENEW = "If the change is meant, run `make golden` and commit the files in tests/golden/nests."


def assert_is_golden(kernel):
    path, text = golden.nests_file(kernel), golden.nests_text(kernel)
    saved = path.read_text() if path.exists() else ""
    if text != saved:
        diff = difflib.unified_diff(saved.splitlines(), text.splitlines(), path.name, "now", lineterm="")
        pytest.fail("\n".join([f"The loop nests of {kernel.name} differ.", *diff, RENEW]), pytrace=False)


@pytest.mark.parametrize("kernel", golden.KERNELS, ids=lambda path: path.stem)
def test_the_loop_nests_are_the_saved_ones(kernel):
    assert_is_golden(kernel)


def test_each_saved_file_has_its_kernel():
    assert sorted(golden.NESTS.iterdir()) == sorted(map(golden.nests_file, golden.KERNELS)) != [], RENEW


def test_the_machine_that_runs_the_test_makes_no_difference(monkeypatch):
    monkeypatch.setattr(runtime, "host_target", lambda: SSE)
    monkeypatch.setattr(runtime, "available_cpus", lambda: 7)
    assert_is_golden(golden.GOLDEN / "kernels" / "matmul_split_k.mlir")


def test_another_decision_fails_with_a_diff_and_the_command(monkeypatch):
    monkeypatch.setitem(golden.TARGETS, "AVX2", SSE)
    with pytest.raises(
        pytest.fail.Exception, match=r"(?s)\n-[^\n]*of 8 x f32.*\n\+[^\n]*of 4 x f32.*make golden"
    ):
        assert_is_golden(golden.GOLDEN / "kernels" / "matmul_small.mlir")
