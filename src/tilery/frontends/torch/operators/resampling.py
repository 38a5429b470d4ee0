"""Resizing with antialiasing. PyTorch spells the other kinds as gathers before it traces them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch

from tilery.frontends import tensors as t
from tilery.frontends.torch.operators.arguments import constant_number, floating
from tilery.frontends.torch.table import lowers

aten = torch.ops.aten
Filter = Callable[[t.Tensor], t.Tensor]


def _triangle(distance: t.Tensor) -> t.Tensor:
    return t.maximum(1 - distance, 0)


def _cubic(distance: t.Tensor) -> t.Tensor:
    """Catmull and Rom's spline."""
    near = (1.5 * distance - 2.5) * distance * distance + 1
    far = ((-0.5 * distance + 2.5) * distance - 4) * distance + 2
    return t.where(distance < 1, near, t.where(distance < 2, far, 0))


def _resized(
    weigh: Filter, radius: int, x: t.Tensor, counts: Sequence[t.Size], aligns: bool, *factors: float | None
) -> t.Tensor:
    result = floating(x)
    for axis, count, factor in reversed(list(zip((2, 3), counts, factors))):
        length = x.shape[axis]
        if count == length:
            continue
        if aligns:
            step = t.as_tensor(length - 1, t.F64) / t.max_size(count - 1, 1) * t.min_size(count - 1, 1)
            taps = t.ceildiv(length, t.max_size(count - 1, 1))
        elif constant_number(factor):
            step, taps = t.as_tensor(1 / factor, t.F64), math.ceil(1 / factor)  # type: ignore[operator]
        else:
            step, taps = t.as_tensor(length, t.F64) / count, t.ceildiv(length, count)
        step = step.cast(result.dtype)
        stretch, center = (
            t.maximum(step, 1),
            (t.expand_dims(t.arange(count), 1).cast(step.dtype) + 0.5) * step,
        )
        first = t.maximum((center - radius * stretch + 0.5).cast(t.I64), 0)
        positions = first + t.arange(2 * radius * taps + 1)
        is_inside = positions < t.minimum((center + radius * stretch + 0.5).cast(t.I64), length)
        weights = t.where(
            is_inside, weigh(t.absolute(positions.cast(step.dtype) - center + 0.5) / stretch), 0
        )
        weights = weights / t.reduce_sum(weights, 1, keepdims=True)
        weights, counted = (t.expand_dims(each, *range(axis - 3, 0)) for each in (weights, is_inside))
        taken = t.take(result, t.where(is_inside, positions, 0), axis)
        result = t.reduce_sum(t.where(counted, taken * weights, 0), axis + 1)
    return result


lowers(aten._upsample_bilinear2d_aa.default)(partial(_resized, _triangle, 1))
lowers(aten._upsample_bicubic2d_aa.default)(partial(_resized, _cubic, 2))
