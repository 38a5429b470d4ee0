"""One contestant's turn, in a process of its own. Prints a line of JSON for each kernel."""

import argparse
import json
import time

import numpy as np

from benchmarks.race.contestants import CONTESTANTS, numpy_library
from benchmarks.race.kernels import kernels
from tilery.timing import median_time


def arguments_for(kernel):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, np.float32) for shape in kernel.shapes]


def is_right(kernel, result):
    exact = np.asarray(
        kernel.formula(numpy_library(), *(a.astype(np.float64) for a in arguments_for(kernel)))
    )
    # A sum of n values has an error of the order of sqrt(n), however small it turns out.
    scale = max(abs(exact).max(), np.sqrt(np.prod(kernel.shapes[0]) / exact.size))
    return result.shape == exact.shape and bool(abs(result - exact).max() <= 1e-3 * scale)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("contestant", choices=CONTESTANTS)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--seconds", type=float, default=0.5)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    laps = []
    for kernel in (kernel for kernel in kernels(options.seed) if options.only in kernel.name):
        arrays, started = arguments_for(kernel), time.perf_counter()
        try:
            call = CONTESTANTS[options.contestant](kernel, arrays)
        except Exception as error:  # a peer that can't compile a kernel sits it out
            print(json.dumps({"kernel": kernel.name, "error": str(error)[:200]}))
            continue
        lap = {"kernel": kernel.name, "compile": time.perf_counter() - started}
        laps.append((kernel, lap | {"time": median_time(call, options.seconds)}, np.asarray(call()).copy()))
    for kernel, lap, result in laps:  # afterwards, since NumPy's threads go on spinning after a product
        print(
            json.dumps(
                lap if is_right(kernel, result) else {"kernel": kernel.name, "error": "a wrong answer"}
            )
        )


if __name__ == "__main__":
    main()
