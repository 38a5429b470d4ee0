"""The shape dialect's syntax, verifiers, semantics and folds."""

import random

import numpy as np
import pytest
from helpers.oracle import needs_mlir
from helpers.running import run
from helpers.shapes import outcome, random_inputs, random_program
from helpers.text import (
    assert_mlir_reads_the_same,
    assert_rejected,
    assert_round_trips,
    canonicalized,
    op_names,
)

from tilery.dialects.reader import read_module
from tilery.ir import Error

SAMPLE = """
func.func @f(%s: !shape.shape, %n: !shape.size, %e: tensor<?xindex>, %i: index, %t: tensor<2x?xf32>, %c: i1) {
  %0 = shape.const_shape {note} [1, 2] : tensor<2xindex>
  %1 = shape.const_shape [] : !shape.shape
  %2 = shape.const_size 3
  %3 = shape.add %n, %i : !shape.size, index -> !shape.size
  %4 = shape.broadcast %s, %e, %0 {error = "no"} : !shape.shape, tensor<?xindex>, tensor<2xindex> -> !shape.shape
  %5 = shape.meet %s, %s, error="differ" : !shape.shape, !shape.shape -> !shape.shape
  %6 = shape.max %n, %n : !shape.size, !shape.size -> !shape.size
  %7 = shape.shape_of %t : tensor<2x?xf32> -> tensor<2xindex>
  %8 = shape.with_shape %t, %s : tensor<2x?xf32>, !shape.shape
  %9 = shape.value_of %8 : tensor<2x?xf32>
  %10:2 = "shape.split_at"(%s, %i) : (!shape.shape, index) -> (!shape.shape, !shape.shape)
  %11 = shape.from_extents %n, %i : !shape.size, index
  %12 = shape.to_extent_tensor %s : !shape.shape -> tensor<3xindex>
  %13 = shape.any %s, %e : !shape.shape, tensor<?xindex> -> !shape.shape
  %15 = shape.rank %s : !shape.shape -> !shape.size
  %16 = shape.reduce(%s, %n) : !shape.shape -> !shape.size {
  ^bb0(%position: index, %extent: !shape.size, %acc: !shape.size):
    shape.yield %extent : !shape.size
  }
  %w0 = shape.cstr_broadcastable %s, %e : !shape.shape, tensor<?xindex>
  %w1 = shape.cstr_require %c, "why"
  %w2 = shape.const_witness false
  %w = shape.assuming_all %w0, %w1, %w2
  %17 = shape.assuming %w -> (index) {
    shape.assuming_yield %i : index
  } {note}
  shape.assuming %w {
  }
  return
}
shape.function_library @library {
  func @same(%v: !shape.value_shape) -> !shape.shape {
    %0 = shape_of %v : !shape.value_shape -> !shape.shape
    return %0 : !shape.shape
  }
} mapping {math.atan = @same}
"""


def test_round_trip():
    assert_round_trips(SAMPLE)


@needs_mlir
def test_mlir_reads_the_same():
    assert_mlir_reads_the_same(SAMPLE)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("index -> !shape.size", "index -> index", "needs a !shape.size result"),
        (
            "tensor<2xindex> -> !shape.shape",
            "tensor<2xindex> -> tensor<?xindex>",
            "needs a !shape.shape result",
        ),
        ("[1, 2]", "[1]", "to be !shape.shape or tensor<1xindex>"),
        ("tensor<2x?xf32> -> tensor<2xindex>", "tensor<2x?xf32> -> tensor<3xindex>", "the 2 extents"),
        (
            '%s, error="differ" : !shape.shape, !shape.shape',
            "%n : !shape.shape, !shape.size",
            "all sizes or all",
        ),
        ("%position: index", "%position: !shape.size", "block argument #0"),
        ("yield %extent : !shape.size", "yield %position : index", "yielded value #0"),
        ("yield %i : index", "yield", "0 yielded values"),
        ("%s, %e : !shape.shape, tensor<?xindex>\n", "%s : !shape.shape\n", "at least two shapes"),
        ("assuming_all %w0, %w1, %w2", "assuming_all {}", "at least one witness"),
        ("%c: i1", "%c: !shape.bool", "has no !shape.bool"),
    ],
)
def test_slips_are_rejected(right, wrong, message):
    assert_rejected(SAMPLE.replace(right, wrong), message)


