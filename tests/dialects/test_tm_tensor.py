"""Each op against NumPy: interpreted, interpreted after its lowering, and compiled."""

from functools import partial

import ml_dtypes
import numpy as np
import pytest
from helpers.text import assert_rejected, assert_round_trips

import tilery
from tilery.passes.runner import parse_pipeline, run_pipeline


def function(op, ins, outs, body=""):
    """The op on the function's arguments. Types are written without `tensor<>`."""
    types = [f"tensor<{type}>" for type in (*ins, *outs)]
    names, results = [f"%a{i}" for i in range(len(types))], ", ".join(types[len(ins) :])
    inputs = f"ins({', '.join(names[: len(ins)])} : {', '.join(types[: len(ins)])})" if ins else ""
    return f"""func.func @f({", ".join(f"{name}: {type}" for name, type in zip(names, types))}) -> ({results}) {{
      %r:{len(outs)} = tm_tensor.{op} {inputs} outs({", ".join(names[len(ins) :])} : {results}) {body} -> {results}
      return {", ".join(f"%r#{i}" for i in range(len(outs)))} : {results}
    }}"""


def body(step, result="f32", more=""):
    return f"{{ ^bb0(%x: f32, %y: f32{more}): %z = {step} %x, %y : f32  tm_tensor.yield %z : {result} }}"


def lowered(text):
    module = tilery.parse(text)
    run_pipeline(module, parse_pipeline("builtin.module(tilery-lower-tm-tensor)"))
    assert "tm_tensor" not in {op.dialect for op in module.walk()}
    return tilery.interpret(module)


def scan(dimension=1, inclusive="true", source="?x?xf32", last="?xf32"):
    return function(
        f"scan dimension({dimension}) inclusive({inclusive})", [source], [source, last], body("arith.subf")
    )


def sort(dimension=1, predicate="ole"):
    order = body(f"arith.cmpf {predicate},", "i1", ", %i: i64, %j: i64")
    return function(f"sort dimension({dimension})", [], ["?x?xf32", "?x?xi64"], order)


def scatter(dims="0", updates="?x2x3xf32", indices="?x1xi64"):
    op = f"scatter {{dimension_map = array<i64: {dims}>}} unique_indices(false)"
    return function(op, [updates, indices], ["5x3xf32"], body("arith.subf"))


def topk(ins=("?x?xf32",)):
    return function("topk dimension(1)", ins, ["?x3xf32", "?x3xi32"], body("arith.cmpf ogt,", "i1"))


def attention(*mask, element="f32"):
    return function(
        "attention", [f"2x?x4x{element}", f"2x?x4x{element}", f"2x?x3x{element}", *mask], [f"2x?x3x{element}"]
    )


def draw(*shape, seed=0):
    """Small whole numbers: exact, and with ties."""
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape).astype(np.float32)


runners = pytest.mark.parametrize("runner", [tilery.interpret, lowered, tilery.compile])


@pytest.mark.parametrize("text", [scan(), sort(), scatter(), topk(), attention("2x?x?xi1")], ids=range(5))
def test_round_trip(text):
    assert_round_trips(text)


@runners
@pytest.mark.parametrize(("dimension", "inclusive"), [(1, True), (0, False)])
def test_scan(runner, dimension, inclusive):
    f = runner(scan(dimension, str(inclusive).lower())).f
    for shape in [(3, 7), (1, 1), (0, 2), (2, 0)]:
        x, start = draw(*shape), draw(shape[1 - dimension], seed=1)
        rows = np.moveaxis(x, dimension, 0)
        terms = rows if inclusive else np.concatenate([start[None], rows])[:-1]
        expected = np.subtract.accumulate(terms)
        totals, last = f(x, np.ones_like(x), start)
        np.testing.assert_array_equal(np.moveaxis(totals, dimension, 0), expected)
        np.testing.assert_array_equal(last, expected[-1] if len(rows) > 1 else start)


@runners
@pytest.mark.parametrize(("dimension", "predicate", "sign"), [(1, "ole", 1), (0, "ogt", -1)])
def test_sort_is_stable(runner, dimension, predicate, sign):
    f = runner(sort(dimension, predicate)).f
    for shape in [(2, 13), (17, 2), (8, 1), (1, 1), (0, 3), (3, 0)]:
        x = draw(*shape)
        values, indices = f(x, np.indices(shape)[dimension])
        np.testing.assert_array_equal(indices, np.argsort(sign * x, dimension, stable=True))
        np.testing.assert_array_equal(values, np.take_along_axis(x, indices, dimension))


