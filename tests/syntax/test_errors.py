"""Bad text gets a located error, and so does text beyond the limits."""

import random

import pytest
from support.text import assert_rejected, canonicalized, op_names

from tilery.dialects.reader import read_module
from tilery.ir import Error, Source
from tilery.syntax import limits
from tilery.transforms.cse import eliminate_common_subexpressions
from tilery.transforms.dce import eliminate_dead_code

PROGRAM = """func.func @f(%x: i32, %t: tensor<4x?xf32>) -> i32 {
  %c = arith.constant dense<[1, 2]> : vector<2xi8>
\t%y = arith.addi %x, %x {note = "text"} : i32
  cf.br ^end(%y : i32)
^end(%z: i32):
  return %z : i32
}"""


@pytest.mark.parametrize(
    ("right", "wrong", "line", "at", "message"),
    [
        ("%x, %x", "%x, %missing", 3, "%missing", "%missing is not defined"),
        ("%y : i32)", "%t : i32)", 4, "%t", "is used here as i32"),
        ("%x, %x", "%x %x", 3, "%x {", "expected ','"),
        ("arith.addi", "arith.addii", 3, "arith", "did you mean 'arith.addi'"),
        ("arith.addi", "tosa.add", 3, "tosa", "--allow-unregistered-dialect"),
        ("%y =", "%c =", 3, "%c", "redefinition of %c"),
        ('"text"', '"text', 3, '"text', "no closing quote"),
        ("br ^end", "br ^other", 4, "^other", "no block ^other"),
        ("[1, 2]", "[1, 300]", 2, "300", "i8"),
    ],
)
def test_the_caret_is_under_the_fault(right, wrong, line, at, message):
    text = PROGRAM.replace(right, wrong)
    with pytest.raises(Error) as raised:
        read_module(Source("input.mlir", text))
    heading, source, caret = str(raised.value).splitlines()[:3]
    assert source == text.splitlines()[line - 1]
    assert source[caret.index("^") :].startswith(at)
    assert heading.startswith(f"input.mlir:{line}:{len(caret)}: error: ")
    assert message in heading


def test_damaged_text_gives_only_located_errors():
    rng, rejected = random.Random(0), 0
    for _ in range(1500):
        start = rng.randrange(len(PROGRAM))
        try:
            read_module(
                PROGRAM[:start]
                + rng.choice(["", *'%^#!@"<>[](){}:,x?-0\0é'])
                + PROGRAM[start + rng.choice([0, 1, 4, 999]) :]
            )
        except Error as error:
            assert error.location is not None
            rejected += 1
    assert rejected > 1000


def attribute(text):
    return f"module attributes {{a.value = {text}}} {{}}"


def alias_chain(count, width):
    lines = (f"#a{i + 1} = [{', '.join([f'#a{i}'] * width)}]" for i in range(count))
    return "\n".join(["#a0 = 1", *lines, attribute(f"#a{count}")])


def results(count):
    return (
        f"%r:{count} = builtin.unrealized_conversion_cast to {', '.join(['i1'] * min(count, limits.RESULTS))}"
    )


NEARLY = limits.NESTING - 5
LIMITS = {
    "regions": (lambda n: "module {" * n + "}" * n, NEARLY, "levels deep"),
    "types": (lambda n: attribute("tuple<" * n + ">" * n), NEARLY, "levels deep"),
    "attributes": (lambda n: attribute("[" * n + "]" * n), NEARLY, "levels deep"),
    "dense": (lambda n: attribute(f"dense<{'[' * n}1{']' * n}> : tensor<{'1x' * n}i8>"), NEARLY, ""),
    "parentheses": (lambda n: attribute(f"affine_map<(i) -> ({'(' * n}i{')' * n})>"), NEARLY, "levels deep"),
    "nested aliases": (lambda n: alias_chain(n, 1), NEARLY, "levels deep"),
    "doubling aliases": (lambda n: alias_chain(n, 2), 12, "aliases expand"),
    "affine": (
        lambda n: attribute(f"affine_map<(i)[s] -> (i{' floordiv s' * n})>"),
        limits.AFFINE_DEPTH - 1,
        "deep",
    ),
    "width": (lambda n: attribute(f"-1 : i{n}"), limits.INTEGER_WIDTH, "at most"),
    "digits": (lambda n: attribute(f"{'9' * n} : i20000"), limits.LITERAL_DIGITS, "too many digits"),
    "rank": (lambda n: attribute(f"tensor<{'1x' * n}f32>"), limits.RANK, "dimensions"),
    "results": (results, limits.RESULTS, "results"),
}


@pytest.mark.parametrize("name", LIMITS)
def test_limits(name):
    text, allowed, message = LIMITS[name]
    assert str(read_module(text(allowed))).startswith(("module", "#map"))
    for excess in (2 * allowed + 20, allowed + 20_000):
        assert_rejected(text(excess), message)


def test_a_huge_splat_stays_a_splat():
    text = "dense<1.500000e+00> : tensor<1000000x1000000xf32>"
    assert text in str(read_module(attribute(text)))


def test_a_long_chain_needs_no_recursion():
    count = 12_000
    chain = "\n".join(f"%v{i + 1} = arith.muli %v{i}, %v{i} : i32" for i in range(count))
    module = canonicalized(f"func.func @f(%v0: i32) -> i32 {{\n{chain}\nreturn %v{count} : i32 }}")
    eliminate_common_subexpressions(module)
    assert str(module.clone()).count("arith.muli") == count
    (function,) = module.body.block
    function.body.block.terminator.set_operands(function.body.block.args)
    eliminate_dead_code(module)
    assert op_names(module) == []
