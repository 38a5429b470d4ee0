"""Python's loops, which a tape has unrolled, become loops again."""

import random

import numpy as np
import pytest
from helpers.jitting import assert_agrees

import tilery
from tilery.frontends.numpy import loops

STATEMENTS = [
    "a = a + b",
    "a, b = b, a * 3 + c",
    "a, b, c = b, c, a ^ 5",
    "b = np.roll(b, 1) - fixed",
    "c = c.copy(); c[1:] += a[:-1]",
    "total = total + (a * c).max()",
    "last = a - 1",
    "b = b[(a & 3) - 1]",
]
SPOILERS = [
    "a = a + step",
    "history.append(a)",
    "grown = np.concatenate([grown, a[:1]])",
    "a = a + 1 if step == 9 else a",
]


def looping(statements, count):
    namespace = {"np": np}
    body = "\n        ".join(statements)
    exec(
        f"""def f(a, b, c):
    fixed, total, last, history, grown = a * 2, a.sum(), a, [], a
    for step in range({count}):
        {body}
    return a, b, c + fixed, total, last, history, grown""",
        namespace,
    )
    return namespace["f"]


@pytest.mark.parametrize("seed", range(8))
def test_random_loops(programs, monkeypatch, seed):
    monkeypatch.setattr(loops, "_FEWEST_STEPS", 16)
    monkeypatch.setattr(loops, "_SHORTEST_BODY", 1 + seed % 3 * 2)
    rng = random.Random(seed)
    statements = ["a = a * 3 + 1", *rng.sample(STATEMENTS, 3)]
    arrays = np.random.default_rng(seed).integers(0, 99, (3, 4))
    assert_agrees(looping(statements, rng.randint(16, 20)), *arrays)
    assert "scf.for" in programs[0]
    assert_agrees(looping([*statements, SPOILERS[seed % 4]], 18), *arrays)


def test_a_simulation_of_any_length_and_size_is_short(compiled_programs):
    def heat(u, steps):
        for _ in range(steps):
            u[1:-1] += 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])
        return u

    assert_agrees(heat, np.arange(40.0) % 7, 300)
    assert str(tilery.jit(heat).trace(np.ones(9), 1000)).count("linalg.generic") < 10
