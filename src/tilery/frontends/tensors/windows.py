"""Sliding windows, and convolutions. Images are (batch, channels, *space)."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.frontends.tensors.dtypes import DType
from tilery.frontends.tensors.indexing import flip
from tilery.frontends.tensors.parts import pad
from tilery.frontends.tensors.products import contract
from tilery.frontends.tensors.sizes import Size, max_size
from tilery.frontends.tensors.tensor import Tensor
from tilery.frontends.tensors.views import reindex, reshape, swap_axes

Padding = Sequence[tuple[Size, Size]]


def sliding_windows(
    x: Tensor, sizes: Sequence[Size], strides: Sequence[int], dilations: Sequence[int] | None = None
) -> Tensor:
    """The windows that fit in the last axes, as a view (*others, *places, *sizes). Reduce it to pool."""
    first = x.rank - len(sizes)
    gaps = dilations or [1] * len(sizes)
    reaches = [(size - 1) * gap + 1 for size, gap in zip(sizes, gaps)]
    places = [
        max_size((n - reach) // step + 1, 0) for n, reach, step in zip(x.shape[first:], reaches, strides)
    ]
    return reindex(
        x,
        [*x.shape[:first], *places, *sizes],
        lambda *at: [
            *at[:first],
            *(i * step + k * gap for i, k, step, gap in zip(at[first:], at[x.rank :], strides, gaps)),
        ],
    )


def convolve(
    images: Tensor,
    weights: Tensor,
    strides: Sequence[int],
    padding: Padding,
    dilations: Sequence[int],
    groups: int = 1,
    dtype: DType | None = None,
) -> Tensor:
    """`weights` are (results, channels / groups, *window). `dtype` is as in `contract`."""
    batch, channels = images.shape[:2]
    results, inputs, *window = weights.shape
    places, taps = ([f"{name}{i}" for i in range(len(window))] for name in ("place", "tap"))
    padded = pad(images, [(0, 0), (0, 0), *padding])

    def product(x: Tensor, own: str, w: Tensor, theirs: str, output: str) -> Tensor:
        windows = sliding_windows(x, window, strides, dilations)
        return contract([(windows, [*own, *places, *taps]), (w, [*theirs, *taps])], [*output, *places], dtype)

    if groups == 1:
        return product(padded, "nc", weights, "fc", "nf")
    if groups == channels == results:
        return product(padded, "nc", reshape(weights, [channels, *window]), "c", "nc")
    grouped = reshape(padded, [batch, groups, inputs, *padded.shape[2:]])
    result = product(
        grouped, "ngc", reshape(weights, [groups, results // groups, inputs, *window]), "gfc", "ngf"
    )
    return reshape(result, [batch, results, *result.shape[3:]])


def convolve_transposed(
    images: Tensor,
    weights: Tensor,
    strides: Sequence[int],
    padding: Padding,
    dilations: Sequence[int],
    groups: int = 1,
    dtype: DType | None = None,
) -> Tensor:
    """The gradient of `convolve` for its images. `weights` are (channels, results / groups, *window).

    `padding` is cut from the whole result, and a negative one adds zeros to it.
    """
    channels, results, *window = weights.shape
    reaches = [(size - 1) * gap for size, gap in zip(window, dilations)]
    widths = [(reach - low, reach - high) for reach, (low, high) in zip(reaches, padding)]
    spread = pad(images, [(0, 0), (0, 0), *widths], between=[0, 0, *(step - 1 for step in strides)])
    swapped = swap_axes(reshape(weights, [groups, channels // groups, results, *window]), 1, 2)
    mirrored = flip(reshape(swapped, [groups * results, channels // groups, *window]), range(2, weights.rank))
    return convolve(spread, mirrored, [1] * len(window), [(0, 0)] * len(window), dilations, groups, dtype)
