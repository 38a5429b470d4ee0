import random

import numpy as np
import pytest
from helpers.memory_safety import Both, hot_guards

import tilery
from benchmarks.memref_nests import NESTS, arguments_for, source_of
from tilery.dialects import scf
from tilery.dialects.tilery import Guard
from tilery.lowering.safety import insert_memory_checks, request_memory_checks

ROW = "memref<?xi32>"
CONSTANTS = "".join(f"%c{k} = arith.constant {k} : index " for k in range(5))
EXTREMES = [-(2**63), -(2**63) + 2, -(2**62), 2**31, 2**32 + 1, 2**62, 2**63 - 2, 2**63 - 1]
DIRECT = [name for name in NESTS if "indirect" not in name]


def checked(source):
    module = tilery.parse(source)
    request_memory_checks(module)
    insert_memory_checks(module)
    tilery.parse(str(module))
    return module


@pytest.mark.parametrize("name", DIRECT)
def test_static_nests_need_no_guards(name):
    assert not checked(source_of(NESTS[name], is_static=True)).walk(Guard)


@pytest.mark.parametrize("name", [*DIRECT, "indirect rows"])
def test_dynamic_nests_have_no_guards_in_their_hot_loops(name):
    assert not hot_guards(source_of(NESTS[name], is_static=False))


@pytest.mark.parametrize("name", NESTS)
def test_a_nest_faults_when_an_operand_is_too_small(name):
    both = Both(source_of(NESTS[name], is_static=False).replace("@nest", "@f"), strict=True)
    a, *others = arguments_for(8)
    assert both.fault(a, *others) is None
    assert both.fault(a[:6].copy(), *others)


def test_sparse_rows_are_tested_once_each():
    source = f"""func.func @f(%starts: {ROW}, %values: {ROW}, %sums: {ROW}) {{ {CONSTANTS}
      %n = memref.dim %sums, %c0 : {ROW}
      scf.for %i = %c0 to %n step %c1 {{
        %next = arith.addi %i, %c1 : index
        %a = memref.load %starts[%i] : {ROW}  %first = arith.index_cast %a : i32 to index
        %b = memref.load %starts[%next] : {ROW}  %end = arith.index_cast %b : i32 to index
        scf.for %j = %first to %end step %c1 {{
          %v = memref.load %values[%j] : {ROW}  %s = memref.load %sums[%i] : {ROW}
          %t = arith.addi %s, %v : i32  memref.store %t, %sums[%i] : {ROW}
      }} }} return }}"""
    assert not hot_guards(source)
    both, values, sums = Both(source), np.arange(5, dtype=np.int32), np.zeros(2, np.int32)
    for starts, is_wrong in (([0, 2, 5], False), ([9, 9, -4], False), ([0, 2, 6], True), ([-1, 2, 5], True)):
        assert bool(both.fault(np.array(starts, np.int32), values, sums)) == is_wrong


@pytest.mark.parametrize("count", [-(2**63), 0, 1, 4, 7, 8])
def test_an_indirect_sum_in_memory_sees_its_own_stores(count):
    both = Both(f"""func.func @f(%m: {ROW}, %places: {ROW}, %n: index, %at: index) {{ {CONSTANTS}
      scf.for %j = %c0 to %n step %c1 {{
        %p = memref.load %places[%j] : {ROW}  %k = arith.index_cast %p : i32 to index
        %v = memref.load %m[%k] : {ROW}  %s = memref.load %m[%at] : {ROW}
        %t = arith.addi %s, %v : i32  memref.store %t, %m[%at] : {ROW}
      }} return }}""")
    m, places = np.arange(1, 5, dtype=np.int32), np.array([2, 1, 1, 0, 3, 1, 2, 4], np.int32)
    assert bool(both.fault(m, places, count, 1)) == (count == 8)
    assert bool(both.fault(m, places, count, 2**40)) == (count > 0)


@pytest.mark.parametrize("type", ["i8", "i64"])
@pytest.mark.parametrize(
    ("predicate", "advance"), [("slt", "addi"), ("sle", "addi"), ("sgt", "subi"), ("sge", "subi")]
)
def test_a_while_loop_that_counts_is_tested_once(type, predicate, advance):
    source = f"""func.func @f(%m: {ROW}, %first: {type}, %end: {type}) {{
      %v = arith.constant 1 : i32  %step = arith.constant 3 : {type}
      %r = scf.while (%i = %first) : ({type}) -> {type} {{
        %runs = arith.cmpi {predicate}, %i, %end : {type}  scf.condition(%runs) %i : {type}
      }} do {{ ^bb0(%j: {type}):
        %k = arith.index_cast %j : {type} to index  memref.store %v, %m[%k] : {ROW}
        %next = arith.{advance} %j, %step : {type}  scf.yield %next : {type}
      }} return }}"""
    assert [len(loop.walk(Guard)) for loop in checked(source).walk(scf.While)] == [0, 1]
    both, ends = Both(source), [-128, -1, 0, 5, 8, 125, 126, 127]
    faults = [both.fault(np.zeros(size, np.int32), a, b) for size in (8, 128) for a in ends for b in ends]
    assert any(faults)
    assert not all(faults)


