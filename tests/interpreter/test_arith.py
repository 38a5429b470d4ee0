import itertools
import math
import random
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from helpers.running import run

from tilery.arrays.dtypes import dtype_of
from tilery.ir import Error, IntegerType, wrap_signed

WIDTHS = [1, 3, 8, 13, 32, 63, 64, 65, 128]


def truncated(a, b):
    return math.trunc(Fraction(a, b))


# Each takes the signed operands, the unsigned ones and the width. None stands for an undefined result.
INTEGER_OPS = {
    "addi": lambda a, b, u, v, w: a + b,
    "subi": lambda a, b, u, v, w: a - b,
    "muli": lambda a, b, u, v, w: a * b,
    "andi": lambda a, b, u, v, w: a & b,
    "ori": lambda a, b, u, v, w: a | b,
    "xori": lambda a, b, u, v, w: a ^ b,
    "maxsi": lambda a, b, u, v, w: max(a, b),
    "minsi": lambda a, b, u, v, w: min(a, b),
    "maxui": lambda a, b, u, v, w: max(u, v),
    "minui": lambda a, b, u, v, w: min(u, v),
    "divsi": lambda a, b, u, v, w: truncated(a, b),
    "floordivsi": lambda a, b, u, v, w: a // b,
    "ceildivsi": lambda a, b, u, v, w: math.ceil(Fraction(a, b)),
    "remsi": lambda a, b, u, v, w: a - b * truncated(a, b),
    "divui": lambda a, b, u, v, w: u // v,
    "ceildivui": lambda a, b, u, v, w: math.ceil(Fraction(u, v)),
    "remui": lambda a, b, u, v, w: u % v,
    "shli": lambda a, b, u, v, w: a << v if v < w else None,
    "shrsi": lambda a, b, u, v, w: a >> v if v < w else None,
    "shrui": lambda a, b, u, v, w: u >> v if v < w else None,
}


def interesting(width):
    half, rng = 1 << width - 1, random.Random(width)
    numbers = [0, 1, -1, 2, -3, width - 1, half - 1, -half, -half + 1, rng.getrandbits(width)]
    return sorted({wrap_signed(n, width) for n in numbers})


def printed(width, pairs, body, capsys, *, as_vector, **options):
    """Runs `body`, which makes %r from %a and %b of type T, on the pairs. Printing works at any width."""
    if as_vector:
        columns = [", ".join(str(n % 2 if width == 1 else n) for n in column) for column in zip(*pairs)]
        cases, type = [[f"dense<[{column}]>" for column in columns]], f"vector<{len(pairs)}xi{width}>"
    else:
        cases, type = pairs, f"i{width}"
    calls = "".join(
        f"%a{i} = arith.constant {a} : T\n%b{i} = arith.constant {b} : T\ncall @g(%a{i}, %b{i}) : (T, T) -> ()\n"
        for i, (a, b) in enumerate(cases)
    )
    text = f"func.func @main() {{ {calls} return }}\nfunc.func @g(%a: T, %b: T) {{ {body}\n return }}"
    run(text.replace("BOOL", type.replace(f"i{width}", "i1")).replace("T", type), **options)
    return [
        int(word) for word in capsys.readouterr().out.translate(dict.fromkeys(map(ord, "(,)"), " ")).split()
    ]


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("as_vector", [False, True])
def test_integer_ops_are_exact(width, as_vector, capsys):
    pairs = [(a, b) for a, b in itertools.product(interesting(width), repeat=2) if b]
    pairs = pairs if as_vector else pairs[::7]
    for name, meaning in INTEGER_OPS.items():
        body = f"%r = arith.{name} %a, %b : T\nvector.print %r : T"
        for (a, b), actual in zip(
            pairs, printed(width, pairs, body, capsys, as_vector=as_vector), strict=True
        ):
            expected = meaning(a, b, a % 2**width, b % 2**width, width)
            assert expected is None or (actual - expected) % 2**width == 0, (name, a, b)
            assert actual == (actual % 2 if width == 1 else wrap_signed(actual, width))


