"""Stencils that read through their padding, merged stages, and results that take turns in memory."""

import random

import numpy as np
import pytest
from helpers.images import after, assert_same_answers, built, with_kernels

import tilery
from tilery.dialects import linalg, memref, vector
from tilery.driver import compiler
from tilery.driver.options import Options
from tilery.frontends import tensors as t
from tilery.target.processor import AVX2, AVX512


def random_stencil(rng, net, dynamic):
    shape = rng.choice([1, 2]), rng.choice([1, 3]), rng.randint(6, 14), rng.choice([19, 32, 37, 70, 150])
    x, size, stride = (
        net.argument(*shape, dynamic=dynamic),
        rng.choice([2, 3, 3, 5]),
        rng.choice([1, 1, 2, 3]),
    )
    match rng.randrange(3):
        case 0:
            return net.pool(x, size, stride)
        case 1:
            padding = rng.randint(0, 4), rng.randint(1, 4)
            return net.activate(net.convolve(x, shape[1], size, stride, padding, groups=shape[1]))
    padded = t.pad(x, [(0, 0), (0, 0), (1, 2), (3, 1)], 0.5)
    parts = [t.extract_slice(padded, [0, 0, rng.randint(0, 3), rng.randint(0, 4)], x.shape) for _ in range(3)]
    return parts[0] - parts[1] * parts[2]


@pytest.mark.parametrize("seed", range(12))
def test_a_random_stencil_keeps_its_answer(seed):
    rng, dynamic = random.Random(seed), [(), (), (0, 2, 3)][seed % 3]
    module, arguments = built(lambda net: random_stencil(rng, net, dynamic), seed, frozen=seed % 2 == 0)
    expected = tilery.interpret(module).main(*arguments)
    # The interpreter also finds any lane that is read outside its memref.
    run = tilery.interpret if seed % 4 == 1 else tilery.compile
    assert_same_answers(expected, run(with_kernels(module, [AVX512, AVX2][seed % 2])).main(*arguments))


@pytest.mark.parametrize("target", [AVX2, AVX512])
def test_a_pooling_of_an_argument_makes_no_copy(target):
    module, _ = built(lambda net: net.activate(net.pool(net.argument(1, 64, 112, 112), 3, 2)))
    kernels = with_kernels(module, target)
    assert len(kernels.walk(memref.Alloc)) == 1 and not kernels.walk(memref.Copy)
    assert not kernels.walk(linalg.StructuredOp)


@pytest.mark.parametrize("size", [7, 9])
def test_the_taps_of_a_large_window_along_rows_are_not_gathered(size):
    module, arguments = built(lambda net: net.convolve(net.argument(1, 2, 11, 56), 2, size, groups=2))
    kernels = with_kernels(module)
    assert not kernels.walk(vector.Gather)
    assert_same_answers(tilery.interpret(module).main(*arguments), tilery.compile(kernels).main(*arguments))


def test_a_stencil_in_a_loop_reads_the_former_state():
    def step(_, state):
        padded = t.pad(state, [(1, 1), (1, 1)])
        return [t.extract_slice(padded, [0, 1], [20, 40]) - t.extract_slice(padded, [2, 0], [20, 40])]

    module, (x,) = built(lambda net: list(t.loop(3, [net.argument(20, 40)], step)))
    expected = x
    for _ in range(3):
        padded = np.pad(expected, 1)
        expected = padded[:-2, 1:-1] - padded[2:, :-2]
    assert np.array_equal(tilery.compile(module).main(x), expected)


@pytest.mark.parametrize(("first", "second", "ops"), [(1, 0, 1), (0, 1, 2)])
def test_stages_merge_if_the_rows_of_a_tile_can_share_the_divisions(first, second, ops):
    def blurred(x, axis):
        a, b, c = (t.narrow(x, axis, start, x.shape[axis] - 2) for start in range(3))
        return (a + b + c) / 3

    module, arguments = built(lambda net: blurred(blurred(net.argument(23, 90), first), second))
    assert len(after(module, "tilery-simplify-graph").walk(linalg.Generic)) == ops
    assert np.array_equal(tilery.compile(module).main(*arguments), tilery.interpret(module).main(*arguments))


@pytest.mark.parametrize(("phases", "length", "dynamic"), [(2, 37, ()), (3, 64, ()), (4, 21, (2,))])
def test_results_take_turns_in_memory(phases, length, dynamic):
    module, (x,) = built(
        lambda net: t.transpose(net.argument(5, phases, length, dynamic=dynamic) * 2, [0, 2, 1])
    )
    assert np.array_equal(tilery.compile(module).main(x), (x * 2).transpose(0, 2, 1))
    assert "store float" not in compiler.lower(module.clone(), Options(AVX2, 1)).native.llvm
