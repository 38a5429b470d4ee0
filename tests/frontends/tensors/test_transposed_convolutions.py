"""The builder's transposed convolution, against the sum of each input's scaled copy of the weights."""

import random
from itertools import product

import numpy as np
import pytest
from helpers.images import built

import tilery
from tilery.frontends import tensors


def scattered(images, weights, strides, padding, dilations, groups):
    channels, results, *window = weights.shape
    sides = [
        (n - 1) * s + (k - 1) * d + 1 for n, s, k, d in zip(images.shape[2:], strides, window, dilations)
    ]
    whole = np.zeros((len(images), groups * results, *sides), np.float32)
    for channel, tap in product(range(channels), np.ndindex(*window)):
        first = channel // (channels // groups) * results
        box = [
            slice(t * d, t * d + (n - 1) * s + 1, s)
            for t, d, n, s in zip(tap, dilations, images.shape[2:], strides)
        ]
        scales = weights[channel, :, *tap].reshape(-1, *[1] * len(window))
        whole[:, first : first + results, *box] += images[:, channel, None] * scales
    whole = np.pad(whole, [(0, 0), (0, 0), *((max(-low, 0), max(-high, 0)) for low, high in padding)])
    return whole[
        :, :, *(slice(max(low, 0), n - max(high, 0)) for (low, high), n in zip(padding, whole.shape[2:]))
    ]


@pytest.mark.parametrize("seed", range(30))
def test_it_multiplies_no_inserted_zero(seed):
    rng = random.Random(seed)
    rank, groups = rng.choice([1, 2, 2]), rng.choice([1, 1, 2])
    strides, dilations, window, sides = (
        [rng.choice(choices) for _ in range(rank)]
        for choices in ([1, 2, 2, 3, 4], [1, 1, 2], range(1, 6), [4, 5])
    )
    padding = [(rng.randint(-1, 2), rng.randint(-2, 1)) for _ in range(rank)]

    def build(net):
        x = net.argument(2, 2 * groups, *sides, dynamic=rng.choice([(), (0, 2)]))
        weights = net.argument(2 * groups, rng.choice([1, 8]), *window)
        return tensors.convolve_transposed(x, weights, strides, padding, dilations, groups)

    module, (images, weights) = built(build, seed)
    images.flat[rng.randrange(images.size)] = (
        np.inf
    )  # a zero that was put among the weights would spread NaNs
    with np.errstate(invalid="ignore"):
        expected = scattered(images, weights, strides, padding, dilations, groups)
    run = tilery.compile if seed % 10 == 0 else tilery.interpret
    np.testing.assert_array_equal(run(module).main(images, weights), expected, strict=True)