@pytest.mark.parametrize("width", WIDTHS)
def test_comparisons_and_extended_products(width, capsys):
    pairs = list(itertools.product(interesting(width), repeat=2))
    size = 2**width
    for body, meaning in {
        "%r = arith.cmpi slt, %a, %b : T\nvector.print %r : BOOL": lambda a, b: a < b,
        "%r = arith.cmpi uge, %a, %b : T\nvector.print %r : BOOL": lambda a, b: a % size >= b % size,
        "%s, %r = arith.addui_extended %a, %b : T, BOOL\nvector.print %r : BOOL": lambda a, b: (
            a % size + b % size >= size
        ),
        "%s, %r = arith.mulsi_extended %a, %b : T\nvector.print %r : T": lambda a, b: a * b >> width,
        "%s, %r = arith.mului_extended %a, %b : T\nvector.print %r : T": lambda a, b: (
            a % size * (b % size) >> width
        ),
        "%r = math.ctlz %a : T\nvector.print %r : T": lambda a, b: width - (a % size).bit_length(),
        "%r = math.ctpop %a : T\nvector.print %r : T": lambda a, b: bin(a % size).count("1"),
        "%r = math.absi %a : T\nvector.print %r : T": lambda a, b: abs(a),
    }.items():
        for as_vector, some in ((True, pairs), (False, pairs[::17])):
            actual = printed(width, some, body, capsys, as_vector=as_vector)
            assert [n % size for n in actual] == [meaning(a, b) % size for a, b in some], body


@pytest.mark.parametrize("width", [3, 32, 64, 65])
@pytest.mark.parametrize("name", ["addi", "subi", "muli", "shli"])
@pytest.mark.parametrize("flag", ["nsw", "nuw"])
def test_a_result_is_undefined_just_where_its_flag_is_violated(width, name, flag, capsys):
    pairs = [
        (a, b) for a, b in itertools.product(interesting(width), repeat=2) if name != "shli" or 0 <= b < width
    ]
    body = f"%r = arith.{name} %a, %b overflow<{flag}> : T\nvector.print %r : T"
    runs = [printed(width, pairs, body, capsys, as_vector=True, undefined=pattern) for pattern in (1, 2)]
    for (a, b), first, second in zip(pairs, *runs, strict=True):
        if flag == "nuw":
            a, b = a % 2**width, b % 2**width
        exact = INTEGER_OPS[name](a, b, a, b, width)
        fits = 0 <= exact < 2**width if flag == "nuw" else exact == wrap_signed(exact, width)
        assert (first == second) == fits, (a, b)


def apply(op, source, result, *args, **options):
    names = [f"%a{i}" for i in range(len(args))]
    head, _, tail = op.partition("|")
    types = source if source == result or "cmp" in op else f"{source} to {result}"
    text = f"""func.func @f({", ".join(f"{name}: {source}" for name in names)}) -> {result} {{
      %r = {head} {", ".join(names)} {tail} : {types}
      return %r : {result}
    }}"""
    return run(text, *args, **options)


@pytest.mark.parametrize(("narrow", "wide"), [(1, 8), (3, 5), (8, 64), (13, 33)])
def test_resizing(narrow, wide):
    for n in interesting(narrow):
        x = dtype_of(IntegerType(narrow)).type(n)
        assert apply("arith.extsi", f"i{narrow}", f"i{wide}", x) == n
        assert apply("arith.extui", f"i{narrow}", f"i{wide}", x) == n % 2**narrow
    for n in interesting(wide):
        assert (int(apply("arith.trunci", f"i{wide}", f"i{narrow}", n)) - n) % 2**narrow == 0


@pytest.mark.parametrize(
    ("op", "source", "result", "args"),
    [
        ("arith.shli", "i32", "i32", (1, 32)),
        ("arith.shrui|exact", "i32", "i32", (3, 1)),
        ("arith.divsi|exact", "i32", "i32", (7, 2)),
        ("arith.divsi", "i8", "i8", (-128, -1)),
        ("arith.trunci|overflow<nuw>", "i32", "i8", (-1,)),
        ("arith.fptosi", "f32", "i8", (128.0,)),
        ("arith.fptoui", "f32", "i8", (-1.0,)),
        ("arith.fptosi", "f64", "i64", (math.nan,)),
        ("arith.mulf|fastmath<ninf>", "f32", "f32", (1e30, 1e30)),
    ],
)
def test_undefined_results_follow_the_pattern(op, source, result, args):
    assert apply(op, source, result, *args, undefined=1) != apply(op, source, result, *args, undefined=2)


