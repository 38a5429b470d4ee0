"""Reads at positions that tensors hold. Only some ops count negative positions from the end."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from tilery.frontends import tensors as t
from tilery.frontends.torch.operators.arguments import at_least_1d, widened
from tilery.frontends.torch.table import Expected, Unsupported, lowers

aten = torch.ops.aten

_MEAN_OF_BAG, _MAXIMUM_OF_BAG = 1, 2


def integers(positions: t.Tensor) -> t.Tensor:
    if positions.dtype not in (t.I32, t.I64):
        raise Unsupported(f"has indices of {positions.dtype}")
    return positions


def wrapped(x: t.Tensor, positions: Sequence[t.Tensor | None]) -> list[t.Tensor | None]:
    return [None if at is None else t.wrap_negative(integers(at), n) for at, n in zip(positions, x.shape)]


@lowers(aten.index.Tensor, aten._unsafe_index.Tensor)
def index(x: t.Tensor, positions: Sequence[t.Tensor | None]) -> t.Tensor:
    return t.index(x, wrapped(x, positions))


@lowers(aten.index_select.default)
def index_select(x: t.Tensor, axis: int, positions: t.Tensor) -> t.Tensor:
    return t.take(at_least_1d(x), at_least_1d(integers(positions)), axis)


@lowers(aten.embedding)
def embedding(table: t.Tensor, positions: t.Tensor, *_: Any) -> t.Tensor:
    return t.take(table, integers(positions), 0)


@lowers(aten.gather.default)
def gather(x: t.Tensor, axis: int, positions: t.Tensor, _: bool) -> t.Tensor:
    return t.gather(at_least_1d(x), t.positions_along(at_least_1d(integers(positions)), axis))


@lowers(aten.take)
def take(x: t.Tensor, positions: t.Tensor) -> t.Tensor:
    return index(t.reshape(x, [-1]), [positions])


@lowers(aten.masked_scatter)
def masked_scatter(out: Expected, x: t.Tensor, mask: t.Tensor, source: t.Tensor) -> t.Tensor:
    if mask.dtype != t.BOOL or source.dtype != x.dtype:
        raise Unsupported("has a mask or a source of another dtype")
    chosen = t.broadcast_to(mask, out.sizes)
    taken = t.reshape(t.cumsum(t.reshape(chosen, [-1]).cast(t.I64), 0), out.sizes)
    after_a_spare = t.pad(t.reshape(source, [t.volume(source.shape)]), [(1, 0)])
    return t.where(chosen, t.gather(after_a_spare, [taken]), x)


@lowers(aten.nonzero_static)
def nonzero_static(x: t.Tensor, count: t.Size, filler: int) -> t.Tensor:
    return t.true_positions(x.cast(t.BOOL), count, filler)


@lowers(aten.repeat_interleave.Tensor)
def repeated_positions(counts: t.Tensor, total: t.Size | None) -> t.Tensor:
    if total is None:
        raise Unsupported("has no output_size")
    wide = counts.cast(t.I64)
    t.require(t.equal(t.reduce_sum(wide), total) & t.reduce_all(wide >= 0), "the repeats don't fit the size")
    return t.search_sorted(t.cumsum(wide, 0), t.arange(total), is_right=True)


@lowers(aten._embedding_bag_forward_only)
def embedding_bag(
    out: list[Expected], table: t.Tensor, positions: t.Tensor, offsets: t.Tensor, _: bool, mode: int,
    __: bool, weights: t.Tensor | None, ___: bool, padding: int,
) -> list[t.Tensor]:  # fmt: skip
    """The results after the first are what the backward op would need, but this op has none."""
    (bags, width), starts = out[0].sizes, offsets.cast(t.I64)
    t.require(t.equal(t.select(starts, 0, 0), 0), "the first offset must be 0")
    t.require(starts <= positions.shape[0], "an offset lies beyond the indices")
    bag = t.search_sorted(starts, t.arange(positions.shape[0]), is_right=True) - 1
    counts = t.not_equal(positions, padding) & (bag < bags)
    rows = widened(t.take(table, integers(positions), 0))
    rows = rows if weights is None else rows * t.expand_dims(widened(weights), 1)
    sizes = t.scatter(t.full([bags], 0, t.I64), [bag], t.as_tensor(1, t.I64), t.Tensor.__add__, counts)
    size = t.expand_dims(sizes, 1).cast(rows.dtype)
    if mode == _MAXIMUM_OF_BAG:
        start = t.full([bags, width], t.lowest(rows.dtype), rows.dtype)
        result = t.where(size > 0, t.scatter(start, [bag], rows, t.maximum, counts), 0)
    else:
        result = t.scatter(t.full([bags, width], 0, rows.dtype), [bag], rows, t.Tensor.__add__, counts)
        result = result / t.maximum(size, 1) if mode == _MEAN_OF_BAG else result
    return [result, *(t.full(each.sizes, 0, each.dtype) for each in out[1:])]
