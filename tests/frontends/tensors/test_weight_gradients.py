"""The gradient of a convolution for its weights."""

import numpy as np
import pytest
from helpers.images import built

import tilery
from tilery.frontends import tensors as t


def expected(images, gradient, size, stride, dilation, groups):
    padded, (rows, columns) = np.pad(images, [(0, 0), (0, 0), (1, 2), (1, 2)]), gradient.shape[2:]
    result = np.zeros((gradient.shape[1], images.shape[1] // groups, size, size), np.float32)
    for i, j in np.ndindex(size, size):
        taps = padded[:, :, i * dilation :: stride, j * dilation :: stride][:, :, :rows, :columns]
        x, g = (each.reshape(len(images), groups, -1, rows, columns) for each in (taps, gradient))
        result[:, :, i, j] = np.einsum("ngchw,ngfhw->gfc", x, g).reshape(result.shape[:2])
    return result


@pytest.mark.parametrize(
    ("batch", "side", "size", "stride", "dilation", "groups", "dynamic"),
    [
        (2, 48, 2, 1, 2, 1, ()),  # parts of rows
        (12, 32, 3, 2, 1, 1, ()),  # parts of several images
        (3, 9, 3, 1, 1, 1, (0, 2, 3)),
        (3, 9, 3, 2, 1, 2, ()),
    ],
)
def test_it_is_the_sum_over_the_images(batch, side, size, stride, dilation, groups, dynamic):
    length = (side + 2 - (size - 1) * dilation) // stride + 1

    def gradient(net):
        images = net.argument(batch, 4, side, side, dynamic=dynamic)
        given = net.argument(batch, 8, length, length, dynamic=dynamic)
        return t.gradient_of_weights(
            images, given, [size] * 2, [stride] * 2, [(1, 2)] * 2, [dilation] * 2, groups
        )

    module, arguments = built(gradient)
    result = tilery.compile(module).main(*arguments)
    assert np.array_equal(result, expected(*arguments, size, stride, dilation, groups))


def test_a_convolution_with_windows_as_large_as_images_is_one():
    def across_the_batch(net):
        images, given = (t.swap_axes(net.argument(3, *shape), 0, 1) for shape in ((4, 16, 16), (8, 9, 9)))
        return t.swap_axes(t.convolve(images, given, [1, 1], [(1, 2)] * 2, [2, 2]), 0, 1)

    module, arguments = built(across_the_batch)
    assert np.array_equal(tilery.compile(module).main(*arguments), expected(*arguments, 3, 2, 1, 1))
