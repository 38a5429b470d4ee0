"""What the folds leave, and that float folds are exact."""

import math
from itertools import product

import numpy as np
import pytest
from helpers.running import run
from helpers.text import assert_rejected, canonicalized, op_names

from tilery import ir
from tilery.dialects import arith
from tilery.dialects.reader import read_module

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.1, -2.5, 3.5, 6e-8, 60000.0, math.inf, -math.inf, math.nan]


def function(arguments, body, type):
    return f"func.func @f({arguments}) -> {type} {{\n{body}\nreturn %r : {type}\n}}"


def assert_identical(actual, expected):
    """Bit for bit, except that a NaN may be another NaN."""
    for a, b in zip(actual, expected, strict=True):
        assert float(a).hex() == float(b).hex()


@pytest.mark.parametrize(
    "container", ["{}", "vector<4x{}>", "vector<[2]x{}>", "tensor<?x3x{}>", "tensor<*x{}>"]
)
@pytest.mark.parametrize("extension", ["extsi", "extui"])
@pytest.mark.parametrize(("result", "left"), [("i8", ["trunci"]), ("i16", []), ("i32", ["ext"])])
def test_trunci_of_an_extension(container, extension, result, left):
    source, wide, result = (container.format(element) for element in ("i16", "i64", result))
    body = f"%w = arith.{extension} %x : {source} to {wide}\n%r = arith.trunci %w : {wide} to {result}"
    names = op_names(canonicalized(function(f"%x: {source}", body, result)))
    assert names == [f"arith.{extension if name == 'ext' else name}" for name in left]


@pytest.mark.parametrize(
    ("inner", "outer", "kept"), [("none", "nuw", set()), ("nsw", "nuw", set()), ("nsw, nuw", "nuw", {"nuw"})]
)
def test_two_truncations_keep_the_flags_that_both_have(inner, outer, kept):
    body = f"%m = arith.trunci %x overflow<{inner}> : i64 to i32\n%r = arith.trunci %m overflow<{outer}> : i32 to i16"
    (truncation,) = canonicalized(function("%x: i64", body, "i16")).walk(arith.TruncI)
    assert truncation.overflow == kept


@pytest.mark.parametrize(
    ("chain", "left"),
    [
        ("index index_cast i32 index_cast index", 2),
        ("index index_cast i64 index_cast index", 0),
        ("i32 index_castui index index_cast i32", 0),
        ("i128 index_cast index index_cast i128", 2),
        ("i8 index_cast index index_cast i32", 2),
        ("f32 truncf f16 extf f32", 2),
        ("f16 extf f32 truncf f16", 0),
        ("f16 extf f64 truncf f32", 1),
        ("f32 extf f64 truncf f16", 1),
        ("f16 extf f32 truncf bf16", 2),
        ("f64 truncf f32 truncf f16", 2),
        ("i64 sitofp f64 truncf f32", 2),
        ("i32 sitofp f64 truncf f32", 1),
        ("f32 bitcast i32 bitcast f32", 0),
    ],
)
def test_a_cast_pair_folds_only_if_it_loses_nothing(chain, left):
    source, first, middle, second, result = chain.split()
    body = f"%m = arith.{first} %x : {source} to {middle}\n%r = arith.{second} %m : {middle} to {result}"
    assert len(op_names(canonicalized(function(f"%x: {source}", body, result)))) == left


def constants_program(op, element, rows):
    """One op for each row of operands, in which None stands for the argument."""
    lines, type = [], ir.FloatType(element)
    for i, row in enumerate(rows):
        lines += [
            f"%c{i}_{j} = arith.constant {ir.number(v, type)}" for j, v in enumerate(row) if v is not None
        ]
        operands = ", ".join("%x" if v is None else f"%c{i}_{j}" for j, v in enumerate(row))
        lines.append(f"%r{i} = {op} {operands} : {element}")
    types = ", ".join(["i1" if "cmpf" in op or ".is" in op else element] * len(rows))
    results = ", ".join(f"%r{i}" for i in range(len(rows)))
    return (
        f"func.func @f(%x: {element}) -> ({types}) {{\n"
        + "\n".join(lines)
        + f"\nreturn {results} : {types}\n}}"
    )


