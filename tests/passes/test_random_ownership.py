"""Random flows of buffers through branches and loops: the deallocation passes free each just once."""

import random

import numpy as np
import pytest
from helpers.buffers import outcome_and_leftovers
from helpers.passes import after
from helpers.running import assert_same_results

import tilery
from tilery.dialects.reader import read_module

T = "memref<2xi32>"
SEEDS = range(42)
FREEING = [
    "buffer-deallocation-pipeline",
    "ownership-based-buffer-deallocation",
    "convert-scf-to-cf, buffer-deallocation-pipeline",
    "buffer-hoisting, buffer-loop-hoisting, promote-buffers-to-stack, buffer-deallocation-pipeline",
    "buffer-deallocation-pipeline, buffer-hoisting, optimize-allocation-liveness, promote-buffers-to-stack",
    "drop-equivalent-buffer-results, buffer-results-to-out-params, buffer-deallocation-pipeline",
    "buffer-deallocation-pipeline, buffer-results-to-out-params{hoist-static-allocs}",
]
CALLEE = f"""func.func private @doubled(%x: {T}) -> {T} {{
  %y = memref.alloc() : {T}
  linalg.add ins(%x, %x : {T}, {T}) outs(%y : {T})
  return %y : {T}
}}"""


def block(rng, visible, names, depth):
    """Its lines, and one of the buffers that can be used after them."""
    visible, lines = list(visible), []

    def region(end, *arguments):
        inner, last = block(rng, [*visible, *arguments], names, depth + 1)
        return f"{{\n{inner}\n{end} {last} : {T}\n}}"

    for _ in range(rng.randint(0 if depth else 2, 3)):
        new, x, y, flag = (
            f"%v{next(names)}",
            rng.choice(visible),
            rng.choice(visible),
            f"%p{rng.randint(0, 1)}",
        )
        kind = rng.choice(
            ["alloc", "alloc", "call", "select", "view", *(["if", "for"] * 2 if depth < 2 else [])]
        )
        if kind == "alloc":
            lines.append(
                f"{new} = memref.alloc() : {T}\nlinalg.sub ins({x}, %a : {T}, {T}) outs({new} : {T})"
            )
        elif kind == "call":
            lines.append(f"{new} = func.call @doubled({x}) : ({T}) -> {T}")
        elif kind == "select":
            lines.append(f"{new} = arith.select {flag}, {x}, {y} : {T}")
        elif kind == "view":
            lines.append(
                f"{new} = memref.reinterpret_cast {x} to offset: [0], sizes: [2], strides: [1] : {T} to {T}"
            )
        elif kind == "if":
            lines.append(f"{new} = scf.if {flag} -> {T} {region('scf.yield')} else {region('scf.yield')}")
        else:
            head = f"scf.for {new}i = %c0 to %n step %c1 iter_args({new}c = {x}) -> {T}"
            lines.append(f"{new} = {head} {region('scf.yield', f'{new}c')}")
        lines.append(f"linalg.add ins({new}, %sum : {T}, {T}) outs(%sum : {T})")
        visible.append(new)
    return "\n".join(lines), rng.choice(visible[-3:])


@pytest.mark.parametrize("seed", SEEDS)
def test_only_the_result_is_left(seed):
    rng = random.Random(seed)
    lines, last = block(rng, ["%a"], iter(range(10**6)), 0)
    text = f"""func.func @f(%a: {T}, %sum: {T}, %p0: i1, %p1: i1, %n: index) -> {T} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      {lines}
      return {last} : {T}
    }}
    {CALLEE}"""
    original, changed = read_module(text), after(text, FREEING[seed % len(FREEING)])
    for p0, p1, n in [(False, True, 0), (True, False, 1), (True, True, 3), (False, False, 2)]:
        arguments = [np.array([3, -7], np.int32), np.ones(2, np.int32), p0, p1, n]
        results, live, _ = outcome_and_leftovers(changed, arguments)
        assert_same_results(results, outcome_and_leftovers(original, arguments)[0])
        assert live == 1


@pytest.mark.parametrize("layout", ["strided<[1, 3]>", "strided<[1, ?]>", "strided<[?, 3]>"])
def test_a_borrowed_result_that_no_copy_can_stand_for(layout):
    view, type = "memref<3x2xi32, strided<[1, 3]>>", f"memref<3x2xi32, {layout}>"
    text = f"""func.func @f(%a: memref<2x3xi32>) -> {type} {{
      %t = memref.transpose %a (i, j) -> (j, i) : memref<2x3xi32> to {view}
      %v = memref.cast %t : {view} to {type}
      return %v : {type}
    }}"""
    with pytest.raises(tilery.Error, match="must give its caller a copy"):
        after(text, "buffer-deallocation-pipeline")
    cloned = text.replace("return %v", f"%c = bufferization.clone %v : {type} to {type}\nreturn %c")
    a = np.arange(6, dtype=np.int32).reshape(2, 3)
    assert tilery.interpret(cloned).f(a).tolist() == a.T.tolist()
