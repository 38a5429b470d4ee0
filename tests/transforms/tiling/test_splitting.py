import random
from functools import partial

import pytest
from helpers.structured import generic, last_op, random_program, refusal_of, share_applied, transformed

from tilery.dialects.reader import read_module
from tilery.rewrite import Rewriter
from tilery.transforms.tiling.splitting import continuous_tile_sizes, multitile_sizes, split
from tilery.transforms.tiling.tile import tile_using_for


def negation(size):
    return generic("i", [("i", f"{size}xf32")], [("i", f"{size}xf32")], "%y0 = arith.negf %x0 : f32")


@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_random_splits(kind):
    rng = random.Random(kind)

    def case():
        program = random_program(rng, kind=kind, ordered=rng.random() < 0.3)
        return program, partial(split, loop=rng.randrange(len(program.loops)), point=rng.randint(0, 4))

    assert share_applied(case() for _ in range(25)) > 0.8


def test_sizes_of_the_parts():
    _, parts = transformed(negation(10), partial(split, loop=0, point=4))
    assert [part.static_loop_sizes for part in parts] == [[4], [6]]
    assert transformed(negation(10), partial(split, loop=0, point=10))[1][1] is None
    assert "no loop 1" in refusal_of(negation(10), partial(split, loop=1, point=4))


@pytest.mark.parametrize("divisor", [1, 2, 3])
def test_two_sizes_cover_a_loop_exactly(divisor):
    for units in range(1, 30):
        op = last_op(read_module(negation(units * divisor)))
        low, high, point = multitile_sizes(Rewriter(), op, 0, 6, divisor)
        assert (high - low, low % divisor, point % low, (units * divisor - point) % high) == (
            divisor,
            0,
            0,
            0,
        )
        assert low <= 6


def test_two_sizes_for_a_dynamic_loop():
    def change(rewriter, op):
        low, high, point = multitile_sizes(rewriter, op, 0, 3)
        for part, size in zip(split(rewriter, op, 0, point), (low, high)):
            tile_using_for(rewriter, part, [size])

    transformed(negation("?"), change, seeds=range(5))


def test_continuous_sizes():
    op = last_op(read_module(negation(25)))
    assert continuous_tile_sizes(Rewriter(), op, 0, 9) == [(9, 18), (4, 4), (2, 2), (1, 1)]
    assert "must be positive" in refusal_of(negation(5), partial(continuous_tile_sizes, loop=0, target=0))
