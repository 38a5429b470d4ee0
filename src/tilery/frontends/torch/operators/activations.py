"""The activations that networks use most, and gradients whose decompositions are slow to trace."""

from __future__ import annotations

import math

import torch

from tilery.frontends import tensors as t
from tilery.frontends.torch.operators.arguments import coefficient, floating, widened
from tilery.frontends.torch.operators.arithmetic import clamped
from tilery.frontends.torch.table import Unsupported, lowers

aten = torch.ops.aten


@lowers(aten.relu)
def relu(x: t.Tensor) -> t.Tensor:
    return clamped(widened(x), 0, None)


@lowers(aten.hardtanh)
def hardtanh(x: t.Tensor, low: t.Operand, high: t.Operand) -> t.Tensor:
    if t.is_unsigned(x.dtype) and any(isinstance(each, int | float) and each < 0 for each in (low, high)):
        raise Unsupported("has a negative bound for unsigned integers")
    return clamped(widened(x), low, high)


@lowers(aten.leaky_relu)
def leaky_relu(x: t.Tensor, slope: t.Operand) -> t.Tensor:
    wide = floating(x)
    return t.where(wide > 0, wide, wide * coefficient(slope, x.dtype))


@lowers(aten.elu)
def elu(x: t.Tensor, *factors: t.Operand) -> t.Tensor:
    wide, (alpha, scale, input_scale) = floating(x), (coefficient(each, x.dtype) for each in factors)
    return t.where(wide > 0, wide * scale, t.expm1(wide * input_scale) * (alpha * scale))


@lowers(aten.gelu)
def gelu(x: t.Tensor, approximation: str) -> t.Tensor:
    wide = floating(x)
    if approximation == "tanh":
        return 0.5 * wide * (1 + t.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * (wide * wide * wide))))
    if approximation != "none":
        raise Unsupported(f"has the approximation {approximation!r}")
    return 0.5 * wide * (1 + t.erf(wide * math.sqrt(0.5)))


@lowers(aten.silu)
def silu(x: t.Tensor) -> t.Tensor:
    wide = floating(x)
    return wide / (1 + t.exp(-wide))


@lowers(aten.hardsigmoid)
def hardsigmoid(x: t.Tensor) -> t.Tensor:
    return clamped(floating(x) + 3, 0, 6) / 6


@lowers(aten.hardswish)
def hardswish(x: t.Tensor) -> t.Tensor:
    wide = floating(x)
    return wide * clamped(wide + 3, 0, 6) / 6


@lowers(aten.softshrink)
def softshrink(x: t.Tensor, width: t.Operand) -> t.Tensor:
    wide, edge = floating(x), widened(t.as_tensor(width, x.dtype))
    t.require(edge >= 0, "lambda must not be negative")
    return t.where(wide > edge, wide - edge, t.where(wide < -edge, wide + edge, wide * 0))


@lowers(aten.threshold_backward)
def threshold_backward(gradient: t.Tensor, x: t.Tensor, threshold: t.Operand) -> t.Tensor:
    return t.where(widened(x) <= coefficient(threshold, x.dtype), 0, gradient)
