import random
from functools import partial

import pytest
from helpers.structured import generic, random_program, refusal_of, share_applied, transformed

from tilery.transforms.tiling.partial_reductions import tile_reduction_using_for, tile_reduction_using_forall

SUM = generic("jik", [("i, j, k", "3x4x10xf32")], [("i", "3xf32")], "%y0 = arith.subf %a0, %x0 : f32", "jk")


@pytest.mark.parametrize(
    ("function", "keyword"),
    [
        (tile_reduction_using_for, "tile_sizes"),
        (tile_reduction_using_forall, "tile_sizes"),
        (tile_reduction_using_forall, "num_threads"),
    ],
)
def test_random_programs(function, keyword):
    rng = random.Random(function.__name__ + keyword)

    def case():
        program = random_program(rng)
        sizes = [rng.randint(loop == program.reductions[0], 4) for loop in program.loops]
        return program, partial(function, **{keyword: sizes})

    assert share_applied(case() for _ in range(20)) > 0.6


@pytest.mark.parametrize(
    ("change", "shape", "reductions"),
    [
        (partial(tile_reduction_using_for, tile_sizes=[2, 0, 4]), (3, 2, 4), []),
        (partial(tile_reduction_using_for, tile_sizes=[2, 0, 4], reduction_dims=[2, 0]), (3, 4, 2), []),
        (partial(tile_reduction_using_for, tile_sizes=[2, 0, 4], reduction_dims=[2]), (3, 4), [0]),
        (partial(tile_reduction_using_forall, tile_sizes=[0, 0, 4]), (3, 3), [0, 2]),
        (partial(tile_reduction_using_forall, num_threads=[0, 0, 7], tile_sizes=[0, 0, 1]), (3, 7), [0, 2]),
    ],
)
def test_shape_of_the_partial_results(change, shape, reductions):
    _, tiled = transformed(SUM, change)
    assert tiled.fills[0].result.type.shape == shape
    assert tiled.partial.reduction_dims == reductions


ARGMAX = generic(
    "k",
    [("k", "8xi32")] * 2,
    [("", "i32")] * 2,
    "%c = arith.cmpi sgt, %x0, %a0 : i32\n%y0 = arith.maxsi %x0, %a0 : i32\n%y1 = arith.select %c, %x1, %a1 : i32",
    "k",
)


@pytest.mark.parametrize(
    ("text", "change", "reason"),
    [
        (SUM, partial(tile_reduction_using_for, tile_sizes=[0, 2]), "no reduction loop is given a size"),
        (
            SUM,
            partial(tile_reduction_using_for, tile_sizes=[2], reduction_dims=[1]),
            "not distinct reduction",
        ),
        (SUM, partial(tile_reduction_using_forall, tile_sizes=[2, 0, 2], reduction_dims=[0]), "at once"),
        (SUM.replace("subf", "divf"), partial(tile_reduction_using_for, tile_sizes=[2]), "arith.divf"),
        (ARGMAX, partial(tile_reduction_using_for, tile_sizes=[2]), "decides ties"),
    ],
)
def test_refusals(text, change, reason):
    assert reason in refusal_of(text, change)
