import numpy as np
import pytest
from helpers.layouts import after, function, steps
from helpers.scheduling import apply_steps, scheduled
from helpers.text import op_names

from tilery.dialects.reader import read_module
from tilery.lowering.guards import insert_guards


@pytest.mark.parametrize(("option", "remains"), [("", False), ("{fold_single_use_only=true}", True)])
def test_parts_of_an_empty_tensor(option, remains):
    body = """%e = tensor.empty(%a) : <?x6xf32>
      %x = tensor.extract_slice %e[0, 0] [%a, 2] [1, 1] : <?x6xf32> to <?x2xf32>
      %y = tensor.concat dim(1) %x, %e : (<?x2xf32>, <?x6xf32>) -> <?x8xf32>
      %r = tensor.expand_shape %y [[0], [1, 2]] output_shape [%a, 2, 4] : <?x8xf32> into <?x2x4xf32>"""
    module = scheduled(
        function(["index"], body, "?x2x4xf32"), steps(f"patterns tensor.fold_tensor_empty{option}")
    )
    assert (op_names(module) != ["tensor.empty"]) == remains


@pytest.mark.parametrize(("padding", "remains"), [("", False), ("padding_value(%b : f32)", True)])
def test_a_pack_of_an_empty_tensor_stays_if_it_pads(padding, remains):
    source = "3xf32" if padding else "4xf32"
    body = f"""%e = tensor.empty() : <{source}>
      %r = linalg.pack %e {padding} inner_dims_pos = [0] inner_tiles = [2] into %a : <{source}> -> <2x2xf32>"""
    module = scheduled(
        function(["2x2xf32", "f32"], body, "2x2xf32"), steps("patterns linalg.fold_pack_unpack_into_empty")
    )
    assert ("linalg.pack" in op_names(module)) == remains


def test_a_constant_is_padded():
    body = """%k = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : <2x3xi32>
      %v = arith.constant 9 : i32
      %r = tensor.pad %k low[1, 0] high[0, 2] {
        ^bb0(%i: index, %j: index): tensor.yield %v : i32
      } : <2x3xi32> to <3x5xi32>"""
    text = function([], body, "3x5xi32")
    assert op_names(after(text, "patterns tensor.rewrite_as_constant")) == ["arith.constant"]
    assert "linalg.fill" in op_names(after(text, "patterns linalg.decompose_pad"))


@pytest.mark.parametrize(
    ("start", "product", "folds"),
    [("0.0", "matmul", True), ("1.0", "matmul", False), ("0.0", "mul", False)],
)
def test_an_addend_becomes_the_init_of_a_sum_from_zero(start, product, folds):
    body = f"""%z = arith.constant {start} : f32
      %f = linalg.fill ins(%z : f32) outs(%a : <3x3xf32>) -> <3x3xf32>
      %m = linalg.{product} ins(%a, %b : <3x3xf32>, <3x3xf32>) outs(%f : <3x3xf32>) -> <3x3xf32>
      %r = linalg.add ins(%m, %c : <3x3xf32>, <3x3xf32>) outs(%a : <3x3xf32>) -> <3x3xf32>"""
    module = after(function(["3x3xf32"] * 3, body, "3x3xf32"), "patterns linalg.fold_add_into_dest")
    assert ("linalg.add" not in op_names(module)) == folds


@pytest.mark.parametrize(("combiner", "folds"), [("addi", False), ("ori", True)])
def test_to_add_bits_is_to_or_them(combiner, folds):
    body = f"""%z = arith.constant dense<false> : <8xi1>
      %s = linalg.reduce {{ arith.{combiner} }} ins(%a : <8x3xi1>) outs(%z : <8xi1>) dimensions = [1]
      %r = linalg.add ins(%s, %b : <8xi1>, <8xi1>) outs(%b : <8xi1>) -> <8xi1>"""
    module = after(function(["8x3xi1", "8xi1"], body, "8xi1"), "patterns linalg.fold_add_into_dest")
    assert ("linalg.add" not in op_names(module)) == folds


def test_the_size_of_an_addend_is_checked_before_the_sum_writes_to_it():
    body = """%z = arith.constant 0.0 : f32
      %f = linalg.fill ins(%z : f32) outs(%b : <?xf32>) -> <?xf32>
      %s = linalg.reduce { arith.addf } ins(%a : <?x4xf32>) outs(%f : <?xf32>) dimensions = [1]
      %r = linalg.add ins(%s, %c : <?xf32>, <?xf32>) outs(%b : <?xf32>) -> <?xf32>"""
    text = function(["?x4xf32", "?xf32", "?xf32"], body, "?xf32")
    args = [np.ones(shape, np.float32) for shape in ((5, 4), 5, 5)]
    assert "linalg.add" not in op_names(after(text, "patterns linalg.fold_add_into_dest", args=args))
    module = read_module(text)
    insert_guards(module)
    apply_steps(module, steps("patterns linalg.fold_add_into_dest"))
    names = op_names(module)
    assert "linalg.add" not in names
    assert "tilery.guard" not in names[names.index("linalg.reduce") :]


def test_one_value_is_generated_as_a_constant():
    body = """%v = arith.constant 9 : i32
      %r = tensor.generate { ^bb0(%i: index, %j: index): tensor.yield %v : i32 } : <2x3xi32>"""
    module = after(function([], body, "2x3xi32"), "patterns tensor.rewrite_as_constant")
    assert op_names(module) == ["arith.constant"]
