import runpy

import numpy as np
import pytest
from helpers.kernels import whole_numbers
from helpers.oracle import ROOT, mlir_opt, needs_mlir

import tilery
from tilery.schedule import apply_schedule


def softmax(x):
    powers = np.exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


EXAMPLES = {
    "split_k": ([(16, 65536), (65536, 32)], np.matmul),
    "long_sum": ([(2**20,)], np.sum),
    "softmax": ([(256, 1000)], softmax),
    "dynamic_matmul": ([(53, 31), (31, 71)], np.matmul),
    "matmul_1024": ([(1024, 1024), (1024, 1024)], np.matmul),
}


def path_of(name):
    return ROOT / "examples" / f"{name}.mlir"


def assert_agrees_with_numpy(program, name):
    shapes, reference = EXAMPLES[name]
    arguments = whole_numbers(*shapes)
    np.testing.assert_allclose(program[next(iter(program))](*arguments), reference(*arguments), rtol=2e-5)


@pytest.mark.parametrize("auto", [False, True])
@pytest.mark.parametrize("name", EXAMPLES)
def test_compiled(name, auto):
    assert_agrees_with_numpy(tilery.compile(path_of(name), auto=auto), name)


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name != "matmul_1024"])  # that one takes long
def test_interpreted(name):
    assert_agrees_with_numpy(tilery.interpret(path_of(name)), name)


@needs_mlir
@pytest.mark.parametrize("name", EXAMPLES)
def test_mlir_accepts_the_scheduled_program(name):
    module = tilery.parse(path_of(name))
    apply_schedule(module)
    assert "vector.transfer_read" in mlir_opt(module)


def test_the_hand_schedule_of_attention_leaves_only_vectors_and_no_scores():
    """Its tutorial runs it."""
    example = runpy.run_path(str(ROOT / "examples" / "attention.py"))
    module = tilery.parse(example["SOURCE"])
    apply_schedule(module, example["schedule"](lanes=16).to_module())
    assert "linalg." not in str(module) and "1024x1024" not in str(module)
