"""Follows an element through a view, for the proofs of `overlaps` and `collisions`."""

from __future__ import annotations

from tilery.affine import Kind, Linear, invert_permutation
from tilery.dialects import memref
from tilery.dialects.bounds import Facts
from tilery.dialects.bounds.solver import Limit, constant
from tilery.ir import Index, Operation

_SAME_INDICES = (memref.Cast, memref.MemorySpaceCast, memref.AssumeAlignment)


class Places(Facts):
    def any_below(self, size: Linear) -> Linear:
        """Any index of a dimension of this size."""
        last = size.minus(constant(1))
        return last if last == constant(0) else self.unknown([Limit(constant(0))], [Limit(last)])

    def times(self, a: Linear, b: Linear) -> Linear:
        return self._binary(Kind.MUL, a, b)

    def along(self, offset: Index, index: Linear, stride: Index) -> Linear:
        return self.of(offset).plus(self.times(index, self.of(stride)))

    def in_source(self, view: Operation, indices: list[Linear]) -> list[Linear] | None:
        """Where an element of the view lies in the view's source; None if it can't be followed there."""
        if isinstance(view, _SAME_INDICES):
            has_ranks = view.operands[0].type.has_rank and view.results[0].type.has_rank
            return indices if has_ranks else None
        if isinstance(view, memref.Transpose):
            return [indices[axis] for axis in invert_permutation(view.permutation.positions)]
        if isinstance(view, memref.SubView):
            kept = dict(zip(view.kept_dims, indices))
            pairs = enumerate(zip(view.mixed_offsets, view.mixed_strides))
            return [self.along(offset, kept.get(axis, constant(0)), step) for axis, (offset, step) in pairs]
        return None
