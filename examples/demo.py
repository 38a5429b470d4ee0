"""Compiles split_k.mlir under its own schedule, checks it against NumPy, and times both."""

import sys
import time
from pathlib import Path

import numpy as np

import tilery
from tilery.timing import median_time

random = np.random.default_rng(0)
a = random.standard_normal((16, 65536), np.float32)
b = random.standard_normal((65536, 32), np.float32)

started = time.perf_counter()
program = tilery.compile(Path(__file__).with_name("split_k.mlir"), auto=False)
print(f"Compiled split_k.mlir in {time.perf_counter() - started:.2f} s.")

# Tilery goes first: NumPy's threads keep spinning for a while after a call.
ours = median_time(lambda: program.split_k(a, b))
theirs = median_time(lambda: a @ b)

expected = a @ b
error = abs(program.split_k(a, b) - expected).max() / abs(expected).max()
if not error < 1e-4:
    sys.exit(f"The result differs from NumPy's by {error:.1e} of its largest element.")
print(f"The result agrees with NumPy's, to {error:.1e} of its largest element.")
print(f"Tilery {ours * 1e3:.2f} ms, NumPy {theirs * 1e3:.2f} ms: {theirs / ours:.1f}x as fast.")
