"""Pooling over fixed, adaptive and fractional windows, and its gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import mul
from typing import Any, NamedTuple

import torch

from tilery.frontends import tensors as t
from tilery.frontends.torch.operators.arguments import along_axis, per_axis, widened
from tilery.frontends.torch.operators.scattering import scattered_in_planes
from tilery.frontends.torch.table import Expected, lowers

aten = torch.ops.aten


class _Axis(NamedTuple):
    length: t.Size
    windows: t.Size
    size: int
    stride: int
    padding: int = 0
    dilation: int = 1

    @property
    def overhang(self) -> t.Size:
        """How far the last window reaches beyond the end."""
        return (
            (self.windows - 1) * self.stride
            + (self.size - 1) * self.dilation
            + 1
            - self.padding
            - self.length
        )


def _axes(rank: int, given: t.Shape, pooled: t.Shape, sizes: Any, strides: Any, *others: Any) -> list[_Axis]:
    lists = [per_axis(each, rank) for each in (sizes, strides or sizes, *others)]
    return [_Axis(*each) for each in zip(given[-rank:], pooled[-rank:], *lists)]


def _windows(x: t.Tensor, axes: Sequence[_Axis], filler: t.Operand) -> t.Tensor:
    """(*planes, *places, *taps)."""
    planes = x.shape[: -len(axes)]
    padded = t.pad(
        x, [*[(0, 0)] * len(planes), *((a.padding, t.max_size(a.overhang, 0)) for a in axes)], filler
    )
    sizes = [a.size for a in axes]
    every = t.sliding_windows(padded, sizes, [a.stride for a in axes], [a.dilation for a in axes])
    return t.reindex(every, [*planes, *(a.windows for a in axes), *sizes], lambda *at: at)


def _flat_positions(lengths: t.Shape) -> t.Tensor:
    return reduce(
        lambda outer, i: outer * lengths[i] + t.iota(lengths, i), range(1, len(lengths)), t.iota(lengths, 0)
    )


def _greatest(windows: t.Tensor, positions: t.Tensor, rank: int) -> list[t.Tensor]:
    """With the position of the first that is greatest, or of the last NaN."""
    taps, wide = range(-rank, 0), widened(windows)
    best = t.reduce_max(wide, taps)
    is_best = t.equal(wide, t.expand_dims(best, *taps))
    first = t.reduce_min(t.where(is_best, positions, t.highest(t.I64)), taps)
    if t.is_float(wide.dtype):
        return [best, t.where(t.isnan(best), t.reduce_max(t.where(t.isnan(wide), positions, 0), taps), first)]
    return [best, first]


def _max_pool(rank: int, out: list[Expected], x: t.Tensor, *geometry: Any) -> list[t.Tensor]:
    axes = _axes(rank, x.shape, out[0].sizes, *geometry[:4])
    positions = _windows(_flat_positions(x.shape[-rank:]), axes, t.highest(t.I64))
    return _greatest(_windows(x, axes, t.lowest(x.dtype)), positions, rank)


def _max_pool_backward(rank: int, gradient: t.Tensor, x: t.Tensor, *others: Any) -> t.Tensor:
    return scattered_in_planes(x.shape, rank, others[-1], widened(gradient), "add")


def _divisor(axes: Sequence[_Axis], counts_padding: bool, override: int | None, dtype: t.DType) -> t.Tensor:
    if override is not None:
        return t.as_tensor(override, dtype)
    lengths = []
    for number, a in enumerate(axes):
        margin = a.padding if counts_padding else 0
        if a.padding == margin and t.max_size(a.overhang, margin) == margin:
            lengths.append(t.as_tensor(a.size, dtype))
        else:
            start = t.arange(a.windows) * a.stride - a.padding
            length = t.minimum(start + a.size, a.length + margin) - t.maximum(start, -margin)
            lengths.append(along_axis(length.cast(dtype), number, len(axes)))
    return reduce(mul, lengths)


def _average_pool(rank: int, out: Expected, x: t.Tensor, *arguments: Any) -> t.Tensor:
    *geometry, _, counts_padding, override = arguments
    axes = _axes(rank, x.shape, out.sizes, *geometry)
    total = t.reduce_sum(widened(_windows(x, axes, 0)), range(-rank, 0))
    return total / _divisor(axes, counts_padding, override, total.dtype)


def _average_pool_backward(rank: int, gradient: t.Tensor, x: t.Tensor, *arguments: Any) -> t.Tensor:
    *geometry, _, counts_padding, override = arguments
    axes = _axes(rank, x.shape, gradient.shape, *geometry)
    shares = widened(gradient) / _divisor(axes, counts_padding, override, widened(gradient).dtype)
    for number, a in enumerate(axes, x.rank - rank):
        last = (t.arange(a.length) + a.padding) / a.stride
        covering = t.expand_dims(last, 1) - t.arange(t.ceildiv(a.size, a.stride))
        reaches = covering * a.stride - a.padding + a.size > t.iota(covering.shape, 0)
        shares = _sum_at(shares, number, covering, reaches & (covering >= 0) & (covering < a.windows))
    return shares


def _sum_at(x: t.Tensor, axis: int, positions: t.Tensor, counts: t.Tensor) -> t.Tensor:
    """Along the axis, a sum for each row of positions, of those that count."""
    taken = t.take(x, t.where(counts, positions, 0), axis)
    return t.reduce_sum(t.where(t.expand_dims(counts, *range(axis + 1 - x.rank, 0)), taken, 0), axis + 1)


def _overlapped(length: t.Size, count: t.Size) -> tuple[t.Tensor, t.Tensor]:
    """For each of `count` equal stretches, a row of the positions from its first on, and where they end."""
    number = t.expand_dims(t.arange(count), 1)
    first, end = number * length / count, ((number + 1) * length + (count - 1)) / count
    return first + t.arange(t.min_size(t.ceildiv(length, count) + 1, length)), end


def _as_fixed_windows(rank: int, given: t.Shape, pooled: t.Shape) -> list[int] | None:
    sizes = [t.exact_quotient(length, count) for length, count in zip(given[-rank:], pooled[-rank:])]
    return (
        [size for size in sizes if isinstance(size, int)] if all(isinstance(n, int) for n in sizes) else None
    )


def _adaptive_average(rank: int, out: Expected, x: t.Tensor, _: Any) -> t.Tensor:
    if sizes := _as_fixed_windows(rank, x.shape, out.sizes):
        return _average_pool(rank, out, x, sizes, sizes, 0, False, True, None)
    result = widened(x)
    for axis in range(x.rank - rank, x.rank):
        positions, end = _overlapped(x.shape[axis], out.sizes[axis])
        result = _sum_at(result, axis, positions, positions < end) / _lengths(result, axis, positions, end)
    return result


def _lengths(x: t.Tensor, axis: int, positions: t.Tensor, end: t.Tensor) -> t.Tensor:
    return along_axis((t.squeeze(end, 1) - t.select(positions, 1, 0)).cast(x.dtype), axis, x.rank)


def _adaptive_average_backward(rank: int, gradient: t.Tensor, x: t.Tensor) -> t.Tensor:
    """Windows and inputs cut one range evenly, so the windows over an input are found in the same way."""
    result = widened(gradient)
    for axis in range(x.rank - rank, x.rank):
        length, count = x.shape[axis], gradient.shape[axis]
        shares = result / _lengths(result, axis, *_overlapped(length, count))
        positions, end = _overlapped(count, length)
        result = _sum_at(shares, axis, positions, positions < end)
    return result


def _greatest_at(x: t.Tensor, positions: Sequence[t.Tensor]) -> list[t.Tensor]:
    """Each pooled axis has positions (*planes or nothing, places, taps)."""
    rank = len(positions)
    spread = [
        t.expand_dims(each, *(axis - 2 * rank for axis in range(2 * rank) if axis % rank != number))
        for number, each in enumerate(positions)
    ]
    planes = [along_axis(t.arange(n), axis, x.rank + rank) for axis, n in enumerate(x.shape[:-rank])]
    return _greatest(
        t.gather(x, [*planes, *spread]), t.gather(_flat_positions(x.shape[-rank:]), spread), rank
    )


def _adaptive_max(rank: int, out: list[Expected], x: t.Tensor, _: Any) -> list[t.Tensor]:
    if sizes := _as_fixed_windows(rank, x.shape, out[0].sizes):
        return _max_pool(rank, out, x, sizes, sizes)
    windows = map(_overlapped, x.shape[-rank:], out[0].sizes[-rank:])
    return _greatest_at(x, [t.minimum(positions, end - 1) for positions, end in windows])


def _fractional_max(rank: int, x: t.Tensor, sizes: Any, counts: Any, samples: t.Tensor) -> list[t.Tensor]:
    positions = []
    used = t.reshape(t.narrow(samples, 0, 0, t.volume(x.shape[: -rank - 1])), [*x.shape[:-rank], rank])
    for number, (length, size, count) in enumerate(zip(x.shape[-rank:], per_axis(sizes, rank), counts)):
        sample = t.narrow(used, -1, number if rank == 3 else 1 - number, 1)
        step, at = t.as_tensor(length - size, x.dtype) / t.max_size(count - 1, 1), t.arange(count)
        starts = ((at.cast(x.dtype) + sample) * step).cast(t.I64) - (sample * step).cast(t.I64)
        positions.append(t.expand_dims(t.where(at < count - 1, starts, length - size), -1) + t.arange(size))
    return _greatest_at(x, positions)


_ROWS: dict[str, Callable[..., Any]] = {
    "max_pool{}d_with_indices": _max_pool,
    "max_pool{}d_with_indices_backward": _max_pool_backward,
    "avg_pool{}d": _average_pool,
    "avg_pool{}d_backward": _average_pool_backward,
    "_adaptive_avg_pool{}d": _adaptive_average,
    "_adaptive_avg_pool{}d_backward": _adaptive_average_backward,
    "adaptive_max_pool{}d": _adaptive_max,
    "adaptive_max_pool{}d_backward": _max_pool_backward,
    "fractional_max_pool{}d": _fractional_max,
    "fractional_max_pool{}d_backward": _max_pool_backward,
}
for _name, _row in _ROWS.items():
    for _rank in (2, 3):
        lowers(getattr(aten, _name.format(_rank)))(partial(_row, _rank))
