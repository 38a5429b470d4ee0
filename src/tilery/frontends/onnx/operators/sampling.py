"""Reads images between their pixels, at places that another tensor gives."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import product
from typing import Any

from tilery.frontends import tensors as t
from tilery.frontends.onnx.broadcasting import along, with_shape
from tilery.frontends.onnx.operators.normalization import per_channel
from tilery.frontends.onnx.operators.resizing import cubic_filter
from tilery.frontends.onnx.operators.windows import WINDOW_ATTRIBUTES, Window
from tilery.frontends.onnx.precision import widened
from tilery.frontends.onnx.table import chosen, lowers
from tilery.frontends.tensors import Tensor

Taps = list[tuple[Tensor, Tensor]]
"""Whole coordinates along one axis, still as floats, and their weights."""


def _nearest(at: Tensor) -> Taps:
    return [(t.round_to_even(at), t.as_tensor(1, at.dtype))]


def _linear(at: Tensor) -> Taps:
    below = t.floor(at)
    return [(below, below + 1 - at), (below + 1, at - below)]


def _cubic(at: Tensor) -> Taps:
    return [(t.floor(at) + step, cubic_filter(t.floor(at) + step - at, -0.75)) for step in (-1, 0, 1, 2)]


def _terms(x: Tensor, leading: Sequence[Tensor], taps: Sequence[Taps]) -> list[Tensor]:
    """The weighted pixels around each place. Outside the image they are 0."""
    terms = []
    for corner in product(*taps):
        places, weights = zip(*corner)
        pairs = list(zip(places, x.shape[len(leading) :], strict=True))
        is_inside = reduce(operator.and_, ((at >= 0) & (at < n) for at, n in pairs))
        pixel = t.gather(x, [*leading, *(t.clamp(at.cast(t.I64), 0, n - 1) for at, n in pairs)])
        terms.append(t.where(is_inside, pixel.cast(places[0].dtype), 0) * math.prod(weights))
    return terms


def _sampled(x: Tensor, leading: Sequence[Tensor], taps: Sequence[Taps]) -> Tensor:
    total: Tensor = reduce(operator.add, _terms(x, leading, taps))
    return total


def _mirrored(at: Tensor, n: t.Size, align_corners: int) -> Tensor:
    """At the centers of the outer pixels, or at their outer edges."""
    low, span = (0, t.max_size(n - 1, 1)) if align_corners else (-0.5, n)
    within = t.remainder(at - low, 2 * span)
    return t.clamp(t.minimum(within, 2 * span - within) + low, 0, n - 1)


@lowers("GridSample")
def grid_sample(x: Tensor, grid: Tensor, align_corners: int, mode: str, padding_mode: str) -> Tensor:
    modes = {"nearest": _nearest, "linear": _linear, "bilinear": _linear, "cubic": _cubic, "bicubic": _cubic}
    paddings: dict[str, Callable[[Tensor, t.Size], Tensor]] = {
        "zeros": lambda at, _: at,
        "border": lambda at, n: t.clamp(at, 0, n - 1),
        "reflection": partial(_mirrored, align_corners=align_corners),
    }
    around, inward = chosen("mode", mode, modes), chosen("padding_mode", padding_mode, paddings)
    grid = with_shape(grid, [x.shape[0], *grid.shape[1:-1], x.rank - 2], "the grid doesn't suit the image")
    taps = []
    for axis, n in enumerate(x.shape[2:]):
        unit = t.expand_dims(t.select(grid, -1, -1 - axis), 1).cast(t.F64 if x.dtype == t.F64 else t.F32) + 1
        at = unit / 2 * (n - 1) if align_corners else (unit * n - 1) / 2
        if around is _cubic:
            taps.append([(inward(place, n), weight) for place, weight in around(at)])
        else:
            taps.append(around(inward(at, n)))
    return _sampled(x, [along(t.arange(x.shape[axis]), axis, x.rank) for axis in (0, 1)], taps).cast(x.dtype)


@lowers("DeformConv", attributes=WINDOW_ATTRIBUTES)
def deformable_conv(
    x: Tensor,
    weights: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int,
    offset_group: int,
    **attributes: Any,
) -> Tensor:
    window, (batch, channels), places = (
        Window.of(attributes, weights.shape[2:]),
        x.shape[:2],
        offsets.shape[2:],
    )
    rank, share = len(places), channels // offset_group
    shifts = t.reshape(widened(offsets), [batch, offset_group, 1, *window.sizes, rank, *places])
    shape = [batch, offset_group, share, *window.sizes, *places]
    at = [along(t.arange(n), axis, len(shape)) for axis, n in enumerate(shape)]
    taps = []
    for axis, (gap, stride, (low, _)) in enumerate(zip(window.dilations, window.strides, window.pads)):
        regular = at[3 + axis] * gap + at[3 + rank + axis] * stride - low
        taps.append(_linear(regular.cast(shifts.dtype) + t.select(shifts, 3 + rank, axis)))
    samples = _sampled(x, [at[0], at[1] * share + at[2]], taps)
    if mask is not None:
        samples = samples * t.reshape(widened(mask), t.replaced(shape, 2, 1))
    depth, results = t.volume(weights.shape[1:]), weights.shape[0]
    columns = t.reshape(samples, [batch, group, depth, t.volume(places)])
    result = t.matmul(t.reshape(widened(weights), [group, results // group, depth]), columns)
    result = t.reshape(result, [batch, results, *places])
    return (result if bias is None else result + per_channel(widened(bias), result)).cast(x.dtype)


@lowers("RoiAlign")
def align_regions(
    x: Tensor,
    regions: Tensor,
    images: Tensor,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Tensor:
    """Computes (region, channel, row, column, sample, sample), with as many samples as any region has."""
    modes = {"half_pixel": 0.5, "output_half_pixel": 0}
    shift = chosen("coordinate_transformation_mode", coordinate_transformation_mode, modes)
    corners = [along(t.select(widened(regions), 1, i) * spatial_scale - shift, 0, 6) for i in range(4)]
    taps, counts, are_used = [], [], []
    for axis, bins in enumerate((output_height, output_width)):
        start, n = corners[1 - axis], x.shape[2 + axis]
        length = corners[3 - axis] - start
        width = (length if shift else t.maximum(length, 1)) / bins
        count = (
            t.as_tensor(sampling_ratio, width.dtype) if sampling_ratio > 0 else t.maximum(t.ceil(width), 0)
        )
        most = t.as_size(t.maximum(t.reduce_max(count.cast(t.I64)), 1), may_be_negative=False)
        sample = along(t.arange(sampling_ratio if sampling_ratio > 0 else most), 4 + axis, 6).cast(
            width.dtype
        )
        at = (
            start
            + along(t.arange(bins), 2 + axis, 6).cast(width.dtype) * width
            + (sample + 0.5) * width / count
        )
        taps.append(_linear(t.where((at >= -1) & (at <= n), t.clamp(at, 0, n - 1), -2)))
        counts.append(count)
        are_used.append(sample < count)
    terms = _terms(x, [along(images, 0, 6), along(t.arange(x.shape[1]), 1, 6)], taps)
    is_used, count = are_used[0] & are_used[1], counts[0] * counts[1]
    if chosen("mode", mode, {"avg": False, "max": True}):
        best = t.where(is_used, reduce(t.maximum, terms), t.where(count > 0, -math.inf, count))
        return t.reduce_max(best, [4, 5]).cast(x.dtype)
    return t.reduce_sum(t.where(is_used, reduce(operator.add, terms) / count, 0), [4, 5]).cast(x.dtype)
