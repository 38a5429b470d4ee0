import random

import numpy as np
import pytest
from helpers.oracle import needs_mlir
from helpers.running import assert_preserves, run
from helpers.text import (
    assert_mlir_reads_the_same,
    assert_rejected,
    assert_round_trips,
    canonicalized,
    op_names,
)

from tilery.dialects import affine
from tilery.dialects.reader import read_module
from tilery.ir import Refusal
from tilery.rewrite import apply_patterns, canonicalize
from tilery.transforms.loops.from_affine import lower_affine

CONTROL = """func.func @f(%m: memref<8x8xi32>, %n: index) -> (i32, i32, index) {
  %zero = arith.constant 0 : i32
  %sum = affine.for %i = max affine_map<()[s] -> (0, s - 9)>()[%n] to 8 step 2 iter_args(%a = %zero) -> (i32) {
    %v = affine.load %m[%i, (%i + symbol(%n)) mod 8] : memref<8x8xi32>
    affine.if affine_set<(d) : (d - 2 >= 0, d mod 4 == 0)>(%i) {
      %high, %low = affine.delinearize_index %i into (3) : index, index
      affine.store %v, %m[%low, %high] : memref<8x8xi32>
    } else {
      %w = affine.vector_load %m[%i, 0] : memref<8x8xi32>, vector<4xi32>
      affine.vector_store %w, %m[%i, 4] : memref<8x8xi32>, vector<4xi32>
    }
    affine.prefetch %m[%i, 1], read, locality<3>, data : memref<8x8xi32>
    %b = arith.addi %a, %v : i32
    affine.yield %b : i32
  }
  %all = affine.parallel (%i, %j) = (0, 1) to (min(8, symbol(%n)), 8) step (1, 3) reduce ("addi") -> (i32) {
    %v = affine.load %m[%i, %j] : memref<8x8xi32>
    affine.yield %v : i32
  }
  %l = affine.linearize_index [%n, %n] by (4, 7) : index
  return %sum, %all, %l : i32, i32, index
}"""
DMA = """func.func @f(%m: memref<8xf32>, %tag: memref<1xi32>, %n: index) {
  affine.dma_start %m[%n], %m[%n + 1], %tag[0], %n, %n, %n : memref<8xf32>, memref<8xf32>, memref<1xi32>
  affine.dma_wait %tag[0], %n : memref<1xi32>
  return
}"""


def function(body):
    return f"func.func @f(%n: index, %k: index) -> index {{\n{body}\nreturn %r : index\n}}"


@pytest.mark.parametrize("text", [CONTROL, DMA], ids=["control", "dma"])
def test_round_trip(text):
    assert_round_trips(text)


@needs_mlir
@pytest.mark.parametrize("text", [CONTROL, DMA], ids=["control", "dma"])
def test_mlir_reads_the_same(text):
    assert_mlir_reads_the_same(text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("%m[%i, 1]", "%m[%i]", "1 subscript"),
        ("%m[%i, 1]", "%m[symbol(%i), 1]", "can change within its affine scope"),
        ("max affine_map", "affine_map", "needs 'max'"),
        ("step 2", "step -2", "positive step"),
        ("locality<3>", "locality<4>", "from 0 to 3"),
        ('"addi"', '"addf"', "can't reduce"),
        ("affine.yield %b : i32", "affine.yield", "0 yielded values"),
        ("into (3)", "into (0)", "not positive"),
        ("by (4, 7)", "by (4, 7, 2)", "its basis needs"),
        ("(0, 1) to", "(0) to", "1 lower bound"),
    ],
)
def test_slips_are_rejected(old, new, message):
    assert_rejected(CONTROL.replace(old, new), message)


@pytest.mark.parametrize("change", [canonicalize, lower_affine])
@pytest.mark.parametrize("n", [-3, 5, 12])
def test_control_keeps_its_meaning(change, n):
    module = assert_preserves(CONTROL, change, args=[np.arange(64, dtype=np.int32).reshape(8, 8), n])
    assert change is canonicalize or not any(name.startswith("affine") for name in op_names(module))


def test_dma_lowers_to_memref():
    module = read_module(DMA)
    lower_affine(module)
    assert {"memref.dma_start", "memref.dma_wait"} <= set(op_names(read_module(str(module))))


def test_folding_moves_no_input():
    body = """%c = arith.constant -7 : index
      %r = affine.min affine_map<(d0)[s0] -> (d0 floordiv 2, d0 + s0, d0 mod 5)>(%c)[%n]"""
    module = read_module(function(body))
    apply_patterns(module, [])
    assert str(module.walk(affine.Min)[0].map) == "(d0)[s0] -> (-4, d0 + s0, 3)"


