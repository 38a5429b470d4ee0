"""Lets transfers do the work of a tensor.pad at the high ends, as they pad and drop lanes out of bounds."""

from __future__ import annotations

from tilery.affine import AffineMap
from tilery.dialects import tensor, ub, vector
from tilery.dialects.vector import windows
from tilery.ir import Value, VectorType, constant_int
from tilery.rewrite import Patterns, Rewriter
from tilery.transforms.builders.conditions import require_inside

PAD_INTO_TRANSFERS = Patterns()


def _high_pad(value: Value) -> tensor.Pad | None:
    pad = value.defined_by(tensor.Pad)
    if pad is None or pad.padding_value is None or any(constant_int(low) != 0 for low in pad.mixed_low):
        return None
    return pad if vector.is_lane_type(value.type.element) else None


def _stays_in_source(transfer: vector.Transfer, pad: tensor.Pad) -> bool:
    """Only the dimensions that the vector runs along may go out of bounds."""
    return all(d in transfer.base_dims or constant_int(high) == 0 for d, high in enumerate(pad.mixed_high))


@PAD_INTO_TRANSFERS.on(vector.TransferRead)
def read_the_source(op: vector.TransferRead, rewriter: Rewriter) -> None:
    pad = _high_pad(op.base)
    if pad is None or not windows.is_plain(op) or not _stays_in_source(op, pad):
        return
    if ub.is_poison(op.padding) or (op.active_mask is None and not windows.unbounded_dims(op)):
        op.padding = tensor.outer_padding_value(rewriter.before(op.outer), pad)
        op.base, op.in_bounds = pad.source, [d is None for d in op.base_dims]
        rewriter.modified(op)


@PAD_INTO_TRANSFERS.on(tensor.ExtractSlice)
def write_the_source(op: tensor.ExtractSlice, rewriter: Rewriter) -> None:
    """Padding a tensor, writing to it and slicing the padding off again is writing to the tensor."""
    write = windows.transfer_in(op.source.op)
    pad = write and _high_pad(write.base)
    if not write or not pad or op.result.type is not pad.source.type or not _stays_in_source(write, pad):
        return
    is_source = all(tensor.has_size(pad.source, d, size) for d, size in enumerate(op.mixed_sizes))
    is_at_origin = all(constant_int(offset) == 0 for offset in op.mixed_offsets)
    if is_source and op.has_unit_strides and is_at_origin and windows.is_plain(write):
        unpadded = write.copy_with(
            base=pad.source, in_bounds=[False] * len(write.in_bounds), output=op.result.type
        )
        rewriter.replace(op, vector.masked(rewriter, unpadded, write.region_mask))


@PAD_INTO_TRANSFERS.on(tensor.InsertSlice)
def insert_by_transfers(op: tensor.InsertSlice, rewriter: Rewriter) -> None:
    pad, type = _high_pad(op.source), op.source.type
    if pad is None or not type.is_static or 0 in type.shape or not op.has_unit_strides:
        return
    require_inside(rewriter, op)
    padding, lanes = tensor.outer_padding_value(rewriter, pad), VectorType(type.shape, type.element)
    padded = vector.transfer_read(rewriter, pad.source, lanes, padding=padding, in_bounds=[False] * type.rank)
    map = AffineMap.projection(op.dest.type.rank, op.kept_dims)
    rewriter.replace(op, vector.transfer_write(rewriter, padded, op.dest, op.mixed_offsets, map=map))
