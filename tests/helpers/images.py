"""Small networks of convolutions, poolings and stencils, as the front ends build them."""

import numpy as np

import tilery
from tilery.driver.pipeline import PIPELINE, run_passes
from tilery.frontends import tensors
from tilery.passes.context import Context
from tilery.passes.runner import parse_pass, run_pass
from tilery.target.processor import AVX512
from tilery.transforms.sums.policy import require_accurate_sums


class Network:
    """Its numbers are small multiples of a quarter, so that short sums are exact in any order."""

    def __init__(self, seed=0, *, frozen=True):
        self.function, self.arguments = tensors.Function(), []
        self.numbers, self.frozen = np.random.default_rng(seed), frozen

    def values(self, *shape):
        return (self.numbers.integers(-4, 5, shape) / 4).astype(np.float32)

    def argument(self, *shape, dynamic=()):
        self.arguments.append(self.values(*shape))
        sizes = [None if d in dynamic else size for d, size in enumerate(shape)]
        return self.function.argument(sizes, np.dtype(np.float32))

    def weights(self, *shape):
        return tensors.constant(self.values(*shape)) if self.frozen else self.argument(*shape)

    def convolve(self, x, results, size, stride=1, padding=None, dilation=1, groups=1):
        weights = self.weights(results, x.shape[1] // groups, size, size)
        widths = [(size // 2 * dilation,) * 2 if padding is None else padding] * 2
        return tensors.convolve(x, weights, [stride] * 2, widths, [dilation] * 2, groups)

    def activate(self, x):
        return tensors.clamp(x + self.weights(x.shape[1], 1, 1), -1, 1)

    def pool(self, x, size, stride):
        padded = tensors.pad(x, [(0, 0), (0, 0), *[(size // 2,) * 2] * 2], -np.inf)
        return tensors.reduce_max(tensors.sliding_windows(padded, [size] * 2, [stride] * 2), [4, 5])


def built(build, seed=0, *, frozen=True):
    """The module of `build(network)`, and its arguments."""
    network = Network(seed, frozen=frozen)
    with network.function:
        results = build(network)
    return network.function.module(results if isinstance(results, list) else [results]), network.arguments


def after(module, *passes):
    """A copy that has been through them, as in a default compilation."""
    module = module.clone()
    require_accurate_sums(module)
    for name in passes:
        run_pass(module, parse_pass(name), Context(threads=2))
    return tilery.parse(module)


def with_kernels(module, target=AVX512):
    """A copy that has been through the pipeline, until its kernels are built."""
    module = module.clone()
    run_passes(
        module, PIPELINE[: PIPELINE.index("tilery-build-kernels") + 1], Context(target=target, threads=2)
    )
    return tilery.parse(module)


def assert_same_answers(expected, actual):
    for wanted, got in zip(*(x if isinstance(x, tuple) else (x,) for x in (expected, actual)), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-5, strict=True)


def random_network(rng, sides=(3, 12)):
    def build(net):
        shape = rng.choice([1, 1, 2]), rng.choice([3, 8, 16]), rng.randint(*sides), rng.randint(*sides)
        if rng.random() < 0.25:
            x = tensors.transpose(net.argument(shape[0], *shape[2:], shape[1]), [0, 3, 1, 2])
        else:
            x = net.argument(*shape, dynamic=rng.choice([(), (), (0,), (2, 3), (0, 2, 3)]))
        for _ in range(rng.randint(1, 4)):
            x = _random_layer(rng, net, x)
            x = net.activate(x) if rng.random() < 0.6 else x
        return x

    return built(build, rng.randrange(1000), frozen=rng.random() < 0.7)


def _random_layer(rng, net, x):
    channels, stride, size = x.shape[1], rng.choice([1, 1, 2]), rng.choice([1, 3, 3, 5])
    match rng.randrange(9):
        case 0 | 1:
            return net.convolve(x, rng.choice([2, 8, 12]), size, stride, dilation=rng.choice([1, 1, 2]))
        case 2:
            return net.convolve(x, channels, 3, stride, rng.choice([(1, 1), (0, 2), (4, 3)]), groups=channels)
        case 3:
            return net.convolve(x, rng.choice([4, 16]), 3, stride, groups=1 if channels % 2 else 2)
        case 4:
            return net.pool(x, rng.choice([2, 3]), stride)
        case 5:
            return x + net.convolve(net.activate(net.convolve(x, 8, 1)), channels, 3)
        case 6:
            return tensors.concatenate([net.convolve(x, 8, 3), x], rng.choice([1, 2]) if channels == 8 else 1)
        case 7:
            weights, cut = net.weights(channels, 8, *[rng.choice([2, 3, 4])] * 2), rng.choice([0, 1])
            return tensors.convolve_transposed(x, weights, [2, stride], [(cut, 0)] * 2, [1, 1])
    axis = rng.choice([2, 3])
    wider = tensors.pad(x * 2, [(1, 2) if d == axis else (0, 0) for d in range(4)], 1) + 1
    first, second = (tensors.narrow(wider, axis, at, x.shape[axis]) for at in rng.sample(range(4), 2))
    return first - second
