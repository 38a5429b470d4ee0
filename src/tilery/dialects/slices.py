"""What the ops with offsets, sizes and strides share, on tensors and on memrefs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self, TypeVar

from tilery.dialects import affine, arith
from tilery.dialects.checks import check_mixed_list
from tilery.dialects.interfaces import ReifiesSizes, SizeOf
from tilery.ir import (
    DYNAMIC,
    INDEX,
    Attr,
    Index,
    Op,
    Operands,
    Type,
    Value,
    as_static,
    join_mixed,
    split_mixed,
)
from tilery.rewrite import Rewriter
from tilery.syntax import kinds

T = TypeVar("T")
Lists = tuple[list[Index], list[Index], list[Index]]
"""Offsets, sizes and strides."""

SLICE_FORMAT = (
    "`` custom<MixedList>($offsets, $static_offsets) custom<MixedList>($sizes, $static_sizes) "
    "custom<MixedList>($strides, $static_strides) attr-dict"
)


def without(items: Sequence[T], dropped: Sequence[int]) -> list[T]:
    return [item for i, item in enumerate(items) if i not in dropped]


def dropped_unit_dims(full: Sequence[int], reduced: Sequence[int]) -> tuple[int, ...] | None:
    """The sizes of 1 that `full` must lose to become `reduced`: the first ones, where there is a choice."""
    dropped, remaining = [], len(reduced)
    for i in reversed(range(len(full))):
        if remaining and full[i] == reduced[remaining - 1]:
            remaining -= 1
        elif full[i] == 1:
            dropped.append(i)
        else:
            return None
    return None if remaining else tuple(reversed(dropped))


def bounds_fault(
    shape: Sequence[int], offsets: Sequence[int], sizes: Sequence[int], strides: Sequence[int]
) -> str | None:
    """What the static numbers alone show to be wrong with a slice."""
    for i, (extent, offset, size, stride) in enumerate(zip(shape, offsets, sizes, strides)):
        if DYNAMIC < offset < 0 or DYNAMIC < size < 0:
            return f"has a negative offset or size in dimension {i}"
        if DYNAMIC in (extent, offset):
            continue
        if offset >= extent:
            return f"starts at {offset} in dimension {i}, which is out of bounds for the size {extent}"
        if DYNAMIC not in (size, stride) and (last := offset + (size - 1) * stride) >= extent:
            return f"ends at {last} in dimension {i}, which is out of bounds for the size {extent}"
    return None


def static_where_valid(
    shape: Sequence[int], offsets: Sequence[Index], sizes: Sequence[Index], strides: Sequence[Index]
) -> Lists:
    """The lists with constants as ints, except in a dimension where the verifier would then object."""
    lists: Lists = ([], [], [])
    for extent, *given in zip(shape, offsets, sizes, strides):
        folded = [as_static(index) for index in given]
        numbers = [[number] for number in split_mixed(folded)[1]]
        for indices, index in zip(lists, given if bounds_fault([extent], *numbers) else folded):
            indices.append(index)
    return lists


class Strided(Op):
    """An op with offsets, sizes and strides, each of which is a number or a value."""

    offsets = Operands(INDEX)
    sizes = Operands(INDEX)
    strides = Operands(INDEX)
    static_offsets = Attr(kinds.I64_ARRAY)
    static_sizes = Attr(kinds.I64_ARRAY)
    static_strides = Attr(kinds.I64_ARRAY)

    @classmethod
    def of(
        cls, offsets: Sequence[Index], sizes: Sequence[Index], strides: Sequence[Index], **others: Any
    ) -> Self:
        for name, indices in (("offsets", offsets), ("sizes", sizes), ("strides", strides)):
            others[name], others[f"static_{name}"] = split_mixed(indices)
        return cls(**others)

    @property
    def mixed_offsets(self) -> list[Index]:
        return join_mixed(self.offsets, self.static_offsets)

    @property
    def mixed_sizes(self) -> list[Index]:
        return join_mixed(self.sizes, self.static_sizes)

    @property
    def mixed_strides(self) -> list[Index]:
        return join_mixed(self.strides, self.static_strides)

    @property
    def mixed_lists(self) -> Lists:
        return self.mixed_offsets, self.mixed_sizes, self.mixed_strides

    @property
    def dropped_dims(self) -> tuple[int, ...]:
        """The dimensions of size 1 that the type of the slice leaves out."""
        return ()

    def verify_lists(self, num_offsets: int, rank: int) -> None:
        check_mixed_list(self, "offset", self.offsets, self.static_offsets, num_offsets)
        check_mixed_list(self, "size", self.sizes, self.static_sizes, rank)
        check_mixed_list(self, "stride", self.strides, self.static_strides, rank)
        for noun, numbers in (("offset", self.static_offsets), ("size", self.static_sizes)):
            if any(DYNAMIC < number < 0 for number in numbers):
                raise self.error(f"has a negative {noun}")


class Slice(Strided):
    """An op that names a box of `whole`, with an offset, a size and a stride in each dimension."""

    @property
    def whole(self) -> Value:
        return self.operands[0]

    @property
    def slice_type(self) -> Type:
        return self.results[0].type

    @property
    def dropped_dims(self) -> tuple[int, ...]:
        return dropped_unit_dims(self.static_sizes, self.slice_type.shape) or ()

    @property
    def kept_dims(self) -> list[int]:
        """For each dimension of the slice's type, the dimension of the whole."""
        return without(range(len(self.static_sizes)), self.dropped_dims)

    @property
    def has_unit_strides(self) -> bool:
        return all(as_static(stride) == 1 for stride in self.mixed_strides)

    @property
    def is_in_bounds(self) -> bool:
        """Whether the verifier has seen to that: the numbers are all static, and the strides go forward."""
        numbers = (*self.whole.type.shape, *self.static_offsets, *self.static_sizes, *self.static_strides)
        return min(numbers, default=0) >= 0

    def is_same_slice(self, other: Slice) -> bool:
        """Whether the offsets, sizes and strides are equal."""
        pairs = zip(self.mixed_lists, other.mixed_lists)
        return all(list(map(as_static, mine)) == list(map(as_static, theirs)) for mine, theirs in pairs)

    def indices_in_whole(self, rewriter: Rewriter, indices: Sequence[Index]) -> list[Index]:
        """Where the element of the slice at these indices lies."""
        offsets, _, strides = self.mixed_lists
        for dim, index in zip(self.kept_dims, indices):
            distance = index if strides[dim] == 1 else affine.mul(rewriter, index, strides[dim])
            offsets[dim] = affine.add(rewriter, offsets[dim], distance)
        return offsets

    def lists_in_whole(self, rewriter: Rewriter, inner: Slice) -> Lists:
        """The offsets, sizes and strides that name a slice of this slice."""
        offsets, (_, sizes, strides) = self.indices_in_whole(rewriter, inner.mixed_offsets), self.mixed_lists
        for dim, size, stride in zip(self.kept_dims, inner.mixed_sizes, inner.mixed_strides):
            sizes[dim], strides[dim] = size, affine.mul(rewriter, strides[dim], stride)
        return offsets, sizes, strides

    def bounds_fault_in(self, whole: Type) -> str | None:
        return bounds_fault(whole.shape, self.static_offsets, self.static_sizes, self.static_strides)

    def verify(self) -> None:
        whole, part = self.whole.type, self.slice_type
        self.verify_lists(whole.rank, whole.rank)
        if part.element is not whole.element:
            raise self.error(f"needs a slice of {whole} to have elements of {whole.element}, but has {part}")
        if dropped_unit_dims(self.static_sizes, part.shape) is None:
            expected = whole.with_shape(self.static_sizes)
            raise self.error(f"has sizes that give {expected}, less any sizes of 1, but the slice is {part}")
        if fault := self.bounds_fault_in(whole):
            raise self.error(fault)


class TakesSlice(Slice, ReifiesSizes):
    """An op whose result is the slice."""

    def result_size(self, rewriter: Rewriter, dim: int, size_of: SizeOf) -> Index:
        return self.mixed_sizes[self.kept_dims[dim]]


def valid_lists(
    rewriter: Rewriter,
    whole: Type,
    offsets: Sequence[Index],
    sizes: Sequence[Index],
    strides: Sequence[Index] | None,
) -> Lists:
    """The lists for a new slice. Numbers that the verifier would object to are left for run time to judge."""
    lists = static_where_valid(whole.shape, offsets, sizes, strides or [1] * len(sizes))
    for i, extent in enumerate(whole.shape):
        if bounds_fault([extent], *(split_mixed([indices[i]])[1] for indices in lists)):
            lists[0][i] = arith.as_value(rewriter, lists[0][i])
            lists[1][i] = static_size(rewriter, lists[1][i])
    return lists


def static_size(rewriter: Rewriter, size: Index) -> Index:
    """The int, if the size is a constant that a type can hold."""
    constant = as_static(size)
    return constant if isinstance(constant, int) and constant >= 0 else arith.as_value(rewriter, size)
