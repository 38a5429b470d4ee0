import random

import numpy as np
import pytest
from helpers.kernels import whole_numbers
from helpers.running import assert_preserves

import tilery
from tilery.dialects import linalg
from tilery.ir import Refusal
from tilery.rewrite import Rewriter
from tilery.transforms.structured.kernel import PLAN, Plan, build_kernel, build_planned_kernels


def contraction(sizes, dynamic=False, plan="", body="%r = arith.addi %acc, %p : i32"):
    """out[b, n, m] += lhs[b, m, k] * rhs[k, n] * (m + 2 k), after a fill."""
    b, m, n, k = ("?" if dynamic else size for size in sizes)
    lhs, rhs, out = f"memref<{b}x{m}x{k}xi32>", f"memref<{k}x{n}xi32>", f"memref<{b}x{n}x{m}xi32>"
    return f"""
    func.func @f(%lhs: {lhs}, %rhs: {rhs}, %out: {out}) {{
      %seven = arith.constant 7 : i32
      linalg.fill ins(%seven : i32) outs(%out : {out})
      linalg.generic {{indexing_maps = [affine_map<(b, m, n, k) -> (b, m, k)>, affine_map<(b, m, n, k) -> (k, n)>,
                                       affine_map<(b, m, n, k) -> (b, n, m)>],
                      iterator_types = ["parallel", "parallel", "parallel", "reduction"]}}
          ins(%lhs, %rhs : {lhs}, {rhs}) outs(%out : {out}) attrs = {{{plan and f"{PLAN} = {plan}"}}} {{
      ^bb0(%x: i32, %y: i32, %acc: i32):
        %m = linalg.index 1 : index
        %k = linalg.index 3 : index
        %at = affine.apply affine_map<(m, k) -> (m + 2 * k)>(%m, %k)
        %w = arith.index_cast %at : index to i32
        %xy = arith.muli %x, %y : i32
        %p = arith.muli %xy, %w : i32
        {body}
        linalg.yield %r : i32
      }}
      return
    }}"""


def random_plan(draw):
    registers = [draw.choice([1, 1, 2, 3, 8]) for _ in range(4)]
    lanes = draw.randrange(1, 4)
    threads, cache = ([size * draw.choice([0, 1, 2]) for size in registers] for _ in range(2))
    threads[3] = 0
    packed, prefetched = (draw.sample(range(2), draw.randrange(3)) for _ in range(2))
    merging = {"tasks": 3, "least_task": 50} if draw.random() < 0.3 else {}
    return Plan(
        tuple(draw.sample(range(4), 4)),
        tuple(registers),
        lanes,
        tuple(threads),
        tuple(cache),
        tuple(packed),
        prefetched=tuple(prefetched),
        prefetch_output=draw.random() < 0.3,
        **merging,
    )


@pytest.mark.parametrize("seed", range(40))
def test_any_plan_keeps_the_answer(seed):
    draw = random.Random(seed)
    dynamic = seed % 4 == 0
    b, m, n, k = sizes = [draw.randint(1, 3), *(draw.randint(0 if dynamic else 1, 19) for _ in range(3))]
    module = tilery.parse(contraction(sizes, dynamic, random_plan(draw).attribute()))
    build_planned_kernels(module)
    assert not module.walk(linalg.StructuredOp)
    lhs, rhs, out = whole_numbers((b, m, k), (k, n), (b, n, m), dtype=np.int32)
    (tilery.compile(module, auto=False) if seed % 3 == 0 else tilery.interpret(module)).f(lhs, rhs, out)
    weights = np.arange(m)[:, None] + 2 * np.arange(k)
    np.testing.assert_array_equal(out, 7 + np.einsum("bmk,kn->bnm", lhs * weights, rhs))


HORNER = "%twice = arith.addi %acc, %acc : i32\n%r = arith.addi %twice, %p : i32"


def test_a_reduction_that_is_not_associative_runs_in_order():
    plan = Plan((0, 1, 2, 3), (1, 2, 4, 1), 2, cache=(0, 0, 0, 3))
    changed = assert_preserves(
        contraction((2, 5, 7, 8), plan=plan.attribute(), body=HORNER), build_planned_kernels
    )
    assert "vector.transfer_write" in str(changed)


@pytest.mark.parametrize(
    ("plan", "reason"),
    [
        (Plan((0, 1, 2, 3), (1, 1, 1, 4), 3), "isn't associative"),
        (Plan((0, 1, 2, 3), (1, 1, 4, 1), 2, threads=(0, 0, 0, 2)), "gives a reduced loop to the threads"),
        (Plan((0, 1, 2, 3), (1, 1, 4, 1), 2, dot=2), "a dot product adds the product of two widened values"),
    ],
)
def test_a_refusal_leaves_the_op(plan, reason):
    module = tilery.parse(contraction((2, 5, 7, 8), body=HORNER))
    before = str(module)
    with pytest.raises(Refusal, match=reason):
        build_kernel(Rewriter(), module.walk(linalg.Generic)[0], plan)
    assert str(module) == before


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        ("3", "is not a dictionary"),
        ("{lanes = 1, order = [0, 1, 2], registers = [1, 1, 1, 1]}", "doesn't name the op's 4 loops"),
        ("{lanes = 1, order = [0, 1, 2, 3], registers = [1, 0, 1, 1]}", "positive register sizes"),
        ("{lanes = 1, order = [0, 1, 2, 3], registers = [1, 4, 1, 1], cache = [0, 6, 0, 0]}", "a multiple"),
        ("{lanes = 1, order = [0, 1, 2, 3], registers = [1, 4, 1, 1], thread = [1]}", "has 'thread'"),
        ("{lanes = 1, order = [0, 1, 2, 3], registers = [1, 4, 1, 1], packed = [2]}", "packs an input"),
    ],
)
def test_a_malformed_plan_is_an_error(plan, cause):
    with pytest.raises(tilery.Error, match=cause):
        tilery.compile(contraction((2, 5, 7, 8), plan=plan))


@pytest.mark.parametrize("block", [1, 4])
def test_an_empty_reduction_in_blocks_leaves_the_fill(block):
    plan = Plan((0, 1, 2, 3), (1, 2, 4, 1), 2, cache=(0, 0, 0, block), packed=(1,))
    module = tilery.parse(contraction((2, 5, 7, 0), dynamic=True, plan=plan.attribute()))
    build_planned_kernels(module)
    lhs, rhs, out = whole_numbers((2, 5, 0), (0, 7), (2, 7, 5), dtype=np.int32)
    tilery.interpret(module).f(lhs, rhs, out)
    assert (out == 7).all()
