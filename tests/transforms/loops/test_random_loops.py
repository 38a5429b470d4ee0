"""Random nests of loops and branches over memory: a transformation keeps the answer, or is refused."""

import random

import numpy as np
import pytest
from helpers.running import outcome

from tilery.dialects import affine, scf
from tilery.dialects.reader import read_module
from tilery.ir import Error, Refusal, verify
from tilery.rewrite import Rewriter, canonicalize
from tilery.transforms.cleanup.cse import eliminate_common_subexpressions
from tilery.transforms.loops import convert
from tilery.transforms.loops.coalesce import coalesce
from tilery.transforms.loops.extremes import simplify_extremes
from tilery.transforms.loops.from_affine import lower_affine
from tilery.transforms.loops.fuse_sibling import fuse_sibling
from tilery.transforms.loops.invariants import hoist_all_invariants
from tilery.transforms.loops.peel import peel, peel_front
from tilery.transforms.loops.unroll import unroll, unroll_and_jam

MEMORY = "memref<32xindex>"
CONSTANTS = {f"%c{i}": i for i in (-3, 0, 1, 2, 3, 5, 7)}
ARITH = "addi subi muli minsi maxsi minui maxui".split()
DIVISIONS = "arith.divsi arith.remsi arith.remui arith.floordivsi arith.ceildivsi index.ceildivs".split()


class Writer:
    """@f(%m, %w, %a, %b) -> index. Bounds may be negative or crossed, and a division may be by zero."""

    def __init__(self, rng):
        self.rng, self.lines, self.count = rng, [], 0

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def define(self, text):
        name = self.name()
        self.lines.append(f"{name} = {text}")
        return name

    def pick(self, values):
        return self.rng.choice([*values[-3:] * 3, "%a", "%b", *CONSTANTS])

    def fresh_bounds(self, variables):
        lower = self.rng.choice(["%c0", "%c0", "%c-3", "%c1", "%a", *variables])
        upper = self.rng.choice(["%c0", "%c2", "%c5", "%c7", "%a", "%b", *variables])
        return lower, upper, self.rng.choice(["%c1", "%c1", "%c2", "%c3", "%s"])

    def expr(self):
        rng = self.rng
        linear = f"(d0 * {rng.randint(-2, 2)} + d1 * {rng.randint(-1, 1)} + {rng.randint(-3, 5)})"
        return f"{linear} {rng.choice(['*', 'mod', 'floordiv', 'ceildiv'])} {rng.randint(1, 4)}"

    def scalar(self, values):
        rng, x, y = self.rng, self.pick(values), self.pick(values)
        if rng.random() < 0.5:
            kind, results = (
                rng.choice(["min", "max"]),
                ", ".join(self.expr() for _ in range(rng.randint(1, 3))),
            )
            return self.define(f"affine.{kind} affine_map<(d0, d1) -> ({results})>({x}, {y})")
        if rng.random() < 0.7:
            return self.define(f"arith.{rng.choice(ARITH)} {x}, {y} : index")
        division, divisor = rng.choice(DIVISIONS), rng.choice(["%c2", "%c3", "%c-3", "%b"])
        return self.define(f"{division} {x}, {divisor}{' : index' * division.startswith('arith')}")

    def access(self, values, variables):
        at, shift = self.rng.choice(variables[-2:] or ["%c0"]), self.rng.choice([8, 8, 8, 9])
        index = self.define(f"affine.apply affine_map<(d0) -> (d0 + {shift})>({at})")
        place = f"{self.rng.choice(['%m', '%w'])}[{index}] : {MEMORY}"
        if self.rng.random() < 0.5:
            return self.reduced(self.define(f"memref.load {place}"))
        self.lines.append(f"memref.store {self.pick(values)}, {place}")
        return index

    def reduced(self, value):
        """Keeps values small, since an affine expression is taken not to overflow."""
        return self.define(f"arith.remsi {value}, %prime : index")

    def loop(self, values, variables, depth, init=None, bounds=None):
        lower, upper, step = bounds or self.fresh_bounds(variables[-1:])
        result, index, carried = self.name(), self.name(), self.name()
        start = f"iter_args({carried} = {init or self.pick(values)}) -> index"
        self.lines.append(f"{result} = scf.for {index} = {lower} to {upper} step {step} {start} {{")
        values, variables = [*values, index], [*variables, index]
        if depth and self.rng.random() < 0.3:
            last = self.loop(values, variables, depth - 1, carried)
        else:
            mixed = self.define(f"arith.subi {self.block(values, variables, depth)}, {carried} : index")
            last = self.rng.choice([self.reduced(mixed)] * 4 + [carried, self.pick(values)])
        self.lines.append(f"scf.yield {last} : index }}")
        return result

    def branch(self, values, variables, depth):
        test = self.define(f"arith.cmpi slt, {self.pick(values)}, {self.pick(values)} : index")
        result = self.define(f"scf.if {test} -> index {{")
        for ending in ("} else {", "}"):
            self.lines.append(f"scf.yield {self.block(values, variables, depth)} : index {ending}")
        return result

    def block(self, values, variables, depth):
        values, total = list(values), self.pick(values)
        for _ in range(self.rng.randint(1, 3)):
            roll = self.rng.random()
            if depth and roll < 0.25:
                bounds = self.fresh_bounds(variables[-1:])
                values += [self.loop(values, variables, depth - 1, bounds=bounds) for _ in range(2)]
            elif depth and roll < 0.7:
                values.append((self.loop if roll < 0.6 else self.branch)(values, variables, depth - 1))
            else:
                values.append(
                    self.access(values, variables) if self.rng.random() < 0.4 else self.scalar(values)
                )
        for value in values[-3:]:
            total = self.reduced(self.define(f"arith.addi {total}, {value} : index"))
        return total

    def text(self):
        total = self.block([], [], 2)
        head = f"func.func @f(%m: {MEMORY}, %w: {MEMORY}, %a: index, %b: index, %s: index) -> index {{"
        constants = (
            f"{name} = arith.constant {i} : index" for name, i in {**CONSTANTS, "%prime": 101}.items()
        )
        return "\n".join([head, *constants, *self.lines, f"return {total} : index", "}"])


