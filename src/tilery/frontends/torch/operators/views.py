"""Ops whose results share their operand's memory in PyTorch, and their twins that copy."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch

from tilery.affine import Expr
from tilery.frontends import tensors as t
from tilery.frontends.torch.graph import Step, tensor_info
from tilery.frontends.torch.operators.arguments import at_least_1d, from_the_end_if_negative
from tilery.frontends.torch.table import Expected, Unsupported, lowers

aten, prims = torch.ops.aten, torch.ops.prims


@lowers(aten.alias, aten.alias_copy, aten.clone, aten.detach, aten.detach_copy)
@lowers(aten.lift_fresh, aten.lift_fresh_copy)
def unchanged(x: t.Tensor) -> t.Tensor:
    return x


@lowers(aten.view.default, aten.view_copy.default, aten._unsafe_view)
@lowers(aten.squeeze, aten.squeeze_copy, aten.unsqueeze, aten.unsqueeze_copy)
def reshape(out: Expected, x: t.Tensor, *_: Any) -> t.Tensor:
    return t.reshape(x, out.sizes)


@lowers(aten.as_strided)
def restrided(step: Step, x: t.Tensor, _: Any, __: Any, offset: t.Size | None) -> t.Tensor:
    """Pooling with channels last changes the strides of sizes of 1. PyTorch makes the other such views."""
    old, new = tensor_info(step.args[0]), tensor_info(step.results)
    moves = (n != 1 and (a != b or a is None) for n, a, b in zip(old.shape, old.strides, new.strides))
    if offset is not None or old.shape != new.shape or None in old.shape or any(moves):
        raise Unsupported("moves elements")
    return x


@lowers(aten.view.dtype, aten.view_copy.dtype)
def reinterpret(x: t.Tensor, dtype: t.DType) -> t.Tensor:
    if dtype == t.BOOL != x.dtype:
        raise Unsupported("reads bytes as bool")
    return t.bitcast(x, dtype)


@lowers(aten.expand, aten.expand_copy)
def expand(out: Expected, x: t.Tensor, *_: Any) -> t.Tensor:
    return t.broadcast_to(x, out.sizes)


@lowers(aten.permute, aten.permute_copy)
def permute(x: t.Tensor, order: Sequence[int]) -> t.Tensor:
    return t.transpose(x, order)


@lowers(aten.t, aten.t_copy, aten.transpose.int, aten.transpose_copy.int)
def transpose(x: t.Tensor, first: int = 0, second: int = -1) -> t.Tensor:
    return t.swap_axes(x, first, second) if x.rank else x


def slice_start(size: t.Size, start: t.Size | None) -> t.Size:
    return 0 if start is None else t.min_size(t.max_size(from_the_end_if_negative(start, size), 0), size)


@lowers(aten.slice.Tensor, aten.slice_copy.Tensor)
def slice_along(
    out: Expected, x: t.Tensor, axis: int, start: t.Size | None, end: t.Size | None, step: t.Size
) -> t.Tensor:
    size, length = x.shape[axis], out.shape[axis]
    first = slice_start(size, start)
    if length is None:
        length = t.ceildiv(t.max_size((size if end is None else slice_start(size, end)) - first, 0), step)
    return t.narrow(x, axis, first, length, step)


@lowers(aten.narrow_copy)
def narrow(x: t.Tensor, axis: int, start: t.Size, length: t.Size) -> t.Tensor:
    return t.narrow(x, axis, from_the_end_if_negative(start, x.shape[axis]), length)


@lowers(aten.select.int, aten.select_copy.int)
def select(x: t.Tensor, axis: int, position: t.Size) -> t.Tensor:
    return t.select(x, axis, from_the_end_if_negative(position, x.shape[axis]))


@lowers(aten.split.Tensor, aten.split_copy.Tensor, aten.split_with_sizes, aten.split_with_sizes_copy)
@lowers(aten.unsafe_split.Tensor, aten.unsafe_split_with_sizes)
def split(out: list[Expected], x: t.Tensor, _: Any, axis: int) -> list[t.Tensor]:
    lengths = [each.sizes[axis] for each in out]
    return [t.narrow(x, axis, start, n) for start, n in zip(accumulate(lengths, initial=0), lengths)]


@lowers(aten.unbind.int, aten.unbind_copy.int)
def unbind(out: list[Expected], x: t.Tensor, axis: int) -> list[t.Tensor]:
    return [t.select(x, axis, position) for position in range(len(out))]


@lowers(aten.diagonal.default, aten.diagonal_copy)
def diagonal(out: Expected, x: t.Tensor, offset: int, first: int, second: int) -> t.Tensor:
    shifts = {first % x.rank: max(-offset, 0), second % x.rank: max(offset, 0)}
    for axis, shift in shifts.items():
        x = t.narrow(x, axis, t.min_size(shift, x.shape[axis]), out.sizes[-1])

    def subscripts(*at: Expr) -> list[Expr]:
        others = iter(at)
        return [at[-1] if axis in shifts else next(others) for axis in range(x.rank)]

    return t.reindex(x, out.sizes, subscripts)


@lowers(aten.unfold, aten.unfold_copy)
def unfold(out: Expected, x: t.Tensor, axis: int, _: int, step: int) -> t.Tensor:
    if x.rank == 0:
        return at_least_1d(x)
    axis %= x.rank
    return t.reindex(
        x, out.sizes, lambda *at: [i * step + at[-1] if a == axis else i for a, i in enumerate(at[:-1])]
    )
