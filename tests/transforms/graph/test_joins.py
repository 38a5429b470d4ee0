"""Ops that read across the joins of concatenations."""

import numpy as np
import pytest
from helpers.jitting import assert_same, random_array

import tilery
from tilery.transforms.graph import joins


def random_stencil(rng, rank):
    shifts = [rng.integers(-2, 3, rank).tolist() for _ in range(2)]
    mode, width = rng.choice(["edge", "reflect", "wrap"]), int(rng.integers(1, 3))
    corners = [rng.integers(0, 2 * width + 1, rank).tolist() for _ in range(2)]

    def stencil(x):
        padded = np.pad(x, width, mode)
        rolls = sum(np.roll(x, shift, range(rank)) for shift in shifts)
        windows = [padded[tuple(slice(a, a + n) for a, n in zip(corner, x.shape))] for corner in corners]
        return rolls * x[0], (windows[0] - 2 * windows[1]).T

    return stencil


@pytest.mark.parametrize("seed", range(12))
def test_splitting_keeps_the_answer(monkeypatch, seed):
    monkeypatch.setattr(joins, "_FEWEST_ELEMENTS", 1)
    rng = np.random.default_rng(seed)
    x = random_array(rng, rng.integers(4, 9, 1 + seed % 3), "i4")
    stencil = random_stencil(rng, x.ndim)
    module = tilery.jit(stencil).trace(x)
    simplified = tilery.run_passes(module, "tilery-simplify-graph")
    assert str(simplified).count("linalg.generic") > str(module).count("linalg.generic")
    assert_same(tilery.interpret(simplified).main(x), stencil(x))


def test_a_periodic_stencil_copies_nothing():
    def laplacian(u):
        return sum(np.roll(u, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * u

    u = random_array(np.random.default_rng(0), (130, 150), "f4")
    assert "Copies made by bufferization: none" in tilery.explain(tilery.jit(laplacian), u)
    assert_same(tilery.jit(laplacian)(u), laplacian(u))


def test_a_concatenation_that_is_needed_whole_is_not_split():
    def f(x):
        rolled = np.roll(x, 1)
        return rolled, rolled + x

    module = tilery.run_passes(tilery.jit(f).trace(np.ones(9000)), "tilery-simplify-graph")
    assert str(module).count("linalg.generic") == 1
