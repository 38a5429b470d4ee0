"""Steps that reorder the iterations of an op whose operands are views of one buffer."""

import random

import numpy as np
import pytest
from helpers.running import assert_preserves, outcome
from helpers.structured import last_op, refusal_of, transformed

import tilery
from tilery.analysis.aliasing.overlaps import find_overlap
from tilery.dialects import scf
from tilery.dialects.reader import read_module
from tilery.transforms.linalg_to_loops import linalg_to_loops
from tilery.transforms.structured.convolutions import transpose_conv2d
from tilery.transforms.structured.loop_order import flatten_elementwise, interchange
from tilery.transforms.structured.softmax import decompose_softmax
from tilery.transforms.structured.specialize import specialize
from tilery.transforms.tiling.splitting import split
from tilery.transforms.tiling.tile import tile_using_for, tile_using_forall

WHOLE = "memref<8x10xi32>"


def window(name, row, column, sizes=(4, 4), steps=(1, 1)):
    """The op that makes a view of %m, and its type."""
    offset = "?" if "%" in f"{row}{column}" else row * 10 + column
    type = f"memref<{sizes[0]}x{sizes[1]}xi32, strided<[{steps[0] * 10}, {steps[1]}], offset: {offset}>>"
    return (
        f"%{name} = memref.subview %m[{row}, {column}] {list(sizes)} {list(steps)} : {WHOLE} to {type}",
        type,
    )


def program(source, dest, read="i, j", written="i, j", body="", prologue=""):
    """Each element of %b becomes a function of one of %a that shows the order of the updates."""
    return f"""memref.global @g : {WHOLE} = dense<1>
    func.func private @first(%m: {WHOLE}) -> i32 {{
      %c0 = arith.constant 0 : index
      %x = memref.load %m[%c0, %c0] : {WHOLE}
      return %x : i32
    }}
    func.func @f(%m: {WHOLE}, %n: index) {{
      {prologue}
      {source[0]}
      {dest[0]}
      linalg.generic {{indexing_maps = [affine_map<(i, j) -> ({read})>, affine_map<(i, j) -> ({written})>],
                      iterator_types = ["parallel", "parallel"]}} ins(%a : {source[1]}) outs(%b : {dest[1]}) {{
      ^bb0(%x: i32, %old: i32):
        {body}
        %twice = arith.addi %x, %x : i32
        %y = arith.subi %twice, %old : i32
        linalg.yield %y : i32
      }}
      return
    }}"""


def arguments():
    return [np.random.default_rng(0).integers(-99, 99, (8, 10), dtype=np.int32), 1]


def overlap_in(text):
    return find_overlap(last_op(read_module(text)))


SHIFTED = program(window("a", 0, 1), window("b", 1, 0))
REORDERINGS = {
    "tile": lambda rw, op: tile_using_for(rw, op, [2, 2]),
    "tile columns": lambda rw, op: tile_using_for(rw, op, [0, 2]),
    "forall": lambda rw, op: tile_using_forall(rw, op, [2]),
    "interchange": lambda rw, op: interchange(rw, op, [1, 0]),
    "split": lambda rw, op: split(rw, op, 1, 2),
}
IN_ORDER = {
    "tile rows": lambda rw, op: tile_using_for(rw, op, [3]),
    "tile within a row": lambda rw, op: tile_using_for(rw, op, [1, 3]),
    "one thread": lambda rw, op: tile_using_forall(rw, op, num_threads=[1]),
    "same order": lambda rw, op: interchange(rw, op, [0, 1]),
    "split rows": lambda rw, op: split(rw, op, 0, 1),
}


@pytest.mark.parametrize("step", REORDERINGS)
def test_a_shifted_view_is_not_reordered(step):
    assert "output #0 may overlap input #0" in refusal_of(SHIFTED, REORDERINGS[step])


@pytest.mark.parametrize("step", IN_ORDER)
def test_steps_that_keep_the_order_apply(step):
    transformed(SHIFTED, IN_ORDER[step], args=arguments())


def flat(name, offset):
    type = f"memref<4x4xi32, strided<[4, 1], offset: {offset}>>"
    lists = f"offset: [{offset}], sizes: [4, 4], strides: [4, 1]"
    return f"%{name} = memref.reinterpret_cast %m to {lists} : {WHOLE} to {type}", type


