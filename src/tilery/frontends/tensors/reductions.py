"""Reductions, with one result or several. `axes=None` means all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tilery.affine import dims
from tilery.frontends.tensors.creation import iota
from tilery.frontends.tensors.dtypes import BOOL, accumulation_dtype, highest, is_float, lowest
from tilery.frontends.tensors.elementwise import equal, isnan, maximum, minimum, where
from tilery.frontends.tensors.nodes import Reduction
from tilery.frontends.tensors.sizes import Size, volume
from tilery.frontends.tensors.tensor import Operand, Tensor, as_tensor, trace_scalars
from tilery.frontends.tensors.views import broadcast_together, expand_dims, normalized_axis

Axes: TypeAlias = int | Sequence[int] | None


def axes_of(x: Tensor, axes: Axes) -> list[int]:
    if axes is None:
        return list(range(x.rank))
    return sorted({normalized_axis(axis, x.rank) for axis in ([axes] if isinstance(axes, int) else axes)})


def count_of(x: Tensor, axes: Axes) -> Size:
    """The number of elements that go into each result."""
    return volume(x.shape[axis] for axis in axes_of(x, axes))


def reduce(
    terms: Sequence[Tensor],
    axes: Axes,
    starts: Sequence[Tensor],
    combine: Callable[..., Sequence[Tensor]],
    *,
    keepdims: bool = False,
) -> list[Tensor]:
    """`combine(*totals, *terms)` gives the new totals, in row-major order of the terms, which broadcast.

    It works on tensors of rank 0, as `starts` are.
    """
    aligned = broadcast_together(*terms)
    loops, reduced = aligned[0].shape, axes_of(aligned[0], axes)
    kept = [axis for axis in range(len(loops)) if axis not in reduced]
    body = trace_scalars(combine, [each.dtype for each in (*starts, *terms)])
    node = Reduction(loops, [(each, tuple(dims(len(loops)))) for each in aligned], kept, starts, body)
    results = [Tensor(node, [loops[axis] for axis in kept], start.dtype) for start in starts]
    return [expand_dims(each, *reduced) for each in results] if keepdims else results


def _fold(
    x: Tensor, axes: Axes, keepdims: bool, start: Operand, combine: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    return reduce([x], axes, [as_tensor(start, x.dtype)], lambda a, b: [combine(a, b)], keepdims=keepdims)[0]


def reduce_sum(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    """Of the same dtype. f16 and bf16 are summed in f32, and rounded once."""
    return _fold(x.cast(accumulation_dtype(x.dtype)), axes, keepdims, 0, lambda a, b: a + b).cast(x.dtype)


def reduce_product(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    return _fold(x.cast(accumulation_dtype(x.dtype)), axes, keepdims, 1, lambda a, b: a * b).cast(x.dtype)


def reduce_max(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    """NaN if any is, and the lowest value if there are none."""
    wide = x.cast(accumulation_dtype(x.dtype))
    return _fold(wide, axes, keepdims, lowest(x.dtype), maximum).cast(x.dtype)


def reduce_min(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    wide = x.cast(accumulation_dtype(x.dtype))
    return _fold(wide, axes, keepdims, highest(x.dtype), minimum).cast(x.dtype)


def reduce_any(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    return reduce_max(x.cast(BOOL), axes, keepdims)


def reduce_all(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    return reduce_min(x.cast(BOOL), axes, keepdims)


def mean(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    wide = x.cast(accumulation_dtype(x.dtype))
    return (reduce_sum(wide, axes, keepdims) / count_of(x, axes)).cast(x.dtype)


def extreme_with_position(
    x: Tensor, positions: Tensor, axes: Axes, *, is_max: bool, keepdims: bool = False
) -> tuple[Tensor, Tensor]:
    """The greatest or the least element, and its position: that of the first NaN, or the lowest that ties."""
    wide = x.cast(accumulation_dtype(x.dtype))

    def combine(best: Tensor, best_at: Tensor, new: Tensor, new_at: Tensor) -> list[Tensor]:
        stays = best > new if is_max else best < new
        if is_float(x.dtype):
            stays = stays | isnan(best)
        keeps_position = stays | (equal(best, new) & (best_at < new_at))
        return [where(stays, best, new), where(keeps_position, best_at, new_at)]

    worst = lowest(x.dtype) if is_max else highest(x.dtype)
    starts = [as_tensor(worst, wide.dtype), as_tensor(highest(positions.dtype), positions.dtype)]
    best, position = reduce([wide, positions], axes, starts, combine, keepdims=keepdims)
    return best.cast(x.dtype), position


def argmax(x: Tensor, axis: int, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The greatest elements, and their positions as int64. The axis must not be empty."""
    return extreme_with_position(x, iota(x.shape, axis), axis, is_max=True, keepdims=keepdims)


def argmin(x: Tensor, axis: int, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    return extreme_with_position(x, iota(x.shape, axis), axis, is_max=False, keepdims=keepdims)
