import math
import re

import numpy as np
import pytest
from helpers.explaining import COPYING, TILED, matmul, options, planned
from helpers.kernels import whole_numbers

import tilery
from benchmarks.race import kernels
from tilery.driver import compiler
from tilery.target.processor import AVX2
from tilery.tools.report.explanation import Explanation
from tilery.tools.report.peaks import Peaks, measure_peaks
from tilery.tools.report.probes import Measurement, measure_kernels
from tilery.tools.report.roofline import roofline, share_of_roof
from tilery.tools.report.steps import changes_between
from tilery.tools.report.terminal import as_text


def outline(text, steps=None, threads=2):
    explained = as_text(Explanation(tilery.parse(text), options(steps, threads, AVX2)))
    return [re.sub(r" +#", " #", line.removeprefix("     ")) for line in explained.splitlines()]


def test_a_plan_is_shown_as_its_loops():
    plan = "order = [1, 0, 2], registers = [6, 16, 1], lanes = 1, threads = [0, 32, 0], cache = [0, 0, 64], packed = [1]"
    assert outline(matmul(60, 100, 200), planned(plan))[2:-2] == [
        "@main: 1 kernel",
        "",
        "  1. linalg.matmul 60x100x200 at <string>:4:14",
        "linalg.fill # merged into the next op",
        "parallel j in 100 step 32 # 4 tasks on 2 threads",
        "  for k in 200 step 64 # cache block",
        "    pack input 1 # into panels 16 wide",
        "    for j in 32 step 16",
        "      for i in 60 step 6",
        "        for k in 64 # reduction",
        "          linalg.matmul: mulf, addf # tile 6x16x1: 12 vectors of 8 x f32 along j",
    ]


def test_a_plan_that_cannot_be_followed_says_why():
    lines = outline(
        matmul(8, 8, 8), planned("order = [0, 1, 2], registers = [1, 8, 1], lanes = 1, threads = [0, 0, 4]")
    )
    assert "@main: 2 kernels" in lines
    assert any("scalar:" in line and "gives a reduced loop to the threads" in line for line in lines)


def test_the_users_own_loops_and_vectors_are_shown():
    lines = outline(matmul(16, 32, 8), TILED)
    start = lines.index("for t0 in 16 step 4")
    assert lines[start + 1] == "  for t1 in 32 step 8"
    assert "transfer_read" in lines[start + 2]
    assert lines[start + 2].endswith("# vector<4x8x8xf32>")


def test_copies_come_with_their_place_and_reason():
    assert outline(matmul(8, 8, 8))[-1] == "Copies made by bufferization: none"
    *_, count, copy = outline(COPYING)
    assert count == "Copies made by bufferization: 1"
    assert re.fullmatch(r"  <string>:3:8: 'tensor.insert' copies operand #1 .*: .* at <string>:4:3", copy)


def test_names_cannot_steer_the_terminal():
    assert "@a?[2J?b: 1 kernel" in outline(matmul(4, 4, 4, '"a\\1B[2J\\0Ab"'))


@pytest.mark.parametrize("kernel", [kernels.softmax(64, 300), kernels.total(2**18), kernels.unpack(70, 50)])
def test_what_is_explained_is_what_compile_makes(kernel):
    explanation = Explanation(tilery.parse(kernel.mlir()), options(), with_steps=True)
    assert (
        explanation.generated.native.llvm
        == compiler.lower(tilery.parse(kernel.mlir()), options()).native.llvm
    )


def test_each_step_gets_the_changes_that_it_made():
    steps = Explanation(tilery.parse(matmul(16, 32, 8) + TILED), options(), with_steps=True).steps
    tiling, vectorizing = steps[:2]
    assert [line.split(" = ")[1].split()[0] for line in tiling.text.splitlines()][-2:] == [
        "transform.structured.match",
        "transform.structured.tile_using_for",
    ]
    assert sum(sign == "+" and "scf.for" in text for sign, text in tiling.changes) == 2
    assert [sign for sign, text in vectorizing.changes if "linalg.matmul" in text] == ["-"]
    assert not any(sign in "+-" and "scf.for" in text for sign, text in vectorizing.changes)
    names = [step.name for step in steps]
    assert names.index("tilery-bufferize") < names.index("tilery-build-kernels")


def test_large_constants_are_left_out_of_the_steps_but_not_the_code():
    text = f"""func.func @main(%x: tensor<99xi32>) -> tensor<99xi32> {{
      %w = arith.constant dense<{list(range(1000, 1099))}> : tensor<99xi32>
      %y = linalg.add ins(%x, %w : tensor<99xi32>, tensor<99xi32>) outs(%x : tensor<99xi32>) -> tensor<99xi32>
      return %y : tensor<99xi32> }}"""
    explanation = Explanation(tilery.parse(text), options(), with_steps=True)
    shown = "".join(text for step in explanation.steps for _, text in step.changes)
    assert "__elided__" in shown
    assert "1098" not in shown
    assert np.frombuffer(explanation.generated.native.constants[0], np.int32)[-1] == 1098


def test_renumbered_values_are_no_change_but_swapped_ones_are():
    changes = changes_between(["%0 = a", "%1 = b %0"], ["%0 = new", "%1 = a", "%2 = b %1"])
    assert [sign for sign, _ in changes] == ["+", " ", " "]
    assert [sign for sign, _ in changes_between(["b %0, %1"], ["b %1, %0"])] == ["-", "+"]


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        (matmul(16, 32, 8), None),
        (
            matmul("?", "?", "?"),
            planned("order = [0, 1, 2], registers = [1, 8, 1], lanes = 1, threads = [4, 0, 0]"),
        ),
        (matmul(16, 32, 8), TILED),
    ],
)
def test_work_is_counted_as_it_runs(text, steps):
    explanation = Explanation(tilery.parse(text), options(steps))
    arguments = whole_numbers((16, 8), (8, 32), (16, 32))
    *_, product = measure_kernels(explanation.module, explanation.options, "main", arguments, 0.001).values()
    assert (product.operations, product.bytes) == (2 * 16 * 32 * 8, sum(each.nbytes for each in arguments))
    assert product.seconds > 0


def test_a_kernel_at_the_ridge_is_drawn_there():
    peaks, kernel = Peaks(100e9, 50e9, 10e9), Measurement(1.0, 100 * 10**9, 50 * 10**9)
    drawing = roofline({0: kernel}, {0: "k"}, peaks)
    ridge = re.search(r'"roof cache" d="M[^L]*L([\d. ]+)H', drawing)[1]
    assert f'class="point" transform="translate({ridge})"' in drawing
    assert share_of_roof(Measurement(4.0, 10**9, 50 * 10**9), peaks) == (0.25, "cache")
    assert share_of_roof(Measurement(2.0, 10**11, 1), peaks) == (0.5, "arithmetic")


def test_peaks_can_be_measured(monkeypatch):
    monkeypatch.setattr("tilery.tools.report.peaks._MEMORY_BYTES", 2**20)
    assert all(0 < peak < math.inf for peak in measure_peaks(1, 0.001))