def in_bytes(name, shift):
    view = f"%{name} = memref.view %bytes[%{name}_at][] : memref<256xi8> to memref<4x4xi32>"
    return f"%{name}_at = arith.constant {shift} : index\n{view}", "memref<4x4xi32>"


def regrouped(name):
    merged = f"%{name}1 = memref.collapse_shape %m [[0, 1]] : {WHOLE} into memref<80xi32>"
    parted = (
        f"memref.expand_shape %{name}1 [[0, 1]] output_shape [4, 20] : memref<80xi32> into memref<4x20xi32>"
    )
    return f"{merged}\n%{name} = {parted}", "memref<4x20xi32>"


def global_(name):
    return f"%{name} = memref.get_global @g : {WHOLE}", WHOLE


def transposed(name):
    view, type = window("t", 0, 0)
    turned = "memref<4x4xi32, strided<[1, 10]>>"
    return f"{view}\n%{name} = memref.transpose %t (i, j) -> (j, i) : {type} to {turned}", turned


LATER = "%n4 = affine.apply affine_map<(n) -> (n + 4)>(%n)\n%n3 = affine.apply affine_map<(n) -> (n + 3)>(%n)"
BYTES = "%bytes = memref.alloc() : memref<256xi8>"
INDICES = "%i = linalg.index 0 : index\n%j = linalg.index 1 : index\n"
CORNER = window("b", 0, 0)
APART = {
    "in place": program(window("a", 1, 2), window("b", 1, 2)),
    "side by side": program(window("a", 0, 4), CORNER),
    "interleaved": program(window("a", 0, 0, steps=(1, 2)), window("b", 0, 1, steps=(1, 2))),
    "by the maps": program(window("a", 0, 0, (8, 4)), CORNER, read="i + 4, j"),
    "in step by the maps": program(window("a", 0, 0, (5, 4)), window("b", 1, 0), read="i + 1, j"),
    "dynamic": program(window("a", 0, "%n"), window("b", 0, "%n4"), prologue=LATER),
    "reinterpreted": program(flat("a", 0), flat("b", 16)),
    "bytes": program(in_bytes("a", 0), in_bytes("b", 64), prologue=BYTES),
    "reshaped alike": program(regrouped("a"), regrouped("b")),
    "transposed twice": program(transposed("a"), CORNER, read="j, i"),
    "load in step": program(window("a", 4, 4), CORNER, body=f"{INDICES}memref.load %m[%i, %j] : {WHOLE}"),
}
OVERLAPPING = {
    "another map": program(window("a", 0, 0), CORNER, read="j, i"),
    "transposed": program(transposed("a"), CORNER),
    "reversed": program(window("a", 0, 0), CORNER, read="i, 3 - j"),
    "one column": program(window("a", 0, 3), CORNER),
    "dynamic": program(window("a", 0, "%n"), window("b", 0, "%n3"), prologue=LATER),
    "reinterpreted": program(flat("a", 0), flat("b", 15)),
    "bytes": program(in_bytes("a", 0), in_bytes("b", 60), prologue=BYTES),
    "reshaped": program(regrouped("a"), CORNER, read="i, j * 2"),
    "global": program(global_("a"), global_("b"), read="7 - i, j"),
    "load": program(window("a", 4, 4), CORNER, body=f"{INDICES}memref.load %m[%j, %i] : {WHOLE}"),
    "call": program(window("a", 4, 4), CORNER, body=f"func.call @first(%m) : ({WHOLE}) -> i32"),
    "store": program(global_("a"), global_("b"), body=f"{INDICES}memref.store %x, %m[%n, %j] : {WHOLE}"),
}


@pytest.mark.parametrize("case", APART)
def test_views_that_are_disjoint_or_in_step_are_reordered(case):
    assert overlap_in(APART[case]) is None
    module, _ = transformed(APART[case], REORDERINGS["tile"], args=arguments())
    assert case == "load in step" or find_overlap(last_op(module)) is None


