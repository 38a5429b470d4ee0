"""Sorting, and what follows from it. NaN is the largest."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from tilery.frontends import tensors as t
from tilery.frontends.torch.operators.arguments import at_least_1d, common_dtype, promoted
from tilery.frontends.torch.table import Expected, Unsupported, lowers

aten = torch.ops.aten


@lowers(aten.sort.default)
def sort(x: t.Tensor, axis: int, descending: bool) -> Sequence[t.Tensor]:
    return t.sort(at_least_1d(x), axis, descending)


lowers(aten.sort.stable)(lambda x, _, axis, descending: sort(x, axis, descending))


@lowers(aten.topk)
def top_k(x: t.Tensor, count: t.Size, axis: int, largest: bool, _: bool) -> Sequence[t.Tensor]:
    return t.top_k(at_least_1d(x), count if x.rank else 1, axis, largest)


def _picked(out: list[Expected], ordered: Sequence[t.Tensor], at: t.Tensor, axis: int) -> list[t.Tensor]:
    """`at` has a size of 1 along the axis."""
    return [t.reshape(t.gather(each, t.positions_along(at, axis)), out[0].sizes) for each in ordered]


@lowers(aten.kthvalue.default)
def kth_value(out: list[Expected], x: t.Tensor, k: t.Size, axis: int, _: bool) -> list[t.Tensor]:
    return [t.reshape(t.narrow(each, axis, k - 1, 1), out[0].sizes) for each in sort(x, axis, False)]


def _median(skips_nans: bool, out: list[Expected], x: t.Tensor, axis: int, _: Any = None) -> list[t.Tensor]:
    x = at_least_1d(x)
    numbers = t.reduce_sum((~t.isnan(x)).cast(t.I64), axis, keepdims=True)
    middle = t.maximum(numbers - 1, 0) / 2
    at = middle if skips_nans else t.where(numbers < x.shape[axis], numbers, middle)
    return _picked(out, sort(x, axis, False), at, axis)


def _median_of_all(skips_nans: bool, out: Expected, x: t.Tensor) -> t.Tensor:
    if 0 in x.shape:
        return t.as_tensor(torch.nan, t.F64)
    return _median(skips_nans, [out], t.reshape(x, [-1]), 0)[0]


lowers(aten.median.dim)(partial(_median, False))
lowers(aten.nanmedian.dim)(partial(_median, True))
lowers(aten.median.default)(partial(_median_of_all, False))
lowers(aten.nanmedian.default)(partial(_median_of_all, True))


@lowers(aten.mode.default)
def mode(out: list[Expected], x: t.Tensor, axis: int, _: bool) -> list[t.Tensor]:
    """The least of the commonest values, and its last position."""
    values, positions = sort(x, axis, False)
    at = t.iota(values.shape, axis)
    before = t.gather(values, t.positions_along(t.maximum(at - 1, 0), axis))
    run_start = t.scan(t.where(t.equal(values, before), 0, at), axis, t.maximum)
    return _picked(out, [values, positions], t.argmax(at - run_start, axis, keepdims=True)[1], axis)


@lowers(aten.searchsorted)
def search_sorted(
    ordered: t.Tensor, values: t.Operand, _: bool, is_right: bool, side: str | None, order: t.Tensor | None
) -> t.Tensor:
    if side not in (None, "right") and (is_right or side != "left"):
        raise Unsupported(f"has the side {side!r}")
    if order is not None:
        ordered = t.gather(ordered, t.positions_along(order, -1))
    table, wanted = promoted(common_dtype(ordered, values), ordered, values)
    return t.search_sorted(table, wanted, is_right=is_right or side == "right")


@lowers(aten.bucketize)
def bucketize(values: t.Operand, boundaries: t.Tensor, _: bool, is_right: bool) -> t.Tensor:
    if boundaries.rank != 1:
        raise Unsupported("has boundaries that are not a vector")
    return search_sorted(boundaries, values, False, is_right, None, None)
