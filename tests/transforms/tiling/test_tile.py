import random
from functools import partial

import numpy as np
import pytest
from helpers.oracle import mlir_opt, needs_mlir
from helpers.running import run
from helpers.structured import generic, random_program, refusal_of, share_applied, transformed

from tilery.dialects import affine, tensor
from tilery.transforms.tiling.tile import scalarize, tile_using_for, tile_using_forall

SUM = "%y0 = arith.addi %a0, %x0 : i32"


def by_for(sizes, interchange=()):
    return partial(tile_using_for, tile_sizes=sizes, interchange=interchange)


def by_forall(sizes=(), **options):
    return partial(tile_using_forall, tile_sizes=sizes, **options)


def row_sum(shape="12x8", body=SUM):
    return generic("ik", [("i, k", f"{shape}xi32")], [("i", f"{shape.split('x')[0]}xi32")], body, "k")


def random_sizes(rng, program, allowed):
    return [rng.choice([0, 1, 2, 3, 4, 8]) if loop in allowed else 0 for loop in program.loops]


@pytest.mark.parametrize("kind", ["tensor", "memref"])
@pytest.mark.parametrize("ordered", [False, True])
def test_random_nests(kind, ordered):
    rng = random.Random(f"{kind}{ordered}")

    def case():
        program = random_program(rng, kind=kind, ordered=ordered)
        order = rng.sample(range(len(program.loops)), len(program.loops))
        return program, by_for(random_sizes(rng, program, program.loops), order)

    assert share_applied(case() for _ in range(20)) >= (0.5 if ordered else 1)


@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_random_parallel_loops(kind):
    rng = random.Random(kind)

    def case():
        program = random_program(rng, kind=kind, ordered=True)
        sizes = random_sizes(rng, program, set(program.loops) - set(program.reductions))
        return program, by_forall(num_threads=sizes) if rng.random() < 0.6 else by_forall(sizes)

    assert share_applied(case() for _ in range(25)) == 1


@pytest.mark.parametrize(
    ("shape", "change", "expected"),
    [
        ("12x8", by_for([4, 2]), "tensor<4x2xi32>"),
        ("12x8", by_for([5, 16]), "tensor<?x8xi32>"),
        ("?x?", by_for([1, 2]), "tensor<1x?xi32>"),
        ("12x8", by_forall([3]), "tensor<3x8xi32>"),
        ("12x8", by_forall(num_threads=[2]), "tensor<6x8xi32>"),
        ("?x8", scalarize, "tensor<1x8xi32>"),
    ],
)
def test_tiles_are_static_where_they_can_be(shape, change, expected):
    _, tiled = transformed(row_sum(shape), change)
    assert str(tiled.op.inputs[0].type) == expected


def test_a_tile_that_divides_every_partial_tile_is_static():
    def twice(rewriter, op):
        return tile_using_for(rewriter, tile_using_for(rewriter, op, [8]).op, [4])

    module, tiled = transformed(row_sum(), twice)
    assert tiled.op.static_loop_sizes == [4, 8]
    assert len(module.walk(affine.Min)) == 1


def test_interchange_lists_the_loops_outermost_first():
    text = generic("ijk", [("k, i, j", "10x4x6xi32")], [("i, j, k", "4x6x10xi32")], SUM)
    _, tiled = transformed(text, by_for([2, 3, 5], [1, 2, 0]))
    assert [loop.step.constant.value for loop in tiled.loops] == [3, 5, 2]


@pytest.mark.parametrize(
    ("subscript", "size", "tile", "is_sliced"),
    [
        ("i floordiv 3", 4, 6, True),
        ("i floordiv 3", 4, 4, False),
        ("i mod 4", 4, 4, True),
        ("i mod 4", 4, 3, False),
        ("11 - i", 12, 4, False),
        ("i * 2 + 3", 26, 5, True),
    ],
)
def test_subscripts_that_no_slice_follows_are_gathered(subscript, size, tile, is_sliced):
    text = generic("i", [(subscript, f"{size}xi32")], [("i", "12xi32")], SUM)
    module, _ = transformed(text, by_for([tile]))
    assert bool(module.walk(tensor.Extract)) != is_sliced


