import numpy as np
import pytest
from helpers.running import random_arguments, run

from tilery.ir import Error

PROGRAMS = {
    "a chain through a call": """
      func.func @main(%a: M, %b: M, %c: tensor<?x7xf32>, %d: M, %n: index) -> M {
        %c0 = arith.constant 0 : index
        %rows = tensor.dim %a, %c0 : M
        %e = tensor.empty(%rows, %n) : M
        %p = call @product(%a, %b, %e) : (M, M, M) -> M
        %cast = tensor.cast %c : tensor<?x7xf32> to M
        %s = arith.addf %p, %cast : M
        %r = linalg.transpose ins(%s : M) outs(%d : M) permutation = [1, 0]
        return %r : M
      }
      func.func @product(%a: M, %b: M, %c: M) -> M {
        %r = linalg.matmul ins(%a, %b : M, M) outs(%c : M) -> M
        return %r : M
      }""",
    "a convolution": """
      func.func @f(%x: M, %w: M, %o: M) -> M {
        %r = linalg.conv_2d ins(%x, %w : M, M) outs(%o : M) -> M
        return %r : M
      }""",
    "tiles": """
      func.func @f(%p: tensor<?x?x?xf32>, %x: M, %tile: index) -> tensor<?x?x?xf32> {
        %r = linalg.pack %x outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [%tile] into %p : M -> tensor<?x?x?xf32>
        return %r : tensor<?x?x?xf32>
      }""",
    "reshapes, padding and slices": """
      func.func @f(%x: tensor<?xf32>, %y: tensor<?x4xf32>, %z: M, %n: index, %v: f32) -> (tensor<?x4xf32>, tensor<20xf32>) {
        %e = tensor.expand_shape %x [[0, 1]] output_shape [%n, 4] : tensor<?xf32> into tensor<?x4xf32>
        %p = tensor.pad %e low[1, 0] high[2, 0] { ^bb0(%i: index, %j: index): tensor.yield %v : f32 } : tensor<?x4xf32> to tensor<?x4xf32>
        %r = arith.addf %p, %y : tensor<?x4xf32>
        %s = tensor.extract_slice %z[12, 1] [1, 20] [1, 2] : M to tensor<20xf32>
        return %r, %s : tensor<?x4xf32>, tensor<20xf32>
      }""",
    "a lookup": """
      func.func @f(%table: tensor<?xf32>, %row: i32, %rows: tensor<?xi32>) -> f32 {
        %whole = tensor.extract_slice %table[0] [4] [1] : tensor<?xf32> to tensor<4xf32>
        %i = arith.index_cast %row : i32 to index
        %r = tensor.extract %whole[%i] : tensor<4xf32>
        return %r : f32
      }""",
    "a step": "func.func @f(%a: index, %b: index, %s: index) { scf.for %i = %a to %b step %s {}\n return }",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_sizes_suit_the_ops_and_vary(name):
    text, seen = PROGRAMS[name].replace("M", "tensor<?x?xf32>"), set()
    for seed in range(12):
        arguments = random_arguments(text, seed)
        run(text, *arguments)
        seen.add(tuple(a.shape or a.item() for a in arguments if a.shape or a.dtype == np.int64))
    assert len(seen) > 3


def test_flavours():
    text = "func.func @f(%x: tensor<4000xf16>, %n: tensor<4000xi5>, %m: memref<*xi1>, %s: bf16) { return }"
    x, n, *_ = random_arguments(text)
    assert np.isfinite(x).all() and x.min() < 0 and n.min() < 0 and n.all()
    assert (x == random_arguments(text)[0]).all() and (x != random_arguments(text, 1)[0]).any()
    assert (random_arguments(text, flavour="exact")[0] % 1 == 0).all()
    x, n, *rest = random_arguments(text, flavour="extreme")
    assert np.isnan(x).any() and np.isinf(x).any() and (n.min(), n.max()) == (-16, 15)
    run(text, x, n, *rest)


def test_too_large():
    with pytest.raises(Error, match="too large to fill"):
        random_arguments("func.func @f(%x: tensor<1000000x1000000xf32>) { return }")
