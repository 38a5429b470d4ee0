"""Convolutions and their gradients."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from tilery.frontends import tensors as t
from tilery.frontends.torch.operators.arguments import along_axis, constant_number, per_axis
from tilery.frontends.torch.table import Expected, Unsupported, lowers

aten = torch.ops.aten


class _Geometry(NamedTuple):
    strides: list[int]
    padding: list[int]
    dilations: list[int]
    groups: int

    def forward(self, images: t.Tensor, weights: t.Tensor) -> t.Tensor:
        padding, wide = [(n, n) for n in self.padding], t.accumulation_dtype(images.dtype)
        return t.convolve(images, weights, self.strides, padding, self.dilations, self.groups, wide)

    def transposed(self, images: t.Tensor, weights: t.Tensor, lengths: Sequence[t.Size]) -> t.Tensor:
        axes = zip(images.shape[2:], weights.shape[2:], self.strides, self.dilations)
        wholes = [(n - 1) * stride + (size - 1) * gap + 1 for n, size, stride, gap in axes]
        cuts = [(low, whole - low - length) for low, whole, length in zip(self.padding, wholes, lengths)]
        # What a symbolic cut leaves at the end is less than a stride, so take that much more and slice.
        known = [(a, b if isinstance(b, int) else a - max(s, d)) for (a, b), s, d in zip(cuts, *self[::2])]
        wide = t.accumulation_dtype(images.dtype)
        result = t.convolve_transposed(
            images, weights, self.strides, known, self.dilations, self.groups, wide
        )
        return t.extract_slice(result, [0] * result.rank, [*result.shape[:2], *lengths])

    def of_weights(self, images: t.Tensor, gradient: t.Tensor, shape: t.Shape) -> t.Tensor:
        """The gradient of `forward`."""
        padding, wide = [(n, n) for n in self.padding], t.accumulation_dtype(images.dtype)
        return t.gradient_of_weights(
            images, gradient, shape[2:], self.strides, padding, self.dilations, self.groups, wide
        )


def _geometry(weights: t.Tensor, strides: Any, padding: Any, dilations: Any, groups: Any) -> _Geometry:
    lists = [
        [*map(constant_number, per_axis(each, weights.rank - 2))] for each in (strides, padding, dilations)
    ]
    if min(*lists[0], *lists[2], constant_number(groups)) < 1 or min(lists[1]) < 0:
        raise Unsupported("has a stride, a padding, a dilation or groups that are too small")
    return _Geometry(lists[0], lists[1], lists[2], groups)


@lowers(aten.convolution)
def convolution(
    out: Expected, images: t.Tensor, weights: t.Tensor, bias: t.Tensor | None,
    strides: Any, padding: Any, dilations: Any, is_transposed: bool, _: Any, groups: int,
) -> t.Tensor:  # fmt: skip
    t.alike(images, weights, *([] if bias is None else [bias]))
    geometry = _geometry(weights, strides, padding, dilations, groups)
    channels = weights.shape[0] if is_transposed else weights.shape[1] * groups
    if channels != images.shape[1] or (bias is not None and bias.shape != out.sizes[1:2]):
        raise Unsupported("has operands with different numbers of channels")
    if is_transposed:
        result = geometry.transposed(images, weights, out.sizes[2:])
    else:
        result = geometry.forward(images, weights)
    return result if bias is None else result + along_axis(bias.cast(result.dtype), 1, result.rank)


@lowers(aten.convolution_backward)
def convolution_backward(
    gradient: t.Tensor, images: t.Tensor, weights: t.Tensor, _: Any,
    strides: Any, padding: Any, dilations: Any, is_transposed: bool, __: Any, groups: int, ___: Any,
) -> list[t.Tensor]:  # fmt: skip
    geometry = _geometry(weights, strides, padding, dilations, groups)
    of_bias = t.reduce_sum(gradient, [0, *range(2, gradient.rank)])
    if is_transposed:
        of_images = t.extract_slice(geometry.forward(gradient, weights), [0] * images.rank, images.shape)
        return [of_images, geometry.of_weights(gradient, images, weights.shape), of_bias]
    of_images = geometry.transposed(gradient, weights, images.shape[2:])
    return [of_images, geometry.of_weights(images, gradient, weights.shape), of_bias]
