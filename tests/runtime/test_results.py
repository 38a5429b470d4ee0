"""A result is like any new array."""

import gc
import pickle

import numpy as np
import pytest

import tilery
from tilery import runtime

SOURCE = "func.func @f(%x: tensor<?xi32>) -> tensor<?xi32> { %y = arith.addi %x, %x : tensor<?xi32> return %y : tensor<?xi32> }"


@pytest.mark.parametrize("build", [tilery.compile, tilery.interpret])
@pytest.mark.parametrize("size", [0, 3, 100_000])
def test_a_result_owns_its_data(build, size):
    f, x = build(SOURCE).f, np.arange(size, dtype=np.int32)
    gc.collect()
    blocks, y = runtime.live_blocks(), f(x)
    assert y.flags.owndata and y.base is None
    y.setflags(write=False)
    y.setflags(write=True)
    y.resize(3 * size + 1000, refcheck=False)
    assert np.array_equal(y[:size], 2 * x) and not y[size:].any()
    y.resize(size // 2, refcheck=False)
    assert np.array_equal(pickle.loads(pickle.dumps(y)), 2 * x[: size // 2])
    y.__setstate__(x.__reduce__()[2])
    assert np.array_equal(f(x) + 1, 2 * y + 1)
    del y
    assert runtime.live_blocks() == blocks
