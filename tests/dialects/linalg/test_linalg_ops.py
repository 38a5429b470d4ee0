import numpy as np
import pytest
from helpers.oracle import mlir_opt, needs_mlir
from helpers.running import run
from helpers.structured import generic, last_op
from helpers.text import assert_mlir_reads_the_same, assert_rejected, assert_round_trips

from tilery.dialects import linalg
from tilery.dialects.reader import read_module
from tilery.ir import Effect, is_pure
from tilery.syntax import print_ir


def function(head, inputs, output, tail=None):
    """`head ins(...) outs(...) tail` on arguments of the given types."""
    names = [f"%a{i}" for i in range(len(inputs))]
    arguments = "".join(f"{name}: {type}, " for name, type in zip(names, inputs))
    is_tensor = output.startswith("tensor")
    tail = (f"-> {output}" if is_tensor else "") if tail is None else tail
    return f"""func.func @f({arguments}%out: {output}) {f"-> {output}" if is_tensor else ""} {{
      {"%r = " if is_tensor else ""}linalg.{head} ins({", ".join(names)} : {", ".join(inputs)})
          outs(%out : {output}) {tail}
      return {f"%r : {output}" if is_tensor else ""}
    }}"""


def t(shape, element="f32"):
    return f"tensor<{shape}x{element}>" if shape != "" else f"tensor<{element}>"


def maps(*results, loops="m, n, k"):
    return f"indexing_maps = [{', '.join(f'affine_map<({loops}) -> ({r})>' for r in results)}]"


def named_op_text(name, op_class):
    """With loops of different sizes, so that a wrong map can't pass MLIR's verifier."""
    if issubclass(op_class, linalg.Pointwise):
        element = "i32" if name == "div_unsigned" else "f32"
        inputs = [t(2, "i1")] * (name == "select") + [t(2, element)] * min(
            linalg.bodies.ARITIES[op_class.function], 2
        )
        return function(name, inputs, t(2, element))
    if name == "fill_rng_2d":
        return function(name, ["f64", "f64", "i32"], t("2x3"))
    rank = sum(letter in op_class.signature for letter in "DHW") * issubclass(op_class, linalg.Windowed)
    strides, dilations = (2, 3, 4)[:rank], (5, 6, 7)[:rank]
    indexing = linalg.maps_of(op_class.signature, strides, dilations)
    last = range(1, indexing[0].num_dims + 1)
    shapes = ["x".join(str(n + 1) for n in each.evaluate(last)) for each in indexing]
    steps = ", ".join(
        f"{key} = dense<{list(values)}> : tensor<{rank}xi64>"
        for key, values in (("strides", strides), ("dilations", dilations))
        if rank
    )
    inputs = [t(shape, "i8") if shape else "i32" for shape in shapes[:-1]]
    return function(f"{name} {{{steps}}}", inputs, t(shapes[-1], "i32"))


def joined(texts):
    return "\n".join(text.replace("@f", f"@f{i}") for i, text in enumerate(texts))


TABLE = joined(named_op_text(*row) for row in linalg.NAMED_OPS.items())
A, B, C = t("2x3"), t("3x4"), t("2x4")
SUM = "%y0 = arith.addf %a0, %x0 : f32"
ROW_SUM = generic("ik", [("i, k", "2x3xf32")], [("i", "2xf32")], SUM, "k")
PACK = f"""func.func @f(%a: {t("7x6")}, %b: {t("2x4x2x3")}, %v: f32) {{
  %0 = linalg.pack %a padding_value(%v : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0, 1]
      inner_tiles = [2, 3] into %b : {t("7x6")} -> {t("2x4x2x3")}
  %1 = linalg.unpack %0 outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, 3] into %a
      : {t("2x4x2x3")} -> {t("7x6")}
  return
}}"""
OTHERS = joined(
    [
        ROW_SUM,
        PACK,
        function("matmul", [A, B], C),
        function(f"matmul {maps('k, m', 'k', 'm, n')}", [t("3x2"), t(3)], C),
        function(
            "matmul {cast = #linalg.type_fn<cast_unsigned>, note}", [t("2x3", "i8"), t("3x4", "f16")], C
        ),
        function("batch_matmul", [t("5x2x3", "i1"), t("5x3x4", "i1")], t("5x2x4", "i1")),
        function("batch_reduce_matmul", ["memref<5x2x3xf32>", "memref<5x3x4xf32>"], "memref<2x4xf32>"),
        function(f"contract {maps('m, k', 'k, n', 'n, m')}", [A, B], t("4x2")),
        function(
            f"elementwise kind=#linalg.elementwise_kind<exp> {maps('j, i', 'i, j', loops='i, j')}",
            [A],
            t("3x2"),
        ),
        function("fill", ["f32"], A),
        function("matmul", [t("2x2", "complex<f32>")] * 2, t("2x2", "complex<f32>")),
        function("copy", [A], t("2x3", "complex<f64>")),
        function("copy", [t("2x3", "complex<f32>")], t("2x3", "complex<f64>")),
        function("copy", [t("2x3", "i32")], A),
        function("map { arith.subf {fastmath = #arith.fastmath<fast>} }", [A, A], A, "{note}"),
        function("map", [A], A, "(%x: f32, %o: f32) { linalg.yield %x : f32 }"),
        function("reduce { arith.subf }", [A], t(2), "dimensions = [1]"),
        function("transpose", [t("2x3x4")], t("3x4x2"), "permutation = [1, 2, 0]"),
        function("broadcast", [t(3)], A, "dimensions = [0]"),
        function("softmax dimension(1)", [A], A),
        function("winograd_filter_transform fmr(F_4_3)", [t("2x3x3x5")], t("6x6x5x2")),
        function("winograd_input_transform fmr(F_4_3)", [t("2x10x6x5")], t("6x6x2x1x2x5")),
        function("winograd_output_transform fmr(F_2_3)", [t("4x1x2x3x2x5")], t("2x4x3x5")),
    ]
)


