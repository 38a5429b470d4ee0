"""Makes masks constant where their sizes are bounded, and removes those that are all true or all false."""

from __future__ import annotations

from itertools import zip_longest

from tilery.affine import dim
from tilery.dialects import affine, arith, bounds, vector
from tilery.dialects.vector import Extent, windows
from tilery.ir import TRUE, Index, Value, constant_int, number, scalar_of
from tilery.rewrite import IN_PLACE, Folded, Rewriter, canonicalizes, folds


def uniform_value(mask: Value | None) -> bool | None:
    """What every lane of a mask is, if they are known to agree."""
    splat = None if mask is None else scalar_of(mask.constant)
    return None if splat is None else splat is TRUE


def _vscale_multiple(size: Value) -> int:
    """How many times `vector.vscale` the size is; 0 if it isn't such a multiple."""
    if isinstance(size.op, arith.MulI):
        for factor, other in (size.op.operands, size.op.operands[::-1]):
            if isinstance(other.op, vector.VectorScale):
                return constant_int(factor) or 0
    return int(isinstance(size.op, vector.VectorScale))


def _covers(size: Value, extent: Extent) -> bool:
    count, scalable = extent
    if not scalable:
        return bounds.prove_le(count, size)
    return _vscale_multiple(size) >= count


@canonicalizes(vector.CreateMask)
def decide_sizes(op: vector.CreateMask, rewriter: Rewriter) -> None:
    """A size that always reaches the end of its dimension, as in a full tile, becomes a constant."""
    type = vector.type_of(op.result)
    dims = vector.extents(type) or [(1, False)]
    covered = [_covers(size, extent) for size, extent in zip(op.sizes, dims)]
    if all(covered) or any(bounds.prove_le(size, 0) for size in op.sizes):
        rewriter.replace(op, arith.constant(rewriter, all(covered), type))
        return
    sizes: list[Index] = [
        count if is_covered and not scalable and size.constant is None else size
        for size, (count, scalable), is_covered in zip(op.sizes, dims, covered)
    ]
    if sizes != list(op.sizes) or (not type.scalable and None not in map(constant_int, sizes)):
        rewriter.replace(op, vector.create_mask(rewriter, sizes, type))


@folds(vector.ConstantMask)
def all_or_nothing(op: vector.ConstantMask) -> Folded:
    sizes, type = op.mask_dim_sizes, op.result.type
    return number(any(sizes), type) if not any(sizes) or sizes == (type.shape or (1,)) else None


@canonicalizes(vector.Transpose)
def transpose_the_sizes(op: vector.Transpose, rewriter: Rewriter) -> None:
    sizes = windows.mask_sizes(op.vector)
    if sizes is not None and op.permutation:
        rewriter.replace(
            op, vector.create_mask(rewriter, [sizes[d] for d in op.permutation], op.transposed_type)
        )


@canonicalizes(vector.Extract)
def extract_the_sizes(op: vector.Extract, rewriter: Rewriter) -> None:
    """A part of a mask that lies inside its leading sizes is the mask of the others."""
    sizes, position = windows.mask_sizes(op.source), op.position
    if sizes is None or not op.part_type.rank or op.result.type is not op.part_type:
        return
    if all(bounds.prove_lt(index, size) for index, size in zip(position, sizes)):
        rewriter.replace(op, vector.create_mask(rewriter, sizes[len(position) :], vector.type_of(op.result)))
    elif any(bounds.prove_le(size, index) for index, size in zip(position, sizes)):
        rewriter.replace(op, arith.constant(rewriter, False, op.result.type))


@canonicalizes(vector.ExtractStridedSlice)
def slice_the_sizes(op: vector.ExtractStridedSlice, rewriter: Rewriter) -> None:
    sizes = windows.mask_sizes(op.source)
    if sizes is not None:
        # The maximum keeps the least index from wrapping around.
        rest = [
            affine.sub(rewriter, affine.maximum(rewriter, [dim(0), 0], size), offset) if offset else size
            for size, offset in zip_longest(sizes, op.offsets)
        ]
        rewriter.replace(op, vector.create_mask(rewriter, rest, op.window_type))


@canonicalizes(vector.Mask)
def unmask(op: vector.Mask, rewriter: Rewriter) -> None:
    if op.nonsense():
        return
    if uniform_value(op.mask) or (op.masked_op is None and op.passthru is None):
        rewriter.replace(op, rewriter.inline_body(op.body.block, ()))
    elif op.masked_op is None:
        rewriter.replace(op, arith.Select(op.mask, op.body.block.terminator.operands[0], op.passthru))
    elif uniform_value(op.mask) is False and isinstance(op.masked_op, vector.TransferWrite):
        rewriter.replace(op, [op.masked_op.base] * len(op.results))


@folds(vector.Transfer)
def drop_a_true_mask(op: vector.Transfer) -> Folded:
    if not uniform_value(op.mask):
        return None
    op.mask = None
    return IN_PLACE


@canonicalizes(vector.PartialLoad, vector.Gather)
def load_all_or_nothing(op: vector.PartialLoad | vector.Gather, rewriter: Rewriter) -> None:
    enabled = uniform_value(op.mask)
    if enabled is False:
        holder = op.outer if isinstance(op, vector.Gather) else op
        rewriter.replace(holder, op.pass_thru)
    elif enabled and isinstance(op, vector.PartialLoad) and _is_contiguous(op.base, op.result):
        rewriter.replace(op, vector.Load(op.base, op.indices, result=op.result.type))


@canonicalizes(vector.PartialStore, vector.Scatter)
def store_all_or_nothing(op: vector.PartialStore | vector.Scatter, rewriter: Rewriter) -> None:
    enabled = uniform_value(op.mask)
    if enabled is False:
        rewriter.replace(op, [op.base] * len(op.results))
    elif enabled and isinstance(op, vector.PartialStore) and _is_contiguous(op.base, op.value_to_store):
        rewriter.replace(op, vector.Store(op.value_to_store, op.base, op.indices))


def _is_contiguous(base: Value, row: Value) -> bool:
    return row.type.rank == 1 and base.type.rank > 0 and vector.has_dense_rows(base.type)
