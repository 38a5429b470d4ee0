"""Faults that compiled code must keep, though a rewrite could do without the op that makes them."""

import numpy as np
import pytest

import tilery

UNREACHABLE = """func.func @f(%p: i1) -> i1 {
  cf.cond_br %p, ^fine, ^never
^never:
  ub.unreachable
^fine:
  return %p : i1
}"""
ASSERTING_PAD = """func.func @f(%p: i1) -> tensor<6xf32> {
  %ones = arith.constant dense<1.0> : tensor<4xf32>
  %zero = arith.constant 0.0 : f32
  %r = tensor.pad %ones low[1] high[1] {
  ^bb0(%i: index):
    cf.assert %p, "no padding wanted"
    tensor.yield %zero : f32
  } : tensor<4xf32> to tensor<6xf32>
  return %r : tensor<6xf32>
}"""


@pytest.mark.parametrize("load", [tilery.interpret, tilery.compile])
@pytest.mark.parametrize(
    ("text", "result", "message"),
    [(UNREACHABLE, True, "was reached"), (ASSERTING_PAD, [0, 1, 1, 1, 1, 0], "no padding wanted")],
    ids=["unreachable", "pad"],
)
def test_a_fault_is_not_optimized_away(load, text, result, message):
    function = load(text).f
    np.testing.assert_array_equal(function(True), result)
    with pytest.raises(tilery.Error, match=message):
        function(False)
