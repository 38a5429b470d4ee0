"""examples/extension.py, which adds to Tilery from outside."""

import importlib
import subprocess
import sys

import numpy as np
import pytest
from helpers.oracle import ROOT
from helpers.running import run
from helpers.scheduling import assert_refused, scheduled

import tilery
from tilery.schedule import apply_schedule

SPLIT = """%op = transform.structured.match ops{["linalg.exp"]} in %root : (!transform.any_op) -> !transform.any_op
%main, %tail = transform.example.split_tail %op {OPTIONS} : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
transform.annotate %main "main" : !transform.any_op
transform.annotate %tail "tail" : !transform.any_op"""


@pytest.fixture(autouse=True)
def extension(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    importlib.import_module("extension")


def division(divisor, element="f32", name="f"):
    type = f"tensor<6x{element}>"
    return f"""func.func @{name}(%x: {type}) -> {type} {{
      %d = arith.constant dense<{divisor}> : {type}
      %y = arith.divf %x, %d : {type}
      return %y : {type}
    }}"""


def exponential(size):
    type = f"tensor<3x{size}xf32>"
    return f"""func.func @f(%x: {type}) -> {type} {{
      %y = linalg.exp ins(%x : {type}) outs(%x : {type}) -> {type}
      return %y : {type}
    }}"""


@pytest.mark.parametrize(
    ("divisor", "element", "is_exact"),
    [
        (4.0, "f32", True),
        (-0.125, "f16", True),
        (3.0, "f32", False),
        (0.0, "f32", False),
        ("0x7F800000", "f32", False),
        (f"{2.0**-20:.20f}", "f16", False),
    ],
)
def test_the_pattern_keeps_every_bit(divisor, element, is_exact):
    schedule, text = tilery.Schedule(), division(divisor, element)
    schedule.root.apply_patterns("example.exact_divisions")
    apply_schedule(module := tilery.parse(text), schedule.to_module())
    assert ("arith.divf" not in str(module)) == is_exact
    x = np.array([0.1, -0.0, 6e-8, 6e4, np.inf, np.nan], f"float{element[1:]}")
    np.testing.assert_array_equal(run(module, x), run(text, x))


def test_the_pass_is_a_flag_of_the_script():
    def opt(flag):
        command = [sys.executable, ROOT / "examples/extension.py", "opt", flag]
        return subprocess.run(
            command, input=division(2.0) + division(8.0, name="g"), capture_output=True, text=True
        )

    first, second = opt("--example-exact-divisions=function=g").stdout.split("@g")
    assert "divf" in first and "divf" not in second and "1.250000e-01" in second
    missing = opt("--example-exact-divisions=function=h")
    assert missing.returncode == 1 and "there is no function @h" in missing.stderr


@pytest.mark.parametrize(
    ("size", "parts"), [(21, {"main": 16, "tail": 5}), (16, {"main": 16}), (5, {"tail": 5})]
)
def test_the_transform_gives_a_handle_to_each_part(size, parts):
    module = scheduled(exponential(size), SPLIT.replace("OPTIONS", "loop = 1, multiple = 8"))
    found = {
        mark: op.static_loop_sizes[1] for op in module.walk() for mark in ("main", "tail") if mark in op.attrs
    }
    assert found == parts
    x = np.linspace(-1, 1, 3 * size, dtype=np.float32).reshape(3, size)
    np.testing.assert_allclose(run(module, x), np.exp(x), rtol=1e-6)


def test_the_transform_refuses_and_is_verified():
    assert_refused(exponential("?"), SPLIT.replace("OPTIONS", "loop = 1, multiple = 8"), "is not known")
    assert_refused(exponential(9), SPLIT.replace("OPTIONS", "loop = 2, multiple = 8"), "no loop 2")
    with pytest.raises(tilery.Error, match="a positive i64"):
        scheduled(exponential(9), SPLIT.replace("OPTIONS", "multiple = 0"))
