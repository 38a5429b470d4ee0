"""A vector of thousands of lanes must become loops, whichever way its lanes lie in memory."""

import math
import random

import numpy as np
import pytest
from helpers.kernels import compile_like, whole_numbers

import tilery
from tilery.driver import compiler
from tilery.driver.options import Options
from tilery.target.processor import AVX2, AVX512

MOST_LINES = 6000  # about a second of LLVM's time


def contraction(maps, sizes, strided=False):
    """out += a * b, where each map lists the loops of an operand, and a schedule that makes it one vector."""
    layouts = [f", strided<[{', '.join('?' * len(map))}]>" if strided else "" for map in maps]
    a, b, out = (f"memref<{'?x' * len(map)}f32{layout}>" for map, layout in zip(maps, layouts))
    loops = ", ".join(f"d{loop}" for loop in range(len(sizes)))
    indexing = ", ".join(f"affine_map<({loops}) -> ({', '.join(f'd{d}' for d in map)})>" for map in maps)
    iterators = ", ".join('"parallel"' if loop in maps[2] else '"reduction"' for loop in range(len(sizes)))
    schedule = tilery.Schedule()
    schedule.match("linalg.generic").vectorize(*sizes)
    text = f"""func.func @main(%a: {a}, %b: {b}, %out: {out}) {{
      linalg.generic {{indexing_maps = [{indexing}], iterator_types = [{iterators}]}}
          ins(%a, %b : {a}, {b}) outs(%out : {out}) {{
      ^bb0(%x: f32, %y: f32, %sum: f32):
        %product = arith.mulf %x, %y : f32
        %next = arith.addf %sum, %product : f32
        linalg.yield %next : f32
      }}
      return
    }}"""
    return text, tilery.parse(str(schedule))


def drawn(seed):
    rng, sizes = random.Random(seed), []
    while not 500 < math.prod(sizes) < 10_000:
        sizes = rng.choices([1, 2, 3, 7, 8, 8, 12, 16, 32, 100], k=rng.randint(2, 4))
    loops = range(len(sizes))
    maps = [rng.sample(loops, count) for count in (len(sizes), *rng.choices(range(1, len(sizes) + 1), k=2))]
    return maps, sizes


CASES = [
    ([[0, 1, 2, 3], [0], [0, 1]], [32, 8, 1, 8]),
    ([[0, 1, 2, 3], [2, 3], [1]], [128, 8, 1, 12]),
    ([[2, 1, 0], [2], [1, 2]], [12, 3, 64]),
    ([[2, 0, 3, 1], [0, 2, 1, 3], [0, 1, 2]], [8, 12, 8, 3]),
    ([[0, 1], [0, 1], [0, 1]], [64, 16]),
    *map(drawn, range(7)),
]


@pytest.mark.parametrize("strided", [False, True], ids=["dense", "strided"])
@pytest.mark.parametrize("target", [AVX2, AVX512], ids=["avx2", "avx512"])
@pytest.mark.parametrize(("maps", "sizes"), CASES)
def test_the_code_is_short(maps, sizes, target, strided):
    text, schedule = contraction(maps, sizes, strided)
    generated = compiler.lower(tilery.parse(text), Options(target, 1, schedule=schedule))
    assert generated.native.llvm.count("\n") < MOST_LINES * (1 + strided)


@pytest.mark.parametrize("number", range(len(CASES)))
def test_full_and_partial_vectors_give_the_sum(number):
    maps, sizes = CASES[number]
    text, schedule = contraction(maps, sizes, strided=number % 4 == 0)
    main = compile_like(text, AVX512 if number % 3 < 2 else AVX2, schedule=schedule).main
    rng = random.Random(number)
    for lengths in (sizes, [rng.randint(1, size) for size in sizes], [max(size - 1, 1) for size in sizes]):
        a, b, out = whole_numbers(*([lengths[loop] for loop in map] for map in maps))
        expected = out + np.einsum(a, maps[0], b, maps[1], maps[2])
        main(a, b, out)
        np.testing.assert_array_equal(out, expected)
