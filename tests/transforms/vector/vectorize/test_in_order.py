"""Ops whose reductions must keep their order, or whose outputs no single vector write can follow."""

import random

import numpy as np
import pytest
from helpers.compiling import assert_agrees
from helpers.oracle import mlir_opt, needs_mlir
from helpers.running import run
from helpers.scheduling import scheduled
from helpers.text import op_names
from helpers.vectorizing import checked, generic, numbers, on_function, shaped, vectorizing

from tilery.dialects import scf
from tilery.ir import Error

HORNER = "%p = arith.muli %b, %a : i32 %s = arith.addi %p, %a : i32 linalg.yield %s"


def argmax(rows, columns, kind="tensor", predicate="ogt"):
    body = f"""%j = linalg.index 1 : index %wins = arith.cmpf {predicate}, %a, %b : f32
      %key = arith.select %wins, %a, %b : f32 %at = arith.select %wins, %j, %c : index linalg.yield %key, %at"""
    types = [shaped([rows, columns], "f32", kind), shaped([rows], "f32", kind), shaped([rows], "index", kind)]
    return generic(types, ["i, j", "i", "i"], body, outputs=2)


KEYS = np.array([[1, 5, 5, 2], [np.nan, -3, np.nan, -3], [-np.inf] * 4], np.float32)
STARTS = np.full(3, -np.inf, np.float32), np.full(3, -1)


@pytest.mark.parametrize(
    ("predicate", "places"), [("ogt", [1, 1, -1]), ("oge", [2, 3, 3]), ("ugt", [1, 3, -1])]
)
@pytest.mark.parametrize(("shape", "sizes"), [((3, 4), None), (("?", "?"), [8, 8])])
def test_an_argmax_keeps_its_ties_and_nans(predicate, places, shape, sizes):
    module = checked(argmax(*shape, predicate=predicate), vectorizing(sizes=sizes), KEYS, *STARTS)
    assert run(module, KEYS, *STARTS)[1].tolist() == places
    (loop,) = module.walk(scf.For)
    rows = sizes[0] if sizes else 3
    assert [str(arg.type) for arg in loop.iter_args] == [f"vector<{rows}x1xf32>", f"vector<{rows}x1xindex>"]


def test_a_compiled_argmax_on_memrefs():
    module = checked(argmax("?", "?", "memref"), vectorizing(sizes=[8, 4]), KEYS, *STARTS)
    assert_agrees(str(module), [KEYS, *STARTS], [KEYS[:, :0].copy(), *STARTS])


def test_only_the_loops_with_lanes_must_fit():
    text = generic([shaped("??"), shaped("?")], ["i, j", "i"], HORNER)
    module = checked(text, vectorizing(sizes=[2, 2]), numbers((2, 5)), numbers(2))
    with pytest.raises(Error, match="exceeds the vector size 2"):
        run(module, numbers((3, 2)), numbers(3))


def test_an_empty_reduction_does_not_touch_its_output():
    text = generic([shaped("??"), shaped("??")], ["i, j", "1, i"], HORNER)
    checked(text, vectorizing(sizes=[4, 4]), numbers((3, 0)), numbers((0, 3)))


def test_children_leave_it_to_the_automatic_schedule():
    steps = on_function("vectorize_children_and_apply_patterns")
    assert "linalg.generic" in op_names(scheduled(argmax(3, 4), steps))


@needs_mlir
def test_mlir_accepts_the_loop():
    assert "scf.for" in mlir_opt(scheduled(argmax("?", "?"), vectorizing(sizes="[[4], 8]")))


@pytest.mark.parametrize("seed", range(40))
def test_random_outputs_keep_their_results(seed):
    rng = random.Random(seed)
    terms = ["i", "j", "k", "i", "j", "k", "1", "i + 1", "j * 2", "2 - k", "i + j", "k floordiv 2"]
    maps = [["i", "j", "k"], *(rng.choices(terms, k=rng.randint(0, 3)) for _ in range(2))]
    shapes = [[{"i": 2, "j": 4, "k": 3}.get(term, 7) for term in map] for map in maps]
    kind = rng.choice(["tensor", "memref"])
    types = [shaped([rng.choice([size, "?"]) for size in shape], kind=kind) for shape in shapes]
    body = """%p = arith.muli %b, %a : i32 %s = arith.addi %p, %c : i32
      %q = arith.divsi %s, %a : i32 linalg.yield %s, %q"""
    text = generic(types, [", ".join(map) for map in maps], body, outputs=2)
    module = checked(text, vectorizing(sizes=[3, 4, 4]), *map(numbers, shapes))
    assert "linalg.generic" not in op_names(module)
