import random

import numpy as np
import pytest
from helpers.scheduling import assert_compiles, preserved_by, refusal_by

from tilery.dialects import linalg, scf


def product(kind, shape=(8, 6, 4), filled=False):
    m, n, k = shape
    a, b, c = (f"{kind}<{rows}x{columns}xi32>" for rows, columns in ((m, k), (k, n), (m, n)))
    if kind == "memref":
        return f"func.func @f(%a: {a}, %b: {b}, %c: {c}) {{ linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) return }}"
    return f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %one = arith.constant 1 : i32
      %ones = linalg.fill ins(%one : i32) outs(%c : {c}) -> {c}
      %r = linalg.matmul ins(%a, %b : {a}, {b}) outs({"%ones" if filled else "%c"} : {c}) -> {c}
      return %r : {c}
    }}"""


def jam(loop, factor):
    loop.apply("loop.unroll_and_jam", factor=factor)


@pytest.mark.parametrize("kind", ["tensor", "memref"])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_the_tiles_of_two_iterations_share_one_nest(kind, order):
    def write(s):
        jam(s.match("linalg.matmul").tile(2, 3, 1, interchange=order).loops[0], 2)

    module = preserved_by(product(kind), write)
    first, second = module.walk(linalg.Matmul)
    assert first.block is second.block and len(module.walk(scf.For)) == 3
    assert_compiles(product(kind), write, auto=False)


@pytest.mark.parametrize("seed", range(40))
def test_any_loop_of_a_tiled_product_can_be_jammed(seed):
    rng = random.Random(seed)
    m, n, k = (rng.randint(1, 9) for _ in range(3))
    kind, fuse = rng.choice([("memref", False), ("tensor", False), ("tensor", True)])
    text = product(kind, ["?" if rng.random() < 0.3 else size for size in (m, n, k)], fuse)
    sizes = [rng.randint(1, 4) for _ in range(3)]

    def write(s):
        tile = s.match("linalg.matmul").tile(*sizes, interchange=rng.sample(range(3), 3), fuse=fuse)
        if rng.random() < 0.3:
            tile.vectorize(*sizes)
        jam(tile.loops[rng.randrange(2)], rng.randint(2, 3))

    draw = np.random.default_rng(seed)
    preserved_by(
        text, write, args=[draw.integers(-9, 9, shape, np.int32) for shape in ((m, k), (k, n), (m, n))]
    )


@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_two_loops_over_one_sum_keep_their_order(kind):
    def write(s):
        outer = s.match("linalg.matmul").tile(0, 0, 2)
        outer.tile(0, 0, 1)
        jam(outer.loops[0], 2)

    assert refusal_by(product(kind), write).endswith(("same memory", "the loop to unroll"))


def test_slices_that_reach_into_the_next_iteration_are_refused():
    t, tile = "tensor<9x9xi32>", "tensor<2x2xi32>"
    text = f"""func.func @f(%t: {t}) -> {t} {{
      {" ".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 8))}
      %r = scf.for %i = %c0 to %c8 step %c1 iter_args(%a = %t) -> {t} {{
        %s = scf.for %j = %c0 to %c8 step %c1 iter_args(%b = %a) -> {t} {{
          %x = tensor.extract_slice %b[%i, %j] [2, 2] [1, 1] : {t} to {tile}
          %y = arith.muli %x, %x : {tile}
          %z = tensor.insert_slice %y into %b[%i, %j] [2, 2] [1, 1] : {tile} into {t}
          scf.yield %z : {t}
        }}
        scf.yield %s : {t}
      }} {{it}}
      return %r : {t}
    }}"""
    assert "previous iteration" in refusal_by(text, lambda s: jam(s.match(attributes={"it": None}), 2))