def on_two_shapes(body, type="!shape.shape"):
    return f"func.func @f(%a: !shape.shape, %b: !shape.shape) -> {type} {{\n{body}\nreturn %r : {type}\n}}"


@pytest.mark.parametrize(
    ("name", "a", "b", "expected"),
    [
        ("broadcast", [5, 1, 3], [4, 1], [5, 4, 3]),
        ("broadcast", [1], [0], [0]),
        ("broadcast", [2], [3], "can't be broadcast"),
        ("concat", [2], [3, 4], [2, 3, 4]),
        ("max", [2, 9], [3, 4], [3, 9]),
        ("min", [2, 9], [3], "two shapes of one rank"),
        ("meet", [2, 9], [2, 9], [2, 9]),
        ("meet", [2, 9], [2, 8], "differ"),
    ],
)
def test_semantics(name, a, b, expected):
    text = on_two_shapes(f"%r = shape.{name} %a, %b : !shape.shape, !shape.shape -> !shape.shape")
    if isinstance(expected, list):
        assert run(text, a, b).tolist() == expected
    else:
        with pytest.raises(Error, match=expected):
            run(text, a, b)


def test_an_error_is_a_value_until_it_is_unwrapped():
    failing = '%e = shape.broadcast %a, %b {error = "mine"} : !shape.shape, !shape.shape -> !shape.shape\n'
    equal = on_two_shapes(failing + "%r = shape.shape_eq %e, %a : !shape.shape, !shape.shape", "i1")
    assert not run(equal, [2], [3])
    rank = "%n = shape.rank %e : !shape.shape -> !shape.size\n%r = shape.size_to_index %n : !shape.size"
    assert outcome(on_two_shapes(failing + rank, "index"), [2], [3]) == ("assertion failed: mine", 2)


def test_static_shapes_fold_away():
    module = canonicalized("""func.func @f(%a: tensor<4x1xf32>, %b: tensor<3xf32>) -> index {
      %x = shape.shape_of %a : tensor<4x1xf32> -> !shape.shape
      %y = shape.shape_of %b : tensor<3xf32> -> tensor<?xindex>
      %w = shape.cstr_broadcastable %x, %y : !shape.shape, tensor<?xindex>
      %r = shape.assuming %w -> (index) {
        %z = shape.broadcast %x, %y : !shape.shape, tensor<?xindex> -> !shape.shape
        %n = shape.num_elements %z : !shape.shape -> !shape.size
        %i = shape.size_to_index %n : !shape.size
        shape.assuming_yield %i : index
      }
      return %r : index
    }""")
    assert op_names(module) == ["arith.constant"]
    assert run(module, np.zeros((4, 1), np.float32), np.zeros(3, np.float32)) == 12


@pytest.mark.parametrize("seed", range(60))
def test_canonical_forms_keep_results(seed):
    rng = random.Random(seed)
    text = random_program(rng)
    original, folded = read_module(text), canonicalized(text)
    for inputs in (random_inputs(rng) for _ in range(4)):
        expected = outcome(original, *inputs)
        if isinstance(expected, list):  # an unused op that fails may be erased
            assert outcome(folded, *inputs) == expected


def test_a_constant_shape_has_a_bounded_rank():
    huge = "dense<1> : tensor<1000000000000xindex>"
    assert_rejected(f'"shape.const_shape"() {{shape = {huge}}} : () -> !shape.shape', "at most 256 extents")


def test_code_runs_under_all_of_several_witnesses():
    text = """func.func @f(%a: tensor<?xindex>, %b: tensor<?xindex>) -> index {
      %equal = shape.cstr_eq %a, %b : tensor<?xindex>, tensor<?xindex>
      %fits = shape.cstr_broadcastable %a, %b : tensor<?xindex>, tensor<?xindex>
      %both = shape.assuming_all %equal, %fits
      %r = shape.assuming %both -> index {
        %n = shape.num_elements %a : tensor<?xindex> -> index
        shape.assuming_yield %n : index
      }
      return %r : index
    }"""
    assert run(text, np.array([2, 3]), np.array([2, 3])) == 6
    with pytest.raises(Error, match="required equal shapes"):
        run(text, np.array([2, 3]), np.array([1, 3]))
