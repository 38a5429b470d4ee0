"""Tensors made from numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from tilery.frontends import tensors as t
from tilery.frontends.torch.operators.arguments import filler
from tilery.frontends.torch.table import Expected, lowers

aten, prims = torch.ops.aten, torch.ops.prims


@lowers(aten.zeros, aten.zeros_like, aten.new_zeros, aten.zero)
@lowers(aten.empty, aten.empty_like, aten.empty_permuted, aten.empty_strided)
@lowers(aten.new_empty, aten.new_empty_strided)
def zeros(out: Expected, *_: Any) -> t.Tensor:
    return t.full(out.sizes, 0, out.dtype)


@lowers(aten.ones, aten.ones_like, aten.new_ones)
def ones(out: Expected, *_: Any) -> t.Tensor:
    return t.full(out.sizes, 1, out.dtype)


@lowers(aten.scalar_tensor)
def scalar_tensor(out: Expected, value: t.Operand, *_: Any) -> t.Tensor:
    if isinstance(value, float) and out.dtype in (t.F16, t.BF16):
        return t.as_tensor(value, t.F32)  # it may overflow
    return filler(value, out.dtype)


@lowers(aten.full.default, aten.full_like, aten.fill)
def full(out: Expected, _: Any, value: t.Operand, *__: Any) -> t.Tensor:
    return t.full(out.sizes, filler(value, out.dtype), out.dtype)


@lowers(aten.new_full)
def new_full(out: Expected, _: t.Tensor, shape: Any, value: t.Operand, *__: Any) -> t.Tensor:
    return full(out, shape, value)


@lowers(aten.arange.start_step)
def arange(out: Expected, start: t.Operand, _: Any, step: t.Operand, *__: Any) -> t.Tensor:
    is_whole = not t.is_float(out.dtype) or all(isinstance(each, int | t.Symbolic) for each in (start, step))
    exact = t.I64 if is_whole else t.F64
    positions = t.arange(out.sizes[0]).cast(exact)
    scaled = positions if step == 1 else positions * t.as_tensor(step, exact)
    return scaled if start == 0 else scaled + t.as_tensor(start, exact)


@lowers(aten.arange.default)
def arange_from_zero(out: Expected, *_: Any) -> t.Tensor:
    return arange(out, 0, None, 1)


@lowers(aten.arange.start)
def arange_by_one(out: Expected, start: t.Operand, *_: Any) -> t.Tensor:
    return arange(out, start, None, 1)


@lowers(prims.iota)
def iota(out: Expected, _: t.Size, start: t.Size, step: t.Size, *__: Any) -> t.Tensor:
    return arange(out, start, None, step)


@lowers(aten.linspace)
def linspace(out: Expected, start: t.Operand, end: t.Operand, steps: t.Size, _: Any) -> t.Tensor:
    """Each half counts from its own end. Integers have whole ends, and steps in f64."""
    exact = t.accumulation_dtype(out.dtype) if t.is_float(out.dtype) else t.F64
    return _spaced(filler(start, out.dtype).cast(exact), filler(end, out.dtype).cast(exact), steps)


@lowers(aten.logspace)
def logspace(out: Expected, start: t.Operand, end: t.Operand, steps: t.Size, base: float, _: Any) -> t.Tensor:
    if steps == 1:
        return t.expand_dims(t.power(base, t.as_tensor(start, t.F64)), 0)
    first, last = (filler(each, out.dtype).cast(t.F64) for each in (start, end))
    return t.power(base, _spaced(first, last, steps))


def _spaced(start: t.Tensor, end: t.Tensor, steps: t.Size) -> t.Tensor:
    at, step = t.arange(steps), (end - start) / t.max_size(steps - 1, 1)
    rising, falling = start + step * at.cast(step.dtype), end - step * (steps - 1 - at).cast(step.dtype)
    return t.where(at < t.max_size(steps // 2, 1), rising, falling)


@lowers(aten.eye)
def eye(out: Expected, *_: Any) -> t.Tensor:
    return t.equal(t.iota(out.sizes, 0), t.iota(out.sizes, 1))


def _triangle_row(is_inside: Callable[[t.Tensor, t.Size], t.Tensor]) -> Callable[..., t.Tensor]:
    def row(out: Expected, rows: t.Size, columns: t.Size, offset: t.Size, _: Any) -> t.Tensor:
        diagonal = t.iota([rows, columns], 1) - t.iota([rows, columns], 0)
        return t.transpose(t.true_positions(is_inside(diagonal, offset), out.sizes[1], 0), [1, 0])

    return row


lowers(aten.tril_indices)(_triangle_row(lambda diagonal, offset: diagonal <= offset))
lowers(aten.triu_indices)(_triangle_row(lambda diagonal, offset: diagonal >= offset))
