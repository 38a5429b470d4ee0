"""Sliding windows, and convolutions. Images are (batch, channels, *space)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

from tilery.affine import Expr
from tilery.frontends.tensors.creation import full
from tilery.frontends.tensors.dtypes import DType
from tilery.frontends.tensors.gradients import gradient_of_weights
from tilery.frontends.tensors.indexing import flip
from tilery.frontends.tensors.parts import concatenate, extract_slice, pad
from tilery.frontends.tensors.products import contract
from tilery.frontends.tensors.sizes import Size, ceildiv, max_size, volume
from tilery.frontends.tensors.tensor import Tensor
from tilery.frontends.tensors.views import reindex, reshape, squeeze, stored, swap_axes

Padding = Sequence[tuple[Size, Size]]

_LEAST_PLANE = 49  # taps, of a window that may be a whole image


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

    shape = sliding_windows(padded, window, strides, dilations).shape[2 : images.rank]
    if groups == 1 and _are_few(shape, window):  # a gradient, spelled as a convolution across the batch
        swapped = swap_axes(images, 0, 1), swap_axes(weights, 0, 1)
        return swap_axes(gradient_of_weights(*swapped, shape, dilations, padding, strides, 1, dtype), 0, 1)
    if groups == 1:
        return product(padded, "nc", weights, "fc", "nf")
    if groups == channels == results:
        return product(padded, "nc", reshape(weights, [channels, *window]), "c", "nc")
    grouped = reshape(padded, [batch, groups, inputs, *padded.shape[2:]])
    result = product(
        grouped, "ngc", reshape(weights, [groups, results // groups, inputs, *window]), "gfc", "ngf"
    )
    return reshape(result, [batch, results, *result.shape[3:]])


def _are_few(places: Sequence[Size], window: Sequence[Size]) -> bool:
    count, taps = volume(places), volume(window)
    return (
        isinstance(count, int) and isinstance(taps, int) and taps >= _LEAST_PLANE and 1 < count <= taps // 2
    )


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
    grouped = reshape(weights, [groups, channels // groups, results, *window])
    axes = list(zip(window, strides, dilations, (low for low, _ in padding)))
    lengths = [
        (n - 1) * stride + (size - 1) * gap + 1 - low - high
        for n, (size, stride, gap, low), (_, high) in zip(images.shape[2:], axes, padding)
    ]
    is_known = all(isinstance(n, int) for n in (*window, *(n for pair in padding for n in pair)))
    if is_known and 0 not in (*images.shape, *weights.shape, *lengths):
        phases = [_phases(*axis) for axis in axes]  # type: ignore[arg-type]
        return _convolve_by_phases(images, grouped, phases, lengths, dtype)
    reaches = [(size - 1) * gap for size, gap in zip(window, dilations)]
    widths = [(reach - low, reach - high) for reach, (low, high) in zip(reaches, padding)]
    spread = pad(images, [(0, 0), (0, 0), *widths], between=[0, 0, *(step - 1 for step in strides)])
    swapped = reshape(swap_axes(grouped, 1, 2), [groups * results, channels // groups, *window])
    mirrored = flip(swapped, range(2, weights.rank))
    return convolve(spread, mirrored, [1] * len(window), [(0, 0)] * len(window), dilations, groups, dtype)


class _Phases(NamedTuple):
    """Along one axis: neighbouring results, of every `stride`, that are sums over the same inputs."""

    width: int
    inputs: range  # relative to the input at the same multiple of the stride
    taps: range  # the weight for each input, in the first of these phases; each later phase takes the next


def _phases(size: int, stride: int, dilation: int, low: int) -> list[_Phases]:
    found: list[_Phases] = []
    step = stride // math.gcd(stride, dilation)
    for phase in range(stride):
        last = max((tap for tap in range(size) if (phase + low - tap * dilation) % stride == 0), default=-1)
        taps, first, gap = (
            range(last, -1, -step),
            (phase + low - last * dilation) // stride,
            step * dilation // stride,
        )
        inputs = range(first, first + gap * len(taps), gap)
        if found and found[-1].inputs == inputs and (not taps or found[-1].taps[0] + found[-1].width == last):
            found[-1] = found[-1]._replace(width=found[-1].width + 1)
        else:
            found.append(_Phases(1, inputs, taps))
    return found


def _convolve_by_phases(
    images: Tensor, weights: Tensor, phases: list[list[_Phases]], lengths: list[Size], dtype: DType | None
) -> Tensor:
    """Each phase of the result is a plain convolution with some of the taps, so no zero is multiplied."""
    batch, (groups, channels, results) = images.shape[0], weights.shape[:3]
    strides = [sum(each.width for each in axis) for axis in phases]
    counts = [ceildiv(length, stride) for length, stride in zip(lengths, strides)]
    reached = [[0, *(at for each in axis for at in each.inputs)] for axis in phases]
    widths = [(-min(at), max_size(n + max(at) - m, 0)) for at, n, m in zip(reached, counts, images.shape[2:])]
    padded = pad(images, [(0, 0), (0, 0), *widths])
    group = ["group"] if groups != 1 else []
    padded = reshape(padded, [batch, *(groups for _ in group), channels, *padded.shape[2:]])
    lead, rank = padded.rank - len(phases), len(phases)
    places, taps, parts = ([f"{name}{i}" for i in range(rank)] for name in ("place", "tap", "phase"))

    def convolved(chosen: Sequence[_Phases]) -> Tensor:
        """(batch, group, result, place, phase, place, phase...)."""
        window, sizes = [len(each.taps) for each in chosen], [each.width for each in chosen]
        if 0 in window:
            shape = [*padded.shape[: lead - 1], results, *(n for pair in zip(counts, sizes) for n in pair)]
            return full(shape, 0, dtype or images.dtype)

        def input_at(*at: Expr) -> list[Expr]:
            axes = zip(at[lead:], at[lead + rank :], chosen, widths)
            return [
                *at[:lead],
                *(i + k * own.inputs.step + own.inputs.start + low for i, k, own, (low, _) in axes),
            ]

        def weight_at(*at: Expr) -> list[Expr]:
            axes = zip(at[1:], at[rank + 2 :], chosen)
            return [
                at[0],
                at[rank + 1],
                at[-1],
                *(r + k * own.taps.step + own.taps.start for k, r, own in axes),
            ]

        windows = reindex(padded, [*padded.shape[:lead], *counts, *window], input_at)
        picked = stored(reindex(weights, [groups, *window, channels, *sizes, results], weight_at))
        factors = [
            (windows, ["batch", *group, "channel", *places, *taps]),
            (picked if group else squeeze(picked, 0), [*group, *taps, "channel", *parts, "result"]),
        ]
        return contract(factors, ["batch", *group, "result", *chain(*zip(places, parts))], dtype)

    def joined(chosen: list[_Phases]) -> Tensor:
        if len(chosen) == rank:
            return convolved(chosen)
        return concatenate(
            [joined([*chosen, each]) for each in phases[len(chosen)]], lead + 2 * len(chosen) + 1
        )

    whole = reshape(joined([]), [batch, groups * results, *(n * step for n, step in zip(counts, strides))])
    return extract_slice(whole, [0] * whole.rank, [*whole.shape[:2], *lengths])
