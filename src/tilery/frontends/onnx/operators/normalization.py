"""Softmax and the norms. All compute f16 and bf16 in f32."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tilery.frontends import tensors as t
from tilery.frontends.onnx.broadcasting import along, fitted, with_shape
from tilery.frontends.onnx.files import dtype_for
from tilery.frontends.onnx.precision import widened
from tilery.frontends.onnx.table import chosen, lowers
from tilery.frontends.tensors import Tensor


def axes_from(axis: int, x: Tensor) -> list[int]:
    return list(range(t.normalized_axis(axis, x.rank), x.rank))


def softmax(function: Callable[[Tensor, t.Axes], Tensor], x: Tensor, axis: int, opset: int) -> Tensor:
    return function(x, axes_from(axis, x) if opset < 13 else axis)


def _log_softmax(x: Tensor, axes: t.Axes) -> Tensor:
    """The greatest term is left out of the sum, so that a probability near 1 keeps its digits."""
    shifted = widened(x) - t.reduce_max(widened(x), axes, keepdims=True)
    is_top = t.equal(shifted, 0)
    ties = t.reduce_sum(is_top.cast(shifted.dtype), axes, keepdims=True) - 1
    others = t.reduce_sum(t.where(is_top, 0, t.exp(shifted)), axes, keepdims=True)
    return (shifted - t.log1p(ties + others)).cast(x.dtype)


lowers("Softmax")(partial(softmax, t.softmax))
lowers("LogSoftmax")(partial(softmax, _log_softmax))


def _stashed(x: Tensor, stash_type: int) -> Tensor:
    """In the type for statistics, unless its own is wider."""
    return x.cast(t.F64) if dtype_for(stash_type) == t.F64 else widened(x)


def _standardized(x: Tensor, axes: list[int], epsilon: float) -> tuple[Tensor, Tensor, Tensor]:
    """And the mean, and the reciprocal of the standard deviation."""
    mean, squares = t.moments(x, axes, keepdims=True)
    factor = t.rsqrt(squares / t.count_of(x, axes) + epsilon)
    return (widened(x) - mean) * factor, mean, factor


def _scaled(x: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    scaled = x * fitted(scale, x.shape).cast(x.dtype)
    return scaled if bias is None else scaled + fitted(bias, x.shape).cast(x.dtype)


def per_channel(vector: Tensor, x: Tensor) -> Tensor:
    message = "a scale or a bias doesn't have one value for each channel"
    return along(with_shape(vector, x.shape[1:2], message), 1, x.rank)


@lowers("LayerNormalization")
def layer_norm(
    x: Tensor, scale: Tensor, bias: Tensor | None = None, *, axis: int, epsilon: float, stash_type: int = 1
) -> list[Tensor]:
    standard, *statistics = _standardized(_stashed(x, stash_type), axes_from(axis, x), epsilon)
    return [
        _scaled(standard, scale, bias).cast(x.dtype),
        *(s.cast(dtype_for(stash_type)) for s in statistics),
    ]


@lowers("RMSNormalization")
def rms_norm(x: Tensor, scale: Tensor, axis: int, epsilon: float, stash_type: int = 1) -> Tensor:
    wide = _stashed(x, stash_type)
    factor = t.rsqrt(t.mean(wide * wide, axes_from(axis, x), keepdims=True) + epsilon)
    return _scaled(wide * factor, scale, None).cast(scale.dtype)


@lowers("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float) -> Tensor:
    standard = _standardized(x, list(range(2, x.rank)), epsilon)[0]
    return _scaled(standard, per_channel(scale, x), per_channel(bias, x)).cast(x.dtype)


@lowers("GroupNormalization")
def group_norm(
    x: Tensor, scale: Tensor, bias: Tensor, epsilon: float, num_groups: int, opset: int, stash_type: int = 1
) -> Tensor:
    batch, channels, *space = x.shape
    groups = t.reshape(_stashed(x, stash_type), [batch, num_groups, channels // num_groups, *space])
    standard = _standardized(groups, axes_from(2, groups), epsilon)[0]
    shape = [num_groups, 1 if opset < 21 else channels // num_groups, *[1] * len(space)]
    return t.reshape(
        _scaled(standard, t.reshape(scale, shape), t.reshape(bias, shape)).cast(x.dtype), x.shape
    )


@lowers("BatchNormalization")
def batch_norm(
    x: Tensor, *vectors: Tensor, epsilon: float, momentum: float, training_mode: int = 0
) -> list[Tensor]:
    images = t.expand_dims(x, 1) if x.rank == 1 else x
    dtype = t.accumulation_dtype(x.dtype)
    scale, bias, mean, variance = (each.cast(dtype) for each in vectors)
    running = []
    if training_mode:
        axes = [0, *range(2, images.rank)]
        own_mean, squares = t.moments(images, axes)
        own = own_mean, squares / t.count_of(images, axes)
        running = [old * momentum + new * (1 - momentum) for old, new in zip((mean, variance), own)]
        mean, variance = own
    factor = scale * t.rsqrt(variance + epsilon)
    result = _scaled(
        widened(images) - per_channel(mean, images), *(per_channel(v, images) for v in (factor, bias))
    )
    return [t.reshape(result.cast(x.dtype), x.shape), *(each.cast(vectors[2].dtype) for each in running)]


@lowers("LpNormalization")
def lp_norm(x: Tensor, axis: int, p: int) -> Tensor:
    wide = widened(x)
    total = t.reduce_sum(chosen("p", p, {1: t.absolute(wide), 2: wide * wide}), axis, keepdims=True)
    length = total if p == 1 else t.sqrt(total)
    return t.where(t.equal(length, 0), 0, wide / length).cast(x.dtype)


@lowers("LRN")
def local_response_norm(x: Tensor, alpha: float, beta: float, bias: float, size: int) -> Tensor:
    wide = widened(x)
    widths = [((size - 1) // 2, size // 2) if axis == 1 else (0, 0) for axis in range(x.rank)]
    squares = t.pad(wide * wide, widths)
    windows = t.reindex(squares, [*x.shape, size], lambda *at: [at[0], at[1] + at[-1], *at[2:-1]])
    return (wide / t.power(bias + alpha / size * t.reduce_sum(windows, -1), beta)).cast(x.dtype)
