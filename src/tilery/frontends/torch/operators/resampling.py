"""Resizing with antialiasing, and sampling of volumes. PyTorch spells the other kinds as gathers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import torch

from tilery.frontends import tensors as t
from tilery.frontends.torch.operators.arguments import along_axis, constant_number, floating
from tilery.frontends.torch.table import Unsupported, lowers

aten = torch.ops.aten
_LINEAR, _NEAREST = 0, 1
_ZEROS, _REFLECTION = 0, 2  # what lies beyond the border; the other kind repeats it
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


def _source_position(place: t.Tensor, length: t.Size, outside: int, aligns: bool) -> t.Tensor:
    """From a place between -1 and 1."""
    span, start = t.as_tensor(length - 1 if aligns else length, place.dtype), 0 if aligns else -0.5
    position = (place + 1) / 2 * span
    if outside == _REFLECTION:
        folded = span - t.absolute(span - t.fmod(t.absolute(position), 2 * span))
        position = t.where(span > 0, folded, 0)
    return position + start if outside == _ZEROS else t.clamp(position + start, 0, length - 1)


@lowers(aten.grid_sampler_3d)
def sample_volume(x: t.Tensor, grid: t.Tensor, mode: int, outside: int, aligns: bool) -> t.Tensor:
    if mode not in (_LINEAR, _NEAREST):
        raise Unsupported("interpolates with cubics")
    values, places = map(floating, t.alike(x, grid))
    choices = []
    for axis, length in enumerate(x.shape[2:]):
        position = _source_position(t.expand_dims(t.select(places, -1, 2 - axis), 1), length, outside, aligns)
        below = t.floor(position)
        neighbours: list[tuple[t.Tensor, t.Operand]] = [(t.round_to_even(position), 1)]
        if mode == _LINEAR:
            neighbours = [(below, below + 1 - position), (below + 1, position - below)]
        choices.append([(at.cast(t.I64), (at >= 0) & (at < length), weight) for at, weight in neighbours])
    planes = [along_axis(t.arange(size), axis, x.rank) for axis, size in enumerate(x.shape[:2])]
    total = t.as_tensor(0, values.dtype)
    for corner in product(*choices):
        term = t.gather(values, [*planes, *(t.where(is_inside, at, 0) for at, is_inside, _ in corner)])
        for _, is_inside, weight in corner:
            term = t.where(is_inside, term * weight, 0)
        total = total + term
    return total
