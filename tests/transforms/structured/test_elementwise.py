import itertools
import random
import re

import numpy as np
import pytest
from helpers.layouts import after, function
from helpers.running import assert_preserves
from helpers.structured import generic, random_program, refusal_of, transformed
from helpers.text import op_names

from tilery.dialects import linalg
from tilery.transforms.structured.elementwise import fuse_elementwise, fuse_elementwise_ops
from tilery.transforms.structured.unit_dims import fold_unit_extent_dims


def mapped(result, loops, inputs, output, body="%y = arith.addi %x0, %w : i32", reductions=""):
    """A linalg.generic. An operand is (name, subscripts, shape); %w is the index of the last loop."""
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({each[1]})>" for each in (*inputs, output))
    iterators = ", ".join('"reduction"' if loop in reductions else '"parallel"' for loop in loops)
    ins = f"ins({', '.join(e[0] for e in inputs)} : {', '.join(f'tensor<{e[2]}>' for e in inputs)})"
    return f"""{result} = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}
      {ins if inputs else ""} outs({output[0]} : tensor<{output[2]}>) {{
      ^bb0({"".join(f"%x{i}: i32, " for i in range(len(inputs)))}%acc: i32):
        %index = linalg.index {len(loops) - 1} : index
        %w = arith.index_cast %index : index to i32
        {body}
        linalg.yield %y : i32
      }} -> tensor<{output[2]}>
      """


def fuse(rewriter, op, **options):
    return fuse_elementwise(rewriter, op, 0, **options)


SUM = "%y = arith.addi %acc, %x0 : i32"
ROTATE = mapped("%p", "ijk", [("%a", "i, j, k", "2x3x4xi32")], ("%b", "j, k, i", "3x4x2xi32"))
ROW_SUMS = mapped("%r", "ijk", [("%p", "k, i, j", "3x4x2xi32")], ("%c", "i", "4xi32"), SUM, "jk")
SHAPES = ["2x3x4xi32", "3x4x2xi32", "4xi32"]


def test_a_reduction_takes_in_a_permuting_producer():
    module, fused = transformed(function(SHAPES, ROTATE + ROW_SUMS, "4xi32"), fuse)
    assert module.walk(linalg.Generic) == [fused]
    assert str(fused.indexing_maps[0]) == "(d0, d1, d2) -> (d1, d2, d0)"


@pytest.mark.parametrize(("keep", "count"), [(False, 2), (True, 1)])
def test_other_users_keep_the_producer_or_get_a_result(keep, count):
    text = function(SHAPES, ROTATE + ROW_SUMS, "4xi32").replace(
        "-> tensor<4xi32> {", "-> (tensor<4xi32>, tensor<3x4x2xi32>) {"
    )
    text = text.replace("return %r : tensor<4xi32>", "return %r, %p : tensor<4xi32>, tensor<3x4x2xi32>")
    module, _ = transformed(text, lambda rw, op: fuse(rw, op, keep_results=keep))
    assert len(module.walk(linalg.Generic)) == count


def test_an_earlier_user_cannot_be_served():
    text = function(SHAPES, ROTATE + "%u = arith.addi %p, %p : <3x4x2xi32>\n" + ROW_SUMS, "4xi32")
    assert "after the consumer" in refusal_of(text, lambda rw, op: fuse(rw, op, keep_results=True))


def test_a_loop_keeps_an_operand_that_tells_its_size():
    counting = mapped("%p", "ij", [], ("%a", "i, j", "3x?xi32"), "%y = arith.muli %w, %w : i32")
    total = mapped("%r", "ij", [("%p", "i, j", "3x?xi32")], ("%b", "i", "3xi32"), SUM, "j")
    _, fused = transformed(function(["3x?xi32", "3xi32"], counting + total, "3xi32"), fuse)
    assert (len(fused.inputs), fused.reads(0)) == (1, False)


def test_a_window_that_becomes_one_loop_is_cut_to_it():
    windows = mapped("%p", "ij", [("%a", "i + j", "6xi32")], ("%b", "i, j", "4x3xi32"))
    column = mapped("%r", "i", [("%p", "i, 0", "4x3xi32")], ("%c", "i", "4xi32"))
    _, fused = transformed(function(["6xi32", "4x3xi32", "4xi32"], windows + column, "4xi32"), fuse)
    assert fused.inputs[0].type.shape == (4,)


