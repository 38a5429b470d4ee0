"""Contractions, outer products, reductions and scans."""

import random

import numpy as np
import pytest
from helpers.oracle import mlir_opt, needs_mlir
from helpers.running import run
from helpers.scheduling import scheduled
from helpers.vector_lowering import (
    affine_map,
    counts,
    function,
    lowered,
    random_contraction,
    random_multi_reduction,
    steps_for,
    types_of_op,
    vec,
)

from tilery import Error

STRATEGIES = ["outerproduct", "dot", "parallelarith", "llvmintr"]


def matmul(m, n, k):
    types = [vec([m, k]), vec([k, n]), vec([m, n])]
    body = f"""%r = vector.contract {{iterator_types = ["parallel", "parallel", "reduction"], indexing_maps = [
        affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]}}
        %a, %b, %c : {types[0]}, {types[1]} into {types[2]}"""
    return function(types, types[2], body)


@pytest.mark.parametrize(
    ("strategy", "op", "count"),
    [
        ("outerproduct", "vector.outerproduct", 5),
        ("dot", "vector.reduction", 6),
        ("parallelarith", "vector.fma", 5),
    ],
)
def test_each_strategy_has_its_own_op(strategy, op, count):
    assert counts(lowered(matmul(2, 3, 5), f"lower_contraction lowering_strategy = {strategy}"))[op] == count


def test_a_matmul_becomes_a_multiply_add_for_each_row_and_step():
    module = lowered(matmul(2, 3, 5), "lower_contraction", "lower_outerproduct")
    assert counts(module)["vector.fma"] == 10
    assert types_of_op(module, "vector.fma") == {"vector<3xf32>"}


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("seed", range(20))
def test_random_contractions(strategy, seed):
    sets = [f"lower_contraction lowering_strategy = {strategy}", *["lower_outerproduct"] * (seed % 2)]
    found = counts(lowered(random_contraction(random.Random(seed)), *sets))
    assert not found["vector.contract"]
    assert not (seed % 2 and found["vector.outerproduct"])


@pytest.mark.parametrize("strategy", ["innerparallel", "innerreduction"])
@pytest.mark.parametrize("seed", range(25))
def test_random_reductions(strategy, seed):
    text = random_multi_reduction(random.Random(seed))
    assert not counts(lowered(text, f"lower_multi_reduction lowering_strategy = {strategy}"))[
        "vector.multi_reduction"
    ]


@pytest.mark.parametrize(("strategy", "reductions"), [("innerparallel", 0), ("innerreduction", 2)])
def test_lanes_that_are_masked_off_stay_out_of_a_maximum(strategy, reductions):
    body = """%r = vector.mask %c {
        vector.multi_reduction <maximumf>, %a, %b [1] : vector<2x3xf32> to vector<2xf32>
    } : vector<2x3xi1> -> vector<2xf32>"""
    text = function([vec([2, 3]), vec([2]), vec([2, 3], "i1")], vec([2]), body)
    module = scheduled(text, steps_for(f"lower_multi_reduction lowering_strategy = {strategy}"))
    values = np.float32([[-3, -4, 0], [np.nan, -9, -8]])
    assert run(module, values, np.float32([-np.inf] * 2), values < 0).tolist() == [-3, -8]
    assert counts(module)["vector.reduction"] == reductions


@pytest.mark.parametrize("inclusive", ["true", "false"])
@pytest.mark.parametrize(("shape", "dim"), [([5], 0), ([2, 3, 4], 2), ([2, 3, 4], 1), ([1, 3], 0)])
def test_scans(shape, dim, inclusive):
    types = f"{vec(shape, 'i32')}, {vec(shape[:dim] + shape[dim + 1 :], 'i32')}"
    body = f"%r, %s = vector.scan <add>, %a, %b {{inclusive = {inclusive}, reduction_dim = {dim}}} : {types}"
    text = function(types.split(", "), types, body).replace("return %r", "return %r, %s")
    assert not counts(lowered(text, "lower_scan"))["vector.scan"]


@pytest.mark.parametrize(("m", "n", "k", "left"), [(2, "[4]", 3, 0), ("[2]", 4, 3, 0), (2, 4, "[4]", 1)])
def test_a_scalable_dimension_is_never_unrolled(m, n, k, left):
    assert counts(scheduled(matmul(m, n, k), steps_for("lower_contraction")))["vector.contract"] == left


def test_too_much_unrolling_is_an_error():
    with pytest.raises(Error, match="would be unrolled into 1048576 pieces"):
        scheduled(matmul(1024, 1024, 4), steps_for("lower_contraction lowering_strategy = dot"))


@needs_mlir
def test_mlir_accepts_the_results():
    rng, modules = random.Random(1), []
    for strategy in STRATEGIES * 5:
        modules.append(
            scheduled(random_contraction(rng), steps_for(f"lower_contraction lowering_strategy = {strategy}"))
        )
    for strategy in ["innerparallel", "innerreduction"] * 5:
        steps = steps_for(f"lower_multi_reduction lowering_strategy = {strategy}")
        modules.append(scheduled(random_multi_reduction(rng), steps))
    mlir_opt("\n// -----\n".join(map(str, modules)), "--split-input-file")


def test_a_contraction_that_is_no_dot_product_keeps_its_one_lane():
    types = [vec([1, 3, 4]), vec([3]), vec([1])]
    maps = ", ".join(affine_map(3, dims) for dims in ([0, 1, 2], [1], [0]))
    body = f"""%r = vector.contract {{indexing_maps = [{maps}], iterator_types = ["parallel", "reduction", "reduction"]}}
      %a, %b, %c : {types[0]}, {types[1]} into {types[2]}"""
    module = lowered(function(types, types[2], body), "cast_away_vector_leading_one_dim")
    assert types_of_op(module, "vector.contract") == {"vector<1xf32>"}


@pytest.mark.parametrize("last", ["1", "0", "%row", "1, 2"])
def test_an_outer_product_adds_to_the_latest_of_the_rows_that_were_inserted(last):
    matrix, row = vec([3, 4]), vec([4])
    inserted, type = ("%f", "f32") if "," in last else ("%e", row)
    body = f"""%row = arith.index_castui %g : i1 to index
      %0 = vector.insert %b, %c[0] : {row} into {matrix}
      %1 = vector.insert %d, %0[1] : {row} into {matrix}
      %2 = vector.insert {inserted}, %1[{last}] : {type} into {matrix}
      %r = vector.outerproduct %a, %b, %2 : {vec([3])}, {row}"""
    arguments = [vec([3]), row, matrix, row, row, "f32", "i1"]
    text = function(arguments, matrix, body)
    assert counts(lowered(text, "lower_outerproduct"))["vector.fma"] == 3
