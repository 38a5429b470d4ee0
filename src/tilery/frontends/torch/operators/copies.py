"""Ops that rearrange, join, pad or overwrite elements at positions that sizes alone give."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import torch

from tilery.frontends import tensors as t
from tilery.frontends.torch.operators.arguments import filler, from_the_end_if_negative
from tilery.frontends.torch.operators.views import slice_start
from tilery.frontends.torch.table import Expected, lowers

aten = torch.ops.aten


@lowers(aten.copy.default)
def copy(x: t.Tensor, source: t.Tensor) -> t.Tensor:
    return t.broadcast_to(source.cast(x.dtype), x.shape)


@lowers(aten.cat.default)
def concatenate(out: Expected, parts: Sequence[t.Tensor], axis: int) -> t.Tensor:
    return t.concatenate([each.cast(out.dtype) for each in parts if each.shape != (0,)], axis)


@lowers(aten.stack)
def stack(out: Expected, parts: Sequence[t.Tensor], axis: int) -> t.Tensor:
    return t.stack([each.cast(out.dtype) for each in parts], axis)


@lowers(aten.flip)
def flip(x: t.Tensor, axes: Sequence[int]) -> t.Tensor:
    return t.flip(x, axes) if x.rank else x


@lowers(aten.roll)
def roll(x: t.Tensor, shifts: Sequence[t.Size], axes: Sequence[int]) -> t.Tensor:
    if not axes or x.rank == 0:
        return t.reshape(roll(t.reshape(x, [-1]), shifts, [0]), x.shape)
    for shift, axis in zip(shifts, axes, strict=True):
        size = x.shape[axis]
        moved = shift % t.max_size(size, 1)
        x = t.concatenate([t.narrow(x, axis, size - moved, moved), t.narrow(x, axis, 0, size - moved)], axis)
    return x


@lowers(aten.repeat)
def repeat(out: Expected, x: t.Tensor, counts: Sequence[t.Size]) -> t.Tensor:
    x = t.expand_dims(x, *range(len(counts) - x.rank))
    return t.reshape(t.reindex(x, [*chain(*zip(counts, x.shape))], lambda *at: at[1::2]), out.sizes)


@lowers(aten.tril)
def lower_triangle(x: t.Tensor, diagonal: t.Size) -> t.Tensor:
    return t.where(t.iota(x.shape, -1) - t.iota(x.shape, -2) <= diagonal, x, 0)


@lowers(aten.triu)
def upper_triangle(x: t.Tensor, diagonal: t.Size) -> t.Tensor:
    return t.where(t.iota(x.shape, -1) - t.iota(x.shape, -2) >= diagonal, x, 0)


@lowers(aten.slice_scatter)
def slice_scatter(
    x: t.Tensor, part: t.Tensor, axis: int, start: t.Size | None, _: Any, step: t.Size
) -> t.Tensor:
    offsets = t.replaced([0] * x.rank, axis, slice_start(x.shape[axis], start))
    return t.insert_slice(x, part.cast(x.dtype), offsets, t.replaced([1] * x.rank, axis, step))


@lowers(aten.select_scatter)
def select_scatter(x: t.Tensor, part: t.Tensor, axis: int, position: t.Size) -> t.Tensor:
    offsets = t.replaced([0] * x.rank, axis, from_the_end_if_negative(position, x.shape[axis]))
    return t.insert_slice(x, t.expand_dims(part.cast(x.dtype), axis), offsets)


@lowers(aten.slice_backward)
def slice_backward(out: Expected, gradient: t.Tensor, _: Any, *where: Any) -> t.Tensor:
    return slice_scatter(t.full(out.sizes, 0, out.dtype), gradient, *where)


@lowers(aten.select_backward)
def select_backward(out: Expected, gradient: t.Tensor, _: Any, *where: Any) -> t.Tensor:
    return select_scatter(t.full(out.sizes, 0, out.dtype), gradient, *where)


@lowers(aten.diagonal_scatter)
def diagonal_scatter(x: t.Tensor, part: t.Tensor, offset: int, first: int, second: int) -> t.Tensor:
    others = [t.iota(part.shape, axis) for axis in range(part.rank)]
    along, shifts = others.pop(), {first % x.rank: max(-offset, 0), second % x.rank: max(offset, 0)}
    positions = [along + shifts[axis] if axis in shifts else others.pop(0) for axis in range(x.rank)]
    return t.scatter(x, positions, part.cast(x.dtype))


def _widths(x: t.Tensor, padding: Sequence[t.Size]) -> list[tuple[t.Size, t.Size]]:
    """PyTorch lists them from the last axis on."""
    given = list(zip(padding[::2], padding[1::2]))[::-1]
    return [*[(0, 0)] * (x.rank - len(given)), *given]


@lowers(aten.constant_pad_nd)
def pad_with_constant(out: Expected, x: t.Tensor, padding: Sequence[t.Size], value: t.Operand) -> t.Tensor:
    widths = _widths(x, padding)
    padded = t.pad(x, [(t.max_size(a, 0), t.max_size(b, 0)) for a, b in widths], filler(value, x.dtype))
    return t.extract_slice(padded, [t.max_size(-low, 0) for low, _ in widths], out.sizes)


def _padding_row(source: Callable[[t.Tensor, t.Size], t.Tensor]) -> Callable[..., t.Tensor]:
    """`source` takes positions that may lie outside, and the last one that lies inside."""

    def row(out: Expected, x: t.Tensor, padding: Sequence[t.Size]) -> t.Tensor:
        positions = [t.iota(out.sizes, axis) for axis in range(x.rank)]
        for axis, (low, high) in enumerate(_widths(x, padding)):
            if (low, high) != (0, 0):
                inside = source(t.arange(out.sizes[axis]) - low, x.shape[axis] - 1)
                positions[axis] = t.expand_dims(inside, *range(1, x.rank - axis))
        return t.gather(x, positions)

    return row


lowers(aten.reflection_pad1d, aten.reflection_pad2d, aten.reflection_pad3d)(
    _padding_row(lambda at, last: last - t.absolute(last - t.absolute(at)))
)
lowers(aten.replication_pad1d, aten.replication_pad2d, aten.replication_pad3d)(
    _padding_row(lambda at, last: t.clamp(at, 0, last))
)
