import re
from dataclasses import replace

import pytest
from helpers.explaining import matmul, options

import tilery
from benchmarks.race import kernels
from fuzz.programs.families import start_case
from tilery.driver import compiler
from tilery.target.processor import AVX2, DotProduct
from tilery.tools.report.explanation import Explanation
from tilery.tools.report.page import as_page
from tilery.tools.report.terminal import as_text, machine_text


def explained(text, threads=2, target=AVX2, **others):
    return Explanation(tilery.parse(text), options(None, threads, target, **others))


def remarks(text, **others):
    """For each kernel of @main."""
    return [kernel.remarks for kernel in explained(text, **others).kernels["main"]]


def function(arguments, results, *lines):
    return "\n".join([f"func.func @main({arguments}) -> ({results}) {{", *lines, "}"])


def unary(result, op, source, type):
    return f"{result} = linalg.{op} ins({source} : {type}) outs(%e : {type}) -> {type}"


def shared_exp(type):
    return function(
        f"%x: {type}, %e: {type}",
        f"{type}, {type}",
        unary("%a", "exp", "%x", type),
        unary("%b", "sqrt", "%a", type),
        f"return %a, %b : {type}, {type}",
    )


def convolution(results):
    x, w, y = "tensor<1x3x9x9xf32>", f"tensor<{results}x3x3x3xf32>", f"tensor<1x{results}x7x7xf32>"
    return function(
        f"%a: {x}, %w: {w}, %o: {y}",
        y,
        f"%e = tensor.empty() : {x}",
        unary("%x", "exp", "%a", x),
        f"%y = linalg.conv_2d_nchw_fchw ins(%x, %w : {x}, {w}) outs(%o : {y}) -> {y}",
        f"return %y : {y}",
    )


def of_constants(op, value, type):
    return function(
        "",
        type,
        f"%c = arith.constant dense<{value}> : {type}",
        f"%e = tensor.empty() : {type}",
        f"%r = linalg.{op} ins(%c, %c : {type}, {type}) outs(%e : {type}) -> {type}",
        f"return %r : {type}",
    )


def transposed(permutation, shape):
    x, y = "tensor<4x5x6xf32>", f"tensor<{shape}xf32>"
    return function(
        f"%x: tensor<4x5x6x7xf32>, %o: {x}, %t: {y}",
        y,
        f"%s = linalg.reduce {{ arith.addf }} ins(%x : tensor<4x5x6x7xf32>) outs(%o : {x}) dimensions = [3]",
        f"%r = linalg.transpose ins(%s : {x}) outs(%t : {y}) permutation = {permutation}",
        f"return %r : {y}",
    )


BRANCHING = """func.func @main(%x: tensor<64xf32>, %c: i1) -> tensor<64xf32> {
  %r = linalg.map ins(%x : tensor<64xf32>) outs(%x : tensor<64xf32>) (%a: f32, %o: f32) {
    %zero = arith.constant 0.0 : f32
    %is_positive = arith.cmpf ogt, %a, %zero : f32
    scf.if %is_positive { vector.print %a : f32 }
    linalg.yield %a : f32
  }
  return %r : tensor<64xf32>
}"""
SHIFTING = """func.func @main(%m: memref<65xf32>) {
  %a = memref.subview %m[0] [64] [1] : memref<65xf32> to memref<64xf32, strided<[1]>>
  %b = memref.subview %m[1] [64] [1] : memref<65xf32> to memref<64xf32, strided<[1], offset: 1>>
  linalg.exp ins(%a : memref<64xf32, strided<[1]>>) outs(%b : memref<64xf32, strided<[1], offset: 1>>)
  return
}"""
DYNAMIC_TILES = """func.func @main(%x: tensor<?x?xf32>, %o: tensor<?xf32>, %n: index) -> tensor<?xf32> {
  %r = linalg.unpack %x inner_dims_pos = [0] inner_tiles = [%n] into %o : tensor<?x?xf32> -> tensor<?xf32>
  return %r : tensor<?xf32>
}"""
COUNTING = """func.func @main(%m: memref<64xindex>) {
  affine.for %i = 0 to 64 { affine.store %i, %m[%i] : memref<64xindex> }
  return
}"""


