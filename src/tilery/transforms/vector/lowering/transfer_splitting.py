"""Gives a transfer that may leave its memref a fast path for when it doesn't."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import dims
from tilery.dialects import affine, arith, bounds, linalg, memref, scf, tensor, vector
from tilery.dialects.vector import windows
from tilery.ir import I1, Index, Value, types_of
from tilery.rewrite import Patterns, Rewriter
from tilery.transforms.builders.conditions import spans_fit
from tilery.transforms.vector.lowering.transfer_loops import scratch_buffer

SPLIT_WITH_TRANSFERS = Patterns()
SPLIT_WITH_COPIES = Patterns()


@SPLIT_WITH_TRANSFERS.on(vector.Transfer)
def keep_the_transfer_as_the_slow_path(op: vector.Transfer, rewriter: Rewriter) -> None:
    if _can_split(op) and not _is_a_slow_path(op):
        _split(rewriter, op, copies=False)


@SPLIT_WITH_COPIES.on(vector.Transfer)
def copy_on_the_slow_path(op: vector.Transfer, rewriter: Rewriter) -> None:
    if _can_split(op) and op.permutation_map.is_minor_identity:
        _split(rewriter, op, copies=True)


def _can_split(op: vector.Transfer) -> bool:
    is_simple = not op.on_tensor and op.active_mask is None and not op.vector_type.scalable
    return is_simple and windows.is_plain(op) and bool(windows.unbounded_dims(op))


def _is_a_slow_path(op: vector.Transfer) -> bool:
    """Whether this is in the else arm of an `scf.if` whose first arm accesses the same memref."""
    holder = op.parent_op
    if not isinstance(holder, scf.If) or op.parent is holder.regions[0].block:
        return False
    accesses = (x for x in holder.regions[0].block if isinstance(x, vector.Transfer | vector.Access))
    return any(access.base is op.base for access in accesses)


def _split(rewriter: Rewriter, op: vector.Transfer, *, copies: bool) -> None:
    def fast(here: Rewriter) -> Sequence[Value]:
        return here.insert(op.copy_with(in_bounds=[True] * len(op.in_bounds))).results

    def slow(here: Rewriter) -> Sequence[Value]:
        return _through_a_buffer(here, op) if copies else here.clone(op).results

    rewriter.replace(op, scf.branch(rewriter, _is_inside(rewriter, op), types_of(op.results), fast, slow))


def _is_inside(rewriter: Rewriter, op: vector.Transfer) -> Value:
    along = [op.permutation_map.results[i].value for i in windows.unbounded_dims(op)]
    inside = spans_fit(rewriter, op.base, [(d, op.indices[d], op.window[d]) for d in along])
    return inside or arith.constant(rewriter, 1, I1)


def _overlap(rewriter: Rewriter, op: vector.Transfer, buffer: Value) -> tuple[Value, Value]:
    """Views of the elements that the window and the base have in common: in the base, and in the buffer."""
    start, size = dims(2)
    rank, count = op.base.type.rank, buffer.type.rank
    offsets: list[Index] = list(op.indices)
    sizes: list[Index] = list(op.window)
    skipped: list[Index] = [0] * count
    for i in windows.unbounded_dims(op):
        dim = rank - count + i
        length, limit = op.window[dim], tensor.dim(rewriter, op.base, dim)
        first, end = (
            affine.maximum(
                rewriter, [start, 0], affine.minimum(rewriter, [start + shift, size], op.indices[dim], limit)
            )
            for shift in (0, length)
        )
        offsets[dim], sizes[dim] = first, affine.sub(rewriter, end, first)
        if not bounds.prove_le(0, op.indices[dim]):
            skipped[i] = affine.minimum(
                rewriter, [start, length], affine.maximum(rewriter, [-start, 0], op.indices[dim])
            )
    in_base = memref.subview(rewriter, op.base, offsets, sizes, dropped=range(rank - count))
    return in_base, memref.subview(rewriter, buffer, skipped, sizes[rank - count :])


def _through_a_buffer(rewriter: Rewriter, op: vector.Transfer) -> Sequence[Value]:
    type = op.vector_type
    assert rewriter.anchor is not None
    buffer = scratch_buffer(rewriter, rewriter.anchor, type.shape, type.element)
    in_base, in_buffer = _overlap(rewriter, op, buffer)
    if isinstance(op, vector.TransferRead):
        linalg.fill(rewriter, op.padding, buffer)
        rewriter.insert(memref.Copy(in_base, in_buffer))
        return [vector.transfer_read(rewriter, buffer, type, padding=op.padding)]
    vector.transfer_write(rewriter, op.vector, buffer)
    rewriter.insert(memref.Copy(in_buffer, in_base))
    return []
