"""Vector ops on unusual ranks, layouts and element types: one known value, interpreted and compiled."""

from functools import partial

import numpy as np
import pytest
from helpers.compiling import compiled

import tilery

pytestmark = pytest.mark.parametrize(
    "build", [tilery.interpret, partial(compiled, optimize=False)], ids=["interpreted", "compiled"]
)
ZERO = "%c = arith.constant 0 : index"


def test_a_passthru_follows_the_axes_of_a_transposed_read(build):
    result = "vector<3x2x2xi32>"
    text = f"""func.func @f(%t: tensor<2x3xi32>, %m: vector<2x3xi1>, %p: {result}) -> {result} {{
      {ZERO} %padding = arith.constant 77 : i32
      %r = vector.mask %m, %p {{
        vector.transfer_read %t[%c, %c], %padding
          {{permutation_map = affine_map<(a, b) -> (b, 0, a)>}} : tensor<2x3xi32>, {result}
      }} : vector<2x3xi1> -> {result}
      return %r : {result}
    }}"""
    data, mask = np.arange(6, dtype=np.int32).reshape(2, 3), np.array([[1, 1, 0], [0, 1, 0]], bool)
    other = -np.arange(1, 13, dtype=np.int32).reshape(3, 2, 2)
    expected = np.where(mask.T[:, None], data.T[:, None], other)
    np.testing.assert_array_equal(build(text).f(data, mask, other), expected)


@pytest.mark.parametrize("width", [3, 70])
def test_each_row_is_packed_by_itself_along_the_memrefs_stride(build, width):
    memref, vector, flags = (
        "memref<?x?xi32, strided<[?, ?]>>",
        f"vector<2x{width}xi32>",
        f"vector<2x{width}xi1>",
    )
    text = f"""func.func @f(%a: {memref}, %b: {memref}, %m: {flags}, %p: {vector}) -> {vector} {{
      {ZERO}
      %r = vector.expandload %a[%c, %c], %m, %p : {memref}, {flags}, {vector} into {vector}
      vector.compressstore %b[%c, %c], %m, %p : {memref}, {flags}, {vector}
      return %r : {vector}
    }}"""
    source = np.arange(4 * width, dtype=np.int32).reshape(2, -1)[:, ::2]
    target, values = np.zeros((width, 2), np.int32).T, -1 - source
    mask = np.arange(2 * width).reshape(2, width) % 3 != 1
    loaded = build(text).f(source, target, mask, values)
    for row, enabled in enumerate(mask):
        count = enabled.sum()
        assert loaded[row, enabled].tolist() == source[row, :count].tolist()
        assert loaded[row, ~enabled].tolist() == values[row, ~enabled].tolist()
        assert target[row].tolist() == values[row, enabled].tolist() + [0] * (width - count)


def test_a_reductions_kind_decides_the_sign_and_not_its_type(build):
    kinds = {"maxsi": 3, "minsi": 200, "maxui": 200, "minui": 1, "and": 0}
    body = " ".join(f"%{kind} = vector.reduction <{kind}>, %v : vector<3xui8> into ui8" for kind in kinds)
    names, types = ", ".join(f"%{kind}" for kind in kinds), ", ".join(["ui8"] * len(kinds))
    text = f"func.func @f(%v: vector<3xui8>) -> ({types}) {{ {body} return {names} : {types} }}"
    assert build(text).f([1, 200, 3]) == tuple(kinds.values())


@pytest.mark.parametrize(
    ("type", "offsets", "expected"), [("ui8", [1, 200], [61, 4]), ("i1", [1, 0], [59, 60])]
)
def test_a_gathers_offsets_are_signed(build, type, offsets, expected):
    text = f"""func.func @f(%t: tensor<300xi32>, %o: vector<2x{type}>, %m: vector<2xi1>, %p: vector<2xi32>) -> vector<2xi32> {{
      %c = arith.constant 60 : index
      %r = vector.gather %t[%c] [%o], %m, %p
        : tensor<300xi32>, vector<2x{type}>, vector<2xi1>, vector<2xi32> into vector<2xi32>
      return %r : vector<2xi32>
    }}"""
    assert build(text).f(np.arange(300, dtype=np.int32), offsets, [1, 1], [0, 0]).tolist() == expected


def test_a_contraction_promotes_integers_to_floats_but_not_the_reverse(build):
    def dot(factor, total):
        return build(f"""func.func @f(%v: vector<3x{factor}>, %a: {total}) -> {total} {{
          %r = vector.contract {{iterator_types = ["reduction"],
            indexing_maps = [affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>]}}
            %v, %v, %a : vector<3x{factor}>, vector<3x{factor}> into {total}
          return %r : {total}
        }}""").f([1, -20, 3], 0)

    assert dot("i8", "f32") == 410
    with pytest.raises(tilery.Error, match="a contraction of f32 into i32 has no meaning"):
        dot("f32", "i32")


def test_a_wide_unsigned_integer_prints_as_one(build, capsys):
    build("""func.func @f(%x: i8) {
      %w = arith.extsi %x : i8 to i128
      %u = builtin.unrealized_conversion_cast %w : i128 to ui128
      vector.print %u : ui128
      return
    }""").f(-1)
    assert capsys.readouterr().out == f"{2**128 - 1}\n"


def test_a_clamp_tells_the_zeros_apart(build):
    clamp = build("""func.func @f(%x: vector<3xf32>, %low: vector<3xf32>, %high: vector<3xf32>) -> vector<3xf32> {
      %r = math.clampf %x to [%low, %high] : vector<3xf32>
      return %r : vector<3xf32>
    }""").f
    result = clamp([-0.0, 0.0, 5], [0.0, -1, -1], [1, -0.0, 2])
    assert result.tobytes() == np.array([0.0, -0.0, 2], np.float32).tobytes()
