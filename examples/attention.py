"""Fuses examples/attention.mlir by hand, as docs/schedules/attention-tutorial.md explains."""

from pathlib import Path

import numpy as np

import tilery

SOURCE = Path(__file__).with_name("attention.mlir")
QUERIES, KEYS = 64, 64  # of a task, and of a block
ROWS = 4  # of a register tile


def tagged(s, tag):
    return s.match("linalg.generic", attributes={"tag": tag})


def fuse(s):
    quotient = tagged(s, "maximum").apply("tilery.defer_division")
    for tag in ("sums", "weights", "scores", "products"):
        tagged(s, tag).apply("tilery.transpose_result", permutation=[0, 2, 1])
    tagged(s, "products").apply("tilery.copy_input", input=0, permutation=[0, 2, 1])
    quotient.parallelize(1, QUERIES, fuse=True)
    tagged(s, "maximum").apply("tilery.tile_rescaled_using_for", tile_size=KEYS)


def vectorize(s, lanes):
    for tag in ("products", "sums"):
        product = tagged(s, tag)
        start = product.producer(2)  # the fill with zeros, or the rescaling of the sums so far
        tile = product.tile(0, ROWS, lanes)
        start.fuse_into(tile.loops[0]).vectorize()
        tile.tile(0, 0, 0, 1).vectorize()
    for tag in ("scores", "maximum", "weights", "total"):
        tagged(s, tag).tile(0, 0, 1).vectorize()
    s.match("linalg.generic", "linalg.fill").vectorize()
    s.match("func.func").hoist_vectors()


def schedule(lanes):
    """`lanes` is the width of a register tile: 64 suits AVX-512, and 16 suits AVX2."""
    s = tilery.Schedule()
    fuse(s)
    vectorize(s, lanes)
    return s


def expected(query, key, value):
    weights = np.exp(query @ key.swapaxes(1, 2) / 8)
    return weights / weights.sum(2, keepdims=True) @ value


if __name__ == "__main__":
    arguments = np.random.default_rng(0).standard_normal((3, 8, 1024, 64), np.float32)
    program = tilery.compile(SOURCE, schedule=schedule(lanes=64), auto=False)
    print("The largest error is", np.abs(program.attention(*arguments) - expected(*arguments)).max())
