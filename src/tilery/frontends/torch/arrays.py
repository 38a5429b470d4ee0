"""Tensors as the arrays that compiled code takes, and its results as tensors. Neither is a copy."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
import torch

from tilery.affine import invert_permutation
from tilery.arrays.dtypes import Array
from tilery.frontends.torch.dtypes import NUMPY_DTYPES
from tilery.frontends.torch.graph import ScalarInfo, TensorInfo, Value, substitute

# An array over this, at a tensor's address, is far cheaper than DLPack's. It doesn't keep the tensor alive.
_ALL_MEMORY = memoryview((ctypes.c_char * (sys.maxsize - 1)).from_address(1))
_inverse_of = cache(invert_permutation)


def borrower(info: TensorInfo | ScalarInfo) -> Callable[[Any], Any]:
    """Makes an array, with its dimensions in memory order, that is valid while the tensor is unchanged."""
    if isinstance(info, ScalarInfo):
        return info.kind
    dtype, order = NUMPY_DTYPES[info.dtype], info.order
    is_row_major = info.is_dense and list(order) == sorted(order)
    expanded = {axis for axis in order if not info.is_dense and info.strides[axis] == 0 != info.shape[axis]}

    def borrow(tensor: Any) -> Any:
        address, shape = tensor.data_ptr(), tensor.shape
        if tensor.dtype is not info.dtype or (not address and tensor.numel()):
            raise TypeError(f"expected a tensor of {info.dtype} with memory, but got {tensor!r}")
        if address and is_row_major and tensor.is_contiguous():
            return np.ndarray(shape, dtype, _ALL_MEMORY, address - 1)
        sizes = [1 if axis in expanded else shape[axis] for axis in order]
        if not address:
            return np.empty(sizes, dtype)
        strides = tensor.stride()
        return np.ndarray(
            sizes, dtype, _ALL_MEMORY, address - 1, [strides[i] * dtype.itemsize for i in order]
        )

    return borrow


def shared_array(tensor: Any, info: TensorInfo) -> Array:
    """One that keeps the tensor's memory alive, with its dimensions in memory order."""
    plain = tensor.detach().resolve_neg().permute(info.order)
    carrier = plain.view(torch.int16) if plain.dtype is torch.bfloat16 else plain
    return np.from_dlpack(carrier).view(NUMPY_DTYPES[plain.dtype])  # numpy() would forbid resizing the tensor


def as_tensor(result: Any, info: TensorInfo, values: Mapping[Value, Any]) -> Any:
    """From a result with its dimensions in memory order."""
    array = np.asarray(result).transpose(_inverse_of(info.order))
    if info.dtype is torch.bfloat16:
        tensor = torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    else:
        tensor = torch.from_numpy(array)
    return tensor if info.has_plain_strides and array.size else with_traced_strides(tensor, info, values)


def tensor_maker(info: TensorInfo) -> Callable[[Any], Any]:
    """`as_tensor`, for a result of fixed sizes."""
    is_row_major = info.has_plain_strides and list(info.order) == sorted(info.order)
    if is_row_major and info.shape and 0 not in info.shape and info.dtype is not torch.bfloat16:
        return torch.from_numpy  # type: ignore[no-any-return]
    return lambda result: as_tensor(result, info, {})


def with_traced_strides(tensor: Any, info: TensorInfo, values: Mapping[Value, Any]) -> Any:
    """Later views, and the caller, count on the strides that PyTorch saw when it traced the graph."""
    if None in info.strides or tensor.dim() != len(info.strides):
        return tensor
    strides, actual = substitute(info.strides, values), tensor.stride()
    if strides == actual:
        return tensor
    if tensor.numel() and all(size == 1 or a == b for size, a, b in zip(tensor.shape, strides, actual)):
        return tensor.as_strided(tensor.shape, strides).detach()
    copy = torch.empty_strided(tensor.shape, strides, dtype=tensor.dtype, device=tensor.device)
    once = tuple(slice(0, 1) if stride == 0 else slice(None) for stride in strides)
    copy[once] = tensor[once]
    return copy
