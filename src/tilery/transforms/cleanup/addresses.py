"""Moves the indices of accesses to memrefs into subviews, which can then be hoisted and shared."""

from __future__ import annotations

from tilery import ir
from tilery.affine import dim
from tilery.dialects import affine, arith, bounds, memref, tensor, vector
from tilery.dialects.shaped import CHECKED
from tilery.ir import Index, Operation, Value
from tilery.rewrite import Patterns, Rewriter

ADDRESSES_INTO_VIEWS = Patterns()


def _can_take_a_view(op: Operation, base: Value) -> bool:
    """A checked access stays, since its own indices are the ones to report."""
    is_strided = isinstance(base.type, ir.MemRefType) and ir.strided_layout(base.type) is not None
    return is_strided and CHECKED not in op.attrs


@ADDRESSES_INTO_VIEWS.on(memref.Load, memref.Store)
def access_a_view_of_one_element(op: memref.Load | memref.Store, rewriter: Rewriter) -> None:
    if _can_take_a_view(op, op.memref) and any(ir.constant_int(index) != 0 for index in op.indices):
        rank = len(op.indices)
        op.memref = memref.subview(rewriter, op.memref, op.indices, [1] * rank)
        op.indices = [arith.constant(rewriter, 0)] * rank
        rewriter.modified(op)


@ADDRESSES_INTO_VIEWS.on(vector.Transfer)
def transfer_with_a_view_of_the_rest(op: vector.Transfer, rewriter: Rewriter) -> None:
    """A window that is clipped or masked may start outside the memref, on either side."""
    if not _can_take_a_view(op, op.base) or all(bounds.prove_le(index, 0) for index in op.indices):
        return
    here = rewriter.before(op.outer)
    may_stray = op.active_mask is not None or not all(op.in_bounds)
    offsets: list[Index] = []
    sizes: list[Index] = []
    starts: list[Index] = []
    for d, index in enumerate(op.indices):
        may_be_negative = may_stray and not bounds.prove_le(0, index)
        offsets.append(affine.maximum(here, [dim(0), 0], index) if may_be_negative else index)
        starts.append(affine.minimum(here, [dim(0), 0], index) if may_be_negative else 0)
        rest = affine.sub(here, tensor.dim(here, op.base, d), offsets[-1])
        sizes.append(affine.maximum(here, [dim(0), 0], rest) if may_stray else rest)
    op.base, op.indices = memref.subview(here, op.base, offsets, sizes), arith.as_values(here, starts)
    rewriter.modified(op)
