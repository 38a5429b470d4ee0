"""Times tilery.einsum beside numpy.einsum(optimize=True) and torch.einsum, each in a process of its own."""

import argparse
import json
import subprocess
import sys
from functools import partial
from statistics import geometric_mean

import numpy as np

import tilery
from tilery.timing import median_time

CONTRACTIONS = {
    "matrix product": ("ij,jk->ik", {"i": 512, "j": 512, "k": 512}),
    "batch of small products": ("bij,bjk->bik", {"b": 256, "i": 32, "j": 32, "k": 32}),
    "attention scores": ("bqhd,bkhd->bhqk", {"b": 4, "h": 8, "q": 128, "k": 128, "d": 64}),
    "attention values": ("bhqk,bkhd->bqhd", {"b": 4, "h": 8, "q": 128, "k": 128, "d": 64}),
    "dot product of rows": ("ij,ij->i", {"i": 4096, "j": 256}),
    "trace of a product": ("ij,ji->", {"i": 1024, "j": 1024}),
    "bilinear layer": ("bi,oij,bj->bo", {"b": 128, "o": 32, "i": 64, "j": 64}),
    "chain of matrices": ("ij,jk,kl->il", {"i": 384, "j": 48, "k": 384, "l": 256}),
    "tensor times Khatri-Rao": ("ijk,jr,kr->ir", {"i": 128, "j": 96, "k": 96, "r": 16}),
    "four-index contraction": ("aebf,dfce->abcd", {"a": 24, "b": 24, "c": 24, "d": 24, "e": 24, "f": 24}),
}
LIBRARIES = ("Tilery", "NumPy", "PyTorch")


def operands(subscripts, sizes, seed):
    """With a seed, each size is drawn from within a quarter of the listed one."""
    random = np.random.default_rng(seed)
    sizes = {
        index: round(size * random.uniform(0.75, 1.25)) if seed else size for index, size in sizes.items()
    }
    terms = subscripts.partition("->")[0].split(",")
    return [random.standard_normal([sizes[index] for index in term], np.float32) for term in terms]


def call_of(library, subscripts, arrays):
    if library == "PyTorch":
        import torch

        return partial(torch.einsum, subscripts, *map(torch.from_numpy, arrays))
    function = tilery.einsum if library == "Tilery" else partial(np.einsum, optimize=True)
    return partial(function, subscripts, *arrays)


def lap(library, seed, seconds):
    cases = [(subscripts, operands(subscripts, sizes, seed)) for subscripts, sizes in CONTRACTIONS.values()]
    calls = [call_of(library, *case) for case in cases]
    results = [np.asarray(call()) for call in calls]
    times = [median_time(call, seconds) for call in calls]
    for (subscripts, arrays), result in zip(cases, results):  # afterwards: NumPy's threads go on spinning
        exact = np.einsum(subscripts, *(array.astype(np.float64) for array in arrays), optimize=True)
        np.testing.assert_allclose(result, exact, atol=1e-3 * abs(exact).max(), err_msg=subscripts)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.2, help="for each contraction, library and round")
    parser.add_argument("--rounds", type=int, default=2, help="the lowest median counts")
    parser.add_argument("--seed", type=int, default=0, help="draws other sizes")
    parser.add_argument("--lap", choices=LIBRARIES, help="print one library's times as JSON")
    options = parser.parse_args()
    if options.lap:
        print(json.dumps(lap(options.lap, options.seed, options.seconds)))
        return
    command = [sys.executable, "-m", "benchmarks.einsum", *sys.argv[1:], "--lap"]
    rounds = [
        [json.loads(subprocess.check_output([*command, library])) for library in LIBRARIES]
        for _ in range(options.rounds)
    ]
    print(f"| Contraction | Subscripts | Tilery, µs | {' | '.join(LIBRARIES[1:])} | Ratio |\n{'| --- ' * 6}|")
    ratios = []
    for (name, (subscripts, _)), times in zip(CONTRACTIONS.items(), np.min(rounds, axis=0).T):
        ratios.append(min(times[1:]) / times[0])
        cells = " | ".join(f"{time * 1e6:,.0f}" for time in times)
        print(f"| {name} | `{subscripts}` | {cells} | {ratios[-1]:.2f} |")
    print(f"\nGeometric mean against the faster peer: {geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
