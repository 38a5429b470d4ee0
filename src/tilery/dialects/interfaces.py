"""What ops of several dialects have in common, so that a transformation need not know each of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from tilery.ir import Index, Op, Value
from tilery.rewrite import Rewriter

SizeOf = Callable[[Value, int], Index]
"""Gives the size of one dimension of a tensor or a memref."""


class DestinationStyle(Op):
    """On tensors, result i is init i with some elements replaced. On memrefs, the inits are written to."""

    if TYPE_CHECKING:

        @property
        def inits(self) -> tuple[Value, ...]: ...

    @property
    def init_positions(self) -> Sequence[int]:
        """Where the inits are among the operands: at the end, unless the op says otherwise."""
        return range(len(self.operands) - len(self.inits), len(self.operands))


class ReifiesSizes(Op):
    """An op whose operands tell the sizes of its one result. `tensor.dim` and `tensor.sizes` ask it."""

    def result_size(self, rewriter: Rewriter, dim: int, size_of: SizeOf) -> Index:
        """The size of a dimension that is dynamic in the result's type."""
        raise NotImplementedError
