"""Times skinny products against the lower of two roofs: FMAs on registers, and a plain read of as many bytes.

Each product takes short turns with both roofs, so that all three meet the same machine.
"""

import argparse
import random
from functools import partial
from statistics import geometric_mean, median

import numpy as np

import tilery
from benchmarks.peers import print_headings, print_row
from tilery.runtime import available_cpus
from tilery.timing import median_time
from tilery.tools.report.peaks import fma_trial, reading_trial

# M, N and K, and the subscripts of the two factors.
PRODUCTS = [
    (16, 32, 65536, "mk", "kn"),
    (16, 32, 65536, "mk", "nk"),
    (16, 32, 65536, "km", "kn"),
    (4, 4, 2**20, "mk", "kn"),
    (8, 64, 50000, "mk", "kn"),
    (64, 64, 50000, "km", "kn"),
    (1, 2048, 2048, "mk", "nk"),
    (1, 2048, 2048, "mk", "kn"),
    (8, 2048, 2048, "mk", "nk"),
    (8, 2048, 2048, "mk", "kn"),
    (50000, 8, 64, "mk", "kn"),
]
_FMA_STEPS = 5000  # so that a call is about as short as a product's
_TURN_SECONDS = 0.01


def source(sizes, left, right):
    def type_of(labels):
        return f"tensor<{'x'.join(str(sizes[label]) for label in labels)}xf32>"

    a, b, c = map(type_of, (left, right, "mn"))
    maps = ", ".join(f"affine_map<(m, n, k) -> ({', '.join(labels)})>" for labels in (left, right, "mn"))
    return f"""
    func.func @main(%a: {a}, %b: {b}) -> {c} {{
      %zero = arith.constant 0.0 : f32
      %empty = tensor.empty() : {c}
      %zeros = linalg.fill ins(%zero : f32) outs(%empty : {c}) -> {c}
      %c = linalg.matmul indexing_maps = [{maps}] ins(%a, %b : {a}, {b}) outs(%zeros : {c}) -> {c}
      return %c : {c}
    }}"""


def checked_call(sizes, left, right):
    """Also the bytes of its arguments and its result."""
    draws = np.random.default_rng(0)
    a, b = (draws.random([sizes[label] for label in labels], np.float32) for labels in (left, right))
    call = partial(tilery.compile(source(sizes, left, right)).main, a, b)
    result = call()
    np.testing.assert_allclose(
        result[-1], (a if left == "mk" else a.T)[-1] @ (b if right == "kn" else b.T), 1e-3
    )
    return call, a.nbytes + b.nbytes + result.nbytes


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seed", type=int, help="draws other sizes")
    parser.add_argument("--turns", type=int, default=9)
    options = parser.parse_args()
    draws, threads = random.Random(options.seed), available_cpus()
    fmas, shares = fma_trial(threads, _FMA_STEPS), []
    print_headings("MxNxK", "Factors", "µs", "GFLOP/s", "GB/s", "Lower roof", "Share of it")
    for *lengths, left, right in PRODUCTS:
        if options.seed is not None:
            lengths = [round(length * draws.uniform(0.7, 1.4)) for length in lengths]
        call, size = checked_call(dict(zip("mnk", lengths)), left, right)
        flops, reads = 2 * np.prod(lengths), reading_trial(threads, size)
        calls = call, fmas.call, reads.call
        turns = [[median_time(each, _TURN_SECONDS) for each in calls] for _ in range(options.turns)]
        seconds, fma_seconds, read_seconds = map(median, zip(*turns))
        least = {"FMA": fma_seconds * flops / fmas.amount, "memory": read_seconds * size / reads.amount}
        roof = max(least, key=least.get)
        shares.append(least[roof] / seconds)
        rates = (f"{amount / seconds / 1e9:.0f}" for amount in (flops, size))
        name = "x".join(map(str, lengths))
        print_row(name, f"{left}, {right}", f"{seconds * 1e6:,.0f}", *rates, roof, f"{shares[-1]:.0%}")
    print(f"\nGeometric mean {geometric_mean(shares):.0%}, lowest {min(shares):.0%}")


if __name__ == "__main__":
    main()
