"""What the tensor and memref dialects share: slices and reshapes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tilery.interpreter.machine import Fault, Machine, check_shape, check_sizes

T = TypeVar("T")


class Slice(NamedTuple):
    offsets: list[int]
    sizes: list[int]
    strides: list[int]

    @staticmethod
    def of(op: Any, m: Machine, shape: Sequence[int]) -> Slice:
        """The slice that the op takes of an array of this shape. An empty one is never out of bounds."""
        self = Slice(m.ints(op.mixed_offsets), m.ints(op.mixed_sizes), m.ints(op.mixed_strides))
        check_sizes(self.sizes)
        if 0 in self.sizes:
            return self
        for axis, (offset, size, stride) in enumerate(zip(*self)):
            last = offset + (size - 1) * stride
            if not (0 <= offset < shape[axis] and 0 <= last < shape[axis]):
                place = f"dimension {axis} of size {shape[axis]}"
                raise Fault(f"has a slice from index {offset} to {last}, out of bounds for {place}")
            if size > 1 and not stride and op.dialect == "tensor":
                raise Fault(f"has a stride of 0 in dimension {axis}")
        return self

    @property
    def subscript(self) -> tuple[Any, ...]:
        if 0 in self.sizes or min(self.strides, default=1) < 1:
            ranges = (offset + stride * np.arange(size) for offset, size, stride in zip(*self))
            return np.ix_(*ranges)
        return (*(slice(offset, offset + size * stride, stride) for offset, size, stride in zip(*self)), ...)


def without_dropped(op: Any, items: Sequence[T]) -> list[T]:
    """The items for the dimensions that a rank-reducing slice keeps."""
    return [items[axis] for axis in op.kept_dims]


def collapsed_shape(op: Any, shape: Sequence[int]) -> list[int]:
    sizes = [math.prod(shape[axis] for axis in group) for group in op.reassociation]
    if not sizes:
        check_shape(shape, [1] * len(shape), "a source")
    check_shape(sizes, op.result.type.shape, "a result")
    return sizes


def expanded_shape(op: Any, m: Machine, shape: Sequence[int]) -> list[int]:
    sizes = m.ints(op.mixed_output_shape)
    check_sizes(sizes)
    check_shape(shape, [math.prod(sizes[axis] for axis in group) for group in op.reassociation], "a source")
    check_shape(sizes, op.result.type.shape if shape else [1] * len(sizes), "a result")
    return sizes


def reshaped_shape(op: Any, shape: Sequence[int], extents: Any) -> list[int]:
    sizes = [int(size) for size in extents]
    check_sizes(sizes)
    if math.prod(sizes) != math.prod(shape):
        raise Fault(f"can't reshape {list(shape)} to {sizes}: the numbers of elements differ")
    check_cast(op, sizes)
    return sizes


def check_cast(op: Any, shape: Sequence[int]) -> None:
    if op.result.type.has_rank:
        check_shape(shape, op.result.type.shape, "a value")


def size_along(shape: Sequence[int], axis: Any) -> np.int64:
    if not 0 <= axis < len(shape):
        raise Fault(f"asks for dimension {axis} of a value of rank {len(shape)}")
    return np.int64(shape[axis])
