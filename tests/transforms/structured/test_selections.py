import numpy as np
import pytest
from helpers.running import assert_preserves
from helpers.scheduling import apply_steps, assert_refused

import tilery
from tilery.analysis.reductions.accumulations import accumulations_of
from tilery.dialects import linalg

STEPS = """%op = transform.structured.match ops{["linalg.generic"]} in %root : (!transform.any_op) -> !transform.any_op
transform.tilery.separate_selection %op : (!transform.any_op) -> (!transform.any_op, !transform.any_op)"""

FIRST_NAN_WINS = """
    %better = arith.cmpf ogt, %best, %x : f32
    %nan = arith.cmpf une, %best, %best : f32
    %stays = arith.ori %better, %nan : i1
    %equal = arith.cmpf oeq, %best, %x : f32
    %earlier = arith.cmpi slt, %at, %i : i64
    %tie = arith.andi %equal, %earlier : i1
    %keeps = arith.ori %stays, %tie : i1
    %value = arith.select %stays, %best, %x : f32
    %position = arith.select %keeps, %at, %i : i64"""
NAN_NEVER_WINS = """
    %wins = arith.cmpf ogt, %x, %best : f32
    %value = arith.select %wins, %x, %best : f32
    %position = arith.select %wins, %i, %at : i64"""


def selection(body, shape="5x40", start="0xFF800000", candidate="%x = arith.mulf %in, %in : f32"):
    rows = shape.partition("x")[0]
    values, positions = f"tensor<{rows}xf32>", f"tensor<{rows}xi64>"
    return f"""
    func.func @main(%xs: tensor<{shape}xf32>, %first: {positions}) -> ({values}, {positions}) {{
      %start = arith.constant dense<{start}> : {values}
      %r:2 = linalg.generic {{
          indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>],
          iterator_types = ["parallel", "reduction"]}}
          ins(%xs : tensor<{shape}xf32>) outs(%start, %first : {values}, {positions}) {{
      ^bb0({"%in" if candidate else "%x"}: f32, %best: f32, %at: i64):
        {candidate}
        %index = linalg.index 1 : index
        %i = arith.index_cast %index : index to i64
        {body}
        linalg.yield %value, %position : f32, i64
      }} -> ({values}, {positions})
      return %r#0, %r#1 : {values}, {positions}
    }}"""


def arguments(length):
    """Rows with ties, with two NaNs, of only NaNs, and of only one infinity or the other."""
    xs = np.random.default_rng(length).integers(-4, 5, (5, length)).astype(np.float32)
    xs[1, [length // 3, length // 2]], xs[2], xs[3], xs[4] = np.nan, np.nan, -np.inf, np.inf
    return [xs, np.array([7, 7, 7, 7, -1])]


@pytest.mark.parametrize("body", [FIRST_NAN_WINS, NAN_NEVER_WINS], ids=["first NaN", "no NaN"])
@pytest.mark.parametrize("shape", ["5x40", "5x?"])
@pytest.mark.parametrize("candidate", ["", "%x = arith.mulf %in, %in : f32"])
@pytest.mark.parametrize(("order", "start"), [("ogt", "0xFF800000"), ("ogt", "4.0"), ("olt", "0x7F800000")])
def test_ties_and_nans_go_as_written(body, shape, candidate, order, start):
    text = selection(body.replace("ogt", order), shape, start, candidate)
    module = assert_preserves(text, lambda module: apply_steps(module, STEPS), args=arguments(40))
    assert all(accumulations_of(op) for op in module.walk(linalg.Generic) if op.reduction_dims)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (selection(NAN_NEVER_WINS.replace("ogt", "oge")), "the first of equal values must win"),
        (selection(NAN_NEVER_WINS.replace("ogt", "ugt")), "the first of equal values must win"),
        (
            selection(NAN_NEVER_WINS).replace("linalg.index 1", "linalg.index 0"),
            "whose index is the position",
        ),
        (selection(NAN_NEVER_WINS, start="0x7FC00000"), "isn't NaN"),
    ],
    ids=range(4),
)
def test_another_rule_for_ties_is_refused(text, reason):
    assert_refused(text, STEPS, reason)


@pytest.mark.parametrize("shape", ["5x20011", "5x?"])
def test_a_long_argmax_is_right_when_compiled(shape):
    text = selection(FIRST_NAN_WINS, shape, candidate="")
    xs, first = arguments(20011)
    values, positions = tilery.compile(text).main(xs, first)
    np.testing.assert_array_equal(values, xs.max(1))
    np.testing.assert_array_equal(positions, xs.argmax(1))
