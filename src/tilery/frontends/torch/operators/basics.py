"""Arithmetic, products and views."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from tilery.frontends import tensors as t
from tilery.frontends.torch.table import Expected, lowers

aten = torch.ops.aten


@lowers(aten.add.Tensor)
def add(out: Expected, x: t.Operand, y: t.Operand, alpha: t.Operand) -> t.Tensor:
    wide = t.accumulation_dtype(out.dtype)
    return t.as_tensor(x, wide) + t.as_tensor(y, wide) * t.as_tensor(alpha, wide)


@lowers(aten.mul.Tensor)
def mul(out: Expected, x: t.Operand, y: t.Operand) -> t.Tensor:
    wide = t.accumulation_dtype(out.dtype)
    return t.as_tensor(x, wide) * t.as_tensor(y, wide)


@lowers(aten.mm.default, aten.bmm.default)
def matmul(a: t.Tensor, b: t.Tensor) -> t.Tensor:
    return t.matmul(a, b)


@lowers(aten.permute)
def permute(x: t.Tensor, order: Sequence[int]) -> t.Tensor:
    return t.transpose(x, order)


@lowers(aten.view.default, aten._unsafe_view)
def view(x: t.Tensor, shape: Sequence[t.Size]) -> t.Tensor:
    return t.reshape(x, shape)
