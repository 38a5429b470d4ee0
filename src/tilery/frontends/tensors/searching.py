"""Finds positions: in sorted rows, and of true elements."""

from __future__ import annotations

from tilery.frontends.tensors.control import loop_while
from tilery.frontends.tensors.creation import full, iota
from tilery.frontends.tensors.dtypes import I64
from tilery.frontends.tensors.elementwise import minimum, shift_right, where
from tilery.frontends.tensors.indexing import gather, scatter
from tilery.frontends.tensors.reductions import reduce_any
from tilery.frontends.tensors.sequences import cumsum
from tilery.frontends.tensors.sizes import Size, volume
from tilery.frontends.tensors.tensor import Tensor
from tilery.frontends.tensors.views import reshape


def search_sorted(ordered: Tensor, values: Tensor, *, is_right: bool = False) -> Tensor:
    """Where each value would go along the last axis: before its equals, or after them. A NaN goes last.

    `ordered` is one row, or has the values' other axes.
    """
    length, shape = ordered.shape[-1], values.shape
    rows = [iota(shape, axis) for axis in range(ordered.rank - 1)]

    def halve(low: Tensor, high: Tensor) -> list[Tensor]:
        middle = shift_right(low + high, 1)
        found = gather(ordered, [*rows, minimum(middle, length - 1)])
        is_after = ~(found > values if is_right else found >= values) & (low < high)
        return [where(is_after, middle + 1, low), where(is_after, high, middle)]

    bounds = [full(shape, 0, I64), full(shape, length, I64)]
    if not isinstance(length, int):
        return loop_while(bounds, lambda low, high: reduce_any(low < high), halve)[0]
    for _ in range(length.bit_length()):
        bounds = halve(*bounds)
    return bounds[0]


def true_positions(mask: Tensor, count: Size, filler: int) -> Tensor:
    """(count, rank): the subscripts of the first true elements, and then rows of the filler."""
    result = full([count, mask.rank], filler, I64)
    if 0 in (count, mask.rank, *mask.shape):
        return result
    total = volume(mask.shape)
    chosen = reshape(mask, [total])
    places = cumsum(chosen.cast(I64), 0) - 1
    for axis in range(mask.rank):
        subscripts = reshape(iota(mask.shape, axis), [total])
        result = scatter(result, [places, full([], axis, I64)], subscripts, enabled=chosen & (places < count))
    return result
