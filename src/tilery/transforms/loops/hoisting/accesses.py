"""Slices and vector transfers under one description: a read or a write of a box of a tensor or memref."""

from __future__ import annotations

from tilery.dialects import bounds, tensor, vector
from tilery.dialects.vector import windows
from tilery.ir import Operation, Value, constant_int
from tilery.rewrite import Rewriter

Inner = vector.Transfer | tensor.ExtractSlice | tensor.InsertSlice


class Subset:
    """`op` stands in a block; `inner` is the same op, or the transfer that it masks."""

    def __init__(self, inner: Inner) -> None:
        self.inner = inner
        self.op: Operation = inner.outer if isinstance(inner, vector.Transfer) else inner
        self.writes = isinstance(inner, vector.TransferWrite | tensor.InsertSlice)
        self.base_position = 1 if self.writes else 0

    @staticmethod
    def of(op: Operation | None) -> Subset | None:
        inner = windows.transfer_in(op) or op
        return Subset(inner) if isinstance(inner, Inner) else None

    @property
    def base(self) -> Value:
        return self.inner.operands[self.base_position]

    @property
    def part(self) -> Value:
        """What is read or written."""
        return self.inner.operands[0] if self.writes else self.op.results[0]

    @property
    def parameters(self) -> list[Value]:
        """The operands that say which box it is, and how it is padded."""
        own = self.inner.operands[self.base_position + 1 :]
        return [*own, *(self.op.operands if self.op is not self.inner else ())]

    @property
    def is_harmless(self) -> bool:
        """Whether it could run where the program doesn't. A write to memory may race with another thread."""
        inner = self.inner
        if not isinstance(inner, vector.Transfer):
            return inner.is_speculatable()
        is_private = inner.on_tensor or not self.writes
        return is_private and all(windows.fits(inner, d) for d in range(inner.base.type.rank))

    def is_same(self, other: Subset) -> bool:
        mine, theirs = self.inner, other.inner
        if isinstance(mine, vector.Transfer):
            return isinstance(theirs, vector.Transfer) and windows.same_access(mine, theirs)
        if isinstance(theirs, vector.Transfer) or self.part.type is not other.part.type:
            return False
        return all(map(windows.all_equal, mine.mixed_lists, theirs.mixed_lists))

    def _box(self) -> windows.Box:
        inner = self.inner
        if isinstance(inner, vector.Transfer):
            return windows.box(inner)
        return [
            (start, bounds.constant_bounds(size)[1] if constant_int(stride) == 1 else None)
            for start, size, stride in zip(*inner.mixed_lists)
        ]

    def is_disjoint(self, other: Subset) -> bool:
        return windows.are_disjoint(self._box(), other._box())

    def clone(self, rewriter: Rewriter, base: Value, part: Value | None = None) -> Operation:
        return rewriter.clone(self.op, {self.base: base} | ({self.part: part} if part else {}))

    def as_read(self, rewriter: Rewriter, written: Value) -> Value:
        """What this read gives after `written` went to the same box."""
        inner = self.inner
        return (
            windows.as_read(rewriter, inner, written) if isinstance(inner, vector.TransferRead) else written
        )
