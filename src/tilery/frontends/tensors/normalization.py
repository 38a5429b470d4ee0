"""Softmax and the statistics of norms. All compute f16 and bf16 in f32."""

from __future__ import annotations

from tilery.frontends.tensors.dtypes import accumulation_dtype
from tilery.frontends.tensors.elementwise import exp, log
from tilery.frontends.tensors.reductions import Axes, axes_of, mean, reduce_max, reduce_sum
from tilery.frontends.tensors.tensor import Tensor
from tilery.frontends.tensors.views import squeeze


def _shifted(x: Tensor, axes: Axes) -> Tensor:
    wide = x.cast(accumulation_dtype(x.dtype))
    return wide - reduce_max(wide, axes, keepdims=True)


def softmax(x: Tensor, axes: Axes) -> Tensor:
    weights = exp(_shifted(x, axes))
    return (weights / reduce_sum(weights, axes, keepdims=True)).cast(x.dtype)


def log_softmax(x: Tensor, axes: Axes) -> Tensor:
    total = reduce_sum(exp(_shifted(x, axes)), axes, keepdims=True)
    return (_shifted(x, axes) - log(total)).cast(x.dtype)


def moments(x: Tensor, axes: Axes, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The mean, and the sum of the squared distances from it, both of the accumulation dtype."""
    wide = x.cast(accumulation_dtype(x.dtype))
    middle = mean(wide, axes, keepdims=True)
    distance = wide - middle
    squares = reduce_sum(distance * distance, axes, keepdims)
    return (middle if keepdims else squeeze(middle, *axes_of(x, axes))), squares
