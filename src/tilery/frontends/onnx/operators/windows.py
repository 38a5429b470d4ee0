"""Convolutions and pooling. `Window` has the attributes that they share."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from tilery.frontends import tensors as t
from tilery.frontends.onnx.broadcasting import along, as_scalar, with_shape
from tilery.frontends.onnx.operands import require, sizes
from tilery.frontends.onnx.operators.normalization import per_channel
from tilery.frontends.onnx.precision import widened
from tilery.frontends.onnx.table import chosen, lowers
from tilery.frontends.tensors import Tensor
from tilery.ir import Error

Widths = list[tuple[t.Size, t.Size]]

WINDOW_ATTRIBUTES = ("auto_pad", "ceil_mode", "dilations", "kernel_shape", "pads", "strides")


@dataclass
class Window:
    sizes: Sequence[t.Size]
    strides: Sequence[int]
    dilations: Sequence[int]
    pads: Widths
    auto_pad: str
    ceil_mode: bool

    @staticmethod
    def of(attributes: dict[str, Any], sizes: Sequence[t.Size] | None = None) -> Window:
        """`sizes` are those of a convolution's weights."""
        sizes = attributes["kernel_shape"] if sizes is None else sizes
        rank = len(sizes)
        strides, dilations = (attributes.get(name) or [1] * rank for name in ("strides", "dilations"))
        pads = attributes.get("pads") or [0] * 2 * rank
        if not len(strides) == len(dilations) == rank == len(pads) / 2:
            raise Error(f"its strides, dilations and pads must be for {rank} dimensions")
        if any(isinstance(each, int) and each < 1 for each in (*sizes, *strides, *dilations)):
            raise Error("its window's sizes, strides and dilations must be positive")
        auto_pad = attributes.get("auto_pad") or "NOTSET"
        chosen("auto_pad", auto_pad, dict.fromkeys(["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]))
        widths = list(zip(pads[:rank], pads[rank:]))
        return Window(sizes, strides, dilations, widths, auto_pad, bool(attributes.get("ceil_mode")))

    @property
    def reaches(self) -> list[t.Size]:
        return [(size - 1) * gap + 1 for size, gap in zip(self.sizes, self.dilations)]

    def halves(self, total: t.Size) -> tuple[t.Size, t.Size]:
        small = total // 2
        return (small, total - small) if self.auto_pad == "SAME_UPPER" else (total - small, small)

    def padding(self, space: Sequence[t.Size]) -> Widths:
        if not self.auto_pad.startswith("SAME"):
            return self.pads
        axes = zip(space, self.strides, self.reaches, strict=True)
        return [self.halves(t.max_size((t.ceildiv(n, s) - 1) * s + reach - n, 0)) for n, s, reach in axes]

    def overhangs(self, space: Sequence[t.Size]) -> list[t.Size]:
        """How far the last window reaches beyond the padding. None may start after the image."""
        if not self.ceil_mode:
            return [0] * len(space)
        found = []
        for n, (low, high), stride, reach in zip(space, self.padding(space), self.strides, self.reaches):
            last = t.min_size(t.ceildiv(low + n + high - reach, stride), (low + n - 1) // stride)
            found.append(t.max_size(last * stride + reach - (low + n + high), 0))
        return found

    def over(self, x: Tensor, filler: t.Operand) -> Tensor:
        """(*others, *places, *sizes)."""
        space = x.shape[x.rank - len(self.sizes) :]
        widths = [(low, high + more) for (low, high), more in zip(self.padding(space), self.overhangs(space))]
        padded = t.pad(x, [(0, 0)] * (x.rank - len(space)) + widths, filler)
        return t.sliding_windows(padded, self.sizes, self.strides, self.dilations)

    @property
    def axes(self) -> list[int]:
        """Those of `over` that lie within a window."""
        return list(range(-len(self.sizes), 0))


def convolved(
    x: Tensor, weights: Tensor, group: int, attributes: dict[str, Any], dtype: t.DType, filler: t.Operand = 0
) -> Tensor:
    message = "the image's channels don't suit the weights and the groups"
    x = with_shape(x, [x.shape[0], weights.shape[1] * group, *x.shape[2:]], message)
    window = Window.of(attributes, weights.shape[2:])
    padded = t.pad(x, [(0, 0), (0, 0), *window.padding(x.shape[2:])], filler)
    return t.convolve(
        padded, weights, window.strides, [(0, 0)] * len(window.sizes), window.dilations, group, dtype
    )


def _with_bias(result: Tensor, bias: Tensor | None) -> Tensor:
    return result if bias is None else result + per_channel(bias, result).cast(result.dtype)


@lowers("Conv", attributes=WINDOW_ATTRIBUTES)
def conv(x: Tensor, weights: Tensor, bias: Tensor | None = None, *, group: int, **window: Any) -> Tensor:
    return _with_bias(convolved(x, weights, group, window, t.accumulation_dtype(x.dtype)), bias).cast(x.dtype)


@lowers("ConvTranspose", attributes=WINDOW_ATTRIBUTES)
def conv_transpose(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    *,
    group: int,
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    **attributes: Any,
) -> Tensor:
    x = with_shape(
        x, [x.shape[0], weights.shape[0], *x.shape[2:]], "the image's channels don't suit the weights"
    )
    window, space = Window.of(attributes, weights.shape[2:]), x.shape[2:]
    extras, cuts = output_padding or [0] * len(space), window.pads
    if output_shape or window.auto_pad.startswith("SAME"):
        stretched = [n * stride for n, stride in zip(space, window.strides)]
        wanted: Sequence[t.Size] = output_shape[-len(space) :] if output_shape else stretched
        axes = zip(space, window.strides, window.reaches, extras, wanted, strict=True)
        totals = [(n - 1) * stride + reach + extra - length for n, stride, reach, extra, length in axes]
        cuts = [window.halves(t.max_size(total, 0)) for total in totals]
        if output_shape:
            cuts = [(low, total - low) for (low, _), total in zip(cuts, totals)]
    cuts = [(low, high - extra) for (low, high), extra in zip(cuts, extras, strict=True)]
    wide = t.accumulation_dtype(x.dtype)
    result = t.convolve_transposed(x, weights, window.strides, cuts, window.dilations, group, wide)
    return _with_bias(result, bias).cast(x.dtype)


def _strides_of(shape: Sequence[t.Size]) -> list[t.Size]:
    return [t.volume(shape[axis + 1 :]) for axis in range(len(shape))]


@lowers("MaxPool", attributes=WINDOW_ATTRIBUTES)
def max_pool(x: Tensor, *, outputs: int, storage_order: int = 0, **attributes: Any) -> list[Tensor]:
    window = Window.of(attributes)
    windows = window.over(x, t.lowest(x.dtype))
    if outputs == 1:
        return [t.reduce_max(windows, window.axes)]
    strides = _strides_of(x.shape)
    places = reduce(operator.add, (t.iota(x.shape, axis) * stride for axis, stride in enumerate(strides)))
    best, place = t.extreme_with_position(
        windows, window.over(places, t.highest(t.I64)), window.axes, is_max=True
    )
    if storage_order:
        space = zip(x.shape[2:], strides[2:], _strides_of(x.shape[:1:-1])[::-1])
        within = reduce(operator.add, (t.fmod(place / old, n) * new for n, old, new in space))
        place = place / strides[1] * strides[1] + within
    return [best, place]


@lowers("AveragePool", attributes=WINDOW_ATTRIBUTES)
def average_pool(x: Tensor, *, count_include_pad: int = 0, **attributes: Any) -> Tensor:
    window, space = Window.of(attributes), x.shape[2:]
    total = t.reduce_sum(window.over(widened(x), 0), window.axes)
    counts: list[t.Operand] = []
    for axis, (n, (low, high), more) in enumerate(zip(space, window.padding(space), window.overhangs(space))):
        first, end = (0, low + n + high) if count_include_pad else (low, low + n)
        if (first, end) == (0, low + n + high + more):
            counts.append(window.sizes[axis])
            continue
        starts = t.expand_dims(t.arange(total.shape[axis + 2]) * window.strides[axis], 1)
        places = starts + t.arange(window.sizes[axis]) * window.dilations[axis]
        counts.append(
            along(t.reduce_sum(((places >= first) & (places < end)).cast(t.I64), 1), axis + 2, x.rank)
        )
    return (total / t.as_tensor(math.prod(counts), total.dtype)).cast(x.dtype)


def _norm(terms: Tensor, axes: Sequence[int], p: float, keepdims: bool = False) -> Tensor:
    return t.power(t.reduce_sum(t.power(t.absolute(widened(terms)), p), axes, keepdims), 1 / p).cast(
        terms.dtype
    )


@lowers("LpPool", attributes=WINDOW_ATTRIBUTES)
def lp_pool(x: Tensor, *, p: float, **attributes: Any) -> Tensor:
    window = Window.of(attributes)
    return _norm(window.over(x, 0), window.axes, p)


@lowers("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return t.mean(x, range(2, x.rank), keepdims=True)


@lowers("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return t.reduce_max(x, range(2, x.rank), keepdims=True)


@lowers("GlobalLpPool")
def global_lp_pool(x: Tensor, p: float) -> Tensor:
    return _norm(x, range(2, x.rank), p, keepdims=True)


@lowers("MaxUnpool", attributes=WINDOW_ATTRIBUTES)
def max_unpool(x: Tensor, places: Tensor, output_shape: Tensor | None = None, **attributes: Any) -> Tensor:
    window = Window.of(attributes)
    axes = zip(x.shape[2:], window.strides, window.sizes, window.pads, strict=True)
    shape = [*x.shape[:2], *((n - 1) * stride + size - sum(pads) for n, stride, size, pads in axes)]
    shape = shape if output_shape is None else sizes(output_shape)
    places = with_shape(places, x.shape, "the values and their positions differ in shape")
    return t.reshape(t.scatter(t.full([t.volume(shape)], 0, x.dtype), [places], x), shape)


@lowers("Col2Im", attributes=WINDOW_ATTRIBUTES)
def columns_to_image(columns: Tensor, image_shape: Tensor, block_shape: Tensor, **attributes: Any) -> Tensor:
    window, space = Window.of(attributes, sizes(block_shape)), sizes(image_shape)
    padded = [low + n + high for n, (low, high) in zip(space, window.pads, strict=True)]
    counts = [(n - reach) // stride + 1 for n, reach, stride in zip(padded, window.reaches, window.strides)]
    require(
        t.equal(as_scalar(t.volume(counts)), columns.shape[2]), "the number of blocks doesn't suit the image"
    )
    lead = [columns.shape[0], columns.shape[1] // t.volume(window.sizes)]
    blocks = t.reshape(columns, [*lead, *window.sizes, *counts])
    at = [t.iota(blocks.shape, axis) for axis in range(blocks.rank)]
    axes = zip(at[2:], at[2 + len(space) :], window.dilations, window.strides)
    places = [tap * gap + block * stride for tap, block, gap, stride in axes]
    image = t.scatter(t.full([*lead, *padded], 0, columns.dtype), [*at[:2], *places], blocks, operator.add)
    return t.extract_slice(image, [0, 0, *(low for low, _ in window.pads)], [*lead, *space])
