"""Sorting, order statistics and searching. NaNs come last."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tilery.frontends import tensors as t
from tilery.frontends.numpy.array import (
    Traced,
    cast,
    current_tape,
    emit,
    emit_all,
    holds_traced,
    implements,
    promoted,
    refuse,
    stand_in,
    traced,
)
from tilery.frontends.numpy.errors import BadValue, here
from tilery.frontends.numpy.tape import Sizes


def _lines(a: Traced, axis: int | None) -> tuple[Traced, int]:
    x = a.ravel() if axis is None else a
    return x, normalize_axis_index(axis or 0, x.ndim)


def _sorted(x: t.Tensor, axis: int) -> t.Tensor:
    return t.sorted_values(x, x.shape[axis], axis)


@implements(np.sort)
def sort(a: Traced, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Traced:
    x, axis = _lines(a, axis)
    return emit(t.sort if stable or kind in ("stable", "mergesort") else _sorted, [x], axis)


@implements(np.ndarray.sort)
def sort_in_place(a: Traced, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    a.write(sort(a, axis, kind, stable=stable).value)


@implements(np.argsort)
def argsort(a: Traced, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Traced:
    x, axis = _lines(a, axis if a.ndim else None)
    return emit_all(t.sort, [x], axis)[1]


def _check_kth(a: Traced, kth: Any, axis: int | None) -> None:
    x, axis = _lines(a, axis)
    if x.size and not np.all((-x.shape[axis] <= np.asarray(kth)) & (np.asarray(kth) < x.shape[axis])):
        raise BadValue(f"kth(={kth}) out of bounds ({x.shape[axis]})", here())


@implements(np.partition)
def partition(a: Traced, kth: Any, axis: int | None = -1) -> Traced:
    _check_kth(a, kth, axis)
    return sort(a, axis)


@implements(np.argpartition)
def argpartition(a: Traced, kth: Any, axis: int | None = -1) -> Traced:
    _check_kth(a, kth, axis)
    return argsort(a, axis)


def _in_order(a: Traced, axis: Any, keepdims: bool) -> Any:
    """With the axes made one, which comes last."""
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    kept = [1 if i in axes else n for i, n in enumerate(a.shape) if keepdims or i not in axes]
    length = int(np.prod([a.shape[each] for each in axes]))
    return sort(np.moveaxis(a, axes, range(-len(axes), 0)).reshape(*kept, length))


@implements(np.median)
def median(a: Traced, axis: Any = None, *, keepdims: bool = False) -> Any:
    lines = _in_order(a, axis, keepdims)
    length = lines.shape[-1]
    middle = lines[..., max(length - 1, 0) // 2 : length // 2 + 1].mean(-1)
    return np.where(np.isnan(lines[..., -1]), np.nan, middle)[()] if length else middle


@implements(np.quantile)
def quantile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _quantiles(np.quantile, 1, traced(a), q, axis, keepdims)


@implements(np.percentile)
def percentile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _quantiles(np.percentile, 100, traced(a), q, axis, keepdims)


def _quantiles(function: Any, whole: int, a: Traced, q: Any, axis: Any, keepdims: bool) -> Any:
    if holds_traced(q):
        refuse("tilery.jit needs the quantiles that are wanted as Python's numbers")
    dtype = function(stand_in(a, [min(a.size, 1)]), q).dtype
    lines = np.moveaxis(cast(_in_order(a, axis, keepdims), dtype), -1, 0)

    def at(fraction: Any) -> Any:
        if np.ndim(fraction):
            return traced(list(map(at, fraction)))
        below, rest = divmod(float(fraction) * (len(lines) - 1), 1)
        low, high = lines[int(below)], lines[min(int(below) + 1, len(lines) - 1)]
        between = low + (high - low) * rest if rest < 0.5 else high - (high - low) * (1 - rest)
        return np.where(np.isnan(lines[-1]), np.nan, between)[()]

    return at(np.divide(q, whole))


def _bisected(table: t.Tensor, values: t.Tensor, length: Any, rounds: Any, is_right: bool) -> t.Tensor:
    """Counts the entries that come before each value, one bit at a time."""
    count = t.full(values.shape, 0, t.I64)
    for bit in reversed(range(rounds)):
        tried = count + (1 << bit)
        entry = t.gather(table, [t.minimum(tried, length[0]) - 1])
        is_before = ~t.is_ordered_before(values, entry) if is_right else t.is_ordered_before(entry, values)
        count = t.where(is_before & (tried <= length[0]), tried, count)
    return count


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: Any = "left") -> Traced:
    table, values = promoted(traced(a), traced(v))
    np.searchsorted(stand_in(table), 0, side)
    return emit(_bisected, [table, values], Sizes(table.shape), len(table).bit_length(), side == "right")


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    points, knots, heights = (traced(each, np.float64) for each in (x, xp, fp))
    np.interp(0, stand_in(knots), stand_in(heights))
    below = np.clip(searchsorted(knots, points, "right") - 1, 0, len(knots) - 1)
    above = np.minimum(below + 1, len(knots) - 1)
    start, low = knots[below], heights[below]
    inside = low + (heights[above] - low) / (knots[above] - start) * (points - start)
    inside = np.where(points == start, low, inside)
    inside = np.where(points > knots[-1], heights[-1] if right is None else right, inside)
    return np.where(points < knots[0], heights[0] if left is None else left, inside)[()]


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    edges, side = traced(bins), "left" if right else "right"
    is_rising, is_falling = np.all(edges[:-1] <= edges[1:]), np.all(edges[:-1] >= edges[1:])
    message = "bins must be monotonically increasing or decreasing"
    current_tape().require(traced(is_rising | is_falling).value, BadValue, message)
    count = searchsorted(np.where(is_rising, edges, edges[::-1]), x, side)
    return np.where(is_rising, count, len(edges) - count)[()]


@implements(np.isin)
def isin(element: Any, test_elements: Any, *, invert: bool = False) -> Any:
    is_found = (traced(element)[..., None] == traced(test_elements).ravel()).any(-1)
    return np.copy(is_found != invert)


@implements(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, *, weights: Any = None) -> tuple[Any, Any]:
    if holds_traced([bins, range]) or isinstance(bins, str) or (range is None and not np.ndim(bins)):
        refuse("tilery.jit's numpy.histogram needs the edges of the bins, or their number and range")
    x = traced(a).ravel()
    empty, edges = np.histogram(np.zeros(0, x.dtype), bins, range)
    count = len(empty)
    places = np.where(x == edges[-1], count, searchsorted(edges, x, "right"))
    totals = np.bincount(places, None if weights is None else traced(weights).ravel(), count + 2)[1:-1]
    return totals.astype(empty.dtype if weights is None else traced(weights).dtype), edges
