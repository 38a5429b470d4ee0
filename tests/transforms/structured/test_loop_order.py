import random

import pytest
from helpers.layouts import after, function, matmul, named, shapes
from helpers.running import assert_preserves
from helpers.structured import generic, random_program, refusal_of, share_applied, transformed
from helpers.text import op_names

from tilery.dialects import linalg
from tilery.transforms.structured.loop_order import flatten_elementwise, generalize_named_ops, interchange
from tilery.transforms.structured.softmax import decompose_softmax
from tilery.transforms.structured.unit_dims import drop_unit_dims

INDEXED = """%i = linalg.index 0 : index
  %j = linalg.index 1 : index
  %k = linalg.index 2 : index
  %n = affine.apply affine_map<(i, j, k) -> (i * 100 + j * 10 + k)>(%i, %j, %k)
  %w = arith.index_cast %n : index to i32
  %y0 = arith.addi %x0, %w : i32"""


def test_named_ops_are_generalized():
    text = named(
        "pooling_nwc_max",
        "2x7x3xf32",
        "2xf32",
        "2x3x3xf32",
        attributes="{strides = dense<2> : tensor<1xi64>}",
    )
    assert op_names(assert_preserves(text, generalize_named_ops)) == ["linalg.generic", "arith.maximumf"]


def test_a_cycle_of_three_loops():
    text = generic("ijk", [("i, j, k", "2x3x4xi32")], [("k, j, i", "4x3x2xi32")], INDEXED)
    module = after(text, "%m = match linalg.generic", "%n = interchange %m iterator_interchange = [1, 2, 0]")
    assert module.walk(linalg.Generic)[0].static_loop_sizes == [3, 4, 2]


def test_an_ordered_reduction_keeps_its_order():
    horner = "%t = arith.addi %a0, %a0 : i32\n%y0 = arith.addi %t, %x0 : i32"
    text = generic("ijk", [("i, j, k", "2x3x5xi32")], [("i", "2xi32")], horner, "jk")
    transformed(text, lambda rw, op: interchange(rw, op, [1, 2, 0]))
    assert "reorder a reduction" in refusal_of(text, lambda rw, op: interchange(rw, op, [0, 2, 1]))
    assert "has 3 loops" in refusal_of(text, lambda rw, op: interchange(rw, op, [1, 0]))


def test_random_interchanges():
    rng = random.Random(4)

    def case():
        program = random_program(rng, kind=rng.choice(["tensor", "memref"]), ordered=rng.random() < 0.3)
        order = rng.sample(range(len(program.loops)), len(program.loops))
        return program, lambda rw, op: interchange(rw, op, order)

    assert share_applied(case() for _ in range(30)) > 0.7


@pytest.mark.parametrize("kind", ["tensor", "memref"])
@pytest.mark.parametrize("shape", ["2x3x4xi32", "?x3x?xi32"])
def test_flattening_keeps_the_indices(kind, shape):
    text = generic("ijk", [("j, k, i", shape)], [("j, k, i", shape)], INDEXED, kind=kind)
    assert transformed(text, flatten_elementwise)[1].num_loops == 1


def test_flattening_keeps_a_name():
    _, flat = transformed(named("add", "2x3xf32", "2x3xf32", "2x3xf32"), flatten_elementwise)
    assert (flat.name, shapes(flat)) == ("linalg.add", [(6,)] * 3)


def test_what_one_loop_cannot_index_is_not_flattened():
    body = "%y0 = arith.negf %x0 : f32"
    assert "elementwise" in refusal_of(matmul(2, 3, 4), flatten_elementwise)
    text = generic("ij", [("j, i", "3x3xf32")], [("i, j", "3x3xf32")], body)
    assert "transposed" in refusal_of(text, flatten_elementwise)
    text = generic("ij", [("i, j", "3x3xf32")], [("i, j", "3x3xf32")], body, kind="memref")
    assert "contiguous" in refusal_of(text.replace("3xf32>", "3xf32, strided<[?, 1]>>"), flatten_elementwise)


@pytest.mark.parametrize("via_slices", [False, True])
def test_unit_dims_of_random_programs(via_slices):
    rng = random.Random(5)
    programs = (random_program(rng, kind=rng.choice(["tensor", "memref"])) for _ in range(70))
    cases = ((program, lambda rw, op: drop_unit_dims(rw, op, via_slices=via_slices)) for program in programs)
    assert share_applied(cases) > 0.15


def test_an_image_longer_than_a_unit_window_reads_is_cut():
    _, new = transformed(named("conv_1d", "7xf32", "1xf32", "5xf32"), drop_unit_dims)
    assert shapes(new) == [(5,), (), (5,)]


@pytest.mark.parametrize(
    ("way", "view"), [("reshapes", "tensor.expand_shape"), ("slices", "tensor.insert_slice")]
)
def test_the_pattern_sets_drop_unit_dims_from_generics_and_pads(way, view):
    patterns = f"patterns linalg.fold_unit_extent_dims_via_{way}"
    module = after(generic("ijk", [("i, j, k", "?x1x4xi32")], [("j, k, i", "1x4x?xi32")], INDEXED), patterns)
    assert module.walk(linalg.Generic)[0].num_loops == 2
    assert view in op_names(module)
    body = """%r = tensor.pad %a low[0, 1, 2] high[0, 0, 1] {
        ^bb0(%i: index, %j: index, %k: index): tensor.yield %b : f32
      } : <1x1x?xf32> to <1x2x?xf32>"""
    assert "to tensor<2x?xf32>" in str(after(function(["1x1x?xf32", "f32"], body, "1x2x?xf32"), patterns))


@pytest.mark.parametrize("type", ["tensor<2x3x4xf32>", "tensor<?x?x4xf16>", "memref<2x?x4xf32>"])
def test_softmax(type):
    result, name = (f"-> {type}", "%r = ") if type.startswith("tensor") else ("", "")
    text = f"""func.func @f(%a: {type}, %b: {type}) {result} {{
      {name}linalg.softmax dimension(1) ins(%a : {type}) outs(%b : {type}) {result}
      return {f"%r : {type}" if result else ""}
    }}"""
    module, _ = transformed(text, decompose_softmax)
    assert [op.reduction_dims for op in module.walk(linalg.Generic)] == [[1], [], [1], []]