@pytest.mark.parametrize("element", ["f16", "f64"])
@pytest.mark.parametrize(
    "op",
    [
        *(f"arith.{name}" for name in "addf subf mulf divf remf maximumf minimumf maxnumf minnumf".split()),
        *(f"arith.cmpf {predicate}," for predicate in "oeq one une ult oge ord uno".split()),
        "math.copysign",
    ],
)
def test_binary_float_folds_are_exact(op, element):
    rows = list(product([*SPECIAL, None], repeat=2))
    text = constants_program(op, element, rows)
    original, folded = read_module(text), canonicalized(text)
    assert op_names(folded).count(op.split()[0]) < len(rows) / 2
    for x in (-0.0, 0.0, math.nan):
        assert_identical(run(folded, x), run(original, x))


@pytest.mark.parametrize(
    "name", "absf ceil floor round roundeven trunc sqrt isnan isinf isfinite isnormal".split()
)
def test_unary_float_folds_are_exact(name):
    text = constants_program(f"math.{name}", "f16", [[v] for v in (*SPECIAL, 0.5, -0.4, 0.4998)])
    folded = canonicalized(text)
    assert op_names(folded).count(f"math.{name}") <= 4 * (name == "sqrt")
    assert_identical(run(folded, 0.0), run(text, 0.0))


@pytest.mark.parametrize(
    "name", "exp exp2 expm1 log log1p log2 log10 sin tanh asin acosh erf cbrt rsqrt".split()
)
def test_elementary_functions_fold_inside_their_domains(name):
    text = constants_program(f"math.{name}", "f32", [[v] for v in SPECIAL])
    folded = canonicalized(text)
    assert op_names(folded).count(f"math.{name}") < len(SPECIAL)
    np.testing.assert_allclose(run(folded, 0.0), run(text, 0.0), rtol=3e-7)


def test_fma_rounds_once():
    rows = [(1 + 2**-30, 1 - 2**-30, -1.0), (-0.0, 1.0, -0.0), (2.0, 3.0, -6.0)]
    folded = canonicalized(constants_program("math.fma", "f64", rows))
    assert "math.fma" not in op_names(folded)
    assert_identical(run(folded, 0.0), [-(2**-60), -0.0, 0.0])


@pytest.mark.parametrize("op", ["absi %a", "ctlz %a", "cttz %a", "ctpop %a", "ipowi %a, %b"])
def test_integer_functions_on_dense_data(op):
    a, b = zip(*((a, b) for a, b in product(range(-8, 8), repeat=2) if a or b >= 0))
    type = f"tensor<{len(a)}xi4>"
    body = f"%a = arith.constant dense<{list(a)}> : {type}\n%b = arith.constant dense<{list(b)}> : {type}"
    text = function("", f"{body}\n%r = math.{op} : {type}", type)
    assert op_names(canonicalized(text)) == ["arith.constant"]
    np.testing.assert_array_equal(run(canonicalized(text)), run(text))


@pytest.mark.parametrize(
    ("constant", "cast", "type", "expected"),
    [
        ("-1.9 : f32", "fptosi", "i8", "-1 : i8"),
        ("-0.9 : f32", "fptoui", "i8", "0 : i8"),
        ("128.0 : f32", "fptosi", "i8", None),
        ("0x7FC00000 : f32", "fptosi", "i8", None),
        (f"{2**60 + 2**36 + 1} : i64", "sitofp", "f32", "1.15292164E+18 : f32"),
        ("-1 : i8", "uitofp", "f32", "2.550000e+02 : f32"),
        ("0x7FA00001 : f32", "bitcast", "i32", f"{0x7FA00001} : i32"),
        ("0.1 : f32", "truncf", "f16", None),
        ("-0.0 : f32", "truncf", "f16", "-0.000000e+00 : f16"),
        ("-1 : i100", "extui", "i101", f"{2**100 - 1} : i101"),
    ],
)
def test_casts_of_constants(constant, cast, type, expected):
    body = f"%c = arith.constant {constant}\n%r = arith.{cast} %c : {constant.split()[-1]} to {type}"
    result = canonicalized(function("", body, type)).walk()[-1].operands[0]
    assert str(result.constant) == str(expected)


