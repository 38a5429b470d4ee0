"""Gathers and scatters. Negative positions count from the end."""

from __future__ import annotations

import operator

from tilery.frontends import tensors as t
from tilery.frontends.onnx.broadcasting import along, with_shape
from tilery.frontends.onnx.contents import element_of
from tilery.frontends.onnx.operands import is_all
from tilery.frontends.onnx.table import chosen, lowers
from tilery.frontends.tensors import Tensor
from tilery.ir import Error

_COMBINERS: dict[str, t.Combine | None] = {
    "none": None,
    "add": operator.add,
    "mean": operator.add,
    "mul": operator.mul,
    "max": t.maximum,
    "min": t.minimum,
}


@lowers("Gather")
def gather(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    n = x.shape[t.normalized_axis(axis, x.rank)]
    if indices.rank or not isinstance(position := element_of(indices), int):
        return t.take(x, t.wrap_negative(indices, n), axis)
    if isinstance(n, int) and not -n <= position < n:
        raise Error(f"position {position} is out of bounds for an axis of size {n}")
    return t.select(x, axis, position)


@lowers("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return t.gather(x, _positions_along(x, indices, axis))


def _positions_along(x: Tensor, indices: Tensor, axis: int) -> list[Tensor]:
    if indices.rank != x.rank:
        raise Error(f"the indices have rank {indices.rank}, but the data has rank {x.rank}")
    return t.positions_along(t.wrap_negative(indices, x.shape[axis]), axis)


def _tuples(x: Tensor, indices: Tensor, first: int) -> list[Tensor]:
    """The positions that the last axis of the indices holds, for the axes from `first` on."""
    count = indices.shape[-1]
    if not isinstance(count, int) or first + count > x.rank:
        raise Error(f"the last size of its indices must be fixed, and at most {x.rank - first}")
    columns = (t.reindex(indices, indices.shape[:-1], lambda *at, i=i: [*at, i]) for i in range(count))
    return [t.wrap_negative(column, n) for column, n in zip(columns, x.shape[first:])]


@lowers("GatherND")
def gather_nd(x: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    batch = [t.iota(indices.shape[:-1], axis) for axis in range(batch_dims)]
    return t.index(x, [*batch, *_tuples(x, indices, batch_dims)])


def _scattered(x: Tensor, positions: list[Tensor], updates: Tensor, reduction: str) -> Tensor:
    result = t.scatter(x, positions, updates, chosen("reduction", reduction, _COMBINERS))
    if reduction != "mean":
        return result
    counts = t.scatter(t.full(x.shape, 1, t.I64), positions, t.as_tensor(1, t.I64), operator.add)
    return (
        result / counts.cast(x.dtype) if t.is_float(x.dtype) else t.floor_divide(result, counts.cast(x.dtype))
    )


@lowers("Scatter", "ScatterElements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, axis: int, reduction: str = "none"
) -> Tensor:
    updates = with_shape(updates, indices.shape, "the updates and the indices differ in shape")
    return _scattered(x, _positions_along(x, indices, axis), updates, reduction)


@lowers("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
    positions = _tuples(x, indices, 0)
    shape = [*indices.shape[:-1], *x.shape[len(positions) :]]
    updates = with_shape(updates, shape, "the shape of the updates doesn't suit the indices")
    if positions:
        return _scattered(x, positions, updates, reduction)
    zeros = t.full(indices.shape[:-1], 0, t.I64)
    return t.squeeze(_scattered(t.expand_dims(x, 0), [zeros], updates, reduction), 0)


@lowers("TensorScatter")
def update_cache(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int, mode: str
) -> Tensor:
    axis = t.normalized_axis(axis, cache.rank)
    shape = t.replaced(cache.shape, axis, update.shape[axis])
    update = with_shape(update, shape, "the update and the cache differ in shape")
    is_circular = chosen("mode", mode, {"linear": False, "circular": True})
    if (starts is None or is_all(starts, 0)) and not is_circular:
        return t.insert_slice(cache, update, [0] * cache.rank)
    *before, steps = (t.iota(shape[: axis + 1], each) for each in range(axis + 1))
    places = steps if starts is None else steps + along(starts, 0, axis + 1)
    return t.scatter(
        cache, [*before, t.remainder(places, cache.shape[axis]) if is_circular else places], update
    )


@lowers("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, batch_axis: int, time_axis: int) -> Tensor:
    time, length = t.iota(x.shape, time_axis), along(lengths.cast(t.I64), batch_axis, x.rank)
    return t.gather(x, t.positions_along(t.where(time < length, length - 1 - time, time), time_axis))
