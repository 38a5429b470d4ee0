"""Convolutions, pooling, and the gradient of max pooling."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tilery.affine import invert_permutation
from tilery.frontends import tensors as t
from tilery.frontends.jax.reductions import product_dtype, reduce_by
from tilery.frontends.jax.table import ROWS, integers, lowers
from tilery.frontends.tensors import Tensor


def _widths(padding: Any) -> list[tuple[int, int]]:
    return [(int(low), int(high)) for low, high in padding]


@lowers("conv_general_dilated")
def conv_general_dilated(
    lhs: Tensor,
    rhs: Tensor,
    *,
    window_strides: Sequence[int],
    padding: Any,
    lhs_dilation: Sequence[int],
    rhs_dilation: Sequence[int],
    dimension_numbers: Any,
    feature_group_count: int,
    batch_group_count: int,
    out: Any,
    **_: Any,
) -> Tensor:
    images, weights, results = map(integers, dimension_numbers)
    x, groups = t.transpose(lhs, images), int(feature_group_count * batch_group_count)
    if batch_group_count > 1:  # each part of the batch is a group of channels
        batch, channels, *space = x.shape
        parts = t.swap_axes(t.reshape(x, [groups, batch // groups, channels, *space]), 0, 1)
        x = t.reshape(parts, [batch // groups, groups * channels, *space])
    x = t.pad(x, [(0, 0)] * x.rank, between=[0, 0, *(gap - 1 for gap in integers(lhs_dilation))])
    steps, gaps, dtype = integers(window_strides), integers(rhs_dilation), product_dtype(lhs, rhs, out)
    product = t.convolve(x, t.transpose(rhs, weights), steps, _widths(padding), gaps, groups, dtype)
    return t.transpose(product, invert_permutation(results))


def _windows(
    x: Tensor,
    filler: t.Operand,
    *,
    window_dimensions: Sequence[int],
    window_strides: Sequence[int],
    padding: Any,
    base_dilation: Sequence[int] = (),
    window_dilation: Sequence[int] = (),
    **_: Any,
) -> tuple[Tensor, list[int]]:
    """A view whose last axes run within the windows, and those axes."""
    padded = t.pad(x, _widths(padding), filler, [gap - 1 for gap in integers(base_dilation)])
    sizes = integers(window_dimensions)
    windows = t.sliding_windows(padded, sizes, integers(window_strides), integers(window_dilation))
    windows = t.squeeze(windows, *(axis for axis, size in enumerate(sizes, x.rank) if size == 1))
    return windows, list(range(x.rank, windows.rank))


def _pool(
    reduction: Callable[..., Tensor], filler: Callable[..., Any], x: Tensor, **parameters: Any
) -> Tensor:
    return reduction(*_windows(x, filler(x.dtype), **parameters))


ROWS["reduce_window_sum"] = partial(_pool, t.reduce_sum, lambda dtype: 0)
ROWS["reduce_window_max"] = partial(_pool, t.reduce_max, t.lowest)
ROWS["reduce_window_min"] = partial(_pool, t.reduce_min, t.highest)


@lowers("reduce_window")
def reduce_window(*operands: Tensor, jaxpr: Any, **parameters: Any) -> list[Tensor]:
    arrays, starts = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    terms, axes = zip(*(_windows(x, start, **parameters) for x, start in zip(arrays, starts)))
    return reduce_by(jaxpr, terms, starts, axes[0])


def _chosen(x: Tensor, select_prim: Any, **parameters: Any) -> Tensor:
    """The row-major position of the element that each window selects. Padding has the number of elements."""
    is_max, count = select_prim.name == "ge", t.volume(x.shape)
    windows, axes = _windows(x, (t.lowest if is_max else t.highest)(x.dtype), **parameters)
    positions, _ = _windows(t.reshape(t.arange(count), x.shape), count, **parameters)
    return t.extreme_with_position(windows, positions, axes, is_max=is_max)[1]


@lowers("select_and_scatter_add")
def select_and_scatter_add(source: Tensor, x: Tensor, **parameters: Any) -> Tensor:
    count = t.volume(x.shape)
    totals = t.scatter(t.full([count + 1], 0, source.dtype), [_chosen(x, **parameters)], source, operator.add)
    return t.reshape(t.narrow(totals, 0, 0, count), x.shape)


@lowers("select_and_gather_add")
def select_and_gather_add(tangents: Tensor, x: Tensor, **parameters: Any) -> Tensor:
    return t.gather(t.pad(t.reshape(tangents, [-1]), [(0, 1)]), [_chosen(x, **parameters)])