def test_a_reduction_is_no_producer():
    last = mapped("%r", "i", [("%s", "i", "4xi32")], ("%c", "i", "4xi32"))
    text = function(SHAPES, ROTATE + ROW_SUMS.replace("%r", "%s") + last, "4xi32")
    assert "not elementwise" in refusal_of(text, fuse)
    assert "is an init" in refusal_of(text, lambda rw, op: fuse_elementwise(rw, op, 1))


def test_random_consumers():
    rng, count = random.Random(6), 0
    while count < 40:
        program, position = random_program(rng, ordered=rng.random() < 0.3), rng.randrange(2)
        name, rank = f"%tx{position}", program.args[position].ndim
        if not rank:
            continue
        shape = re.search(rf"{name}: tensor<(.*?)>", program.text)[1]
        operand = (name, ", ".join(rng.sample("pqrs"[:rank], rank)), shape)
        body = "%t = arith.muli %acc, %w : i32\n%y = arith.addi %x0, %t : i32"
        head, rest = program.text.split("\n", 1)
        text = "\n".join(
            [head, mapped("%made", "pqrs"[:rank], [operand], operand, body), rest.replace(name, "%made")]
        )
        module, _ = transformed(
            text, lambda rw, op, i=position: fuse_elementwise(rw, op, i), args=program.args
        )
        assert len(module.walk(linalg.Generic)) == 1
        count += 1


@pytest.mark.parametrize(
    ("reshape", "before", "later"),
    [
        ("collapse_shape %p [[0], [1, 2]]", ("ijk", "?x3x4xi32"), ("ij", "?x12xi32")),
        ("expand_shape %p [[0], [1, 2]] output_shape [2, 3, 4]", ("ij", "2x12xi32"), ("ijk", "2x3x4xi32")),
    ],
)
def test_the_pass_fuses_through_a_reshape(reshape, before, later):
    def step(result, source, dest, loops, shape):
        return mapped(result, loops, [(source, ", ".join(loops), shape)], (dest, ", ".join(loops), shape))

    middle = f"%q = tensor.{reshape} : <{before[1]}> into <{later[1]}>\n"
    body = step("%p", "%a", "%a", *before) + middle + step("%r", "%q", "%b", *later)
    args = [
        np.arange(24, dtype=np.int32).reshape([2, 3, 4] if len(n) == 3 else [2, 12])
        for n, _ in (before, later)
    ]
    module = assert_preserves(
        function([before[1], later[1]], body, later[1]), fuse_elementwise_ops, args=args
    )
    assert [op.num_loops for op in module.walk(linalg.Generic)] == [3]


def test_the_pass_takes_in_fills_and_long_chains():
    shape, both = ("i", "3xi32"), "%y = arith.subi %x0, %x1 : i32"
    body = "%f = linalg.fill ins(%b : i32) outs(%a : <3xi32>) -> <3xi32>\n"
    names = ["%a", *(f"%v{i}" for i in range(300)), "%r"]
    for source, result in itertools.pairwise(names):
        body += mapped(result, "i", [(source, *shape), ("%f", *shape)], ("%a", *shape), both)
    module = assert_preserves(function(["3xi32", "i32"], body, "3xi32"), fuse_elementwise_ops, seeds=[0])
    assert [name for name in op_names(module) if name.startswith("linalg")] == ["linalg.generic"]


def test_unused_and_repeated_operands_are_erased():
    body = "%y0 = arith.addi %x0, %x1 : i32\n%y1 = arith.muli %a1, %x0 : i32"
    text = generic("i", [("i", "3xi32")] * 3, [("i", "3xi32")] * 2, body)
    text = text.replace("ins(%tx0, %tx1", "ins(%tx0, %tx0").replace("%r#0, %r#1", "%r#0, %r#0")
    (op,) = after(text, "patterns linalg.erase_unnecessary_inputs").walk(linalg.Generic)
    assert (len(op.inputs), len(op.inits)) == (1, 1)


def test_a_unit_reduction_becomes_an_elementwise_op():
    text = generic("ik", [("i, k", "3x1xi32")], [("i", "3xi32")], "%y0 = arith.addi %a0, %x0 : i32", "k")
    (op,) = assert_preserves(text, fold_unit_extent_dims).walk(linalg.Generic)
    assert (len(op.inputs), op.reads(2), op.num_loops) == (2, False, 1)
