"""What released versions stored still opens, and gives PyTorch's answers."""

import pickle

import numpy as np
import pytest
from helpers.oracle import SHARED, needs_shared

import tilery
from tilery.dialects import linalg
from tilery.driver import compiler
from tilery.driver.options import Options
from tilery.passes.context import Watcher
from tilery.transforms.structured.kernel import PLAN, Plan, obstacle

pytestmark = needs_shared
SCHEDULES, PICKLES = (sorted((SHARED / "released").glob(f"*/*.{suffix}")) for suffix in ("mlir", "pickle"))


def model_of(path):
    return SHARED / "models" / f"{path.name.partition('.')[0]}.mlir"


def assert_gives_the_answers(function, path):
    with np.load(model_of(path).with_suffix(".npz")) as arrays:
        arguments = [arrays[f"arg{i}"] for i in range(sum(name.startswith("arg") for name in arrays))]
        expected = arrays["out0"]
    np.testing.assert_allclose(function(*arguments), expected, rtol=0, atol=1e-4 * abs(expected).max())


def test_there_are_samples():
    assert SCHEDULES and PICKLES


@pytest.mark.parametrize("auto", [False, True])
@pytest.mark.parametrize("path", SCHEDULES, ids=lambda path: path.name)
def test_a_schedule_gives_the_answers(path, auto):
    assert_gives_the_answers(tilery.compile(model_of(path), schedule=path, auto=auto).main, path)


@pytest.mark.parametrize("path", SCHEDULES, ids=lambda path: path.name)
def test_a_schedule_still_plans_every_op(path):
    module, unplanned = tilery.parse(model_of(path)), []

    class Inspector(Watcher):
        def after_bufferizing(self, copies):
            ops = module.walk(linalg.StructuredOp)
            unplanned.append([op for op in ops if PLAN not in op.attrs or obstacle(op, Plan.of(op))])

    compiler.lower(module, Options.for_host(schedule=tilery.parse(path), auto=False), Inspector())
    assert unplanned == [[]]


@pytest.mark.parametrize("path", PICKLES, ids=lambda path: path.name)
def test_a_pickle_gives_the_answers(path):
    stored = pickle.loads(path.read_bytes())
    assert_gives_the_answers(stored if callable(stored) else stored.main, path)
