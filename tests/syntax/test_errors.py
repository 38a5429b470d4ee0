"""Bad text gets a located error, and so does text beyond the limits."""

import random

import pytest
from helpers.text import assert_rejected, canonicalized, op_names

from tilery.dialects.reader import read_module
from tilery.ir import Error, Source
from tilery.syntax import limits, print_ir
from tilery.transforms.cleanup.cse import eliminate_common_subexpressions
from tilery.transforms.cleanup.dce import eliminate_dead_code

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
        ("arith.addi", "stablehlo.add", 3, "stablehlo", "--allow-unregistered-dialect"),
        ("%y =", "%c =", 3, "%c", "redefinition of %c"),
        ('"text"', '"text', 3, '"text', "no closing quote"),
        ("br ^end", "br ^other", 4, "^other", "no block ^other"),
        ("[1, 2]", "[1, 300]", 2, "300", "i8"),
        ("2xi8", f"{10**30}xi8", 2, "1000", "doesn't fit in 64 bits"),
        ('"text"} : i32', '"text"} : i32 loc(callsite("a" "b"))', 3, '"b"', "expected 'at'"),
        ('"text"} : i32', '"text"} : i32 loc(#missing)', 3, "arith", "undefined alias '#missing'"),
        ('"text"', '#gpu.x<"a>', 3, '"a', "no closing quote"),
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
    "locations": (lambda n: "module {} loc(" + '"a"(' * n + "unknown" + ")" * (n + 1), NEARLY, "levels deep"),
    "opaque": (lambda n: attribute(f"#gpu.x{'<' * n}{'>' * n}"), NEARLY, "levels deep"),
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


def test_short_text_cannot_stand_for_gigabytes():
    assert_rejected(attribute(f"dense<[{'1,' * 19_999}1]> : tensor<20000xi65536>"), "wide constants expand")
    lanes = "vector.to_elements %v : vector<{0}xi8>\n" * 1000
    function = "func.func @f(%v: vector<{0}xi8>) {{\n" + lanes + "return }}"
    assert_rejected(function.format(limits.RESULTS), "the results of ops expand")
    assert_rejected(function.format(10**12), "can't have results for these operands")


@pytest.mark.parametrize(
    "location",
    [
        '"f":1',
        '"f":1:2 to :5',
        '"f":1:2 to 3:4',
        'fused<{a = 1}>["x"("f":1:2), unknown]',
        'callsite("a" at callsite("b" at "c"))',
    ],
)
def test_locations_are_kept(location):
    assert f"loc({location})" in print_ir(read_module(f"module {{}} loc({location})"), debug_info=True)


def test_an_op_cannot_use_a_value_of_its_own_region():
    assert_rejected("func.func @f() { affine.for %i = 0 to %i {} return }", "does not dominate")


def test_an_optional_operand_needs_its_type():
    text = "transform.sequence failures(propagate) { ^bb0(%h: !transform.any_op): transform.print %h }"
    assert_rejected(text, "1 operand but 0 types")


def test_alike_ops_are_each_verified():
    """The verifier checks the fields once for ops of one signature."""
    first = '%0 = "arith.cmpi"(%x, %x) <{predicate = 1 : i64}> : (i8, i8) -> i1'
    for right, wrong in [
        ("1 : i64", "99 : i64"),
        ("-> i1", "-> i8"),
        ("cmpi", "cmpf"),
        ("predicate", "other"),
    ]:
        second = first.replace("%0", "%1").replace(right, wrong)
        assert_rejected(f"func.func @f(%x: i8) {{\n{first}\n{second}\nreturn }}", "'arith.cmp")


def test_a_huge_splat_stays_a_splat():
    text = "dense<1.500000e+00> : tensor<1000000x1000000xf32>"
    assert text in str(read_module(attribute(text)))


HUGE = f"vector<{10**12}xi32>"


@pytest.mark.parametrize(
    ("op", "type", "left"),
    [
        (f"arith.addi %c, %c : {HUGE}", HUGE, "dense<6>"),
        (f"vector.extract %c[7] : i32 from {HUGE}", "i32", "constant 3 : i32"),
        (f"vector.insert %x, %c[7] : i32 into {HUGE}", HUGE, "vector.insert"),
        (f"vector.shuffle %a, %a [0, 1] : {HUGE}, {HUGE}", "vector<2xi32>", "vector.shuffle"),
    ],
)
def test_folds_never_list_the_lanes_of_a_huge_vector(op, type, left):
    constants = f"%c = arith.constant dense<3> : {HUGE}\n%x = arith.constant 1 : i32"
    text = f"func.func @f(%a: {HUGE}) -> {type} {{\n{constants}\n%r = {op}\nreturn %r : {type} }}"
    assert left in str(canonicalized(text))


def test_rows_of_numbers_read_alike_however_they_are_written():
    rows = ["[-1.5, 2.e3, 0.1]", "[ - 1.5 , // a comment\n 2.e3, 0x3DCCCCCD]"]
    first, second = (str(read_module(attribute(f"dense<{row}> : tensor<3xf32>"))) for row in rows)
    assert first == second
    assert "[-1.500000e+00, 2.000000e+03, 1.000000e-01]" in first


def test_elements_without_a_width_can_be_transferred():
    types = "memref<4x!llvm.ptr>, vector<4x!llvm.ptr>"
    body = f"%v = vector.transfer_read %m[%i], %p : {types}"
    text = f"func.func @f(%m: memref<4x!llvm.ptr>, %i: index, %p: !llvm.ptr) {{ {body} return }}"
    assert types in str(read_module(text))
    assert_rejected(text.replace("vector<4x!llvm.ptr>", "vector<4xi8>"), "!llvm.ptr has no bit width")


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
