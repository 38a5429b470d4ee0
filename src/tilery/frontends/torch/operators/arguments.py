"""PyTorch's conventions for arguments: promotion, scalars, and dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from tilery.frontends import tensors as t
from tilery.frontends.tensors.sizes import is_surely_not_negative
from tilery.frontends.torch.dtypes import NUMPY_DTYPES, TORCH_DTYPES
from tilery.frontends.torch.table import Unsupported

Dims = int | Sequence[int] | None


def widened(x: t.Tensor) -> t.Tensor:
    """In the dtype in which PyTorch's kernels compute."""
    return x.cast(t.accumulation_dtype(x.dtype))


def promoted(dtype: t.DType, *operands: t.Operand) -> list[t.Tensor]:
    """Rounded to the op's dtype first, as eager mode does, and then widened."""
    return [widened(t.as_tensor(each, dtype)) for each in operands]


def coefficient(number: t.Operand, dtype: t.DType) -> t.Tensor:
    """A scalar that PyTorch's kernel takes at the precision in which it computes."""
    return t.as_tensor(number, t.accumulation_dtype(dtype))


def filler(number: t.Operand, dtype: t.DType) -> t.Tensor:
    """A scalar that PyTorch refuses if the dtype can't hold it."""
    if isinstance(number, int | float) and dtype != t.BOOL:
        limits = (torch.finfo if t.is_float(dtype) else torch.iinfo)(TORCH_DTYPES[dtype])
        low = -limits.max if t.is_unsigned(dtype) and isinstance(number, int) else limits.min
        if not low <= number <= limits.max and (math.isfinite(number) or not t.is_float(dtype)):
            raise Unsupported(f"has the argument {number}, which {dtype} can't hold")
    return t.as_tensor(number, dtype)


def common_dtype(first: t.Operand, second: t.Operand) -> t.DType:
    def stand_in(operand: t.Operand) -> Any:
        if isinstance(operand, t.Tensor):
            return torch.empty([1] * operand.rank, dtype=TORCH_DTYPES[operand.dtype], device="meta")
        return 1 if isinstance(operand, t.Symbolic) else operand

    return NUMPY_DTYPES[torch.result_type(stand_in(first), stand_in(second))]


def floating(x: t.Tensor) -> t.Tensor:
    """Widened, for an op that PyTorch has for floats only."""
    if not t.is_float(x.dtype):
        raise Unsupported(f"has a tensor of {x.dtype}")
    return widened(x)


def constant_number(number: Any) -> Any:
    if isinstance(number, t.Tensor | t.Symbolic):
        raise Unsupported("has a symbolic argument where a constant is needed")
    return number


def at_least_1d(x: t.Tensor) -> t.Tensor:
    """A tensor of rank 0 has the dimensions 0 and -1."""
    return x if x.rank else t.expand_dims(x, 0)


def reduced_axes(x: t.Tensor, dims: Dims) -> list[int]:
    """An empty list means all."""
    return t.axes_of(x, None if x.rank == 0 or dims == [] else dims)


def per_axis(given: Any, count: int) -> list[Any]:
    """One number may stand for all axes."""
    numbers = list(given) if isinstance(given, list | tuple) else [given]
    return numbers * count if len(numbers) == 1 else numbers


def from_the_end_if_negative(position: t.Size, size: t.Size) -> t.Size:
    if is_surely_not_negative(position):
        return position
    if isinstance(position, int):
        return position + size
    return t.as_size(t.wrap_negative(t.as_tensor(position, t.I64), size))


def along_axis(vector: t.Tensor, axis: int, rank: int) -> t.Tensor:
    """So that it broadcasts along that axis of a tensor of that rank."""
    return t.expand_dims(vector, *range(1, rank - axis % rank))
