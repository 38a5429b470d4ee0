import itertools
import random

import numpy as np
import pytest
from helpers.running import outcome, random_arguments, run

from tilery.interpreter import linalg
from tilery.ir import Error

MATMUL = """func.func @f(%a: T, %b: T, %c: T) -> T {
  %r = linalg.matmul ins(%a, %b : T, T) outs(%c : T) -> T
  return %r : T
}""".replace("T", "tensor<?x?xf32>")

BODIES = {
    "f32": ["addf", "mulf", "subf", "maximumf", "minnumf"],
    "bf16": ["addf", "maxnumf"],
    "f16": ["addf"],
    "i5": ["addi", "muli", "xori", "minui", "maxsi", "subi"],
    "i1": ["addi", "ori"],
}


def random_generic(rng):
    rank, element = rng.randint(1, 3), rng.choice(list(BODIES))
    sizes, dims = [rng.randint(1, 5) for _ in range(rank)], [f"d{i}" for i in range(rank)]
    operands = []
    for _ in range(3):
        chosen = rng.sample(range(rank), rank if not operands else rng.randint(0, rank))
        results = [(dims[i], sizes[i]) for i in chosen]
        if operands and rng.random() < 0.3:
            results.append((f"d0 + d{rank - 1} floordiv 2", sizes[0] + sizes[-1]))
        map = f"affine_map<({', '.join(dims)}) -> ({', '.join(text for text, _ in results)})>"
        operands.append((map, f"tensor<{''.join(f'{size}x' for _, size in results)}{element}>"))
    maps, (a, b, c) = zip(*operands)
    order = rng.choice(["%z, %t", "%t, %z"])
    return f"""func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
      %r = linalg.generic {{indexing_maps = [{", ".join(maps)}], iterator_types = [{", ".join(['"reduction"'] * rank)}]}}
          ins(%a, %b : {a}, {b}) outs(%c : {c}) {{
      ^bb0(%x: {element}, %y: {element}, %z: {element}):
        %i = linalg.index 0 : index
        %j = linalg.index {rank - 1} : index
        %less = arith.cmpi ule, %i, %j : index
        %t = arith.select %less, %x, %y : {element}
        %s = arith.{rng.choice(BODIES[element])} {order} : {element}
        linalg.yield %s : {element}
      }} -> {c}
      return %r : {c}
    }}"""


def test_lanes_give_just_what_the_loop_nest_gives(monkeypatch):
    monkeypatch.setattr(linalg, "_POINTS_AT_ONCE", 16)
    for seed in range(150):
        text = random_generic(random.Random(seed))
        args = random_arguments(text, seed, flavour="extreme" if seed % 3 == 0 else "ordinary")
        fast = outcome(text, args)[0]
        with monkeypatch.context() as one_at_a_time:
            one_at_a_time.setattr(linalg, "runs_on_lanes", lambda body: False)
            slow = outcome(text, args)[0]
        np.testing.assert_array_equal(fast.astype(float), slow.astype(float), text)


def test_a_long_reduction_keeps_its_order():
    a, b = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in [(2, 70000), (70000, 3)])
    expected = np.add.accumulate(a[:, :, None] * b, axis=1)[:, -1]
    assert (run(MATMUL, a, b, np.zeros((2, 3), np.float32)) == expected).all()


def test_an_empty_reduction_leaves_its_init():
    assert run(MATMUL, np.ones((1, 0), np.float32), np.ones((0, 1), np.float32), [[3]]) == 3


def test_sizes_that_disagree():
    with pytest.raises(
        Error, match=r"2:8: .* dimension 0 of operand #1 to be 3, as dimension 1 of operand #0 is, but got 4"
    ):
        run(MATMUL, *(np.ones(shape, np.float32) for shape in [(2, 3), (4, 5), (2, 5)]))


def test_a_window_that_leaves_its_input():
    text = """func.func @f(%x: T, %w: T, %o: T) -> T {
      %r = linalg.conv_1d ins(%x, %w : T, T) outs(%o : T) -> T
      return %r : T
    }""".replace("T", "tensor<?xi32>")
    assert run(text, [1, 2, 3], [10, 1], [0, 0]).tolist() == [12, 23]
    with pytest.raises(Error, match="the index 3, out of bounds for dimension 0 of size 3"):
        run(text, [1, 2, 3], [10, 1], [0, 0, 0])


def test_overlapping_buffers_see_earlier_iterations():
    text = """func.func @f(%from: memref<4xi32>, %to: memref<4xi32>) {
      linalg.add ins(%from, %to : memref<4xi32>, memref<4xi32>) outs(%to : memref<4xi32>)
      return
    }"""
    x = np.ones(5, np.int32)
    run(text, x[:4], x[1:])
    assert x.tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("outer", [[0, 1, 2], [1, 2, 0]])
def test_pack_and_unpack(outer):
    shape, tiles = (5, 3, 4), {2: 2, 0: 3}
    counts = [-(-size // tiles.get(axis, 1)) for axis, size in enumerate(shape)]
    packed = f"tensor<{''.join(f'{counts[axis]}x' for axis in outer)}2x3xi32>"
    layout = f"outer_dims_perm = {outer} inner_dims_pos = [2, 0] inner_tiles = [2, 3]"
    text = f"""func.func @f(%x: tensor<5x3x4xi32>, %pad: i32) -> ({packed}, tensor<5x3x4xi32>) {{
      %e = tensor.empty() : {packed}
      %p = linalg.pack %x padding_value(%pad : i32) {layout} into %e : tensor<5x3x4xi32> -> {packed}
      %u = linalg.unpack %p {layout} into %x : {packed} -> tensor<5x3x4xi32>
      return %p, %u : {packed}, tensor<5x3x4xi32>
    }}"""
    x = np.arange(60, dtype=np.int32).reshape(shape)
    actual, back = run(text, x, -1)
    expected = np.full(actual.shape, -1)
    for i, j, k in itertools.product(*map(range, shape)):
        expected[(*([i // 3, j, k // 2][axis] for axis in outer), k % 2, i % 3)] = x[i, j, k]
    assert (actual == expected).all() and (back == x).all()


def test_softmax():
    text = """func.func @f(%x: tensor<3x5xf32>) -> tensor<3x5xf32> {
      %r = linalg.softmax dimension(1) ins(%x : tensor<3x5xf32>) outs(%x : tensor<3x5xf32>) -> tensor<3x5xf32>
      return %r : tensor<3x5xf32>
    }"""
    x = random_arguments(text)[0] + 200
    powers = np.exp(x.astype(float))
    np.testing.assert_allclose(run(text, x), powers / powers.sum(1, keepdims=True), rtol=1e-5)


def test_an_index_outlasts_a_recursive_call_of_its_own_op():
    text = """func.func @f(%again: i1) -> tensor<3xindex> {
      %e = tensor.empty() : tensor<3xindex>
      %r = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
          outs(%e : tensor<3xindex>) {
      ^bb0(%o: index):
        scf.if %again {
          %no = arith.constant false
          %inner = func.call @f(%no) : (i1) -> tensor<3xindex>
        }
        %i = linalg.index 0 : index
        linalg.yield %i : index
      } -> tensor<3xindex>
      return %r : tensor<3xindex>
    }"""
    assert run(text, True).tolist() == [0, 1, 2]
