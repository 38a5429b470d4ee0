import numpy as np
import pytest
from helpers.graphs import Graph, kernels_in
from helpers.running import assert_preserves, run

import tilery
from tilery.transforms.graph.constants import fold_constant_subgraphs

INVERSE = """%fine = arith.cmpf one, %x0, %zero : f32
  cf.assert %fine, "the variance is zero"
  %y = arith.divf %x0, %x0 : f32"""


def ops_left(text):
    return len(kernels_in(assert_preserves(text, fold_constant_subgraphs)))


def test_a_chain_folds_through_transposes_reshapes_and_reductions():
    graph = Graph()
    weights = graph.expand(graph.transpose(graph.constant(4, 6), 1, 0), 0, 2, 3)
    scaled = graph.binary("mulf", weights, graph.total(graph.unary("math.exp", weights), 2))
    assert ops_left(graph.text(graph.binary("addf", graph.argument(2, 3, 4), scaled))) == 1


def test_an_assertion_that_holds_goes():
    graph = Graph()
    assert (
        ops_left(graph.text(graph.generic("i->i", [graph.unary("math.exp", graph.constant(9))], INVERSE)))
        == 0
    )


def test_an_assertion_that_fails_still_fails_when_the_program_runs():
    graph = Graph()
    main = tilery.compile(graph.text(graph.generic("i->i", [graph.zeros([9])], INVERSE))).main
    with pytest.raises(tilery.Error, match="the variance is zero"):
        main()


def test_a_transpose_is_left_for_its_readers_map():
    graph = Graph()
    assert ops_left(graph.text(graph.transpose(graph.constant(4, 6), 1, 0))) == 1


@pytest.mark.parametrize(("size", "left"), [(30, 0), (600, 1)])
def test_constants_do_not_grow_large(size, left):
    graph = Graph()
    outer = graph.generic("i,j->ij", [graph.constant(size)] * 2, "%y = arith.mulf %x0, %x1 : f32")
    assert ops_left(graph.text(outer)) == left


def test_large_weights_are_scaled_once():
    graph = Graph()
    assert ops_left(graph.text(graph.binary("mulf", graph.constant(300, 300), graph.constant(300)))) == 0


def test_a_body_that_prints_stays():
    graph = Graph()
    body = "vector.print %x0 : f32\n%y = arith.negf %x0 : f32"
    assert ops_left(graph.text(graph.generic("i->i", [graph.constant(2)], body))) == 1


@pytest.mark.parametrize("element", ["i1", "i4", "i8", "i64", "index", "f16", "bf16", "f64"])
def test_each_element_type_keeps_its_values(element):
    is_float = "f" in element
    values = "[true, false]" if element == "i1" else "[-1.5, 3.0]" if is_float else "[-3, 2]"
    text = f"""func.func @main() -> tensor<2x{element}> {{
      %c = arith.constant dense<{values}> : tensor<2x{element}>
      %y = linalg.map {{arith.mul{"f" if is_float else "i"}}} ins(%c, %c : tensor<2x{element}>, tensor<2x{element}>)
          outs(%c : tensor<2x{element}>)
      return %y : tensor<2x{element}>
    }}"""
    assert ops_left(text) == (element == "i4")
    np.testing.assert_array_equal(tilery.compile(text).main(), run(text))