@pytest.mark.parametrize(("text", "expected"), [
    (matmul(8, 8, 8), "no threads: about 3[0-9] cycles of work, and threads pay from 8,000"),
    (matmul(8, 8, 8), "no split: too little work"),
    (matmul(512, 512, 512), "no split: its results are enough"),
    (matmul(96, 96, 1000), "no split: the reduction is too short"),
    (matmul(512, 32, 512), "no packing: for input 1, its rows lie close together"),
    (matmul("?", "?", 64), "no versions: the reduction is short"),
    (shared_exp("tensor<99999xf32>"), "no fusion with linalg.exp at line 2: its result has other uses"),
    (shared_exp("tensor<99999xf32>"), "no group with linalg.exp at line 2: .* also used outside the group"),
    (kernels.softmax(2, 16).mlir(), "no group: .* too little work"),
    (convolution(3), "no channels-last layout: it has fewer than 8 output channels"),
    (convolution(8), "no Winograd: its image and its result don't have their channels last"),
    (of_constants("add", 1.5, "tensor<999x999xf32>"), "no constant folding: its results would be larger"),
    (of_constants("div", 0, "tensor<8xi32>"), "no constant folding: computing it .* failed: .*zero"),
    (transposed([0, 2, 1], "4x6x5"), "no common layout with linalg.reduce at line 2: the last dimension"),
    (transposed([1, 0, 2], "5x4x6"), "no common layout with linalg.reduce at line 2: its init has the old"),
    (BRANCHING, "no plan: .*scf.if"),
    (SHIFTING, "no plan: .* may overlap .*, so the iterations must keep their order"),
    (DYNAMIC_TILES, "no plan: its inner tiles' sizes are known only at run time"),
    (COUNTING, "no plan: these are loops already"),
], ids=lambda value: "" if "@main" in value else value)  # fmt: skip
def test_what_is_left_out_has_its_reason_beside_a_kernel(text, expected):
    found = [remark for kernel in remarks(text) for remark in kernel]
    assert any(re.search(expected, remark) for remark in found), found


def test_strict_mode_is_named_as_the_reason():
    assert remarks(kernels.total(2**20).mlir(), strict=True)[-1] == [
        "no split: strict mode keeps the order of a floating-point reduction",
        "no vectors: strict mode keeps the order of a floating-point reduction, and no parallel loop suits them",
        "no threads: its parallel loops make only one task",
    ]


def test_what_is_done_gets_no_remark():
    assert remarks(matmul(512, 512, 512)) == [
        ["no split: its results are enough to share between the threads"]
    ]
    assert remarks(matmul(512, 512, 512), threads=1) == [[]]


def test_a_fusion_that_another_makes_possible_is_not_reported_as_missed():
    type = "tensor<99999xf32>"
    text = function(
        f"%x: {type}, %e: {type}",
        type,
        unary("%a", "exp", "%x", type),
        unary("%b", "sqrt", "%a", type),
        f"%c = linalg.add ins(%a, %b : {type}, {type}) outs(%e : {type}) -> {type}",
        f"return %c : {type}",
    )
    assert remarks(text) == [[]]


def test_two_calls_of_one_function_keep_their_own_remarks():
    any_size, small, large = (f"tensor<{rows}x512xf32>" for rows in ("?", 2, 4096))
    text = f"""func.func private @softmax(%x: {any_size}) -> {any_size} {{
      %r = linalg.softmax dimension(1) ins(%x : {any_size}) outs(%x : {any_size}) -> {any_size}
      return %r : {any_size}
    }}
    func.func @main(%a: {large}, %b: {small}) -> ({any_size}, {any_size}) {{
      %c = tensor.cast %a : {large} to {any_size}
      %d = tensor.cast %b : {small} to {any_size}
      %e = call @softmax(%c) : ({any_size}) -> {any_size}
      %f = call @softmax(%d) : ({any_size}) -> {any_size}
      return %e, %f : {any_size}, {any_size}
    }}"""
    of_large, *of_small = ("\n".join(kernel) for kernel in remarks(text) if kernel)
    assert "its results are enough" in of_large
    assert "too little work" not in of_large
    assert "too little work" in "".join(of_small)
    assert "its results are enough" not in "".join(of_small)


def test_the_terminal_and_the_page_show_remarks_as_text():
    explanation = explained(convolution(8))
    assert ": no Winograd: its image and its result don't have" in as_text(explanation)
    page = as_page("x", explanation, "not run")
    assert ": no Winograd: its image and its result don&#x27;t have" in page


def test_the_processors_instructions_are_named():
    target = replace(AVX2, dot_products=(DotProduct.INT8, DotProduct.BF16), cores=8)
    assert machine_text(explained(matmul(4, 4, 4), target=target)) == (
        "x86-64-v3, 2 threads on 8 cores, 16 vector registers of 256 bits, FMA, "
        "dot products of i8 and bf16 (not used)"
    )


@pytest.mark.parametrize("seed", range(14))
def test_listening_changes_nothing_and_all_plain_loops_have_a_reason(seed):
    text, settings = start_case(seed)[0].text, options(None, 2, AVX2)
    explanation = Explanation(tilery.parse(text), settings)
    assert str(explanation.schedule) == str(compiler.whole_schedule(tilery.parse(text), settings))
    for kernel in (kernel for each in explanation.kernels.values() for kernel in each):
        if any(line.note == "scalar: no plan" for line in kernel.lines):
            assert any("no plan" in remark for remark in kernel.remarks)