@pytest.mark.parametrize(
    ("op", "source", "result", "args", "expected"),
    [
        ("arith.fptosi", "f32", "i8", (-128.9,), -128),
        ("arith.fptoui", "f64", "i64", (2.0**63,), -(2**63)),
        ("arith.uitofp", "i8", "f32", (-1,), 255),
        ("arith.sitofp", "i1", "f16", (True,), -1),
        ("arith.sitofp", "i64", "bf16", (2**40 + 2**32 + 1,), 2.0**40 + 2**33),
        ("arith.truncf", "f64", "bf16", (1 + 2**-8 + 2**-40,), 1 + 2**-7),
        ("arith.truncf|toward_zero", "f32", "f16", (1e9,), 65504),
        ("arith.truncf|upward", "f32", "f16", (1 + 2**-20,), 1 + 2**-10),
        ("arith.truncf|downward", "f32", "bf16", (-1 - 2**-20,), -1 - 2**-7),
        ("arith.truncf|to_nearest_away", "f32", "f16", (1 + 2**-11,), 1 + 2**-10),
        ("arith.bitcast", "bf16", "i16", (-2.0,), -0x4000),
        ("builtin.unrealized_conversion_cast", "i12", "ui12", (-1,), 4095),
        ("builtin.unrealized_conversion_cast", "ui8", "i8", (255,), -1),
        ("arith.addf", "f16", "f16", (2048.0, 1.0), 2048),
        ("arith.addf", "bf16", "bf16", (256.0, 1.0), 256),
        ("arith.remf", "f32", "f32", (-7.0, 4.0), -3),
        ("arith.maximumf", "f32", "f32", (-0.0, 0.0), 0.0),
        ("arith.minimumf", "f32", "f32", (0.0, -0.0), -0.0),
        ("arith.maximumf", "bf16", "bf16", (1.0, math.nan), math.nan),
        ("arith.maxnumf", "f32", "f32", (math.nan, 1.0), 1),
        ("arith.minnumf", "f16", "f16", (1.0, math.nan), 1),
        ("arith.cmpf one,", "f32", "i1", (math.nan, 1.0), 0),
        ("arith.cmpf ult,", "bf16", "i1", (math.nan, 1.0), 1),
        ("arith.cmpf ord,", "f32", "i1", (2.0, 1.0), 1),
        ("math.round", "f32", "f32", (-2.5,), -3),
        ("math.round", "f64", "f64", (0.49999999999999994,), 0),
        ("math.roundeven", "f32", "f32", (2.5,), 2),
        ("math.powf", "f32", "f32", (-math.inf, 0.5), math.inf),
        ("math.fma", "f32", "f32", (1 + 2**-12, 1 + 2**-12, -1.0), 2**-11 + 2**-24),
        ("math.fma", "f64", "f64", (1 + 2**-30, 1 + 2**-30, -1.0), 2**-29 + 2**-60),
        ("math.erf", "f64", "f64", (0.5,), math.erf(0.5)),
        ("math.ipowi", "i32", "i32", (3, 21), wrap_signed(3**21, 32)),
        ("math.ipowi", "i32", "i32", (-1, -3), -1),
        ("math.cttz", "i13", "i13", (0,), 13),
    ],
)
def test_values(op, source, result, args, expected):
    for pattern in (0, 1):
        assert repr(float(apply(op, source, result, *args, undefined=pattern))) == repr(float(expected))


def test_results_have_their_containers():
    assert type(apply("arith.mulf", "bf16", "bf16", 2.0, 3.0)) is ml_dtypes.bfloat16
    assert type(apply("arith.addi", "i1", "i1", True, True)) is np.bool_
    assert type(apply("arith.addi", "i13", "i13", 1, 2)) is np.int16


def test_the_index_dialect():
    text = """func.func @f(%a: index, %b: index) -> (index, index, i1, i8, index) {
      %q = index.divu %a, %b
      %r = index.floordivs %a, %b
      %c = index.cmp ult(%a, %b)
      %n = index.casts %a : index to i8
      %s = index.sizeof
      return %q, %r, %c, %n, %s : index, index, i1, i8, index
    }"""
    assert run(text, -7, 2) == ((2**64 - 7) // 2, -4, False, -7, 64)
    with pytest.raises(Error, match=r"2:12: error: 'index.divu' op divides by zero"):
        run(text, 1, 0)
