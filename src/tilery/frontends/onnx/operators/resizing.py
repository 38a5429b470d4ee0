"""Resize, one axis at a time. Coordinates are computed in f32, so that ties fall as in ONNX Runtime."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from tilery.frontends import tensors as t
from tilery.frontends.onnx.broadcasting import along, as_scalar, take_along_axes
from tilery.frontends.onnx.contents import element_of
from tilery.frontends.onnx.operands import by_axis, is_absent, require, scalar, scalars, size
from tilery.frontends.onnx.table import chosen, lowers
from tilery.frontends.tensors import Tensor
from tilery.ir import Error

Filter = Callable[[Tensor], Tensor]
"""The weight of an element at a distance."""


def _float(number: t.Operand) -> Tensor:
    return t.as_tensor(number, t.F32)


@dataclass
class _Axis:
    old: t.Size
    new: t.Size
    scale: Tensor
    exact: Tensor  # the new length before it was rounded
    start: Tensor  # of the region of interest, as fractions
    end: Tensor

    @property
    def places(self) -> Tensor:
        return t.arange(self.new).cast(t.F32)

    def half_pixel(self) -> Tensor:
        return (self.places + 0.5) / self.scale - 0.5

    def symmetric(self) -> Tensor:
        return _float(self.old) / 2 * (1 - _float(self.new) / self.exact) + self.half_pixel()

    def aligned(self) -> Tensor:
        return t.where(as_scalar(self.new) > 1, self.places * (self.old - 1) / (self.new - 1), 0)

    def cropped(self) -> Tensor:
        last = self.old - 1
        spread = self.start * last + self.places * (self.end - self.start) * last / (self.new - 1)
        return t.where(as_scalar(self.new) > 1, spread, (self.start + self.end) / 2 * last)


_COORDINATES: dict[str, Callable[[_Axis], Tensor]] = {
    "half_pixel": _Axis.half_pixel,
    "half_pixel_symmetric": _Axis.symmetric,
    "pytorch_half_pixel": lambda axis: t.where(as_scalar(axis.new) > 1, axis.half_pixel(), 0),
    "align_corners": _Axis.aligned,
    "asymmetric": lambda axis: axis.places / axis.scale,
    "tf_half_pixel_for_nn": lambda axis: (axis.places + 0.5) / axis.scale,
    "tf_crop_and_resize": _Axis.cropped,
}
_ROUNDINGS: dict[str, Callable[[Tensor, _Axis], Tensor]] = {
    "round_prefer_floor": lambda at, _: t.ceil(at - 0.5),
    "round_prefer_ceil": lambda at, _: t.floor(at + 0.5),
    "floor": lambda at, _: t.floor(at),
    "ceil": lambda at, _: t.ceil(at),
    "before opset 11": lambda at, axis: t.where(axis.scale < 1, t.ceil(at), t.floor(at)),
}


def linear_filter(distance: Tensor) -> Tensor:
    return t.maximum(1 - t.absolute(distance), 0)


def cubic_filter(distance: Tensor, a: float) -> Tensor:
    d = t.absolute(distance)
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, ((a * d - 5 * a) * d + 8 * a) * d - 4 * a
    return t.where(d <= 1, near, t.where(d < 2, far, 0))


def _scaled_length(old: t.Size, scale: Tensor) -> t.Size:
    if isinstance(known := element_of(scale), float) and known.is_integer() and known > 0:
        return old * int(known)
    require(scale > 0, "a scale is not positive")
    return size((scale * old).cast(t.I64), may_be_negative=False)


def _lengths_and_scales(
    shape: t.Shape,
    scales: Tensor | Sequence[float] | None,
    sizes: Tensor | None,
    axes: Sequence[int],
    policy: str,
) -> list[tuple[t.Size, Tensor]]:
    ones = [_float(1)] * len(shape)
    if is_absent(scales) == is_absent(sizes):
        raise Error("it needs either scales or sizes")
    if sizes is None or is_absent(sizes):
        factors = by_axis(scalars(() if scales is None else scales, t.F32), axes, ones)
        return [(_scaled_length(n, factor), factor) for n, factor in zip(shape, factors)]
    lengths = [
        size(n, may_be_negative=False) for n in by_axis(scalars(sizes), axes, [*map(as_scalar, shape)])
    ]
    factors = [_float(1) if new == old else _float(new) / old for new, old in zip(lengths, shape)]
    extremes = {"stretch": None, "not_larger": t.minimum, "not_smaller": t.maximum}
    if (extreme := chosen("keep_aspect_ratio_policy", policy, extremes)) is not None:
        common = reduce(extreme, (factors[axis] for axis in axes))
        for axis in axes:
            rounded = t.floor(common * shape[axis] + 0.5).cast(t.I64)
            lengths[axis], factors[axis] = size(rounded, may_be_negative=False), common
    return list(zip(lengths, factors))


def _interpolated(
    x: Tensor, axis: int, at: Tensor, weigh: Filter, radius: int, blur: Tensor | None, exclude_outside: int
) -> Tensor:
    """A `blur` below 1 widens the filter by its reciprocal."""
    reach = radius if blur is None else size(t.ceil(radius / blur).cast(t.I64), may_be_negative=False)
    places = t.expand_dims(t.floor(at), 1) + (t.arange(2 * reach) + (1 - reach)).cast(t.F32)
    distances, last = places - t.expand_dims(at, 1), x.shape[axis] - 1
    weights = weigh(distances if blur is None else distances * blur)
    if exclude_outside:
        weights = t.where((places >= 0) & (places <= last), weights, 0)
    if exclude_outside or blur is not None:
        weights = weights / t.reduce_sum(weights, 1, keepdims=True)
    positions = t.clamp(places.cast(t.I64), 0, last)

    def weighted(positions: Tensor, weights: Tensor) -> Tensor:
        """An infinity must not reach its neighbours along an axis whose scale turns out to be 1."""
        factor = along(weights, axis, x.rank).cast(x.dtype)
        return t.where(t.equal(factor, 0), 0, t.take(x, positions, axis) * factor)

    if blur is not None:
        return t.reduce_sum(weighted(positions, weights), axis + 1)
    taps = ((t.select(positions, 1, i), t.select(weights, 1, i)) for i in range(2 * radius))
    total: Tensor = reduce(operator.add, (weighted(*tap) for tap in taps))
    return total


@lowers("Resize", "Upsample")
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | Sequence[float] | None = None,
    sizes: Tensor | None = None,
    *,
    opset: int,
    mode: str,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "asymmetric",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
    nearest_mode: str = "before opset 11",
) -> Tensor:
    if opset < 11 and roi is not None:
        roi, scales = None, roi
    axes = axes or range(x.rank)
    coordinates = chosen("coordinate_transformation_mode", coordinate_transformation_mode, _COORDINATES)
    is_cropped = coordinates is _Axis.cropped
    starts, ends = [_float(0)] * x.rank, [_float(1)] * x.rank
    if is_cropped and roi is not None and not is_absent(roi):
        corners = scalars(roi, t.F32)
        starts, ends = by_axis(corners[: len(axes)], axes, starts), by_axis(corners[len(axes) :], axes, ends)
    resized = {}
    for number, (new, scale) in enumerate(
        _lengths_and_scales(x.shape, scales, sizes, axes, keep_aspect_ratio_policy)
    ):
        axis = _Axis(x.shape[number], new, scale, scale * x.shape[number], starts[number], ends[number])
        if [element_of(each) for each in (scale, axis.start, axis.end)] != [1, 0, 1]:
            is_kept = t.equal(scale, 1) & t.equal(axis.start, 0) & t.equal(axis.end, 1)
            resized[number] = axis, t.where(is_kept, axis.places, coordinates(axis))
    filters: dict[str, tuple[Filter, int] | None] = {
        "nearest": None,
        "linear": (linear_filter, 1),
        "cubic": (partial(cubic_filter, a=cubic_coeff_a), 2),
    }
    if (kind := chosen("mode", mode, filters)) is None:
        rounding = chosen("nearest_mode", nearest_mode, _ROUNDINGS)
        nearest = {i: t.clamp(rounding(at, a).cast(t.I64), 0, a.old - 1) for i, (a, at) in resized.items()}
        result = take_along_axes(x, nearest)
    else:
        weigh, radius = kind
        result = x.cast(t.F64 if x.dtype in (t.F64, t.I32, t.I64) else t.F32)
        for number, (axis, at) in reversed(resized.items()):
            blur = t.minimum(axis.scale, 1) if antialias else None
            result = _interpolated(result, number, at, weigh, radius, blur, exclude_outside)
        if not t.is_float(x.dtype):
            result = t.saturating_cast(t.round_away(result) if antialias else result, x.dtype)
        result = result.cast(x.dtype)
    for number, (axis, at) in resized.items() if is_cropped else ():
        is_outside = along((at < 0) | (at > axis.old - 1), number, x.rank)
        result = t.where(is_outside, scalar(extrapolation_value, x.dtype), result)
    return result
