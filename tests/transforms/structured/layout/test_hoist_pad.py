import random

import numpy as np
import pytest
from helpers.layouts import after, function, matmul, steps
from helpers.oracle import mlir_opt, needs_mlir
from helpers.running import assert_preserves, run
from helpers.scheduling import apply_steps, assert_refused, schedule_of, scheduled

import tilery
from tilery.dialects import linalg, scf, tensor
from tilery.ir import DYNAMIC, Refusal

MATCH = "%m = match linalg.matmul"
TILE = "%t, %i, %j, %k = tile_using_for %m tile_sizes [4, 3, 5]"
PAD = '%p, %q, %c = pad %t {padding_dimensions = [0, 1, 2], nofold_flags = [1, 1, 1], copy_back_op = "none"}'


def hoist(operand, loops, suffix=""):
    return (
        f"%o{operand} = transform.get_producer_of_operand %p[{operand}]",
        f"%h{operand} = hoist_pad %o{operand} by {loops} loops{suffix}",
    )


def arguments(m, n, k):
    rng = np.random.default_rng(m + n + k)
    return [rng.integers(-9, 9, shape).astype(np.float32) for shape in ((m, k), (k, n), (m, n))]


def store_of(module, operand):
    """The shape of the tensor from which the product reads its tiles of one operand."""
    value = module.walk(linalg.Matmul)[0].operands[operand]
    value = value.op.input if isinstance(value.op, linalg.Transpose) else value
    return value.op.source.type.shape


@pytest.mark.parametrize(
    ("operand", "loops", "suffix", "shape"),
    [
        (0, 1, "", (3, 4, 5)),
        (0, 2, "", (3, 4, 5)),
        (0, 3, "", (2, 3, 4, 5)),
        (1, 3, "", (4, 3, 5, 3)),
        (1, 9, ", transpose by [1, 0]", (4, 3, 3, 5)),
    ],
)
def test_only_the_loops_that_index_an_operand_count_its_tiles(operand, loops, suffix, shape):
    module = after(matmul(7, 10, 11), MATCH, TILE, PAD, *hoist(operand, loops, suffix))
    assert store_of(module, operand) == shape


@pytest.mark.parametrize("sizes", [(7, 10, 11), (0, 4, 6), (5, 0, 6), (5, 4, 0)])
def test_dynamic_sizes_and_loops_that_do_not_run(sizes):
    lines = (*hoist(0, 3), *hoist(1, 3), *hoist(2, 1))
    module = after(matmul("?", "?", "?"), MATCH, TILE, PAD, *lines, args=arguments(*sizes))
    assert store_of(module, 1) == (DYNAMIC, DYNAMIC, 5, 3)


@pytest.mark.parametrize("sizes", [(13, 9, 14), ("?", "?", "?")])
def test_an_inner_loop_whose_length_varies_is_given_its_most_tiles(sizes):
    outer = "%u, %l0, %l1, %l2 = tile_using_for %m tile_sizes [8, 6, 10]"
    lines = (MATCH, outer, TILE.replace("%m", "%u"), PAD, *hoist(1, 6))
    module = after(matmul(*sizes), *lines, args=arguments(13, 9, 14))
    assert store_of(module, 1)[2:] == (2, 2, 5, 3)


def test_three_dimensions_are_transposed_and_back():
    text = function(
        ["5x3x4xf32", "5x3x4xf32"],
        "%r = linalg.copy ins(%a : <5x3x4xf32>) outs(%b : <5x3x4xf32>) -> <5x3x4xf32>",
        "5x3x4xf32",
    )
    lines = ("%m = match linalg.copy", "%t, %i = tile_using_for %m tile_sizes [2]", PAD)
    module = after(text, *lines, *hoist(0, 1, ", transpose by [1, 2, 0]"))
    assert module.walk(scf.For)[0].result.type.shape == (3, 3, 4, 2)


@pytest.mark.parametrize("copy", ["none", "linalg.copy"])
def test_an_accumulator_stays_padded_through_its_loop(copy):
    module = after(matmul(7, 10, 11), MATCH, TILE, PAD.replace("none", copy), *hoist(2, 1))
    (product,) = module.walk(linalg.Matmul)
    loop = product.enclosing(scf.For)
    assert (product.inits, loop.yielded) == (tuple(loop.iter_args), product.results)


def test_an_accumulator_whose_part_changes_is_refused():
    payload = str(scheduled(matmul(7, 10, 11), steps(MATCH, TILE, PAD)))
    assert_refused(payload, steps("%p = match linalg.matmul", *hoist(2, 2)), "another part of the tensor")
    assert_refused(payload, steps("%p = match linalg.matmul", *hoist(0, 0)), "at least one loop")
    assert_refused(
        payload, steps("%p = match linalg.matmul", *hoist(0, 1, ", transpose by [0]")), "2 dimensions"
    )


def test_the_packing_nest_can_be_built_on_its_own():
    build = "%n = hoist_pad.build_packing_loop_nest %o1 above %j"
    module = after(matmul(7, 10, 11), MATCH, TILE, PAD, hoist(1, 1)[0], build)
    assert module.walk(scf.For)[1].result.type.shape == (4, 3, 5, 3)
    assert len(module.walk(tensor.Pad)) == 4


