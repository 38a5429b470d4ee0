"""Softmax, and the norms of layers, groups and batches."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from tilery.frontends import tensors as t
from tilery.frontends.torch.operators.arguments import along_axis, at_least_1d, coefficient, floating
from tilery.frontends.torch.table import Expected, lowers

aten = torch.ops.aten
Optional = t.Tensor | None


@lowers(aten._softmax)
def softmax(x: t.Tensor, axis: int, _: bool) -> t.Tensor:
    return t.softmax(floating(at_least_1d(x)), axis)


@lowers(aten._log_softmax)
def log_softmax(x: t.Tensor, axis: int, _: bool) -> t.Tensor:
    return t.log_softmax(floating(at_least_1d(x)), axis)


@lowers(aten._safe_softmax)
def softmax_or_zeros(out: Expected, x: t.Tensor, axis: int, _: Any) -> t.Tensor:
    """A row of nothing but -inf gives zeros."""
    wide = floating(at_least_1d(x).cast(out.dtype))
    top = t.reduce_max(wide, axis, keepdims=True)
    weights = t.exp(wide - t.where(t.equal(top, -math.inf), 0, top))
    total = t.reduce_sum(weights, axis, keepdims=True)
    return weights / t.where(t.equal(total, 0), 1, total)


def _statistics(x: t.Tensor, axes: Sequence[int], epsilon: t.Operand) -> tuple[t.Tensor, t.Tensor, t.Tensor]:
    """The mean, the sum of squared distances from it, and the reciprocal of the deviation."""
    mean, squares = t.moments(floating(x), axes, keepdims=True)
    return mean, squares, t.rsqrt(squares / t.count_of(x, axes) + coefficient(epsilon, x.dtype))


def _affine(x: t.Tensor, weight: Optional, bias: Optional) -> t.Tensor:
    scaled = x if weight is None else x * weight.cast(x.dtype)
    return scaled if bias is None else scaled + bias.cast(x.dtype)


@lowers(aten.native_layer_norm)
def layer_norm(
    x: t.Tensor, shape: Sequence[t.Size], weight: Optional, bias: Optional, epsilon: t.Operand
) -> list[t.Tensor]:
    mean, _, scale = _statistics(x, range(x.rank - len(shape), x.rank), epsilon)
    if 0 in x.shape:
        mean = t.full(mean.shape, 0, mean.dtype)
    return [_affine((floating(x) - mean) * scale, weight, bias), mean, scale]


@lowers(aten.native_group_norm)
def group_norm(
    x: t.Tensor, weight: Optional, bias: Optional,
    batch: t.Size, channels: t.Size, places: t.Size, groups: int, epsilon: t.Operand,
) -> list[t.Tensor]:  # fmt: skip
    by_channel = [groups, channels // groups, 1]
    grouped = t.reshape(x, [batch, *by_channel[:2], places])
    mean, _, scale = _statistics(grouped, [2, 3], epsilon)
    factors = [None if each is None else t.reshape(each, by_channel) for each in (weight, bias)]
    result = _affine((floating(grouped) - mean) * scale, *factors)
    return [t.reshape(result, x.shape), t.squeeze(mean, 2, 3), t.squeeze(scale, 2, 3)]


def _by_channel(x: t.Tensor, *vectors: Optional) -> list[Any]:
    wide = t.accumulation_dtype(x.dtype)
    return [None if each is None else along_axis(each.cast(wide), 1, x.rank) for each in vectors]


@lowers(aten._native_batch_norm_legit_no_training, aten._batch_norm_no_update)
def batch_norm_by_running_statistics(
    out: list[Expected], x: t.Tensor, weight: Optional, bias: Optional,
    mean: t.Tensor, variance: t.Tensor, _: t.Operand, epsilon: t.Operand,
) -> list[t.Tensor]:  # fmt: skip
    weight, bias, mean, variance = _by_channel(x, weight, bias, mean, variance)
    scale = _affine(1 / t.sqrt(variance + coefficient(epsilon, x.dtype)), weight, None)
    result = _affine(floating(x), scale, _affine(-mean, scale, bias))
    return [result, *(t.full(each.sizes, 0, each.dtype) for each in out[1:])]


@lowers(aten._native_batch_norm_legit_functional)
def batch_norm(
    out: list[Expected], x: t.Tensor, weight: Optional, bias: Optional, running_mean: Optional,
    running_variance: Optional, is_training: bool, momentum: t.Operand, epsilon: t.Operand,
) -> list[t.Tensor]:  # fmt: skip
    running = [each for each in (running_mean, running_variance) if each is not None]
    if not is_training:
        results = batch_norm_by_running_statistics(
            out[:3], x, weight, bias, running[0], running[1], 0, epsilon
        )
        return [*results, *running]
    axes = [0, *range(2, x.rank)]
    mean, squares, scale = _statistics(x, axes, epsilon)
    result = _affine((floating(x) - mean) * scale, *_by_channel(x, weight, bias))
    mean, squares, scale = (t.squeeze(each, *axes) for each in (mean, squares, scale))
    share, news = coefficient(momentum, x.dtype), (mean, squares / (t.count_of(x, axes) - 1))
    updated = [share * new + (1 - share) * old.cast(new.dtype) for old, new in zip(running, news)]
    return [result, mean, scale, *updated]


@lowers(aten._native_batch_norm_legit.no_stats)
def batch_norm_without_running_statistics(
    out: list[Expected], x: t.Tensor, weight: Optional, bias: Optional, _: bool, *numbers: t.Operand
) -> list[t.Tensor]:
    return batch_norm(out, x, weight, bias, None, None, True, *numbers)


@lowers(aten._batch_norm_with_update_functional)
def batch_norm_with_update(out: list[Expected], *arguments: Any) -> list[t.Tensor]:
    *tensors, momentum, epsilon = arguments
    results = batch_norm(out, *tensors, True, momentum, epsilon)  # type: ignore[call-arg]
    return [*results[:3], t.full(out[3].sizes, 0, out[3].dtype), *results[3:]]
