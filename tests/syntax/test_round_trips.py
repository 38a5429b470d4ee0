"""Builtin types and attributes, read and printed."""

import random

import pytest
from helpers.oracle import needs_mlir
from helpers.text import assert_mlir_reads_the_same, assert_rejected, assert_round_trips

from tilery import ir
from tilery.dialects.reader import read_module

ATTRIBUTES = r"""
i0
si7
ui1024
f8E4M3FN
none
complex<f32>
tuple<i1, tuple<>>
(i32, f32) -> ((i1) -> i1)
vector<f32>
vector<2x[4]xindex>
tensor<0x?x3xbf16, "encoded">
tensor<*xvector<2xi8>>
memref<?x4xf32, strided<[?, -1], offset: ?>, 3>
memref<4xf32, affine_map<(d0)[s0] -> (d0 + s0)>>
memref<*xf16, 1>
!other.type<"a>b", [1]>
unit
-128 : i8
255 : ui8
255 : i8
0x7FC00001 : f32
-0.0 : f16
1.0e-310
0.1 : f32
3.0 : f80
"tab\t quote\" \C3\A9 \00"
@outer::@"inner name"
[1, 2.0, 3 : i8, [], {}]
[123456789.0, 1234567.0 : f32]
{b, a = {"c d" = false}}
array<i1: true, false>
array<f32: 1.5, -0.0>
array<i64>
dense<> : tensor<0x3xi8>
dense<0> : tensor<2xi0>
dense<[[1, 2], [3, -4]]> : tensor<2x2xi4>
dense<[true, false, true]> : vector<3xi1>
dense<"0x0000803F00000040"> : tensor<2xf32>
dense<(1.0, -2.0)> : tensor<2xcomplex<f32>>
dense<["a", "b"]> : tensor<2x!other.string>
sparse<[[0, 1]], [5]> : tensor<2x2xi32>
affine_map<(i, j)[n] -> (i floordiv 4 - j * 3, (j + n) mod 2, -i ceildiv 2)>
affine_set<(i)[n] : (n - i - 1 >= 0, i mod 2 == 0)>
#other.attribute<{a = ">"}>
[distinct[3]<42 : i32>, distinct[0]<>, distinct[3]<42 : i32>]
""".strip().splitlines()

STRUCTURE = """
!row = tensor<4xf32>
#identity = affine_map<(d0) -> (d0)>
#place = loc("model.py":3:4)
module @named attributes {a.map = #identity} {
  func.func private @declared(i32 {a.b}) -> (!row {a.c = 1})
  func.func @defined(%x: i32 loc(#place)) -> i32 {
    %pair:2, %last = "other.three"(%x) <{p = 1}> ({
    ^entry(%y: i1):
      "other.jump"()[^next] : () -> ()
    ^next:
      "other.end"() : () -> ()
    }, {}) : (i32) -> (i32, i32, i1) loc(#place)
    %w = arith.constant dense_resource<blob> : tensor<2xi8>
    return %pair#1 : i32
  }
}
{-# dialect_resources: { builtin: { blob: "0x010000000102" } } #-}
"""


def holding(attribute):
    return f"module attributes {{a.value = {attribute}}} {{}}"


@pytest.mark.parametrize("attribute", ATTRIBUTES)
def test_an_attribute_round_trips(attribute):
    assert_round_trips(holding(attribute))


@needs_mlir
def test_many_elements_of_one_bit_are_printed_as_mlir_reads_them():
    assert_mlir_reads_the_same(holding(f"dense<{[int(i % 3 == 0) for i in range(101)]}> : tensor<101xui1>"))


def test_a_string_keeps_bytes_that_are_not_utf_8_beside_an_escape():
    assert str(read_module(holding('"caf\udce9\\n"')).attrs["a.value"]) == r'"caf\E9\0A"'


def test_an_attribute_in_the_dictionary_outranks_the_one_in_the_custom_form():
    module = read_module("%0 = arith.constant {value = 2 : i32} 1 : i32")
    assert ir.constant_int(module.body.block.first.result) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (holding('"\ud800"'), "a lone surrogate"),
        (holding('dense<"0x02"> : tensor<20xi1>'), "a bit for each element"),
        ('func.func @f() attributes {sym_name = "g"} { return }', "comes from the signature"),
    ],
)
def test_what_could_not_be_printed_back_is_rejected(text, message):
    assert_rejected(text, message)


def test_structure_round_trips():
    assert_round_trips(STRUCTURE)


@needs_mlir
def test_mlir_reads_the_same():
    assert_mlir_reads_the_same("\n".join([*map(holding, ATTRIBUTES), STRUCTURE]))


@pytest.mark.parametrize("name", ["f16", "bf16", "f32", "f64", "f8E5M2", "f128"])
def test_any_float_keeps_its_bits(name):
    rng, type = random.Random(0), ir.FloatType(name)
    floats = ir.ArrayAttr(tuple(ir.FloatAttr(rng.getrandbits(type.bits), type) for _ in range(300)))
    assert read_module(holding(floats)).attrs["a.value"] is floats


def test_many_complex_numbers_round_trip():
    pairs = ", ".join(f"({i}.0, -1.0)" for i in range(200))
    assert_round_trips(holding(f"dense<[{pairs}]> : tensor<200xcomplex<f32>>"))


def test_a_resource_has_a_text_outside_its_module():
    resource = "dense_resource<blob> : tensor<2xi8>"
    assert str(read_module(holding(resource)).attrs["a.value"]) == resource


def test_an_unranked_memref_keeps_its_space_under_another_element_or_shape():
    type = read_module(holding("memref<*xf16, 1>")).attrs["a.value"].value
    assert str(type.with_element(ir.I32)) == "memref<*xi32, 1>"
    assert str(type.with_shape([2])) == "memref<2xf16, 1>"


def test_the_results_of_extended_arithmetic_are_named():
    text = """func.func @f(%a: i32) {
      %0:2 = arith.addui_extended %a, %a : i32, i1
      %1:2 = arith.mulsi_extended %a, %a : i32
      return
    }"""
    printed = str(read_module(text))
    assert "%sum, %overflow =" in printed and "%low, %high =" in printed


@pytest.mark.parametrize(
    "text",
    [
        "1.000000e-01 : f32",
        "3.332520e-01 : f16",
        "0.797884583 : f32",
        "1234567.75 : f32",
        "1.2345679E-4 : f32",
        "3.40282347E+38 : f32",
        "0x4B800000 : f32",
        "3.1415926535897931 : f64",
        "0.0012345678000000001 : f64",
        "1.234567E+10 : f64",
    ],
)
def test_floats_are_spelled_as_by_mlir(text):
    assert text in str(read_module(holding(text)))
