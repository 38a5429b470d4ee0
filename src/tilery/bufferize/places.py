"""Where a tensor lives: a buffer, a part of it, and the shape under which that part is seen."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tilery.analysis.aliasing.boxes import Box, are_disjoint, holds
from tilery.dialects import tensor
from tilery.dialects.shaped import Groups, Reassociating
from tilery.dialects.slices import without
from tilery.ir import DYNAMIC, Block, Value, as_static


@dataclass(eq=False)
class Buffer:
    """Memory that tensors live in. Unless it says otherwise, it is ours to write and to free."""

    home: Block
    birth: float  # the position of the op that makes it
    read_only: str | None = None  # why it may not be written
    owned: bool = True
    is_plain: bool = True  # row-major from offset 0, in the default memory space
    is_in_other_space: bool = False
    borrowed: tuple[Buffer, ...] = ()  # the buffers that this one may turn out to be a part of
    is_handed_on: bool = False  # to a loop, a block or a caller, which then frees it
    tenants: dict[Value, Part] = field(default_factory=dict)  # the tensors in it that may yet be read

    def __post_init__(self) -> None:
        self.whole = Part(self, ())


class Selection(NamedTuple):
    """A box of a part, when that is seen in some form."""

    form: Hashable
    box: Box


class Part(NamedTuple):
    """Some of a buffer's elements, in some order: what a chain of slices leaves."""

    buffer: Buffer
    selections: tuple[Selection, ...]

    def _divergence(self, other: Part) -> tuple[Selection, Selection] | None:
        return next((pair for pair in zip(self.selections, other.selections) if pair[0] != pair[1]), None)

    def is_disjoint_from(self, other: Part) -> bool:
        if self.buffer is not other.buffer:
            return self.buffer not in other.buffer.borrowed and other.buffer not in self.buffer.borrowed
        pair = self._divergence(other)
        return pair is not None and pair[0].form == pair[1].form and are_disjoint(pair[0].box, pair[1].box)

    def holds(self, other: Part) -> bool:
        count = len(self.selections)
        if self.buffer is not other.buffer or count > len(other.selections):
            return False
        if count == 0:
            return True
        if self.selections[:-1] != other.selections[: count - 1]:
            return False
        mine, theirs = self.selections[-1], other.selections[count - 1]
        return mine.form == theirs.form and holds(mine.box, theirs.box)


@dataclass(eq=False)
class Place:
    """A part, seen with some shape. A cast keeps the place, and so does an op that works in place."""

    part: Part
    form: Hashable = None  # equal for two places of one part only if their shapes are
    runs: tuple[int, ...] | None = None  # neighbours with equal numbers are contiguous; None if all are
    reshaped_from: tuple[Reassociating, Place] | None = None

    @property
    def buffer(self) -> Buffer:
        return self.part.buffer

    @property
    def is_plain(self) -> bool:
        """Whether it is all of a buffer, with the layout that a memref type without one stands for."""
        return not self.part.selections and self.buffer.is_plain

    def is_same(self, other: Place) -> bool:
        return self.part == other.part and self.form == other.form

    def boxed(self, box: Box | None) -> Part:
        if box is None:
            return self.part
        return Part(self.buffer, (*self.part.selections, Selection(self.form, box)))

    def _runs(self, rank: int) -> Sequence[int]:
        if self.runs is None and self.buffer.is_plain:
            return [0] * rank
        return self.runs or range(rank)

    def sliced(self, op: tensor.ExtractSlice, box: Box | None) -> Place:
        """`box` is None for a slice that covers the whole."""
        dropped, before = op.dropped_dims, self._runs(op.source.type.rank)
        if box is None:
            return (
                Place(self.part, (self.form, dropped), tuple(without(before, dropped))) if dropped else self
            )
        offsets, sizes, strides = ([as_static(index) for index in indices] for indices in op.mixed_lists)
        runs = [0] * len(before)
        for i in range(1, len(before)):
            is_full = offsets[i] == 0 and strides[i] == 1 and tensor.has_size(op.source, i, sizes[i])
            is_contiguous = is_full and strides[i - 1] == 1 and before[i] == before[i - 1]
            runs[i] = runs[i - 1] if is_contiguous else runs[i - 1] + 1
        return Place(self.boxed(box), dropped or None, tuple(without(runs, dropped)))

    def _group_runs(self, shape: Sequence[int], groups: Groups) -> list[set[int]]:
        runs = self._runs(len(shape))
        return [{runs[i] for i in group if shape[i] != 1} or {runs[group[0]]} for group in groups]

    def can_collapse(self, op: tensor.CollapseShape) -> bool:
        return all(len(runs) == 1 for runs in self._group_runs(op.src.type.shape, op.reassociation))

    def reshaped(self, op: Reassociating) -> Place:
        if self.reshaped_from and tensor.undoes(op, self.reshaped_from[0]):
            return self.reshaped_from[1]
        groups, shape = op.reassociation, op.result.type.shape
        if isinstance(op, tensor.CollapseShape):
            runs = [min(each) for each in self._group_runs(op.src.type.shape, groups)]
        else:
            runs = [run for run, group in zip(self._runs(len(groups)), groups) for _ in group]
            runs = runs or [0] * len(shape)  # from rank 0
        return Place(self.part, shape if DYNAMIC not in shape else op, tuple(runs), (op, self))
