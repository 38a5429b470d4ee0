"""What torch-mlir and JAX emit for common layers."""

import numpy as np
import pytest
from helpers.oracle import SHARED, needs_shared
from helpers.running import assert_same_results, random_arguments
from helpers.text import assert_round_trips

import tilery

pytestmark = needs_shared

FOLDER = SHARED / "models"
FILES = sorted(FOLDER.glob("*.mlir"))
ANSWERED = sorted(FOLDER.glob("*.npz"))
runners = pytest.mark.parametrize("runner", [tilery.interpret, tilery.compile])


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


def stored(path, prefix):
    with np.load(path) as arrays:
        return [arrays[f"{prefix}{i}"] for i in range(sum(name.startswith(prefix) for name in arrays))]


def line_of(error):
    return error.location.excerpt()


def test_there_are_models():
    assert ANSWERED and len(FILES) > len(ANSWERED)


@each(FILES)
def test_round_trip(path):
    assert_round_trips(path.read_text())


@runners
@each(ANSWERED)
def test_matches_pytorch(path, runner):
    results = runner(path.with_suffix(".mlir")).main(*stored(path, "arg"))
    results = results if isinstance(results, tuple) else (results,)
    for result, expected in zip(results, stored(path, "out"), strict=True):
        tolerance = 1e-4 * abs(expected).max() if expected.dtype.kind == "f" else 0
        np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance, strict=True)


@each([path for path in FILES if path.stem.startswith("jax_")])
def test_matches_the_interpreter(path):
    args = random_arguments(tilery.parse(path))
    assert_same_results(tilery.compile(path).main(*args), tilery.interpret(path).main(*args))


@runners
def test_a_faulty_cast_is_pointed_at(runner):
    module = tilery.parse(FOLDER / "bad_cast.mlir")
    types = next(op for op in module.walk() if op.name == "func.func").function_type.inputs
    args = [np.ones([3 if size < 0 else size for size in type.shape], np.float32) for type in types]
    with pytest.raises(tilery.Error, match=r"bad_cast\.mlir:\d+") as raised:
        runner(module).main(*args)
    assert "tensor.cast" in line_of(raised.value)


@runners
@pytest.mark.parametrize("index", [-1, 10**6])
def test_an_embedding_index_out_of_range_fails_its_assertion(runner, index):
    args = stored(FOLDER / "embedding_mean.npz", "arg")
    next(arg for arg in args if arg.dtype.kind == "i").flat[-1] = index
    with pytest.raises(tilery.Error, match="index must be") as raised:
        runner(FOLDER / "embedding_mean.mlir").main(*args)
    assert "cf.assert" in line_of(raised.value)