@pytest.mark.parametrize(
    ("kind", "results", "expected"),
    [
        ("min", "2, 3, s0", "()[s0] -> (2, s0)"),
        ("max", "2, 3, s0", "()[s0] -> (3, s0)"),
        ("min", "s0 + 1, s0 + 4", "()[s0] -> (s0 + 1)"),
        ("max", "s0 + 1, s1, s0 + 4, s1", "()[s0, s1] -> (s1, s0 + 4)"),
        ("min", "s0 mod 4, 3", "()[s0] -> (s0 mod 4)"),
    ],
)
def test_dominated_results_go(kind, results, expected):
    module = canonicalized(function(f"%r = affine.{kind} affine_map<()[s0, s1] -> ({results})>()[%n, %k]"))
    assert [str(op.map) for op in module.walk(affine.MapOp)] == [expected]


def test_nested_minima_merge():
    body = """%a = affine.min affine_map<()[s0] -> (s0, 16)>()[%n]
      %r = affine.min affine_map<()[s0, s1] -> (s0, s1, 8)>()[%a, %k]"""
    assert [len(op.map.results) for op in canonicalized(function(body)).walk(affine.MapOp)] == [3]


@pytest.mark.parametrize("change", [canonicalize, lower_affine])
@pytest.mark.parametrize("n", [-(2**63), -7, 2**63 - 1])
def test_divisions_at_the_extremes(change, n):
    for operator, expected in (("ceildiv", -(-n // 4)), ("floordiv", n // 4), ("mod", n % 4)):
        for operand in ("%n", "%c"):
            body = f"%c = arith.constant {n} : index\n%r = affine.apply affine_map<(d0) -> (d0 {operator} 4)>({operand})"
            module = read_module(function(body))
            change(module)
            assert run(module, n, 0) == expected


@pytest.mark.parametrize("seed", range(3))
def test_random_chains_keep_their_value(seed):
    rng = random.Random(seed)

    def expr():
        linear = f"(d0 * {rng.randint(-2, 4)} + s0 * {rng.randint(-1, 2)} + {rng.randint(0, 9)})"
        return f"{linear} {rng.choice(['*', '*', 'mod', 'floordiv', 'ceildiv'])} {rng.randint(1, 4)}"

    for _ in range(25):
        names, lines = ["%n", "%k", "%c"], [f"%c = arith.constant {rng.randint(-9, 9)} : index"]
        for name in ("%a", "%b", "%d", "%r"):
            kind = rng.choice(["apply", "min", "max"])
            results = ", ".join(
                rng.choice([expr(), expr(), "d0"]) for _ in range(1 if kind == "apply" else 3)
            )
            lines.append(
                f"{name} = affine.{kind} affine_map<(d0)[s0] -> ({results})>({names[-1]})[{rng.choice(names)}]"
            )
            names.append(name)
        text = function("\n".join(lines))
        before, after = read_module(text), read_module(str(canonicalized(text)))
        for _ in range(6):
            point = rng.randint(-30, 30), rng.randint(-30, 30)
            assert run(after, *point) == run(before, *point), text


def test_a_chain_that_doubles_stays_small():
    link = "%x{} = affine.apply affine_map<(d0) -> (d0 floordiv 2 + d0 mod 3)>(%x{})\n"
    text = function(
        "".join(link.format(i + 1, i) for i in range(30)).replace("%x0", "%n").replace("%x30", "%r")
    )
    module = assert_preserves(text, canonicalize, args=[-(10**15), 0])
    assert max(op.map.results[0].size for op in module.walk(affine.Apply)) < 100


def test_a_remainder_that_the_step_decides():
    module = canonicalized("""func.func @f(%m: memref<?xindex>, %n: index) {
      affine.for %i = 1 to %n step 4 {
        %r = affine.apply affine_map<(d0) -> (d0 mod 4)>(%i)
        affine.store %r, %m[%i] : memref<?xindex>
      }
      return
    }""")
    assert module.walk(affine.Store)[0].value.constant.value == 1


@pytest.mark.parametrize(("flag", "word"), [("disjoint = false", ""), ("disjoint", "disjoint ")])
def test_linearize_index_in_the_generic_form_that_mlir_prints(flag, word):
    properties = f"{flag}, operandSegmentSizes = array<i32: 2, 0>, static_basis = array<i64: 3>"
    text = f"""func.func @f(%i: index) -> index {{
      %0 = "affine.linearize_index"(%i, %i) <{{{properties}}}> : (index, index) -> index
      return %0 : index
    }}"""
    printed = str(read_module(text))
    assert f"affine.linearize_index {word}[%arg0, %arg0] by (3) : index" in printed
    assert str(read_module(printed)) == printed


def test_a_parallel_loop_with_a_step_of_zero_is_not_lowered():
    with pytest.raises(Refusal, match="positive steps"):
        lower_affine(read_module("func.func @f() { affine.parallel (%i) = (0) to (4) step (0) { } return }"))
