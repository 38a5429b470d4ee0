"""Operators whose results have as many elements as the data decides."""

from __future__ import annotations

from math import inf

from tilery.frontends import tensors as t
from tilery.frontends.onnx.broadcasting import with_shape
from tilery.frontends.onnx.operands import scalar
from tilery.frontends.onnx.table import lowers
from tilery.frontends.tensors import Tensor


def _flat(x: Tensor) -> Tensor:
    return t.reshape(x, [t.volume(x.shape)])


def _places_of(mask: Tensor) -> Tensor:
    """Of the true elements of a vector."""
    ones = mask.cast(t.I64)
    count = t.as_size(t.reduce_sum(ones), may_be_negative=False)
    return t.scatter(
        t.full([count], 0, t.I64), [t.cumsum(ones, 0) - 1], t.arange(mask.shape[0]), enabled=mask
    )


def _unravelled(places: Tensor, shape: t.Shape) -> list[Tensor]:
    """An axis of size 0 has no places, but must not be a divisor."""
    divisors = [t.max_size(n, 1) for n in shape]
    return [t.fmod(places / t.volume(divisors[axis + 1 :]), n) for axis, n in enumerate(divisors)]


@lowers("NonZero")
def nonzero(x: Tensor) -> Tensor:
    return t.stack(_unravelled(_places_of(_flat(x.cast(t.BOOL))), x.shape or (1,)), 0)


@lowers("Compress")
def compress(x: Tensor, condition: Tensor, axis: int | None = None) -> Tensor:
    x, axis = (_flat(x), 0) if axis is None else (x, axis)
    return t.take(
        x, _places_of(t.narrow(condition, 0, 0, t.min_size(condition.shape[0], x.shape[axis]))), axis
    )


@lowers("Unique")
def unique(x: Tensor, sorted: int, axis: int | None = None) -> list[Tensor]:
    x, axis = (_flat(x), 0) if axis is None else (x, axis)
    moved = t.move_axis(x, axis, 0)
    count, width = moved.shape[0], t.volume(moved.shape[1:])
    rows, places = t.reshape(moved, [count, width]), t.arange(count)

    def sort_by_column(i: Tensor, order: Tensor) -> list[Tensor]:
        return [t.take(order, t.sort(t.gather(rows, [order, width - 1 - i]), 0)[1], 0)]

    (order,) = t.loop(width, [places], sort_by_column)
    this, previous = t.take(rows, order, 0), t.take(rows, t.take(order, t.maximum(places - 1, 0), 0), 0)
    differs = t.not_equal(this, previous) & ~(t.isnan(this) & t.isnan(previous))
    is_first = t.equal(places, 0) | t.reduce_any(differs, 1)
    firsts = t.take(order, _places_of(is_first), 0)
    kinds = t.scatter(t.full([count], 0, t.I64), [order], t.cumsum(is_first.cast(t.I64), 0) - 1)
    if not sorted:
        firsts, by_appearance = t.sort(firsts, 0)
        kinds = t.take(t.sort(by_appearance, 0)[1], kinds, 0)
    counts = t.scatter(t.full(firsts.shape, 0, t.I64), [kinds], scalar(1), lambda old, new: old + new)
    return [t.take(x, firsts, axis), firsts, kinds, counts]


def _corners(boxes: Tensor, is_centered: int) -> tuple[Tensor, Tensor]:
    first, second = (t.narrow(boxes, -1, start, 2) for start in (0, 2))
    if is_centered:
        return first - second / 2, first + second / 2
    return t.minimum(first, second), t.maximum(first, second)


@lowers("NonMaxSuppression")
def suppress_overlaps(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    overlap: Tensor | None = None,
    threshold: Tensor | None = None,
    *,
    center_point_box: int,
) -> Tensor:
    """Each round takes the best box that is left, of every image and class at once."""
    batch, classes, count = scores.shape
    low, high = _corners(
        with_shape(boxes, [batch, count, 4], "the boxes don't suit the scores"), center_point_box
    )
    areas = t.reduce_product(high - low, -1)
    rounds = t.as_size(t.clamp(scalar(0 if most is None else most), 0, count), may_be_negative=False)
    limit = scalar(0 if overlap is None else overlap, boxes.dtype)
    images = t.iota([batch, classes], 0)

    def take_best(i: Tensor, is_left: Tensor, taken: Tensor) -> list[Tensor]:
        places = t.where(is_left, t.iota(scores.shape, 2), count)
        _, best = t.extreme_with_position(t.where(is_left, scores, -inf), places, 2, is_max=True)
        own_low, own_high, own_area = (
            t.expand_dims(t.index(each, [images, t.minimum(best, count - 1)]), 2)
            for each in (low, high, areas)
        )
        sides = t.minimum(own_high, t.expand_dims(high, 1)) - t.maximum(own_low, t.expand_dims(low, 1))
        shared = t.reduce_product(t.maximum(sides, 0), -1)
        is_covered = (shared > 0) & (shared / (own_area + t.expand_dims(areas, 1) - shared) > limit)
        still_left = is_left & ~is_covered & t.not_equal(places, t.expand_dims(best, 2))
        at = t.as_size(i, may_be_negative=False)
        return [i + 1, still_left, t.insert_slice(taken, t.expand_dims(best, 2), [0, 0, at])]

    is_left = t.equal(scores, scores) if threshold is None else scores > scalar(threshold)
    *_, taken = t.loop_while(
        [scalar(0), is_left, t.full([batch, classes, rounds], count, t.I64)],
        lambda i, is_left, _: (i < rounds) & t.reduce_any(is_left),
        take_best,
    )
    found = _places_of(_flat(taken) < count)
    return t.stack([*_unravelled(found, taken.shape)[:2], t.take(_flat(taken), found, 0)], 1)