def fuse_with_a_sibling(rewriter, loop, rng):
    loops = (op for op in loop.block if isinstance(op, scf.For) and op is not loop)
    fuse_sibling(rewriter, loop, rng.choice([op for op in loops if op.ranges == loop.ranges] or [loop]))


def change_at_random(module, rng):
    rewriter, loops, factor = Rewriter(), module.walk(scf.For), rng.randint(2, 3)
    whole = [canonicalize, eliminate_common_subexpressions, hoist_all_invariants, lower_affine]
    if not loops or rng.random() < 0.3:
        rng.choice([*whole, lambda module: simplify_extremes(rewriter, module.walk(affine.MinMax))])(module)
        return
    step, *arguments = rng.choice(
        [
            *((step,) for step in (peel, peel_front, coalesce, convert.promote_if_one_iteration)),
            (unroll, factor),
            (unroll_and_jam, factor),
            *[(fuse_with_a_sibling, rng)] * 3,
        ]
    )
    step(rewriter, rng.choice(loops), *arguments)


def results(module, scalars):
    return [
        np.asarray(each).tolist() for each in outcome(module, [np.arange(32), np.arange(32, 64), *scalars])
    ]


@pytest.mark.parametrize("seed", range(15))
def test_transformations_keep_the_answer_or_change_nothing(seed):
    rng = random.Random(seed)
    text = Writer(rng).text()
    original, module = read_module(text), read_module(text)
    for _ in range(6):
        before = str(module)
        try:
            change_at_random(module, rng)
        except Refusal:
            assert str(module) == before
    verify(module)
    for scalars in [(rng.randint(-4, 6), rng.randint(-2, 7), rng.randint(1, 3)) for _ in range(4)]:
        try:
            expected = results(original, scalars)
        except Error:
            continue
        assert results(module, scalars) == expected, text