@pytest.mark.parametrize("case", OVERLAPPING)
def test_an_overlap_is_seen_through_views(case):
    assert "must keep their order" in refusal_of(OVERLAPPING[case], REORDERINGS["interchange"])


@pytest.mark.parametrize(("row", "overlaps"), [("0", False), ("%n", False), ("1", True)])
def test_views_of_dynamic_size(row, overlaps):
    type = "memref<?x4xi32, strided<[10, 1], offset: {}>>".format
    source, dest = (
        (f"%{name} = memref.subview %m[{at}, 0] [%n, 4] [1, 1] : {WHOLE} to {type(offset)}", type(offset))
        for name, at, offset in (("a", "0", 0), ("b", row, "?" if row == "%n" else int(row) * 10))
    )
    assert (overlap_in(program(source, dest)) is not None) == overlaps


def test_random_windows_are_refused_or_keep_their_results():
    rng, refused = random.Random(0), 0
    for _ in range(40):
        source, dest = (
            window(name, rng.randint(0, 4), rng.randint(0, 3), steps=(1, rng.randint(1, 2))) for name in "ab"
        )
        text = program(source, dest, rng.choice(["i, j", "j, i", "3 - i, j"]), rng.choice(["i, j", "j, i"]))
        change = rng.choice([*REORDERINGS.values()])
        if refusal_of(text, change):
            refused += 1
        else:
            transformed(text, change, args=arguments())
    assert 0 < refused < 36


def test_flatten_and_specialize_keep_the_order_of_a_transposed_nest():
    def copy(offset):
        (a, source), (b, dest) = flat("a", 0), flat("b", offset)
        return f"""func.func @f(%m: {WHOLE}, %n: index) {{
          {a}
          {b}
          linalg.generic {{indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (j, i)>],
                          iterator_types = ["parallel", "parallel"]}} ins(%a : {source}) outs(%b : {dest}) {{
          ^bb0(%x: i32, %old: i32):
            linalg.yield %x : i32
          }}
          return
        }}"""

    for change in (flatten_elementwise, specialize):
        assert "must keep their order" in refusal_of(copy(1), change)
        transformed(copy(16), change, args=arguments())


def test_a_filter_that_is_also_the_output_is_not_copied():
    type = "memref<2x1x1x2xf32>"
    text = f"""func.func @f(%image: {type}, %m: {type}) {{
      linalg.conv_2d_nhwc_fhwc ins(%image, %m : {type}, {type}) outs(%m : {type})
      return
    }}"""
    assert "output #0 may overlap input #1" in refusal_of(text, transpose_conv2d)


def test_softmax_reads_all_of_a_shifted_input_first():
    (a, source), (b, dest) = window("a", 0, 0), window("b", 1, 0)
    text = f"""func.func @f(%m: {WHOLE}) {{
      {a}
      {b}
      linalg.softmax dimension(1) ins(%a : {source}) outs(%b : {dest})
      return
    }}""".replace("i32", "f32")
    values = np.random.default_rng(0).standard_normal((8, 10), dtype=np.float32)
    assert "the output may overlap the input" in refusal_of(text, IN_ORDER["tile rows"])
    transformed(text, decompose_softmax, args=[values])
    (expected,) = outcome(text, [values])
    tilery.compile(text).f(values)
    np.testing.assert_allclose(values, expected, rtol=1e-5)


def test_no_accumulator_is_carried_past_a_read_of_the_same_global():
    text = """memref.global @g : memref<4xi32> = dense<[1, 2, 3, 4]>
    func.func @f() -> i32 {
      %a = memref.get_global @g : memref<4xi32>
      %b = memref.get_global @g : memref<4xi32>
      %last = memref.subview %b[3] [1] [1] : memref<4xi32> to memref<i32, strided<[], offset: 3>>
      linalg.reduce { arith.addi } ins(%a : memref<4xi32>) outs(%last : memref<i32, strided<[], offset: 3>>)
          dimensions = [0]
      %r = memref.load %last[] : memref<i32, strided<[], offset: 3>>
      return %r : i32
    }"""
    module = assert_preserves(text, linalg_to_loops)
    assert outcome(module, []) == (20,)
    assert not any(loop.results for loop in module.walk(scf.For))
