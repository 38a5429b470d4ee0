"""Times the hand-written schedules in examples/ against NumPy, both with all cores."""

import time
from functools import partial
from pathlib import Path

import numpy as np

import tilery
from tilery.timing import median_time

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def softmax(x):
    powers = np.exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


CASES = [  # the file, the arguments' shapes, and NumPy's version
    ("split_k", [(16, 65536), (65536, 32)], np.matmul),
    ("matmul_1024", [(1024, 1024), (1024, 1024)], np.matmul),
    ("long_sum", [(2**20,)], np.sum),
    ("softmax", [(256, 1000)], softmax),
    ("dynamic_matmul", [(211, 307), (307, 149)], np.matmul),
]

print("| Example | Tilery, ms | NumPy, ms | Ratio |\n| --- | --- | --- | --- |")
for name, shapes, reference in CASES:
    arrays = [np.random.default_rng(0).standard_normal(shape, np.float32) for shape in shapes]
    program = tilery.compile(EXAMPLES / f"{name}.mlir", auto=False)
    function, expected = program[next(iter(program))], reference(*arrays)
    np.testing.assert_allclose(function(*arrays), expected, atol=1e-3 * abs(expected).max())
    time.sleep(0.5)  # until NumPy's threads have stopped spinning
    ours, theirs = (median_time(partial(call, *arrays)) for call in (function, reference))
    print(f"| {name} | {ours * 1e3:.3g} | {theirs * 1e3:.3g} | {theirs / ours:.2f} |")
