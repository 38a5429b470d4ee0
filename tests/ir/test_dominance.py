"""Dominance, against its definition."""

import random

import pytest
from helpers.text import assert_rejected

from tilery.dialects import arith, cf, func
from tilery.dialects.reader import read_module
from tilery.ir import I1, Block, Dominance, FunctionType, Region, number


def reachable(entry, without):
    seen, stack = set(), [entry]
    while stack:
        block = stack.pop()
        if block is not without and block not in seen:
            seen.add(block)
            stack += block.terminator.successors
    return seen


@pytest.mark.parametrize("seed", range(30))
def test_a_block_dominates_those_that_need_it(seed):
    rng, blocks = random.Random(seed), [Block() for _ in range(9)]
    func.Func("f", FunctionType((), ()), body=Region(*blocks))
    for block in blocks:
        flag = block.insert(arith.Constant(number(1, I1))).result
        block.insert(cf.CondBranch(flag, rng.choice(blocks[1:]), (), rng.choice(blocks[1:]), ()))
    dominance = Dominance()
    for definer in blocks:
        for user in reachable(blocks[0], None):
            expected = user not in reachable(blocks[0], definer)
            assert dominance.reaches(definer.first.result, user.terminator) == expected


@pytest.mark.parametrize(
    "body",
    [
        "%a = arith.addi %b, %b : i1\n%b = arith.constant true\nreturn",
        "%a = arith.addi %a, %a : i1\nreturn",
        'cf.cond_br %c, ^a, ^b\n^a: %x = arith.constant true\ncf.br ^b\n^b: cf.assert %x, ""\nreturn',
        "%r = scf.if %c -> i1 { scf.yield %r : i1 } else { scf.yield %c : i1 }\nreturn",
    ],
)
def test_a_use_that_is_not_dominated_is_rejected(body):
    assert_rejected(f"func.func @f(%c: i1) {{\n{body}\n}}", "does not dominate")


def test_a_definition_may_come_later_in_the_text():
    text = "func.func @f() -> i1 { cf.br ^b\n^a: return %x : i1\n^b: %x = arith.constant true\ncf.br ^a }"
    (terminator,) = read_module(text).walk(func.Return)
    assert isinstance(terminator.operands[0].op, arith.Constant)
