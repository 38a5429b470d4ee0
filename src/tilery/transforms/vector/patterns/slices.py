"""Lets transfers address a whole tensor in place of a slice of it. The slice's bounds are still checked."""

from __future__ import annotations

from tilery.affine import AffineMap, dim
from tilery.dialects import arith, bounds, tensor, vector
from tilery.dialects.vector import windows
from tilery.ir import Value, constant_int
from tilery.rewrite import Patterns, Rewriter
from tilery.transforms.builders.conditions import require_inside

SLICES_INTO_TRANSFERS = Patterns()


def _in_whole(
    rewriter: Rewriter, transfer: vector.Transfer, part: tensor.ExtractSlice | tensor.InsertSlice
) -> tuple[list[Value], AffineMap]:
    indices = part.indices_in_whole(rewriter, transfer.indices)
    map = transfer.permutation_map.replace([dim(d) for d in part.kept_dims], (), len(indices), 0)
    return arith.as_values(rewriter, indices), map


@SLICES_INTO_TRANSFERS.on(vector.TransferRead)
def read_the_whole(op: vector.TransferRead, rewriter: Rewriter) -> None:
    part = op.base.defined_by(tensor.ExtractSlice)
    if part is None or not part.has_unit_strides or windows.unbounded_dims(op):
        return
    here = rewriter.before(op.outer)
    require_inside(here, part)
    op.indices, op.permutation_map = _in_whole(here, op, part)
    op.base, op.in_bounds = part.source, [True] * len(op.in_bounds)
    rewriter.modified(op)


def _covers(write: vector.Transfer, part: tensor.InsertSlice) -> bool:
    """Whether the write sets every element of the slice, and would set no other if it could."""
    is_at_origin = all(constant_int(index) == 0 for index in write.indices)
    if not windows.is_plain(write) or write.vector_type.scalable or not is_at_origin:
        return False
    sizes = [part.mixed_sizes[d] for d in part.kept_dims]
    if write.active_mask is None:
        return windows.all_equal(sizes, write.window)
    enabled = windows.mask_sizes(write.active_mask)
    if enabled is None or len(enabled) != len(sizes) or len(write.base_dims) != len(sizes):
        return False
    return windows.all_equal(sizes, enabled) and all(map(bounds.prove_le, sizes, write.window))


@SLICES_INTO_TRANSFERS.on(tensor.InsertSlice)
def write_the_whole(op: tensor.InsertSlice, rewriter: Rewriter) -> None:
    write = windows.transfer_in(op.source.op)
    if write is None or not op.has_unit_strides or not _covers(write, op):
        return
    require_inside(rewriter, op)
    indices, map = _in_whole(rewriter, write, op)
    whole = write.copy_with(
        base=op.dest,
        indices=indices,
        permutation_map=map,
        in_bounds=[True] * len(map.results),
        output=op.dest.type,
    )
    rewriter.replace(op, vector.masked(rewriter, whole, write.region_mask))
