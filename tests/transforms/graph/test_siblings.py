"""Stacking ops that differ only in their constants."""

from random import Random

import numpy as np
import pytest
from helpers.kernels import automatic_schedule, whole_numbers
from helpers.scheduling import preserved_by, refusal_by

import tilery
from tilery.dialects import linalg
from tilery.frontends import tensors as t


def projections(widths=(24, 24, 24), rows=5, depth=16, biases=(0, 1, 2), scale_by_input=False):
    """Products of one input with constants, some with a bias."""
    random = np.random.default_rng(0)

    def constant(*shape):
        return t.constant(random.integers(-3, 4, shape).astype(np.float32))

    with t.Function() as function:
        x, results = function.argument([rows, depth], t.F32), []
        for i, width in enumerate(widths):
            product = t.contract([(x, "mk"), (constant(width, depth), "nk")], "mn")
            results.append(product + constant(width) if i in biases else product)
        if scale_by_input:
            results = [result * t.reshape(t.mean(x, 1), [rows, 1]) for result in results]
    return str(function.module(results))


def products_in(module):
    return [op for op in module.walk(linalg.Generic) if op.reduction_dims]


def stacking(schedule):
    fills = schedule.match("linalg.fill")
    fills.apply("get_consumers_of_result", result_number=0).apply("tilery.stack_siblings")


@pytest.mark.parametrize("seed", range(4))
def test_stacked_products_keep_their_answers(seed):
    random = Random(seed)
    widths = [random.randint(2, 9)] * random.randint(2, 4)
    text = projections(widths, random.randint(2, 9), random.randint(2, 9), biases=[seed])
    (stacked,) = products_in(preserved_by(text, stacking))
    assert stacked.result.type.shape[0] == len(widths)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (projections([4]), "two or more different ops"),
        (projections([4, 5]), "the same body, maps and types"),
        (projections([4, 4], rows=None), "static shape"),
    ],
    ids=["one", "unlike", "dynamic"],
)
def test_other_ops_are_refused(text, reason):
    assert reason in refusal_by(text, stacking)


TWO = """
func.func @f(%x: tensor<4x4xf32>, %y: tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4x4xf32>) {{
  %w = arith.constant dense<2.0> : tensor<4x4xf32>
  %v = arith.constant dense<3.0> : tensor<4x4xf32>
  %a = linalg.matmul ins(%x, %w : tensor<4x4xf32>, tensor<4x4xf32>) outs(%y : tensor<4x4xf32>) -> tensor<4x4xf32>
  %b = linalg.matmul ins({}, %v : tensor<4x4xf32>, tensor<4x4xf32>) outs(%y : tensor<4x4xf32>) -> tensor<4x4xf32>
  return %a, %b : tensor<4x4xf32>, tensor<4x4xf32>
}}"""


@pytest.mark.parametrize(
    ("left", "reason"), [("%a", "input #0 must be one value"), ("%x", "start from fills")]
)
def test_ops_that_start_from_other_values_are_refused(left, reason):
    assert reason in refusal_by(
        TWO.format(left), lambda s: s.match("linalg.matmul").apply("tilery.stack_siblings")
    )


@pytest.mark.parametrize(
    ("changes", "steps"),
    [({}, 2), ({"biases": ()}, 1), ({"biases": (0, 2)}, 2), ({"scale_by_input": True}, 0)],
    ids=["with biases", "without", "two of three", "other work follows"],
)
def test_the_scheduler_stacks_products_with_their_biases(changes, steps):
    text = projections(**changes)
    schedule = automatic_schedule(text)
    assert schedule.count("stack_siblings") == steps
    (x,) = whole_numbers((5, 16))
    results = tilery.compile(text, schedule=schedule, auto=False).main(x)
    np.testing.assert_array_equal(results, tilery.interpret(text).main(x))
