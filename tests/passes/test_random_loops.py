"""Random nests with dependences, under random lists of the loop passes."""

import random

import numpy as np
import pytest
from helpers.passes import after
from helpers.running import assert_same_results, outcome

from conformance.pipelines import random_stages
from tilery.dialects.reader import read_module

SIDE = 40
MATRIX = f"memref<{SIDE}x{SIDE}xi32>"
SEEDS = range(25)


def subscript(rng, counters):
    """Stays within the matrix for counters from 0 to 8."""
    a, b = rng.choice(counters), rng.choice(counters)
    usual = [f"{a} + {rng.randint(9, 11)}"] * 6
    return rng.choice([*usual, "10", f"{a} + {b} + 8", f"18 - {a}", f"{a} * 2 + 6", f"{a} floordiv 2 + 10"])


def access(rng, counters):
    if rng.random() < 0.6:
        subscripts = [f"{c} + {rng.choice([10, 10, 10, 9, 11])}" for c in (counters[0], counters[-1])]
    else:
        subscripts = [subscript(rng, counters) for _ in range(2)]
    return f"%{rng.choice('abc')}[{', '.join(subscripts)}] : {MATRIX}"


def statement(rng, counters, names):
    x, y, z = (f"%v{next(names)}" for _ in range(3))
    return f"""{x} = affine.load {access(rng, counters)}
        {y} = affine.load {access(rng, counters)}
        {z} = arith.{rng.choice(["addi", "subi", "muli"])} {x}, {y} : i32
        affine.store {z}, {access(rng, counters)}"""


def nest(rng, counters, names):
    counter = f"%i{next(names)}"
    low = rng.choice(["0", "0", "0", "0", "1", *(f"affine_map<(d) -> (d)>({c})" for c in counters)])
    high = rng.choice(["6", "6", "6", "7", "%n", "min affine_map<()[n] -> (n, 5)>()[%n]"])
    inside = [*counters, counter]
    parts = [
        nest(rng, inside, names) if len(inside) < 2 and rng.random() < 0.7 else statement(rng, inside, names)
        for _ in range(rng.choice([1, 1, 1, 2]))
    ]
    return f"affine.for {counter} = {low} to {high} step {rng.choice([1, 1, 1, 1, 2])} {{\n{chr(10).join(parts)}\n}}"


def random_program(rng):
    names = iter(range(10**6))
    nests = "\n".join(nest(rng, [], names) for _ in range(rng.randint(1, 3)))
    return f"func.func @f(%a: {MATRIX}, %b: {MATRIX}, %c: {MATRIX}, %n: index) {{\n{nests}\nreturn\n}}"


@pytest.mark.parametrize("seed", SEEDS)
def test_loop_passes_keep_the_answer(seed):
    rng = random.Random(seed)
    module = read_module(random_program(rng))
    matrices = np.random.default_rng(seed).integers(-99, 99, (3, SIDE, SIDE), np.int32)
    arguments = [*matrices, rng.choice([-1, 0, 3, 8])]
    expected, calls = outcome(module, arguments), []
    for call, changed in random_stages(rng, module, 4):
        calls.append(call)
        assert_same_results(outcome(changed, arguments), expected)
    assert calls


@pytest.mark.parametrize("seed", range(12))
def test_copies_of_boxes_keep_the_answer(seed):
    text = random_program(random.Random(seed))
    passes = "affine-loop-tile{tile-size=4}, affine-data-copy-generate{skip-non-unit-stride-loops}"
    matrices = np.random.default_rng(seed).integers(-99, 99, (3, SIDE, SIDE), np.int32)
    changed = after(text, passes if seed % 2 else "affine-data-copy-generate")
    assert "memref.alloc" in str(changed)
    assert_same_results(outcome(changed, [*matrices, 7]), outcome(text, [*matrices, 7]))
