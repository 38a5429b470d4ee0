import random
from functools import partial

import numpy as np
import pytest
from helpers.running import assert_preserves
from helpers.structured import refusal_of, transformed

from tilery.dialects import linalg, tensor
from tilery.rewrite import Rewriter
from tilery.transforms.tiling.tile import tile_using_for, tile_using_forall


def type_of(shape, dynamic=False):
    return f"tensor<{''.join('?x' if dynamic else f'{size}x' for size in shape)}i32>"


def array(shape):
    return np.arange(1, 1 + np.prod(shape), dtype=np.int32).reshape(shape)


def random_tiling(rng, rank):
    sizes = [rng.choice([0, 1, 2, 3, 4]) for _ in range(rank)]
    if rng.random() < 0.3:
        return partial(tile_using_forall, num_threads=sizes)
    return partial(rng.choice([tile_using_for, tile_using_forall]), tile_sizes=sizes)


@pytest.mark.parametrize("name", ["pack", "unpack"])
def test_random_relayouts(name):
    rng = random.Random(name)
    for _ in range(25):
        shape = [rng.randint(1, 8) for _ in range(rng.randint(1, 3))]
        rank, dynamic = len(shape), rng.random() < 0.4
        positions, order = rng.sample(range(rank), rng.randint(1, rank)), rng.sample(range(rank), rank)
        tiles = [rng.randint(1, 4) for _ in positions]
        packed = linalg.packed_shape(shape, positions, tiles, order)
        packed_type = type_of(packed[:rank], dynamic).replace("i32>", type_of(tiles)[7:])
        types, args = [type_of(shape, dynamic), packed_type], [array(shape), array(packed)]
        if name == "unpack":
            types.reverse()
            args.reverse()
        text = f"""func.func @f(%a: {types[0]}, %b: {types[1]}) -> {types[1]} {{
          %pad = arith.constant -1 : i32
          %0 = linalg.{name} %a {"padding_value(%pad : i32)" if name == "pack" else ""} outer_dims_perm = {order}
              inner_dims_pos = {positions} inner_tiles = {tiles} into %b : {types[0]} -> {types[1]}
          return %0 : {types[1]}
        }}"""
        transformed(text, random_tiling(rng, rank), args=args)


def test_random_pads():
    rng = random.Random(0)
    for _ in range(20):
        shape, dynamic = [rng.randint(1, 4), rng.randint(1, 4)], rng.random() < 0.4
        low, high = ([rng.choice([0, 0, 1, 5]) for _ in shape] for _ in range(2))
        source, result = type_of(shape, dynamic), type_of(np.add(shape, low) + high, dynamic)
        text = f"""func.func @f(%a: {source}) -> {result} {{
          %0 = tensor.pad %a low{low} high{high} {{
          ^bb0(%i: index, %j: index):
            %d = arith.subi %i, %j : index
            %v = arith.index_cast %d : index to i32
            tensor.yield %v : i32
          }} : {source} to {result}
          return %0 : {result}
        }}"""
        change = random_tiling(rng, 2)
        assert_preserves(text, lambda m, f=change: f(Rewriter(), m.walk(tensor.Pad)[0]), args=[array(shape)])


def softmax(kind):
    type = f"{kind}<5x6xf32>"
    result, returned = ("%0 = ", f"-> {type}") if kind == "tensor" else ("", "")
    return f"""func.func @f(%a: {type}, %b: {type}) {returned} {{
      {result}linalg.softmax dimension(1) ins(%a : {type}) outs(%b : {type}) {returned}
      return {returned.replace("->", "%0 :")}
    }}"""


@pytest.mark.parametrize(("kind", "sizes"), [("tensor", [2]), ("tensor", [2, 4]), ("memref", [2])])
def test_a_tile_of_a_softmax_normalizes_whole_rows(kind, sizes):
    _, tiled = transformed(softmax(kind), partial(tile_using_for, tile_sizes=sizes))
    assert tiled.op.input.type.shape[1] == 6


def test_rows_of_a_softmax_in_memory_are_not_cut():
    assert "along its dimension 1" in refusal_of(
        softmax("memref"), partial(tile_using_for, tile_sizes=[0, 2])
    )


def test_an_empty_unpack():
    text = """func.func @f(%a: tensor<0x12xi32>, %b: tensor<0xi32>) -> tensor<0xi32> {
      %0 = linalg.unpack %a inner_dims_pos = [0] inner_tiles = [12] into %b : tensor<0x12xi32> -> tensor<0xi32>
      return %0 : tensor<0xi32>
    }"""
    module, _ = transformed(text, partial(tile_using_for, tile_sizes=[4]))
    assert "scf.for" in str(module)
