"""The expansions and the range analysis, on every small integer and on the edges of the floats."""

import random

import numpy as np
import pytest
from helpers.passes import after
from helpers.running import run

import tilery

EDGES = [0, 1e-38, 1e-20, 1e-4, 0.49999997, 0.5, 1, 1.0000001, 1.5, 2.5, 20, 89, 8388609, 1e30, 3e38, np.inf]
FLOATS = np.array([*EDGES, *(-np.float32(x) for x in EDGES), np.nan], np.float32)
BYTES = np.array([-128, -127, -9, -2, -1, 0, 1, 2, 3, 7, 64, 127], np.int8)


def before_and_after(op, passes, *arguments, element):
    type = f"vector<{len(arguments[0])}x{element}>"
    names = [f"%x{i}" for i in range(len(arguments))]
    text = f"""func.func @f({", ".join(f"{name}: {type}" for name in names)}) -> {type} {{
      %r = {op} {", ".join(names)} : {type}
      return %r : {type}
    }}"""
    module = after(text, passes)
    assert f"{op} " not in str(module)
    return run(text, *arguments), run(module, *arguments)


def pairs(values):
    return [grid.ravel() for grid in np.meshgrid(values, values)]


def assert_same_floats(actual, expected, rtol=0.0):
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=rtol and 1e-44)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize(
    "name", "acosh asinh atanh ceil cosh exp2 round roundeven rsqrt sinh tan tanh".split()
)
def test_math(name):
    expected, actual = before_and_after(f"math.{name}", "math-expand-ops", FLOATS, element="f32")
    assert_same_floats(actual, expected, rtol=0 if name in ("ceil", "round", "roundeven") else 1e-6)


@pytest.mark.parametrize("name", ["maximumf", "minimumf", "maxnumf", "minnumf"])
def test_extremes_of_floats(name):
    a, b = pairs(FLOATS)
    expected, actual = before_and_after(f"arith.{name}", "arith-expand", a, b, element="f32")
    is_decided = (a != 0) | (b != 0) | ("num" not in name)  # maxnumf may give either zero
    assert_same_floats(actual[is_decided], expected[is_decided])


@pytest.mark.parametrize("name", "ceildivsi ceildivui floordivsi maxsi maxui minsi minui".split())
def test_integers(name):
    a, b = pairs(BYTES)
    is_defined = (b != 0) & ~((a == -128) & (b == -1))
    expected, actual = before_and_after(
        f"arith.{name}", "arith-expand", a[is_defined], b[is_defined], element="i8"
    )
    np.testing.assert_array_equal(actual, expected)


def test_leading_zeros():
    expected, actual = before_and_after("math.ctlz", "math-expand-ops", BYTES, element="i8")
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("passes", ["int-range-optimizations, sccp", "arith-unsigned-when-equivalent"])
def test_ranges_hold_although_integers_wrap(seed, passes):
    rng, values, lines = random.Random(seed), ["%x"], []
    for i in range(8):
        a, divisor = rng.choice(values[-3:]), rng.choice([1, 3, 16, 100, 127])
        lines.append(f"%k{i} = arith.constant {rng.choice([divisor, divisor, -divisor - 1])} : i8")
        b = rng.choice([f"%k{i}", f"%k{i}", *values])
        op = rng.choice("addi subi muli andi minsi maxsi minui remsi remui divsi divui select".split())
        if op == "select":
            predicate = rng.choice("eq ne slt sle sgt sge ult ule ugt uge".split())
            lines.append(f"%p{i} = arith.cmpi {predicate}, {a}, {b} : i8")
            lines.append(f"%v{i} = arith.select %p{i}, %k{i}, {rng.choice(values)} : i8")
        else:
            lines.append(f"%v{i} = arith.{op} {a}, {f'%k{i}' if op[:3] in ('rem', 'div') else b} : i8")
        values.append(f"%v{i}")
    types = ", ".join(["i8"] * len(values))
    body = "\n".join(lines)
    text = f"func.func @f(%x: i8) -> ({types}) {{\n{body}\nreturn {', '.join(values)} : {types}\n}}"
    original, changed = after(text, ""), after(text, passes)
    for x in rng.sample(list(BYTES), 5):
        assert run(changed, x) == run(original, x)


WIDE = np.array([0, 1, -1, 2**31, 2**32 - 1, 2**32, -(2**32), 2**63 - 1, -(2**63), 0x123456789ABCDEF])
COUNTS = np.array([0, 1, 5, 30, 31, 32, 33, 40, 62, 63])


@pytest.mark.parametrize(
    "op",
    [
        *"addi subi muli andi ori xori shli shrsi shrui maxsi maxui minsi minui".split(),
        *(f"cmpi {predicate}," for predicate in "eq ne slt sle sgt sge ult ule ugt uge".split()),
    ],
)
def test_wide_integers_in_halves(op):
    wide, index = "vector<100xi64>", "vector<100xindex>"
    result = f"arith.index_castui %r : {'vector<100xi1>' if 'cmpi' in op else wide} to {index}"
    text = f"""func.func @f(%i: {index}, %j: {index}) -> {index} {{
      %a = arith.index_cast %i : {index} to {wide}
      %b = arith.index_castui %j : {index} to {wide}
      %r = arith.{op} %a, %b : {wide}
      %k = {result}
      return %k : {index}
    }}"""
    arguments = [grid.ravel() for grid in np.meshgrid(WIDE, COUNTS if op.startswith("sh") else WIDE)]
    module = after(text, "arith-emulate-wide-int")
    assert "i64" not in str(module)
    np.testing.assert_array_equal(run(module, *arguments), run(text, *arguments))


@pytest.mark.parametrize(("op", "type"), [("divsi", "i64"), ("addi", "i128"), ("addi", "tensor<2xi64>")])
def test_what_cannot_be_split_is_an_error(op, type):
    text = f"func.func @f(%a: {type}) -> {type} {{\n%r = arith.{op} %a, %a : {type}\nreturn %r : {type}\n}}"
    with pytest.raises(tilery.Error, match=r"can't be emulated|no pair of i32"):
        after(text, "arith-emulate-wide-int")