def test_a_pad_is_made_independent_of_its_loop():
    body = """%c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%x = %b) -> <4xf32> {
        %p = tensor.pad %a low[%i] high[2] { ^bb0(%j: index): tensor.yield %c : f32 } : <2xf32> to <?xf32>
        %s = tensor.extract_slice %p[0] [4] [1] : <?xf32> to <4xf32>
        %y = arith.addf %x, %s : <4xf32>
        scf.yield %y : <4xf32>
      }"""
    step = "%n = transform.tensor.make_loop_independent %p {num_loops = 1}"
    module = after(function(["2xf32", "4xf32", "f32"], body, "4xf32"), "%p = match tensor.pad", step)
    assert module.walk(tensor.Pad)[0].result.type.shape == (6,)


def test_random_nests_keep_their_results():
    rng, applied = random.Random(2), 0
    for _ in range(25):
        sizes = [rng.randint(1, 9) for _ in range(3)]
        tiles, order = [rng.randint(2, 5) for _ in range(3)], rng.sample(range(3), 3)
        text = matmul(*(rng.choice([size, "?"]) for size in sizes))
        tile = f"%t, %i, %j, %k = tile_using_for %m tile_sizes {tiles} interchange = {order}"
        lines = (MATCH, tile, PAD, *hoist(rng.randrange(3), rng.randint(1, 3)))
        try:
            apply_steps(scheduled(text, ""), steps(*lines))
        except Refusal:
            continue
        after(text, *lines, args=arguments(*sizes))
        applied += 1
    assert applied > 15


@needs_mlir
def test_mlir_accepts_the_result():
    lines = steps(MATCH, TILE, PAD, *hoist(0, 3, ", transpose by [1, 0]"), *hoist(2, 1))
    assert "linalg.transpose" in mlir_opt(scheduled(matmul("?", "?", "?"), lines))


WINDOWS = function(
    ["?xf32", "index", "index"],
    """%z = arith.constant 0.0 : f32
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %r = scf.for %i = %c0 to %b step %c1 iter_args(%sum = %z) -> f32 {
      %start = arith.muli %i, %c : index
      %part = tensor.extract_slice %a[%start] [3] [1] : <?xf32> to <3xf32>
      %p = tensor.pad %part low[0] high[1] { ^bb0(%j: index): tensor.yield %z : f32 } : <3xf32> to <4xf32>
      %x = tensor.extract %p[%i] : <4xf32>
      %next = arith.addf %sum, %x : f32
      scf.yield %next : f32
    }""",
    "f32",
)
HOIST_THE_PAD = steps("%p = match tensor.pad", "%h = hoist_pad %p by 1 loops")


def accumulating(trips, low):
    """Doubles, `trips` times, the three elements of %a that start at %c."""
    return function(
        ["?xf32", "index", "index"],
        f"""%z = arith.constant 0.0 : f32
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c2 = arith.constant 2 : index
        %r = scf.for %i = %c0 to {trips} step %c1 iter_args(%x = %a) -> <?xf32> {{
          %part = tensor.extract_slice %x[%c] [3] [1] : <?xf32> to <3xf32>
          %p = tensor.pad %part low[{low}] high[1] {{ ^bb0(%j: index): tensor.yield %z : f32 }} : <3xf32> to <4xf32>
          %twice = linalg.generic {{indexing_maps = [affine_map<(d) -> (d)>], iterator_types = ["parallel"]}}
              outs(%p : <4xf32>) {{ ^bb0(%y: f32): %s = arith.addf %y, %y : f32  linalg.yield %s : f32 }} -> <4xf32>
          %cut = tensor.extract_slice %twice[{low}] [3] [1] : <4xf32> to <3xf32>
          %back = tensor.insert_slice %cut into %x[%c] [3] [1] : <3xf32> into <?xf32>
          scf.yield %back : <?xf32>
        }}""",
        "?xf32",
    )


@pytest.mark.parametrize("text", [WINDOWS, accumulating("%c2", 0)], ids=["input", "accumulator"])
def test_a_hoisted_slice_is_checked_before_it_is_read(text):
    hoisted = tilery.compile(text, schedule=str(schedule_of(HOIST_THE_PAD)), auto=False).f
    numbers = np.arange(9, dtype=np.float32)
    np.testing.assert_array_equal(hoisted(numbers, 3, 2), run(text, numbers, 3, 2))
    with pytest.raises(tilery.Error, match=r"'tensor\.extract_slice' is out of bounds"):
        hoisted(numbers, 3, 2**40)


def test_a_pad_that_may_fault_stays_in_a_loop_that_may_not_run():
    in_bounds = accumulating("%b", "{low}").replace("?xf32", "9xf32").replace("[%c]", "[1]")
    assert_refused(in_bounds.replace("{low}", "%c"), HOIST_THE_PAD, "may fault")
    text = in_bounds.replace("{low}", "%c0")
    for trips in (0, 2):
        args = [np.arange(9, dtype=np.float32), trips, -5]
        module = assert_preserves(text, lambda module: apply_steps(module, HOIST_THE_PAD), args=args)
        assert module.walk(tensor.Pad)[0].enclosing(scf.For) is None
