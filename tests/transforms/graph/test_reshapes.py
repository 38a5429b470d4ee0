import random

import numpy as np
import pytest
from helpers.graphs import Graph, kernels_in, random_graph
from helpers.kernels import compile_like
from helpers.running import assert_preserves, assert_same_results, random_arguments, run
from helpers.structured import generic, last_op, refusal_of

from tilery.dialects import linalg
from tilery.dialects.shaped import Reassociating
from tilery.passes.graph import prepare
from tilery.rewrite import Rewriter
from tilery.transforms.graph.regroup import merge_loops, split_loops
from tilery.transforms.tiling.tile import tile_using_for

SUM = "%y0 = arith.addf %x0, %a0 : f32"
INDEXED = (
    "%i = linalg.index 2 : index\n%n = arith.index_cast %i : index to i32\n%y0 = arith.addi %x0, %n : i32"
)


def loops_after_preparing(text):
    return [op.static_loop_sizes for op in kernels_in(assert_preserves(text, prepare))]


@pytest.mark.parametrize("seed", range(60))
def test_a_random_graph_keeps_its_results(seed):
    assert_preserves(random_graph(random.Random(seed)), prepare, seeds=[seed])


@pytest.mark.parametrize("seed", range(100, 108))
def test_a_random_graph_keeps_every_bit_when_compiled_strictly(seed):
    text = random_graph(random.Random(seed))
    arguments = random_arguments(text, seed)
    np.testing.assert_equal(compile_like(text, strict=True).main(*arguments), run(text, *arguments))


@pytest.mark.parametrize("batch", [1, 3])
def test_a_dense_layer_becomes_a_product_and_one_pass_over_it(batch):
    graph = Graph()
    x = graph.argument(batch, 5, 8)
    y = graph.binary("addf", graph.unary("math.tanh", graph.linear(x, 8)), x)
    assert loops_after_preparing(graph.text(y)) == [[batch * 5, 8, 8], [batch * 5, 8]]


@pytest.mark.parametrize("batch", [1, 2])
def test_attention_needs_no_transpose_and_no_reshape_between_its_ops(batch):
    graph = Graph()
    q, k, v = (graph.argument(batch, 5, 12) for _ in range(3))
    text = graph.text(graph.attention(q, k, v, graph.argument(batch, 1, 1, 5), heads=3))
    *inner, last = kernels_in(assert_preserves(text, prepare))
    assert len(inner) == 4
    assert last.reduction_dims
    assert not any(isinstance(user, Reassociating) for op in inner for user in op.result.users)


def test_a_pointwise_convolution_becomes_a_matrix_product_that_starts_from_its_bias():
    graph = Graph()
    x = graph.argument(3, 5, 8)
    bias = graph.generic("f,hw0->hwf", [graph.argument(4), x], "")
    y = graph.unary("math.tanh", graph.product("hwc,fc->hwf", x, graph.argument(4, 8), bias))
    assert [sorted(sizes) for sizes in loops_after_preparing(graph.text(y))] == [[4, 15], [4, 8, 15], [4, 15]]


def test_a_transpose_that_moves_the_rows_last_dimension_stays():
    graph = Graph()
    y = graph.transpose(graph.product("mk,kn->mn", graph.argument(3, 4), graph.argument(4, 5)), 1, 0)
    assert loops_after_preparing(graph.text(y)) == [[3, 4, 5], [3, 5]]


def test_the_loops_of_an_op_that_has_a_plan_stay():
    graph = Graph()
    plan = "attrs = {tilery.kernel = {order = [0, 1], registers = [1, 4], lanes = 1}} {\n"
    text = graph.text(graph.unary("math.tanh", graph.argument(1, 8))).replace(
        ") {\n            ^", f") {plan}^"
    )
    assert loops_after_preparing(text) == [[1, 8]]


def test_an_unused_position_of_a_maximum_is_not_computed():
    body = """%i = linalg.index 1 : index
      %more = arith.cmpf ogt, %x0, %a0 : f32
      %y0 = arith.maximumf %x0, %a0 : f32
      %y1 = arith.select %more, %i, %a1 : index"""
    text = generic("ij", [("i, j", "3x5xf32")], [("i", "3xf32"), ("i", "3xindex")], body, "j")
    text = text.replace("-> (tensor<3xf32>, tensor<3xindex>) {", "-> tensor<3xf32> {")
    text = text.replace("%r#0, %r#1 : tensor<3xf32>, tensor<3xindex>", "%r#0 : tensor<3xf32>")
    assert len(last_op(assert_preserves(text, prepare)).results) == 1


@pytest.mark.parametrize("shape", ["2x6x4", "?x6x?"])
def test_merged_and_split_loops_keep_the_others_indices(shape):
    text = generic("ijk", [("i, j, k", f"{shape}xi32")], [("i, j, k", f"{shape}xi32")], INDEXED)
    merged = assert_preserves(text, lambda module: merge_loops(Rewriter(), last_op(module), [(0, 1)]))
    split = assert_preserves(text, lambda module: split_loops(Rewriter(), last_op(module), {1: [2, 3]}))
    assert [last_op(module, linalg.Generic).num_loops for module in (merged, split)] == [2, 4]


@pytest.mark.parametrize(
    "text",
    [
        generic("ijk", [("i, k, j", "2x4x3xf32")], [("i, j, k", "2x3x4xf32")], SUM),
        generic("ijk", [("i, j", "2x3xf32")], [("i, j, k", "2x3x4xf32")], SUM),
        generic("ijk", [("i, j, k", "2x3x4xf32")], [("i, j", "2x3xf32")], SUM, "k"),
        generic("ijk", [("i, j, k + j", "2x3x6xf32")], [("i, j, k", "2x3x4xf32")], SUM),
        generic("ijk", [("i, j, k", "2x3x4xi32")], [("i, j, k", "2x3x4xi32")], INDEXED),
    ],
    ids=["transposed", "broadcast", "half reduced", "window", "index"],
)
def test_loops_that_one_cannot_do_for_are_not_merged(text):
    assert "neighbouring" in refusal_of(text, lambda rewriter, op: merge_loops(rewriter, op, [(1, 2)]))


def test_a_loop_of_a_window_is_not_split():
    text = generic("ij", [("i + j", "7xf32")], [("i, j", "4x4xf32")], SUM)
    assert "index expression" in refusal_of(text, lambda rewriter, op: split_loops(rewriter, op, {0: [2, 2]}))


def test_a_reshaped_blob_is_a_constant():
    text = """func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
      %w = arith.constant dense_resource<w> : tensor<4xf32>
      %m = tensor.expand_shape %w [[0, 1]] output_shape [2, 2] : tensor<4xf32> into tensor<2x2xf32>
      %y = arith.addf %x, %m : tensor<2x2xf32>
      return %y : tensor<2x2xf32>
    }
    {-# dialect_resources: {builtin: {w: "0x040000000000803F000000400000404000008040"}} #-}"""
    assert not assert_preserves(text, prepare).walk(Reassociating)
    assert_same_results(compile_like(text).main(np.ones((2, 2), np.float32)), np.float32([[2, 3], [4, 5]]))


def test_the_tiles_that_a_schedule_made_keep_their_shapes():
    def tile_and_prepare(module):
        tile_using_for(Rewriter(), last_op(module), [1, 4])
        prepare(module)

    graph = Graph()
    module = assert_preserves(graph.text(graph.unary("math.tanh", graph.argument(3, 8))), tile_and_prepare)
    assert not module.walk(Reassociating)
