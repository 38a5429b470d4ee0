import random

import numpy as np
import pytest
from helpers.running import assert_preserves
from helpers.structured import generic, last_op, random_program
from helpers.text import canonicalized, op_names

from tilery.dialects import linalg
from tilery.rewrite import Rewriter, canonicalize
from tilery.transforms.tiling.tile import tile_using_for


def t(shape):
    return f"tensor<{shape}xf32>"


def function(arguments, result, *lines):
    listed = ", ".join(f"%{name}: {t(shape)}" for name, shape in arguments.items())
    return (
        f"func.func @f({listed}, %v: f32) -> {t(result)} {{\n"
        + "\n".join(lines)
        + f"\nreturn %r : {t(result)}\n}}"
    )


def op(result, name, source, shape, dest, dest_shape, rest=None):
    rest = f"-> {t(dest_shape)}" if rest is None else rest
    return f"%{result} = linalg.{name} ins(%{source} : {(shape and t(shape)) or 'f32'}) outs(%{dest} : {t(dest_shape)}) {rest}"


def simplified(text, **options):
    return assert_preserves(text, canonicalize, **options)


def linalg_names(module):
    return [name[7:] for name in op_names(module) if name.startswith("linalg.")]


def test_sizes_flow_from_casts_and_between_operands():
    text = function(
        {"a": "3x4", "b": "?x?", "c": "?x?"},
        "?x5",
        f"%d = tensor.cast %a : {t('3x4')} to {t('?x?')}",
        f"%m = linalg.matmul ins(%d, %b : {t('?x?')}, {t('?x?')}) outs(%c : {t('?x?')}) -> {t('?x?')}",
        f"%r = tensor.cast %m : {t('?x?')} to {t('?x5')}",
    )
    args = [*(np.ones(shape, np.float32) for shape in ((3, 4), (4, 5), (3, 5))), 0.0]
    assert [v.type.shape for v in last_op(simplified(text, args=args)).operands] == [(3, 4), (4, 5), (3, 5)]


def test_sizes_that_disagree_stay_hidden():
    cast = f"%d = tensor.cast %a : {t(3)} to {t('?')}"
    module = canonicalized(function({"a": 3, "b": 4}, 4, cast, op("r", "exp", "d", "?", "b", 4)))
    assert op_names(module)[0] == "tensor.cast"


@pytest.mark.parametrize(("subscripts", "left"), [("i, j", []), ("j, i", ["generic"])])
def test_only_a_true_copy_is_an_identity(subscripts, left):
    text = generic("ij", [(subscripts, "3x3xf32")], [("i, j", "3x3xf32")], "").replace("%y0", "%x0")
    assert linalg_names(simplified(text)) == left


def test_a_copy_between_buffers_is_no_identity():
    text = generic("i", [("i", "3xf32")], [("i", "3xf32")], "", kind="memref").replace("%y0", "%x0")
    assert linalg_names(simplified(text)) == ["generic"]
    assert linalg_names(simplified(text.replace("ins(%tx0", "ins(%ta0"))) == []


def test_an_unread_input_goes_unless_it_sizes_a_loop():
    inputs = [("i", "3xf32"), ("i", "3xf32"), ("k", "4xf32")]
    text = generic("ik", inputs, [("i", "3xf32")], "%y0 = arith.addf %a0, %x1 : f32", "k")
    assert [value.index for value in last_op(simplified(text)).inputs] == [1, 2]


def test_unit_and_empty_loops():
    body = "%i = linalg.index 0 : index\n%y0 = arith.index_cast %i : index to i32"
    assert linalg_names(simplified(generic("i", [], [("i", "1xi32")], body))) == ["generic"]
    empty = generic("k", [("k", "0xf32")], [("", "f32")], "%y0 = arith.addf %a0, %x0 : f32", "k")
    assert linalg_names(simplified(empty)) == []


def test_transposes_and_broadcasts_merge():
    arguments = {"a": "2x3x4", "b": "3x4x2", "c": "4x3x2"}
    first = op("t", "transpose", "a", "2x3x4", "b", "3x4x2", "permutation = [1, 2, 0]")
    second = op("r", "transpose", "t", "3x4x2", "c", "4x3x2", "permutation = [1, 0, 2]")
    assert last_op(simplified(function(arguments, "4x3x2", first, second))).permutation == (2, 1, 0)
    first = op("t", "broadcast", "a", "3", "b", "3x4", "dimensions = [1]")
    second = op("r", "broadcast", "t", "3x4", "c", "2x3x4", "dimensions = [0]")
    text = function({"a": 3, "b": "3x4", "c": "2x3x4"}, "2x3x4", first, second)
    assert last_op(simplified(text)).dimensions == (0, 2)


def test_a_transpose_moves_before_a_broadcast():
    first = op("t", "broadcast", "a", "2x4", "b", "2x3x4", "dimensions = [1]")
    second = op("r", "transpose", "t", "2x3x4", "c", "3x4x2", "permutation = [1, 2, 0]")
    text = function({"a": "2x4", "b": "2x3x4", "c": "3x4x2"}, "3x4x2", first, second)
    assert linalg_names(simplified(text)) == ["transpose", "broadcast"]


