"""Winograd's F(2x2, 3x3) in place of a convolution."""

import numpy as np
import pytest
from helpers.images import after, assert_same_answers, built, with_kernels

import tilery
from tilery.analysis.aliasing.views import root_of
from tilery.dialects import linalg, memref, scf
from tilery.transforms.graph.winograd import WINOGRAD


def marked(module):
    module = after(module, "tilery-simplify-graph")
    for op in module.walk(linalg.Generic):
        if op.reduction_dims:
            op.attrs[WINOGRAD] = tilery.ir.UNIT
    return module


def convolution(shape, results, *, frozen=True, dynamic=(), **options):
    return built(
        lambda net: net.convolve(net.argument(*shape, dynamic=dynamic), results, 3, **options), frozen=frozen
    )


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((1, 8, 6, 4), {}),
        ((2, 8, 5, 7), {"frozen": False}),
        ((2, 9, 7, 6), {"dynamic": (0, 2, 3)}),
        ((1, 8, 7, 8), {"padding": (0, 0)}),
    ],
)
def test_sums_of_quarters_are_exact(shape, options):
    module, arguments = convolution(shape, 12, **options)
    changed = after(marked(module), "tilery-use-winograd")
    assert changed.walk(scf.If)
    assert np.array_equal(
        tilery.interpret(changed).main(*arguments), tilery.interpret(module).main(*arguments)
    )


def test_a_stride_keeps_the_direct_form():
    module, _ = convolution((1, 8, 6, 6), 8, stride=2)
    assert not after(marked(module), "tilery-use-winograd").walk(scf.If)


@pytest.fixture(scope="module")
def layer():
    module, (image,) = convolution((1, 32, 23, 24), 32)
    assert after(module, "tilery-auto-schedule").walk(scf.If), "the scheduler must choose the algorithm"
    return tilery.compile(module, threads=2).main, tilery.compile(module, strict=True).main, image


@pytest.mark.parametrize("odd", [np.inf, -np.inf, np.nan])
def test_a_value_that_is_not_finite_gives_what_the_direct_sums_give(layer, odd):
    fast, direct, image = layer
    image = image.copy()
    image[0, 5, 7, 9] = image[0, 5, 7, 11] = image[0, 3, 22, 0] = odd
    np.testing.assert_allclose(fast(image), direct(image), rtol=1e-5)


def test_a_huge_value_reaches_only_the_results_whose_windows_hold_it(layer):
    fast, direct, image = layer
    spiked = image.copy()
    spiked[0, 5, 7, 9] = 1e20
    is_apart = np.ones(image.shape[2:], bool)
    is_apart[6:9, 8:11] = False
    assert np.array_equal(fast(spiked)[..., is_apart], direct(image)[..., is_apart])


def test_strict_mode_never_uses_it():
    module = marked(convolution((1, 8, 6, 4), 8)[0])
    del module.attrs["tilery.accurate_sums"]
    tilery.passes.runner.run_pass(
        module, tilery.passes.runner.parse_pass("tilery-use-winograd"), tilery.passes.context.Context()
    )
    assert not module.walk(scf.If)


@pytest.mark.parametrize(("channels", "side", "stride"), [(192, 14, 1), (448, 9, 2)])
def test_large_weights_are_packed_at_compile_time_and_prefetched(channels, side, stride):
    def convolution(net):
        return net.activate(net.convolve(net.argument(1, channels, side, side), 192, 3, stride))

    module, arguments = built(convolution)
    kernels = with_kernels(module)
    prefetched = [root_of(op.memref).op for op in kernels.walk(memref.Prefetch)]
    assert any(isinstance(op, memref.GetGlobal) and ".packed." in op.symbol for op in prefetched)
    assert_same_answers(
        tilery.compile(module, strict=True).main(*arguments), tilery.compile(kernels).main(*arguments)
    )