def test_a_huge_splat_folds_without_being_expanded():
    wide, narrow = "tensor<1000000x1000000xi32>", "tensor<1000000x1000000xi8>"
    body = f"""%c = arith.constant dense<300> : {wide}
      %s = arith.addi %c, %c : {wide}
      %r = arith.trunci %s : {wide} to {narrow}"""
    (constant,) = canonicalized(function("", body, narrow)).walk(arith.Constant)
    assert str(constant.value) == f"dense<88> : {narrow}"


@pytest.mark.parametrize("op", ["subi %x, %x", "xori %x, %x"])
def test_no_constant_is_made_for_a_dynamic_shape(op):
    type = "tensor<?xi32>"
    assert "arith.constant" not in op_names(
        canonicalized(function(f"%x: {type}", f"%r = arith.{op} : {type}", type))
    )


def test_poison_spreads():
    body = "%p = ub.poison : f32\n%s = arith.addf %x, %p : f32\n%r = arith.fptosi %s : f32 to i8"
    assert op_names(canonicalized(function("%x: f32", body, "i8"))) == ["ub.poison"]


@pytest.mark.parametrize(
    "name",
    "add sub mul divs divu ceildivs ceildivu floordivs rems remu maxs maxu mins minu shl shrs shru and or xor".split(),
)
def test_index_folds_agree_with_the_interpreter(name):
    values = [1, -1, 7, -(2**63), 2**32 + 3]
    rows = list(product(["%x", *(f"%c{i}" for i in range(len(values)))], repeat=2))
    lines = [f"%c{i} = index.constant {value}" for i, value in enumerate(values)]
    lines += [f"%r{i} = index.{name} {a}, {b}" for i, (a, b) in enumerate(rows)]
    types, results = ", ".join(["index"] * len(rows)), ", ".join(f"%r{i}" for i in range(len(rows)))
    text = (
        f"func.func @f(%x: index) -> ({types}) {{\n" + "\n".join(lines) + f"\nreturn {results} : {types}\n}}"
    )
    folded = canonicalized(text)
    assert op_names(folded).count(f"index.{name}") < len(rows)
    assert run(folded, -5) == run(text, -5)


def test_only_a_scalar_constant_must_be_signless():
    text = "func.func @f() -> tensor<2xui8> {\n%0 = arith.constant dense<[255, 1]> : tensor<2xui8>\nreturn %0 : tensor<2xui8>\n}"
    assert run(text).tolist() == [255, 1]
    assert_rejected("%0 = arith.constant 1 : ui8", "needs a signless integer type")


@pytest.mark.parametrize(
    ("value", "cast", "source", "result", "folds"),
    [
        (-3, "casts", "i8", "index", True),
        (-3, "castu", "i8", "index", True),
        (-300, "casts", "index", "i8", True),
        (-300, "casts", "index", "i64", True),
        (-300, "castu", "index", "i64", False),  # it depends on the width of an index
    ],
)
def test_a_constant_is_cast_to_or_from_an_index(value, cast, source, result, folds):
    text = function(
        "", f"%c = arith.constant {value} : {source} %r = index.{cast} %c : {source} to {result}", result
    )
    module = canonicalized(text)
    assert (f"index.{cast}" not in op_names(module)) == folds
    assert run(module) == run(text)


@pytest.mark.parametrize(("low", "high"), [("-1.0", "2.0"), ("0.0", "0.0"), ("-0.0", "0.0")])
@pytest.mark.parametrize("value", ["-7.0", "-0.0", "0.0", "0.5", "7.0", "0x7FC00000"])
def test_a_constant_is_clamped(value, low, high):
    lines = "".join(f"%{n} = arith.constant {c} : f32 " for n, c in zip("xlh", (value, low, high)))
    text = function("", f"{lines} %r = math.clampf %x to [%l, %h] : f32", "f32")
    module = canonicalized(text)
    assert op_names(module) == ["arith.constant"]
    assert_identical([run(module)], [run(text)])