def test_threads_past_the_end_get_empty_tiles_of_a_strided_window():
    text = generic("ik", [("i * 3 + k", "13xi32"), ("k", "1xi32")], [("i", "5xi32")], SUM, "k")
    transformed(text, by_forall(num_threads=[4]))


def test_a_reordered_sum_loses_its_overflow_flags():
    body = "%y0 = arith.addi %a0, %x0 overflow<nsw> : i8"
    text = generic("jk", [("j, k", "2x2xi8")], [("", "i8")], body, "jk")
    args = [np.int8([[100, -100], [100, -100]]), np.array(0, np.int8)]
    assert "nsw" in str(transformed(text, by_for([1, 1]), args=args)[0])
    assert "nsw" not in str(transformed(text, by_for([0, 1]), args=args)[0])


HORNER = generic(
    "jk",
    [("j, k", "4x4xi32")],
    [("", "i32")],
    "%d = arith.addi %a0, %a0 : i32\n%y0 = arith.addi %d, %x0 : i32",
    "jk",
)


@pytest.mark.parametrize(
    ("text", "change", "reason"),
    [
        (row_sum(), by_forall([0, 4]), "would write the same elements"),
        (row_sum(), by_for([1, 1, 1]), "has 2 loops, but is given 3 tile sizes"),
        (row_sum(), by_for([-2]), "can't be negative"),
        (row_sum(), by_for([2, 2], [1, 1]), "not a permutation"),
        (row_sum(), by_forall([2], mapping=["x", "y"]), "mapping is for 2 loops"),
        (HORNER, by_for([2, 2]), "would reorder a reduction"),
        (HORNER, by_for([1, 1], [1, 0]), "would reorder a reduction"),
        (
            generic("i", [("i", "6xi32")], [("5 - i", "6xi32")], SUM),
            by_for([2]),
            "no slice of a tile follows",
        ),
        (generic("ij", [("i, j", "4x4xi32")], [("i + j", "7xi32")], SUM), by_forall([2]), "same elements"),
    ],
)
def test_refusals(text, change, reason):
    assert reason in refusal_of(text, change)


def test_an_ordered_reduction_is_tiled_where_its_order_stays():
    transformed(HORNER, by_for([1, 3]))


@needs_mlir
def test_mlir_accepts_the_results():
    rng = random.Random(1)
    texts = []
    for _ in range(10):
        program = random_program(rng)
        change = by_for(random_sizes(rng, program, program.loops))
        texts.append(str(transformed(program.text, change, args=program.args)[0]))
    assert "scf.for" in mlir_opt("\n// -----\n".join(texts), "--split-input-file")


@pytest.mark.parametrize("change", [by_for([2, 3]), by_forall(num_threads=[0, 2])])
def test_tiles_of_random_numbers_keep_their_offsets_in_the_text(change):
    text = """func.func @f(%low: f64, %high: f64, %seed: i32, %t: tensor<5x7xf32>) -> tensor<5x7xf32> {
      %r = linalg.fill_rng_2d ins(%low, %high, %seed : f64, f64, i32) outs(%t : tensor<5x7xf32>) -> tensor<5x7xf32>
      return %r : tensor<5x7xf32>
    }"""
    args = [0.0, 1.0, 3, np.zeros((5, 7), np.float32)]
    module, _ = transformed(text, change, args=args)
    np.testing.assert_array_equal(run(str(module), *args), run(text, *args))


def test_a_refusal_of_scalable_tiles_leaves_no_size_behind():
    change = partial(tile_using_for, tile_sizes=[0, 0, 2], scalable=[False, False, True])
    assert "has 2 loops, but is given 3 tile sizes" in refusal_of(row_sum(), change)


def test_tiles_of_an_empty_nest_with_a_window_are_valid():
    inputs = [("i, j, k", "?x0x1xi32"), ("j + k", "2xi32")]
    text = generic("ijk", inputs, [("i, j", "?x0xi32")], "%y0 = arith.addi %a0, %x1 : i32", "k")
    args = [np.zeros(shape, np.int32) for shape in ((2, 0, 1), 2, (2, 0))]
    module, _ = transformed(text, scalarize, args=args)
    assert "tensor<1x0xi32>" in str(module)
