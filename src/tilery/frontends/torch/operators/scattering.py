"""Writes at positions that tensors hold, in order: where positions repeat, the last write stays."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilery.frontends import tensors as t
from tilery.frontends.torch.operators.arguments import at_least_1d, coefficient, filler, floating, widened
from tilery.frontends.torch.operators.indexing import integers, wrapped
from tilery.frontends.torch.operators.reductions import norm
from tilery.frontends.torch.table import Expected, Unsupported, lowers

aten = torch.ops.aten
Positions = Sequence[t.Tensor | None]

_REDUCTIONS: dict[str, tuple[Callable[[t.Tensor, t.Tensor], t.Tensor], Callable[[t.DType], t.Operand]]] = {
    **dict.fromkeys(("add", "sum", "mean"), (operator.add, lambda _: 0)),
    **dict.fromkeys(("multiply", "prod"), (operator.mul, lambda _: 1)),
    **dict.fromkeys(("amax", "max"), (t.maximum, t.lowest)),
    **dict.fromkeys(("amin", "min"), (t.minimum, t.highest)),
}


def _reduced_into(
    x: t.Tensor, positions: Positions, updates: t.Tensor, reduction: str | None, includes_self: bool = True
) -> t.Tensor:
    if reduction is None:
        return t.scatter(x, positions, updates)
    if reduction not in _REDUCTIONS:
        raise Unsupported(f"has the reduction {reduction!r}")
    combine, identity = _REDUCTIONS[reduction]

    def cleared(whole: t.Tensor, value: t.Operand) -> t.Tensor:
        return whole if includes_self else t.scatter(whole, positions, t.as_tensor(value, whole.dtype))

    result = t.scatter(cleared(x, identity(x.dtype)), positions, updates, combine)
    if reduction != "mean":
        return result
    counts = t.scatter(cleared(t.full(x.shape, 1, x.dtype), 0), positions, t.as_tensor(1, x.dtype), combine)
    counts = t.where(t.equal(counts, 0), 1, counts)
    return widened(result) / widened(counts) if t.is_float(x.dtype) else t.floor_divide(result, counts)


@lowers(aten.index_put.default, aten._unsafe_index_put)
def index_put(x: t.Tensor, positions: Positions, values: t.Tensor, accumulates: bool) -> t.Tensor:
    given = [(axis, each) for axis, each in enumerate(positions) if each is not None]
    if len(given) == 1 and given[0][1].dtype in (t.BOOL, t.U8):
        return _put_where(x, *given[0], values, accumulates)
    t.alike(x, values)
    rank = x.rank - len(given) + max((each.rank for _, each in given), default=0)
    updates = t.squeeze(values, *range(values.rank - rank))
    return _reduced_into(x, wrapped(x, positions), updates, "add" if accumulates else None)


def _put_where(x: t.Tensor, axis: int, mask: t.Tensor, values: t.Tensor, accumulates: bool) -> t.Tensor:
    after = x.rank - axis - mask.rank
    t.alike(x, values)
    if any(isinstance(a + b, int) and a != b for a, b in zip(mask.shape, x.shape[axis:])):
        raise Unsupported("has a mask of another shape than the tensor's")
    if all(size == 1 for size in values.shape[: max(values.rank - after, 0)]):
        new = t.squeeze(values, *range(values.rank - after))
    else:
        # The values have an axis for the chosen elements.
        place, flat = values.rank - after - 1, t.reshape(mask, [-1]).cast(t.BOOL).cast(t.I64)
        count = values.shape[place]
        t.require(t.equal(t.reduce_sum(flat), count) | (count == 1), "the mask and the values don't agree")
        ranks = t.reshape(t.clamp(t.cumsum(flat, 0) - 1, 0, count - 1), mask.shape)
        new = t.take(values, ranks, place)
    chosen = t.expand_dims(mask, *range(-after, 0))
    return t.where(chosen, x + new if accumulates else new, x)


@lowers(aten.scatter, aten.scatter_reduce.two)
def scatter(
    x: t.Tensor, axis: int, positions: t.Tensor, source: t.Operand,
    reduction: str | None = None, includes_self: bool = True,
) -> t.Tensor:  # fmt: skip
    if 0 in positions.shape:
        return x
    positions = at_least_1d(integers(positions))
    if isinstance(source, t.Tensor) and source.rank:
        updates = t.extract_slice(source, [0] * source.rank, positions.shape)
    else:
        updates = filler(source, x.dtype)
    every = t.positions_along(positions, axis)
    return _reduced_into(at_least_1d(x), every, updates, reduction, includes_self)


@lowers(aten.scatter_add.default)
def scatter_add(x: t.Tensor, axis: int, positions: t.Tensor, source: t.Tensor) -> t.Tensor:
    return scatter(x, axis, positions, source, "add")


@lowers(aten.index_copy.default, aten.index_reduce)
def index_reduce(
    x: t.Tensor, axis: int, positions: t.Tensor, source: t.Tensor,
    reduction: str | None = None, includes_self: bool = True,
) -> t.Tensor:  # fmt: skip
    x = at_least_1d(x)
    every = [*[None] * (axis % x.rank), at_least_1d(integers(positions))]
    if source.rank not in (0, x.rank):
        raise Unsupported("has a source of another rank")
    return _reduced_into(x, every, source, reduction, includes_self)


@lowers(aten.index_add.default)
def index_add(x: t.Tensor, axis: int, positions: t.Tensor, source: t.Tensor, alpha: t.Operand) -> t.Tensor:
    scaled = source if alpha == 1 else (widened(source) * coefficient(alpha, x.dtype)).cast(source.dtype)
    return index_reduce(x, axis, positions, scaled, "add")


@lowers(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor)
def index_fill(x: t.Tensor, axis: int, positions: t.Tensor, value: t.Operand) -> t.Tensor:
    at = t.wrap_negative(integers(positions), at_least_1d(x).shape[axis])
    return index_reduce(x, axis, at, filler(value, x.dtype))


@lowers(aten.put)
def put(x: t.Tensor, positions: t.Tensor, source: t.Tensor, accumulates: bool) -> t.Tensor:
    flat, at, values = (t.reshape(each, [t.volume(each.shape)]) for each in (x, positions, source))
    if at.shape != values.shape:
        t.require(
            t.equal(t.as_tensor(at.shape[0], t.I64), values.shape[0]), "expected a value for each index"
        )
    return t.reshape(index_put(flat, [at], values, accumulates), x.shape)


def scattered_in_planes(
    shape: t.Shape, rank: int, positions: t.Tensor, updates: t.Tensor, reduction: str | None
) -> t.Tensor:
    """Zeros, with updates at positions that count the elements of the last `rank` axes."""
    planes = t.volume(shape[:-rank])
    at, values = (t.reshape(each, [planes, t.volume(each.shape[-rank:])]) for each in (positions, updates))
    zeros = t.full([planes, t.volume(shape[-rank:])], 0, updates.dtype)
    return t.reshape(scatter(zeros, 1, at, values, reduction), shape)


@lowers(aten.max_unpool2d, aten.max_unpool3d)
def max_unpool(out: Expected, x: t.Tensor, positions: t.Tensor, sizes: Sequence[Any], *_: Any) -> t.Tensor:
    return scattered_in_planes(out.sizes, len(sizes), positions, x, None)


@lowers(aten.embedding_renorm)
def renormalize_rows(table: t.Tensor, positions: t.Tensor, most: float, order: float) -> t.Tensor:
    at = wrapped(table, [positions])
    rows = widened(t.index(table, at))
    sizes = norm(rows, order, -1, keepdim=True)
    return t.scatter(table, at, t.where(sizes > most, rows * (most / (sizes + 1e-7)), rows).cast(table.dtype))


@lowers(aten.segment_reduce)
def segment_reduce(
    out: Expected, x: t.Tensor, reduction: str, lengths: t.Tensor | None, _: Any, offsets: t.Tensor | None,
    axis: int, is_unchecked: bool, initial: t.Operand | None,
) -> t.Tensor:  # fmt: skip
    axis, count, wide = axis % x.rank, out.sizes[axis], floating(x)
    if offsets is None:
        assert lengths is not None
        offsets = t.pad(t.cumsum(lengths.cast(t.I64), -1), [*[(0, 0)] * axis, (1, 0)])
        if not is_unchecked:
            t.require(lengths >= 0, "a length is negative")
            t.require(t.equal(t.select(offsets, -1, -1), x.shape[axis]), "the lengths don't cover the data")
    bounds, shape = offsets.cast(t.I64), x.shape[: axis + 1]
    segment = t.search_sorted(bounds, t.iota(shape, axis), is_right=True) - 1
    combine, identity = _REDUCTIONS[reduction]
    starts = t.full(out.sizes, identity(x.dtype) if initial is None else initial, wide.dtype)
    result = t.scatter(
        starts, t.positions_along(segment, axis), wide, combine, (segment >= 0) & (segment < count)
    )
    if reduction != "mean":
        return result
    sizes = t.narrow(bounds, -1, 1, count) - t.narrow(bounds, -1, 0, count)
    sizes = t.expand_dims(sizes if initial is None else t.maximum(sizes, 1), *range(axis + 1, x.rank))
    return result / sizes.cast(wide.dtype)


@lowers(aten.histc)
def histogram(x: t.Tensor, bins: int, low: t.Operand, high: t.Operand) -> t.Tensor:
    flat = t.reshape(x, [t.volume(x.shape)])
    first, last = t.as_tensor(low, x.dtype), t.as_tensor(high, x.dtype)
    if 0 not in x.shape:
        is_open = t.equal(first, last)
        first, last = t.where(is_open, t.reduce_min(flat), first), t.where(is_open, t.reduce_max(flat), last)
    margin = t.equal(first, last).cast(x.dtype)
    first, last = first - margin, last + margin
    t.require(t.isfinite(first) & t.isfinite(last) & (first < last), "the range must be finite and rise")
    place = t.minimum(((flat - first) * bins / (last - first)).cast(t.I64), bins - 1)
    is_inside = (flat >= first) & (flat <= last)
    return t.scatter(t.full([bins], 0, x.dtype), [place], t.as_tensor(1, x.dtype), operator.add, is_inside)
