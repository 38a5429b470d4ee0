"""Faults that compiled code must report, as the interpreter does."""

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


def ones(*shape):
    return np.ones(shape, np.int32)


MISFITS = {
    "unranked arithmetic": (
        "(%a: tensor<*xi32>, %b: tensor<*xi32>) -> tensor<*xi32>",
        "arith.addi %a, %b : tensor<*xi32>",
        [ones(2, 3), ones(2, 3)],
        [[ones(2, 3), ones(3, 2)], [ones(2, 3), ones(6)]],
    ),
    "scatter": (
        "(%a: tensor<?x?xi32>, %b: tensor<?x?xi32>, %at: tensor<?x1xi32>) -> tensor<?x?xi32>",
        "tensor.scatter %a into %b[%at] scatter_dims([0]) unique"
        " : (tensor<?x?xi32>, tensor<?x?xi32>, tensor<?x1xi32>) -> tensor<?x?xi32>",
        [ones(1, 3) * 2, ones(4, 3), ones(1, 1)],
        [[ones(1, 2), ones(4, 3), ones(1, 1)], [ones(2, 3), ones(4, 3), ones(1, 1)]],
    ),
    "expansion against its type": (
        "(%a: tensor<?xi32>, %m: index, %n: index) -> tensor<?x2xi32>",
        "tensor.expand_shape %a [[0, 1]] output_shape [%m, %n] : tensor<?xi32> into tensor<?x2xi32>",
        [ones(6), 3, 2],
        [[ones(6), 6, 1]],
    ),
    "expansion of a single element": (
        "(%a: tensor<i32>, %n: index) -> tensor<?x?xi32>",
        "tensor.expand_shape %a [] output_shape [%n, %n] : tensor<i32> into tensor<?x?xi32>",
        [ones(), 1],
        [[ones(), 3]],
    ),
}


@pytest.mark.parametrize(("signature", "op", "fitting", "misfits"), MISFITS.values(), ids=MISFITS)
def test_sizes_that_do_not_fit_are_faults(signature, op, fitting, misfits):
    text = f"func.func @f{signature} {{\n%r = {op}\nreturn %r : {signature.rpartition('-> ')[2]} }}"
    compiled, reference = tilery.compile(text).f, tilery.interpret(text).f
    np.testing.assert_array_equal(compiled(*fitting), reference(*fitting))
    for function in (compiled, reference):
        for arguments in misfits:
            with pytest.raises(tilery.Error, match=f"'{op.split()[0]}' .*expected"):
                function(*arguments)
