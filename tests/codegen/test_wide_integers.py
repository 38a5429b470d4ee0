"""Integers of more than 64 bits, against the interpreter's exact arithmetic."""

import random

import numpy as np
import pytest
from helpers.compiling import compiled

import tilery
from tilery.arrays.dtypes import dtype_of, float_info
from tilery.ir import BF16, F16, F32, F64

FLOATS = pytest.mark.parametrize("element", [F16, BF16, F32, F64], ids=str)
WIDTHS = pytest.mark.parametrize("bits", [65, 128, 200])


def elementwise(inputs, result, body):
    types = [f"tensor<?x{each}>" for each in (*inputs, result)]
    names = [f"%t{i}" for i in range(len(types))]
    maps = ", ".join(["affine_map<(i) -> (i)>"] * len(types))
    scalars = ", ".join(f"%x{i}: {each}" for i, each in enumerate((*inputs, result)))
    return f"""func.func @f({", ".join(map("{}: {}".format, names, types))}) -> {types[-1]} {{
      %all = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
          ins({", ".join(names[:-1])} : {", ".join(types[:-1])}) outs({names[-1]} : {types[-1]}) {{
      ^bb0({scalars}):
        {body}
        linalg.yield %r : {result}
      }} -> {types[-1]}
      return %all : {types[-1]}
    }}"""


def assert_identical(text, *arguments):
    expected = tilery.interpret(text).f(*arguments)
    assert compiled(text).f(*arguments).tobytes() == expected.tobytes()


@FLOATS
@WIDTHS
@pytest.mark.parametrize("op", ["sitofp", "uitofp"])
def test_integers_round_once(op, bits, element):
    """Each is `(head << shift) + nudge`, and many lie on or beside a tie."""
    rng, wide, digits = random.Random(bits), f"i{bits}", float_info(dtype_of(element)).nmant + 2
    heads = [rng.choice([1, -1]) * rng.getrandbits(rng.choice([digits, digits, 1, 63])) for _ in range(200)]
    shifts = [rng.choice([0, bits - 1, rng.randrange(bits), rng.randrange(bits)]) for _ in heads]
    body = "\n".join(f"%w{i} = arith.extsi %x{i} : i64 to {wide}" for i in range(3))
    body += f"""
        %high = arith.shli %w0, %w1 : {wide}
        %n = arith.addi %high, %w2 : {wide}
        %r = arith.{op} %n : {wide} to {element}"""
    nudges = [rng.randint(-1, 1) for _ in heads]
    text = elementwise(["i64"] * 3, element, body)
    assert_identical(text, heads, shifts, nudges, np.zeros(len(heads), dtype_of(element)))


@FLOATS
@WIDTHS
@pytest.mark.parametrize("op", ["fptosi", "fptoui"])
def test_floats_round_toward_zero(op, bits, element):
    """The integer is seen through its remainder by a large prime."""
    rng, wide, dtype = np.random.default_rng(bits), f"i{bits}", dtype_of(element)
    exponents = rng.integers(-4, min(bits - 2, float_info(dtype).maxexp - 1), 200)
    values = np.append(
        np.ldexp(rng.uniform(-1 if op == "fptosi" else 0, 1, 200), exponents), [0, -0.0, 1e-320]
    )
    body = f"""%n = arith.{op} %x0 : {element} to {wide}
        %prime = arith.constant {2**61 - 1} : {wide}
        %rest = arith.remsi %n, %prime : {wide}
        %r = arith.trunci %rest : {wide} to i64"""
    assert_identical(
        elementwise([element], "i64", body), values.astype(dtype), np.zeros(len(values), np.int64)
    )


@pytest.mark.parametrize("bits", [513, 2048])
def test_long_products(bits):
    wide, rng = f"i{bits}", np.random.default_rng(bits)
    body = f"""%a = arith.extsi %x0 : i64 to {wide}
        %b = arith.extsi %x1 : i64 to {wide}
        %factor = arith.constant {3 ** (bits // 2)} : {wide}
        %ab = arith.muli %a, %b : {wide}
        %product = arith.muli %ab, %factor : {wide}
        %by = arith.constant {bits - 64} : {wide}
        %top = arith.shrui %product, %by : {wide}
        %mixed = arith.xori %top, %product : {wide}
        %r = arith.trunci %mixed : {wide} to i64"""
    assert_identical(elementwise(["i64", "i64"], "i64", body), *rng.integers(-(2**63), 2**63, (3, 20)))


def test_vectors_of_vast_lanes_are_refused():
    with pytest.raises(tilery.Error, match="at most 8192 bits"):
        compiled("""func.func @f(%bytes: memref<4096xi8>, %i: index) {
          %m = memref.view %bytes[%i][] : memref<4096xi8> to memref<2xi9000>
          %v = vector.load %m[%i] : memref<2xi9000>, vector<2xi9000>
          vector.print %v : vector<2xi9000>
          return
        }""")