@pytest.mark.parametrize("text", [TABLE, OTHERS], ids=["table", "others"])
def test_round_trips(text):
    assert_round_trips(text)


@needs_mlir
def test_mlir_reads_the_same():
    assert_mlir_reads_the_same(OTHERS)


@needs_mlir
def test_the_table_has_mlirs_maps_iterators_and_bodies():
    generalized = read_module(mlir_opt(TABLE, "--linalg-generalize-named-ops")).walk(linalg.StructuredOp)
    for ours, theirs in zip(read_module(TABLE).walk(linalg.StructuredOp), generalized, strict=True):
        assert (ours.indexing_maps, ours.iterator_types) == (theirs.indexing_maps, theirs.iterator_types), (
            ours.name
        )
    flag = "--mlir-print-op-generic"
    bodies = [mlir_opt(text, flag) for text in (TABLE, print_ir(read_module(TABLE), generic=True))]
    assert bodies[0] == bodies[1]


def test_short_forms_put_the_accumulator_first():
    text = function("reduce { arith.subf }", [A], t(2), "dimensions = [1]")
    np.testing.assert_array_equal(run(text, np.ones((2, 3), np.float32), np.float32([10, 0])), [7, -3])


def test_interface():
    op = last_op(read_module(function("matmul", [t("?x3"), t("?x?")], t("2x?"))))
    assert op.static_loop_sizes[::2] == [2, 3]
    assert (op.parallel_dims, op.reduction_dims, op.on_tensors, is_pure(op)) == ([0, 1], [2], True, True)
    copy = last_op(read_module(function("copy", ["memref<2xf32>"], "memref<2xf32>")))
    assert copy.effects() == [(Effect.READ, copy.inputs[0]), (Effect.WRITE, copy.inits[0])]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (function("matmul", [A, t("4x4")], C), "dimension 0 of operand #1 to have size 3"),
        (function("matmul", [A], C), "takes 2 inputs and 1 output"),
        (function("matmul", [A, "memref<3x4xf32>"], C), "tensors or on memrefs"),
        (
            function("matmul", [A, B], "memref<2x4xf32>")
            .replace("tensor", "memref")
            .replace("%out : memref<2x4xf32>)", f"%out : memref<2x4xf32>) -> {C}"),
            "a result for each tensor output",
        ),
        (function("matvec", [A, B], t(2)), "its indexing map has 1 result"),
        (function(f"matmul {maps('m', 'k, n', 'm, n')}", [t(2), B], C), "to transpose or broadcast"),
        (function(f"contract {maps('m, k', 'n', 'm, n')}", [A, t(4)], C), "must then index both inputs"),
        (
            function(
                "batch_matmul " + maps("m, b, k", "b, k, n", "b, m, n", loops="b, m, n, k"),
                [t("2x2x2")] * 2,
                t("2x2x2"),
            ),
            "to transpose or broadcast",
        ),
        (function("conv_1d", [t(4), t(3)], t(3)), "indexes dimension 0 of operand #0 at 4"),
        (
            function("pooling_nwc_sum {strides = dense<1> : tensor<2xi64>}", [t("1x1x1"), t(1)], t("1x1x1")),
            "1 value",
        ),
        (function("exp", [t(2, "i32")], t(2, "i32")), "can't apply exp to i32"),
        (function("add", [t(2), t(2, "f16")], t(2)), "can't apply add to f32 and f16"),
        (function("fill", ["i32"], A), "value of the output's element type"),
        (function("transpose", [A], A, "permutation = [1, 0]"), f"needs {t('3x2')}"),
        (function("transpose", [A], A, "permutation = [1, 1]"), "needs a permutation"),
        (function("broadcast", [t(3)], A, "dimensions = [2]"), "distinct dimensions below 2"),
        (function("reduce { arith.addf }", [A], t(""), "dimensions = [1, 0]"), "increasing order"),
        (function("map { math.exp }", [t("?x3")], A, ""), f"needs {A}"),
        (function("softmax dimension(2)", [A], A), "doesn't have"),
        (function("winograd_filter_transform fmr(F_4_3)", [t("2x3x2x5")], t("6x6x5x2")), "sides are 3"),
        (ROW_SUM.replace('"reduction"', '"window"'), "an iterator is"),
        (ROW_SUM.replace(', "reduction"', ""), "has 1 loop, but indexing map #0 has 2"),
        (ROW_SUM.replace("-> (i, k)", "-> (i, i + k)"), "size of loop 1"),
        (ROW_SUM.replace("%x0: f32", "%x0: f32, %x1: f32"), "an argument for an element of each operand"),
        (ROW_SUM.replace("%y0 : f32", "%y0, %y0 : f32, f32"), "an element for each output"),
        (ROW_SUM.replace(SUM, f"{SUM}\n%i = linalg.index 2 : index"), "asks for loop 2"),
        (PACK.replace("padding_value(%v : f32)", ""), "needs a padding value"),
        (PACK.replace("[2, 3]", "[2, 2]"), "needs the packed type"),
        (PACK.replace("[2, 3]", "[0, 3]"), "positive"),
        (PACK.replace("perm = [1, 0]", "perm = [1]"), "to permute 2 dimensions"),
        (PACK.replace("pos = [0, 1]", "pos = [1, 1]"), "distinct dimensions"),
    ],
)
def test_rejections(text, message):
    assert_rejected(text, message)
