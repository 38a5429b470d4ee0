"""Products of matrices, and attention. Those of f16 and bf16 are summed in f32, and rounded once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from tilery.frontends import tensors as t
from tilery.frontends.torch.operators.arguments import coefficient, widened
from tilery.frontends.torch.table import Unsupported, lowers

aten = torch.ops.aten


def _product(a: t.Tensor, b: t.Tensor) -> t.Tensor:
    if t.alike(a, b)[0].dtype == t.BOOL:
        raise Unsupported("multiplies matrices of bool")
    return t.matmul(a, b, t.accumulation_dtype(a.dtype))


lowers(aten.mm.default, aten.bmm.default, aten.mv, aten.dot, aten.vdot)(_product)


@lowers(aten._int_mm)
def integer_product(a: t.Tensor, b: t.Tensor) -> t.Tensor:
    return t.matmul(a, b, t.I32)


@lowers(aten._weight_int8pack_mm)
def product_with_int8_weights(x: t.Tensor, weights: t.Tensor, scales: t.Tensor) -> t.Tensor:
    return t.contract([(x, "mk"), (weights, "nk")], "mn", t.F32) * scales.cast(t.F32)


def _added(x: t.Tensor, product: t.Tensor, beta: t.Operand, alpha: t.Operand) -> t.Tensor:
    """With a beta of 0, not even a NaN in `x` counts."""
    scaled = product if alpha == 1 else product * coefficient(alpha, x.dtype)
    if beta == 0:
        return scaled
    if beta == 1:
        return scaled + widened(x)
    factor = coefficient(beta, x.dtype)
    return scaled + t.where(t.equal(factor, 0), 0, widened(x) * factor)


@lowers(aten.addmm.default, aten.addmv, aten.baddbmm.default)
def add_product(x: t.Tensor, a: t.Tensor, b: t.Tensor, beta: t.Operand, alpha: t.Operand) -> t.Tensor:
    t.alike(x, a)
    return _added(x, _product(a, b), beta, alpha)


@lowers(aten.addbmm)
def add_products(x: t.Tensor, a: t.Tensor, b: t.Tensor, beta: t.Operand, alpha: t.Operand) -> t.Tensor:
    wide = t.accumulation_dtype(t.alike(x, a, b)[0].dtype)
    return _added(x, t.contract([(a, "bmk"), (b, "bkn")], "mn", wide), beta, alpha)


@lowers(aten._trilinear)
def trilinear(*arguments: Any) -> t.Tensor:
    """Each operand lacks the axes that its list names."""
    operands, missing, summed = t.alike(*arguments[:3]), arguments[3:6], arguments[6]
    axes = range(operands[0].rank + len(missing[0]))
    factors = [(x, [axis for axis in axes if axis not in own]) for x, own in zip(operands, missing)]
    return t.contract(factors, [axis for axis in axes if axis not in summed])


def _scale(query: t.Tensor, given: float | None) -> t.Operand:
    depth = query.shape[-1]
    if given is not None:
        return given
    return 1 / math.sqrt(depth) if isinstance(depth, int) else t.rsqrt(t.as_tensor(depth, t.F64))


@lowers(aten._scaled_dot_product_flash_attention_for_cpu)
def attention(
    query: t.Tensor, key: t.Tensor, value: t.Tensor,
    dropout: float, is_causal: bool, mask: t.Tensor | None, scale: float | None,
) -> Sequence[t.Tensor]:  # fmt: skip
    if dropout:
        raise Unsupported("has dropout")
    return t.attend(query, key, value, _scale(query, scale), mask, is_causal)


@lowers(aten._scaled_dot_product_flash_attention_for_cpu_backward)
def attention_backward(
    gradient: t.Tensor, query: t.Tensor, key: t.Tensor, value: t.Tensor,
    result: t.Tensor, log_of_sum: t.Tensor,
    _: float, is_causal: bool, mask: t.Tensor | None, scale: float | None,
) -> list[t.Tensor]:  # fmt: skip
    factor = coefficient(_scale(query, scale), query.dtype)
    return t.attention_gradients(gradient, (query, key, value), (result, log_of_sum), factor, mask, is_causal)
