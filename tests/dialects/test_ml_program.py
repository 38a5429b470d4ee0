import numpy as np
import pytest
from helpers.oracle import needs_mlir
from helpers.running import assert_same_results
from helpers.text import assert_mlir_reads_the_same, assert_rejected, assert_round_trips

import tilery
from tilery.passes.runner import parse_pipeline, run_pipeline

COUNTER = """
ml_program.global private mutable @total(dense<[1, 2]> : tensor<2xi32>) : tensor<2xi32>
ml_program.global public @step(dense<[10, 20]> : tensor<2xi32>) : tensor<?xi32> {note}
ml_program.global private mutable @"last one"(5 : i32) : i32
ml_program.global nested mutable @unused : tensor<?xf32>
ml_program.global private @far(#ml_program.extern : tensor<4xi8>) : tensor<4xi8>
func.func @f(%x: i32) -> (tensor<2xi32>, tensor<2xi32>, i32) {
  %old = ml_program.global_load @total : tensor<2xi32>
  %any = ml_program.global_load_const @step : tensor<?xi32>
  %step = tensor.cast %any : tensor<?xi32> to tensor<2xi32>
  %sum = arith.addi %old, %step : tensor<2xi32>
  ml_program.global_store @total = %sum : tensor<2xi32>
  %new = ml_program.global_load @total : tensor<2xi32>
  %c0 = arith.constant 0 : index
  %changed = tensor.insert %x into %new[%c0] : tensor<2xi32>
  %last = ml_program.global_load @"last one" : i32
  ml_program.global_store @"last one" = %x : i32
  return %old, %changed, %last : tensor<2xi32>, tensor<2xi32>, i32
}
"""
runners = pytest.mark.parametrize("runner", [tilery.interpret, tilery.compile])


def test_round_trip():
    assert_round_trips(COUNTER)


@needs_mlir
def test_mlir_reads_the_same():
    assert_mlir_reads_the_same(COUNTER)


@runners
def test_loads_are_values_and_stores_outlast_the_call(runner):
    for program in (runner(COUNTER), runner(COUNTER)):
        assert np.hstack(program.f(7)).tolist() == [1, 2, 7, 22, 5]
        assert np.hstack(program.f(8)).tolist() == [11, 22, 8, 42, 7]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("nested mutable", "nested", "needs an initial value"),
        ("private mutable @total", "private @total", "needs a mutable global"),
        ("public @step", "public mutable @step", "@step is mutable"),
        ("public @step", "@step", "one of public, private, nested"),
        ("(5 : i32) : i32", "(5 : i64) : i64", "has the type i32"),
        ("load_const @step", "load_const @f", "no ml_program.global of that name"),
    ],
)
def test_refusals(old, new, message):
    assert_rejected(COUNTER.replace(old, new), message)


@runners
@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("#ml_program.extern", "the data of @total is not in the file"),
        ("1.0 : f32", "an initial value of f32"),
    ],
)
def test_a_global_without_usable_data(runner, value, message):
    with pytest.raises(tilery.Error, match=message):
        runner(COUNTER.replace("dense<[1, 2]> : tensor<2xi32>", value)).f(0)


def test_compiled_code_reaches_a_mutable_global_only_from_its_own_module():
    text = """ml_program.global private mutable @g(1 : i32) : i32
    module @inner { func.func @f() -> i32 { %x = ml_program.global_load @g : i32 return %x : i32 } }"""
    with pytest.raises(tilery.Error, match="only from the module that defines it"):
        tilery.compile(text)


@pytest.mark.parametrize("passes", ["cse, canonicalize", "tilery-lower-ml-program, cse, canonicalize"])
def test_passes_keep_loads_and_stores_in_order(passes):
    module, reference = tilery.parse(COUNTER), tilery.interpret(COUNTER)
    run_pipeline(module, parse_pipeline(f"builtin.module({passes})"))
    assert ("ml_program.global_load" in str(module)) == ("lower" not in passes)
    program = tilery.interpret(module)
    for x in (7, 8):
        assert_same_results(program.f(x), reference.f(x))
