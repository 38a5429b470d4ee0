import numpy as np
import pytest
from helpers.explaining import TILED, matmul, planned
from helpers.kernels import whole_numbers

import tilery

SHIFT = """
func.func @main(%x: memref<9x8xf32>, %b: memref<8x8xf32>) {
  %from = memref.subview %x[0, 0] [8, 8] [1, 1] : memref<9x8xf32> to memref<8x8xf32, strided<[8, 1]>>
  %to = memref.subview %x[1, 0] [8, 8] [1, 1] : memref<9x8xf32> to memref<8x8xf32, strided<[8, 1], offset: 8>>
  linalg.matmul ins(%from, %b : memref<8x8xf32, strided<[8, 1]>>, memref<8x8xf32>) outs(%to : memref<8x8xf32, strided<[8, 1], offset: 8>>)
  return
}"""
PLAN = "order = [0, 1, 2], registers = [4, 8, 1], lanes = 1"


@pytest.mark.parametrize(
    ("schedule", "warning"),
    [
        (TILED.replace("linalg.matmul", "linalg.matvec"), ":3:11: warning: the schedule matches nothing"),
        (
            planned(f"{PLAN}, threads = [0, 0, 4]"),
            "runs as plain loops: the plan gives a reduced loop to the threads",
        ),
    ],
)
def test_a_schedule_without_effect_is_reported_by_every_compile(
    schedule, warning, capsys, tmp_path, monkeypatch
):
    monkeypatch.setenv("TILERY_CACHE", str(tmp_path))
    a, b, c = whole_numbers(*[(8, 8)] * 3)
    for _ in range(2):
        assert np.array_equal(tilery.compile(matmul(8, 8, 8), schedule).main(a, b, c), a @ b)
        assert capsys.readouterr().err.count(warning) == 1


@pytest.mark.parametrize("schedule", [None, TILED, planned(PLAN)])
def test_a_schedule_that_applies_is_silent(schedule, capsys):
    tilery.compile(matmul(8, 8, 8), schedule)
    assert capsys.readouterr().err == ""


def test_a_plan_on_overlapping_views_is_refused():
    with pytest.raises(tilery.Error, match="may overlap"):
        tilery.compile(SHIFT, planned(PLAN))