@runners
def test_scatter_applies_overlapping_slices_in_order(runner):
    f, updates, starts, init = runner(scatter()).f, draw(4, 2, 3), np.array([[3], [0], [1], [3]]), draw(5, 3)
    expected = init.copy()
    for (start,), update in zip(starts, updates):
        expected[start : start + 2] = update - expected[start : start + 2]
    np.testing.assert_array_equal(f(updates, starts, init), expected)
    for start in (4, -1):
        with pytest.raises(tilery.Error, match=r"scatter.*index.* out of bounds for dimension 0"):
            f(updates[:1], [[start]], init)


@runners
def test_scatter_follows_its_dimension_map(runner):
    result = runner(scatter("1, 0", "?xf32", "?x2xi32")).f([7.0], [[2, 4]], np.zeros((5, 3), np.float32))
    assert np.argwhere(result).tolist() == [[4, 2]]


@runners
@pytest.mark.parametrize("has_indices", [False, True])
def test_topk(runner, has_indices):
    x, labels = draw(4, 11), np.indices((4, 11), np.int32)[1] * 10
    inits = np.full((4, 3), -np.inf, np.float32), np.zeros((4, 3), np.int32)
    f = runner(topk(["?x?xf32", "?x?xi32"][: 1 + has_indices])).f
    values, indices = f(*[x, labels][: 1 + has_indices], *inits)
    order = np.argsort(-x, stable=True)[:, :3]
    np.testing.assert_array_equal(indices, order * (10 if has_indices else 1))
    np.testing.assert_array_equal(values, np.take_along_axis(x, order, 1))


@pytest.mark.parametrize("runner", [tilery.interpret, lowered, partial(tilery.compile, auto=False)])
@pytest.mark.parametrize(("element", "mask"), [("bf16", None), ("f32", "i1"), ("f32", "f32")])
def test_attention(runner, element, mask):
    dtype = ml_dtypes.bfloat16 if element == "bf16" else np.float32
    query, key, value, bias = draw(2, 5, 4) / 4, draw(2, 6, 4), draw(2, 6, 3), draw(2, 5, 6)
    bias[0, 0] = -np.inf
    weights = np.exp(query @ key.swapaxes(1, 2) / 2) * {None: 1, "i1": bias > 0, "f32": np.exp(bias)}[mask]
    expected = weights @ value / np.maximum(weights.sum(2, keepdims=True), 1e-30)
    masks = {None: [], "i1": [bias > 0], "f32": [bias]}[mask]
    f = runner(attention(*(f"2x?x?x{mask}" for _ in masks), element=element)).f
    result = f(*(x.astype(dtype) for x in (query, key, value)), *masks, np.ones((2, 5, 3), dtype))
    np.testing.assert_allclose(result.astype(np.float32), expected, atol=2e-2 if element == "bf16" else 1e-5)


@runners
def test_sizes_are_checked_at_run_time(runner):
    with pytest.raises(tilery.Error, match=r"sort.*expected dimension 1 of operand #1"):
        runner(sort()).f(draw(2, 3), np.zeros((2, 4), np.int64))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (scan(2), "works along dimension 2"),
        (scan(source="2x3xf32", last="3xf32"), "dimension 0 of operand #2 to be 2, not 3"),
        (scan(last="f32"), "operand #2 to have 1 dimension of f32"),
        (scan(source="2x3xf64", last="2xf64"), "block argument #0 of type f32"),
        (sort().replace("%z : i1", "%x : f32"), "yielded value #0 of type f32"),
        (function("sort dimension(0)", ["2xf32"], ["2xf32"], body("arith.addf")), "needs 0 in `ins`"),
        (scatter("0, 1"), "2 columns of integer indices"),
        (scatter(indices="?x1xf32"), "1 column of integer indices"),
        (scatter("2"), "distinct dimensions"),
        (scatter(updates="?x2x4xf32"), "a list of slices"),
        (scatter(updates="f32"), "a list of slices"),
        (scatter("1", updates="?x3xf32"), "neither an index nor a slice for dimension 0"),
        (topk(["?x?xf32", "?x?xi64"]), "operand #1 to have 2 dimensions of i32"),
        (attention("3x?x?xi1"), "dimension 0 of operand #3 to be 2, not 3"),
        (attention(element="i32"), "a query of floats"),
    ],
    ids=lambda each: each[:24],
)
def test_refusals(text, message):
    assert_rejected(text, message)


@runners
def test_irees_spelling(runner):
    scanning, sorting = (text.replace("tm_tensor", "iree_linalg_ext") for text in (scan(), sort()))
    sorting = sorting.replace("dimension(1)", "dimension(1) is_stable(true)")
    assert_round_trips(sorting)
    assert runner(scanning).f([[9, 1, 2]], [[0, 0, 0]], [0])[0].tolist() == [[9, 8, 6]]
    assert runner(sorting).f([[9, 1, 2]], [[0, 1, 2]])[1].tolist() == [[1, 2, 0]]
