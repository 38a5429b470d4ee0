"""What LLVM is given must grow no faster than the program, and hardly at all where a layer repeats."""

from itertools import pairwise

import numpy as np
import pytest
from helpers.kernels import compile_like, whole_numbers
from helpers.running import assert_preserves, assert_same_results, run

import tilery
from benchmarks.compile_time import KINDS
from tilery.autoschedule import choices
from tilery.bufferize import bufferize, empties
from tilery.dialects.bounds.solver import Solver
from tilery.dialects.tilery import Guard
from tilery.driver import compiler
from tilery.driver.options import Options
from tilery.lowering.guards import insert_guards
from tilery.rewrite import Listener, Rewriter, canonicalize
from tilery.target.processor import AVX2
from tilery.transforms.structured.kernel import build


def llvm_of(kind, size, threads=4):
    module = tilery.parse(KINDS[kind].source(size))
    return compiler.lower(module, Options(AVX2, threads)).native.llvm


def arithmetic_in(llvm):
    return sum(map(llvm.count, ("fadd", "fmul", "fma")))


@pytest.mark.parametrize(
    ("kind", "size"),
    [
        ("dynamic matmuls", 4),
        ("dynamic layers", 4),
        ("adds on memrefs", 4),
        ("matmuls on memrefs", 4),
        ("dynamic elementwise", 72),
    ],
)
def test_more_equal_ops_add_no_arithmetic(kind, size):
    assert arithmetic_in(llvm_of(kind, 2 * size)) == arithmetic_in(llvm_of(kind, size)) > 0


@pytest.mark.parametrize(("module", "name"), [(choices, "plan_kernel"), (build, "build_kernel")])
def test_equal_ops_are_planned_and_built_once(monkeypatch, module, name):
    calls, original = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args, **more: calls.append(1) or original(*args, **more))

    def count(size):
        calls.clear()
        llvm_of("dynamic matmuls", size)
        return len(calls)

    assert count(6) == count(3) > 0


@pytest.mark.parametrize("threads", [1, 4])
def test_shared_versions_of_a_matmul_give_the_product(threads):
    layers = compile_like(KINDS["dynamic layers"].source(3), threads=threads).f
    for sizes in [(3, 5, 4, 7, 2), (2, 2500, 3, 70, 9), (70, 9, 80, 3, 66), (0, 4, 0, 3, 2)]:
        x, *weights = whole_numbers(*pairwise(sizes))
        assert_same_results(layers(x, *weights), np.linalg.multi_dot([x, *weights]))


def test_shared_tiles_give_the_sum():
    arrays = whole_numbers(*[(70, 67)] * 37)
    assert_same_results(compile_like(KINDS["dynamic elementwise"].source(36)).f(*arrays), sum(arrays))


def test_a_shared_kernel_reports_sizes_that_differ_at_its_own_line():
    text = KINDS["dynamic layers"].source(3)
    line = text[: text.index("%x3 = linalg.matmul")].count("\n") + 1
    with pytest.raises(tilery.Error, match=f":{line}:"):
        compile_like(text).f(*whole_numbers((2, 3), (3, 4), (4, 5), (6, 7)))


def test_a_chain_of_affine_ops_is_summed_once():
    assert llvm_of("affine.apply", 128).count("\n") < 5 * llvm_of("affine.apply", 32).count("\n")
    text = KINDS["affine.apply"].source(40)
    compiled = tilery.compile(text).f
    for x in (0, -7, 12345, 2**62):
        assert compiled(x) == run(text, x)


@pytest.mark.parametrize("kind", ["index arithmetic", "scf.for"])
def test_no_function_grows_with_the_chain(kind):
    def longest(size):
        return max(function.count("\n") for function in llvm_of(kind, size).split("\ndefine "))

    size = 4 * KINDS[kind].size
    assert longest(2 * size) < 1.3 * longest(size)


def test_each_link_of_a_chain_of_extremes_takes_a_short_search(monkeypatch):
    steps, original = [], Solver._least
    monkeypatch.setattr(Solver, "_least", lambda *args: steps.append(1) or original(*args))
    assert_preserves(KINDS["affine.min and max"].source(30), canonicalize, args=[5, 1000])
    assert 0 < len(steps) < 30 * 1500


def test_a_chain_of_pads_moves_each_guard_a_few_times():
    class GuardMoves(Listener):
        count = 0

        def inserted(self, op):
            self.count += isinstance(op, Guard)

    def moves(size):
        module, listener = tilery.parse(KINDS["pads"].source(size)), GuardMoves()
        insert_guards(module)
        bufferize(module, Rewriter([listener]))
        return listener.count

    assert 0 < moves(240) < 2.2 * moves(120)


def test_a_chain_of_pads_that_ends_in_copies_keeps_its_elements(monkeypatch):
    monkeypatch.setattr(empties, "_FREE_MOVES", 0)
    monkeypatch.setattr(empties, "_GUARDS_MOVED_PER_EMPTY", 4)
    text = KINDS["pads"].source(12)
    arguments = [np.ones(3, np.float32), 2, *np.arange(12, dtype=np.float32)]
    assert_same_results(compile_like(text).f(*arguments), run(text, *arguments))
