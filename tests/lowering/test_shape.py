"""The conversions of the shape dialect."""

import random

import numpy as np
import pytest
from helpers.oracle import mlir_opt, needs_mlir
from helpers.running import run
from helpers.shapes import outcome, random_inputs, random_program
from helpers.text import op_names

from tilery.dialects.reader import read_module
from tilery.ir import Error, verify
from tilery.lowering import shape as lower_shape

E = "tensor<?xindex>"
PLAIN = f"""
func.func @f(%a: {E}, %b: tensor<2xindex>, %t: tensor<2x?xf32>, %u: tensor<*xf32>, %i: index, %s: !shape.shape) {{
  %0 = shape.broadcast %a, %b, %a : {E}, tensor<2xindex>, {E} -> tensor<3xindex>
  %1 = shape.is_broadcastable %a, %b : {E}, tensor<2xindex>
  %2 = shape.shape_eq %a, %b, %a : {E}, tensor<2xindex>, {E}
  %3 = shape.any %a, %a : {E}, {E} -> {E}
  %4 = shape.add %i, %i : index, index -> index
  %5 = shape.const_shape [1, 2] : tensor<2xindex>
  %6 = shape.const_size 3
  %7 = shape.dim %t, %i : tensor<2x?xf32>, index -> index
  %8 = shape.get_extent %a, %i : {E}, index -> index
  %9 = shape.shape_of %t : tensor<2x?xf32> -> {E}
  %10 = shape.get_extent %9, %i : {E}, index -> index
  %11 = shape.rank %a : {E} -> index
  %12 = shape.shape_of %u : tensor<*xf32> -> {E}
  %13:2 = "shape.split_at"(%a, %i) : ({E}, index) -> ({E}, {E})
  %14 = shape.to_extent_tensor %a : {E} -> tensor<3xindex>
  %15 = shape.num_elements %a : {E} -> index
  %16 = shape.num_elements %s : !shape.shape -> !shape.size
  %17 = shape.rank %s : !shape.shape -> !shape.size
  %18 = shape.shape_of %u : tensor<*xf32> -> !shape.shape
  %19 = shape.reduce(%a, %i) : {E} -> index {{
  ^bb0(%position: index, %extent: index, %acc: index):
    %next = shape.mul %extent, %acc : index, index -> index
    shape.yield %next : index
  }}
  %20 = shape.cstr_eq %a, %b : {E}, tensor<2xindex>
  %21 = shape.cstr_broadcastable %a, %b : {E}, tensor<2xindex>
  %22 = shape.const_size 42
  %23 = shape.size_to_index %22 : !shape.size
  return
}}"""
CONSTRAINED = f"""
func.func @f(%a: {E}, %b: !shape.shape, %c: i1) -> i1 {{
  %0 = shape.cstr_broadcastable %a, %b : {E}, !shape.shape
  %1 = shape.cstr_eq %a, %b : {E}, !shape.shape
  %2 = shape.assuming_all %0, %1
  %3 = shape.cstr_require %c, "mine"
  %4 = shape.assuming %2 -> (i1) {{
    shape.assuming_yield %c : i1
  }}
  return %4 : i1
}}"""


def converted(text, *conversions):
    module = read_module(text)
    for convert in conversions:
        convert(module)
        verify(module)
    return module


@needs_mlir
@pytest.mark.parametrize(
    ("text", "convert", "flag"),
    [
        (PLAIN, lower_shape.convert_shape_to_std, "--convert-shape-to-std"),
        (PLAIN, lower_shape.lower_shape_to_shape, "--shape-to-shape-lowering"),
        (CONSTRAINED, lower_shape.convert_shape_constraints, "--convert-shape-constraints"),
        (CONSTRAINED, lower_shape.remove_shape_constraints, "--remove-shape-constraints"),
    ],
    ids=["std", "shape", "constraints", "remove"],
)
def test_conversions_match_mlir_op_for_op(text, convert, flag):
    assert mlir_opt(converted(text, convert)) == mlir_opt(text, flag)


def test_to_scf_takes_three_ops_and_only_on_extent_tensors():
    before, after = op_names(read_module(PLAIN)), op_names(converted(PLAIN, lower_shape.convert_shape_to_scf))
    for name in ("shape.shape_eq", "shape.shape_of", "shape.reduce"):
        before.remove(name)
    assert sorted(name for name in after if name.startswith("shape.")) == sorted(before)


def test_to_scf_gathers_an_unranked_shape_in_memory():
    module = converted(
        f"func.func @f(%t: tensor<*xf32>) -> {E} {{ %s = shape.shape_of %t : tensor<*xf32> -> {E} return %s : {E} }}",
        lower_shape.convert_shape_to_scf,
    )
    expected = """tensor.rank memref.alloca arith.constant arith.constant scf.for tensor.dim arith.index_cast
        memref.store bufferization.to_tensor arith.index_cast"""
    assert op_names(module) == expected.split()
    assert run(module, np.zeros((2, 0, 3), np.float32)).tolist() == [2, 0, 3]


@pytest.mark.parametrize("seed", range(30))
def test_partial_conversions_keep_results(seed):
    rng = random.Random(seed)
    text = random_program(rng, errors=seed % 2)
    to_std = (lower_shape.lower_shape_to_shape, lower_shape.convert_shape_to_std)
    pipelines = (to_std, [lower_shape.convert_shape_to_scf], [lower_shape.convert_shape_constraints])
    original, modules = read_module(text), [converted(text, *pipeline) for pipeline in pipelines]
    for inputs in (random_inputs(rng) for _ in range(4)):
        if isinstance(expected := outcome(original, *inputs), list):
            assert [outcome(module, *inputs) for module in modules] == [expected] * 3


@pytest.mark.parametrize("seed", range(80))
def test_complete_lowering_keeps_results_and_errors(seed):
    rng = random.Random(seed)
    text = random_program(rng, length=rng.randint(2, 9))
    original, lowered = read_module(text), converted(text, lower_shape.lower_all_shapes)
    assert "shape." not in str(lowered)
    for inputs in (random_inputs(rng) for _ in range(5)):
        assert outcome(lowered, *inputs) == outcome(original, *inputs)


def test_a_pair_is_opened_and_shapes_are_printed(capsys):
    text = """func.func @f(%t: tensor<?xi32>, %s: !shape.shape) -> (tensor<?xi32>, !shape.shape) {
      %pair = shape.with_shape %t, %s : tensor<?xi32>, !shape.shape
      %listed = shape.value_as_shape %pair : !shape.value_shape -> !shape.shape
      %printed = "shape.debug_print"(%listed) : (!shape.shape) -> !shape.shape
      %value = shape.value_of %pair : tensor<?xi32>
      return %value, %printed : tensor<?xi32>, !shape.shape
    }"""
    for module in (read_module(text), converted(text, lower_shape.lower_all_shapes)):
        assert [r.tolist() for r in run(module, [4, 5], [2])] == [[4, 5], [4, 5]]
        with pytest.raises(Error, match="does not have the shape"):
            run(module, [4, 5], [3])
        assert capsys.readouterr().out == "( 4, 5 )\ninvalid\n"


def test_a_pair_of_unknown_origin_is_refused():
    text = """func.func @f(%pair: !shape.value_shape) -> tensor<?xf32> {
      %value = shape.value_of %pair : tensor<?xf32>
      return %value : tensor<?xf32>
    }"""
    with pytest.raises(Error, match=r"straight from shape\.with_shape"):
        converted(text, lower_shape.lower_all_shapes)
