"""The cf, index, math and ub dialects as text, and the simplification of branches."""

import random

import pytest
from helpers.oracle import needs_mlir
from helpers.running import run
from helpers.text import (
    assert_mlir_reads_the_same,
    assert_rejected,
    assert_round_trips,
    canonicalized,
    op_names,
)

SAMPLE = """
func.func @f(%a: index, %b: i32, %c: i1, %u: ui8, %v: vector<4xf32>, %n: vector<4xi8>) {
  %0 = index.cmp ult(%a, %a)
  %1 = ub.poison : tensor<?xi32>
  %2 = index.constant -3
  %3 = index.bool.constant true
  %4 = index.casts %u : ui8 to index
  %5 = index.sizeof
  %6 = index.ceildivs %a, %5 {note}
  %7 = math.clampf %v to [%v, %v] fastmath<fast> : vector<4xf32>
  %8:2 = math.sincos %v : vector<4xf32>
  %9 = math.fpowi %v, %n : vector<4xf32>, vector<4xi8>
  %10 = math.isnan %v : vector<4xf32>
  cf.assert %c, "a \\"message\\""
  cf.switch %b : i32, [default: ^a(%b : i32), -4: ^a(%b : i32), 7: ^b] {note}
^a(%x: i32):
  cf.cond_br %c weights([1, 2]), ^b, ^a(%x : i32)
^b:
  cf.switch %b : i32, [default: ^c]
^c:
  ub.unreachable
}"""


def test_round_trip():
    assert_round_trips(SAMPLE)


@needs_mlir
def test_mlir_reads_the_same():
    assert_mlir_reads_the_same(SAMPLE)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("^b, ^a(%x : i32)", "^b, ^a", "0 forwarded values, but successor #1 has 1"),
        ("-4: ^a(%b : i32)", "-4: ^a(%a : index)", "of type index, but successor #1 has i32"),
        ("weights([1, 2])", "weights([1])", "two successors, but 1 weight"),
        ("weights([1, 2])", "weights([0, 0])", "not zero"),
        ("%b : i32, [default: ^c]", "%a : index, [default: ^c]", "integer flag"),
        ("cf.assert %c", "cf.assert %b", "to be i1"),
        ("ui8 to index", "ui8 to i32", "index on just one side"),
        ("cmp ult", "cmp olt", "expected one of eq"),
        ("math.isnan %v : vector<4xf32>", "math.isnan %b : i32", "a float"),
        ("%v, %n : vector<4xf32>, vector<4xi8>", "%v, %b : vector<4xf32>, i32", "one shape"),
    ],
)
def test_slips_are_rejected(right, wrong, message):
    assert_rejected(SAMPLE.replace(right, wrong), message)


def test_decided_branches_leave_one_block():
    module = canonicalized("""func.func @f(%x: i8) -> i8 {
      %true = arith.constant true
      %flag = arith.constant -1 : i8
      cf.assert %true, "never"
      cf.cond_br %true, ^a(%x : i8), ^b(%flag : i8)
    ^a(%y: i8):
      %z = arith.muli %y, %y : i8
      cf.switch %flag : i8, [default: ^a(%y : i8), 255: ^b(%z : i8)]
    ^b(%r: i8):
      return %r : i8
    }""")
    assert op_names(module) == ["arith.muli"]
    assert run(module, 5) == 25


def test_a_second_switch_knows_the_first_one():
    text = """func.func @f(%x: i8) -> i8 {
      cf.switch %x : i8, [default: ^other, 4: ^four]
    ^four:
      %square = arith.muli %x, %x : i8
      return %square : i8
    ^other:
      cf.switch %x : i8, [default: ^end, 4: ^never]
    ^never:
      ub.unreachable
    ^end:
      return %x : i8
    }"""
    module = canonicalized(text)
    assert op_names(module) == ["arith.constant", "cf.switch"]
    assert [run(module, x) for x in (4, 5)] == [16, 5]


def test_an_endless_loop_of_jumps_is_kept():
    module = canonicalized("func.func @f() { cf.br ^a\n^a: cf.br ^b\n^b: cf.br ^c\n^c: cf.br ^a }")
    assert set(op_names(module)) == {"cf.br"}


def test_a_long_line_of_blocks_merges():
    blocks = "".join(
        f"cf.br ^b{i}(%x{i} : i8)\n^b{i}(%y{i}: i8):\n%x{i + 1} = arith.muli %y{i}, %x0 : i8\n"
        for i in range(2000)
    )
    module = canonicalized(f"func.func @f(%x0: i8) -> i8 {{\n{blocks}return %x2000 : i8 }}")
    assert op_names(module) == ["arith.muli"] * 2000


def random_graph(rng, count):
    lines = [
        "func.func @f(%c: i1, %v0: i8) -> i8 {",
        "%t = arith.constant true",
        "%k = arith.constant 2 : i8",
    ]
    for i in range(count):
        value = f"%v{i}"
        if rng.random() < 0.5:
            lines += [f"%s{i} = arith.select %c, %k, %v0 : i8", f"%w{i} = arith.subi %s{i}, {value} : i8"]
            value = f"%w{i}"
        a, b, c = (
            f"^b{rng.randint(i + 1, min(i + 3, count))}({rng.choice([value, '%k'])} : i8)" for _ in range(3)
        )
        branches = [
            f"cf.br {a}",
            f"cf.cond_br {rng.choice(['%c', '%t'])}, {a}, {b}",
            f"cf.switch {rng.choice([value, '%k', '%v0'])} : i8, [default: {a}, 2: {b}, {rng.randint(1, 2)}: {c}]",
        ]
        lines += [rng.choice(branches), f"^b{i + 1}(%v{i + 1}: i8):"]
    return "\n".join([*lines, f"return %v{count} : i8", "}"])


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_keep_their_results(seed):
    text = random_graph(random.Random(seed), 8)
    module = canonicalized(text)
    for arguments in ((True, 1), (False, 1), (True, 2), (False, 7)):
        assert run(module, *arguments) == run(text, *arguments)