class RandomNest:
    """Loops and branches around one store, whose index is any arithmetic on what is in scope."""

    BINARY = "addi addi subi subi muli minsi maxsi minui andi".split()
    DIVISIONS = "divsi divui remsi remui floordivsi ceildivsi".split()

    def __init__(self, seed):
        self.random, self.lines = random.Random(seed), []
        self.values = ["%c0", "%c1", "%c2", "%size", "%x", "%y"]
        depth = self.random.randint(1, 3)
        for _ in range(depth):
            self.loop()
        if self.random.random() < 0.5:
            self.lines.append(f"scf.if {self.condition()} {{")
            if self.random.random() < 0.3:
                self.lines.append("} else {")
            depth += 1
        self.source = f"""func.func @f(%m: {ROW}, %x: index, %y: index) {{ {CONSTANTS}
          %v = arith.constant 1 : i32  %size = memref.dim %m, %c0 : {ROW}
          {self.store()} {"}" * depth} return }}"""

    def store(self):
        index = self.value(2)
        return "\n".join([*self.lines, f"memref.store %v, %m[{index}] : {ROW}"])

    def define(self, text):
        self.lines.append(f"%v{len(self.lines)} = {text}")
        return f"%v{len(self.lines) - 1}"

    def condition(self):
        predicate = self.random.choice("eq ne slt sle sgt sge ult uge".split())
        return self.define(f"arith.cmpi {predicate}, {self.value(1)}, {self.value(1)} : index")

    def value(self, depth):
        choice, kind = self.random.choice, self.random.random()
        if not depth or kind < 0.2:
            return choice(self.values + self.values[6:] * 2)
        a, b = self.value(depth - 1), self.value(depth - 1)
        if kind < 0.6:
            return self.define(f"arith.{choice(self.BINARY)} {a}, {b} : index")
        if kind < 0.72:
            divisor = choice(["%c2", "%c3", self.define(f"arith.maxsi {b}, %c1 : index")])
            return self.define(f"arith.{choice(self.DIVISIONS)} {a}, {divisor} : index")
        if kind < 0.84:
            expression = choice(["a + b - 1", "a floordiv 2 + b", "a mod 3 + b", "a ceildiv 4 - b"])
            return self.define(f"affine.apply affine_map<(a, b) -> ({expression})>({a}, {b})")
        if kind < 0.92:
            return self.define(f"arith.select {self.condition()}, {a}, {b} : index")
        narrow = self.define(f"arith.index_cast {a} : index to {(type := choice(['i3', 'i8', 'i32']))}")
        doubled = self.define(f"arith.addi {narrow}, {narrow} : {type}")
        return self.define(f"arith.{choice(['index_cast', 'index_castui'])} {doubled} : {type} to index")

    def loop(self):
        """It ends soon, whatever the arguments."""
        lower = self.value(self.random.randint(0, 1)) if self.random.random() < 0.5 else "%c0"
        near = self.define(f"arith.addi {lower}, %c4 : index")
        upper = self.define(f"arith.minsi {self.value(1)}, {near} : index")
        variable, step = f"%i{len(self.values)}", self.random.choice(["%c1", "%c1", "%c2", "%c3"])
        self.lines.append(f"scf.for {variable} = {lower} to {upper} step {step} {{")
        self.values.append(variable)


@pytest.mark.parametrize("seed", range(30))
def test_random_nests_fault_where_the_interpreter_does(seed):
    both, draw = Both(RandomNest(seed).source), random.Random(seed)
    for _ in range(40):
        x, y = (draw.choice(EXTREMES) if draw.random() < 0.25 else draw.randint(-3, 9) for _ in range(2))
        both.fault(np.zeros(draw.choice([0, 1, 3, 4, 8]), np.int32), x, y)


def scheduled(steps):
    return f"""module attributes {{transform.with_named_sequence}} {{
      transform.named_sequence @__transform_main(%root: !transform.any_op) {{
        %loops = transform.structured.match ops{{["scf.for"]}} in %root : (!transform.any_op) -> !transform.any_op
        %inner, %outer, %other_inner, %other = transform.split_handle %loops
          : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op, !transform.any_op)
        {steps}
        transform.yield
      }} }}"""


@pytest.mark.parametrize(
    "steps",
    [
        "transform.loop.unroll %inner {factor = 3} : !transform.any_op",
        "%flat = transform.loop.coalesce %outer : (!transform.any_op) -> !transform.any_op",
        "%fused = transform.loop.fuse_sibling %outer into %other : (!transform.any_op, !transform.any_op) -> !transform.any_op",
        "transform.apply_licm to %inner : !transform.any_op",
    ],
)
def test_schedules_apply_and_their_results_are_checked(steps):
    grid = "memref<?x?xi32>"
    nests = (
        f"scf.for %i = %c0 to %n step %c1 {{ scf.for %j = %c0 to %n step %c1 {{ memref.store %v, {m}[%i, %j] : {grid} }} }}"
        for m in ("%a", "%b")
    )
    source = (
        f"func.func @f(%a: {grid}, %b: {grid}, %n: index, %v: i32) {{ {CONSTANTS} {' '.join(nests)} return }}"
    )
    both, a, b = (
        Both(source, schedule=scheduled(steps)),
        np.zeros((4, 5), np.int32),
        np.zeros((5, 5), np.int32),
    )
    assert both.fault(a, b, 4, 1) is None
    assert "out of bounds" in str(both.fault(a, b, 5, 1))
    assert not hot_guards(source, schedule=tilery.parse(scheduled(steps)))