def pad(value):
    body = f"{{\n^bb0(%i: index, %j: index):\ntensor.yield {value} : f32\n}}"
    return f"%z = arith.constant 0.0 : f32\n%r = tensor.pad %f low[1, 0] high[0, 0] {body} : {t('2x3')} to {t('3x3')}"


@pytest.mark.parametrize(
    ("shape", "line", "is_fill"),
    [
        ("6", f"%r = tensor.collapse_shape %f [[0, 1]] : {t('2x3')} into {t(6)}", True),
        ("3x2", op("r", "transpose", "f", "2x3", "b", "3x2", "permutation = [1, 0]"), True),
        ("2x3", op("r", "copy", "f", "2x3", "b", "2x3"), True),
        ("4x3", f"%r = tensor.concat dim(0) %f, %f : ({t('2x3')}, {t('2x3')}) -> {t('4x3')}", True),
        (
            "1x3x2",
            f"%r = linalg.pack %f inner_dims_pos = [0] inner_tiles = [2] into %b : {t('2x3')} -> {t('1x3x2')}",
            True,
        ),
        ("3x3", pad("%v"), True),
        ("3x3", pad("%z"), False),
    ],
)
def test_moving_the_elements_of_a_fill(shape, line, is_fill):
    module = simplified(function({"a": "2x3", "b": shape}, shape, op("f", "fill", "v", "", "a", "2x3"), line))
    assert (op_names(module)[-1] == "linalg.fill") == is_fill


def relayout(result, name, source, dest, types, padding=""):
    return f"%{result} = linalg.{name} %{source} {padding} inner_dims_pos = [0] inner_tiles = [4] into %{dest} : {types}"


@pytest.mark.parametrize(("size", "kept", "left"), [(7, 7, []), (7, 6, ["pack", "unpack"])])
def test_an_unpack_undoes_a_pack_only_if_it_keeps_as_much(size, kept, left):
    pack = relayout("p", "pack", "a", "b", f"{t(size)} -> {t('2x4')}", "padding_value(%v : f32)")
    unpack = relayout("r", "unpack", "p", "c", f"{t('2x4')} -> {t(kept)}")
    assert linalg_names(simplified(function({"a": size, "b": "2x4", "c": kept}, kept, pack, unpack))) == left


@pytest.mark.parametrize(("size", "left"), [(8, []), (7, ["unpack", "pack"])])
def test_a_pack_undoes_an_unpack_only_if_nothing_is_padded(size, left):
    unpack = relayout("u", "unpack", "a", "b", f"{t('2x4')} -> {t(size)}")
    pack = relayout("r", "pack", "u", "a", f"{t(size)} -> {t('2x4')}", "padding_value(%v : f32)")
    assert linalg_names(simplified(function({"a": "2x4", "b": size}, "2x4", unpack, pack))) == left


def test_a_constant_tile_size_becomes_static():
    pack = f"%r = linalg.pack %a inner_dims_pos = [1] inner_tiles = [%n] into %b : {t('3x8')} -> {t('?x2x?')}"
    text = function({"a": "3x8", "b": "?x2x?"}, "?x2x?", "%n = arith.constant 4 : index", pack)
    args = [np.arange(24, dtype=np.float32).reshape(3, 8), np.zeros((3, 2, 4), np.float32), 0.0]
    packed = last_op(simplified(text, args=args), linalg.Pack)
    assert (packed.mixed_tiles, packed.result.type.shape) == ([4], (3, 2, 4))


@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_random_tiled_programs(kind):
    rng = random.Random(kind)
    for _ in range(15):
        program = random_program(rng, kind=kind)
        sizes = [rng.choice([0, 1, 2, 8]) for _ in program.loops]

        def change(module, sizes=sizes):
            tile_using_for(Rewriter(), last_op(module), sizes)
            canonicalize(module)

        assert_preserves(program.text, change, args=program.args)


@pytest.mark.parametrize(("dest", "left"), [("a", []), ("e", []), ("c", ["pack", "unpack"])])
def test_dynamic_sizes_must_be_known_equal_for_an_unpack_to_undo_a_pack(dest, left):
    lines = [
        f"%zero = arith.constant 0 : index\n%n = tensor.dim %a, %zero : {t('?')}",
        f"%e = tensor.empty(%n) : {t('?')}",
        relayout("p", "pack", "a", "b", f"{t('?')} -> {t('?x4')}"),
        relayout("r", "unpack", "p", dest, f"{t('?x4')} -> {t('?')}"),
    ]
    args = [np.arange(8, dtype=np.float32), np.zeros((2, 4), np.float32), np.zeros(6, np.float32), 0.0]
    assert (
        linalg_names(simplified(function({"a": "?", "b": "?x4", "c": "?"}, "?", *lines), args=args)) == left
    )
