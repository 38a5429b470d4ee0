"""How the windows of transfers relate to their bases and to each other."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects import affine, arith, bounds, tensor, ub
from tilery.dialects.vector import builders
from tilery.dialects.vector.common import extents, type_of
from tilery.dialects.vector.masks import ConstantMask, CreateMask, Mask
from tilery.dialects.vector.transfers import Transfer, TransferRead
from tilery.ir import Index, Operation, Value, as_static
from tilery.rewrite import Rewriter

Box = Sequence[tuple[Index, int | None]]
"""In each dimension, a first index and a bound, if one is known, on how many follow from there."""

_ALL_LANES = 2**31 - 1  # a size of mask that covers any dimension, even a scalable one


def transfer_in(op: Operation | None) -> Transfer | None:
    """The op itself if it is a transfer, or the one that it masks."""
    inner = op.masked_op if isinstance(op, Mask) else op
    return inner if isinstance(inner, Transfer) else None


def is_plain(transfer: Transfer) -> bool:
    """Whether it moves scalars unchanged, with one mask at most and no passthru."""
    holder = transfer.masking_op
    is_simply_masked = holder is None or (transfer.mask is None and len(holder.operands) == 1)
    return is_simply_masked and transfer.base.type.element is transfer.vector_type.element


def mask_sizes(mask: Value | None) -> Sequence[Index] | None:
    """The sizes of a mask that is true on a box at the origin."""
    op = mask and mask.op
    if isinstance(op, ConstantMask) and not type_of(op.result).scalable:
        return op.mask_dim_sizes
    return op.sizes if isinstance(op, CreateMask) else None


def _are_equal(first: Index, second: Index) -> bool:
    first, second = as_static(first), as_static(second)
    if isinstance(first, int) and isinstance(second, int):
        return first == second
    return bounds.prove_equal(first, second)


def all_equal(first: Sequence[Index], second: Sequence[Index]) -> bool:
    return all(_are_equal(a, b) for a, b in zip(first, second, strict=True))


def same_mask(first: Value | None, second: Value | None) -> bool:
    if first is second or first is None or second is None or first.type is not second.type:
        return first is second
    sizes, others = mask_sizes(first), mask_sizes(second)
    return sizes is not None and others is not None and all_equal(sizes, others)


def same_window(first: Transfer, second: Transfer) -> bool:
    """Whether, on bases of one shape, each lane of both stands for the same element, masks apart."""
    return (
        first.vector_type is second.vector_type
        and first.permutation_map is second.permutation_map
        and all_equal(first.indices, second.indices)
    )


def same_access(first: Transfer, second: Transfer) -> bool:
    return (
        is_plain(first)
        and is_plain(second)
        and same_window(first, second)
        and same_mask(first.active_mask, second.active_mask)
    )


def box(transfer: Transfer) -> Box:
    is_known = (
        transfer.base.type.element is transfer.vector_type.element and not transfer.vector_type.scalable
    )
    return [(start, size if is_known else None) for start, size in zip(transfer.indices, transfer.window)]


def are_disjoint(first: Box, second: Box) -> bool:
    return any(
        length is not None
        and other_length is not None
        and (bounds.prove_le(start, other, -length) or bounds.prove_le(other, start, -other_length))
        for (start, length), (other, other_length) in zip(first, second)
    )


def fits(transfer: Transfer, dim: int) -> bool:
    """Whether the whole window is proved to lie within one dimension of the base."""
    if transfer.vector_type.scalable and any(
        scalable and d == dim for d, scalable in zip(transfer.base_dims, transfer.vector_type.scalable)
    ):
        return False
    (low, high), (size, _) = (
        bounds.constant_bounds(transfer.indices[dim]),
        bounds.size_bounds(transfer.base, dim),
    )
    if low is None or high is None or size is None:
        return False
    return low >= 0 and high + transfer.window[dim] <= size


def unbounded_dims(transfer: Transfer) -> list[int]:
    """The dimensions of the vector whose lanes may run past the end of the base."""
    pairs = enumerate(zip(transfer.base_dims, transfer.in_bounds))
    return [i for i, (d, promised) in pairs if d is not None and not promised and not fits(transfer, d)]


def over_vector(rewriter: Rewriter, value: Value, transfer: Transfer) -> Value:
    """A value whose dimensions are in the order of the base, such as a mask, in the shape of the vector."""
    if not transfer.mask_dims:
        value = builders.extract(rewriter, value, [0] * value.type.rank)
    return builders.spread(rewriter, value, transfer.mask_dims, extents(transfer.vector_type))


def as_read(rewriter: Rewriter, read: TransferRead, written: Value) -> Value:
    """What a plain read gives after the same access wrote `written`: padding in the lanes that it skips."""
    if ub.is_poison(read.padding):
        return written
    type = read.vector_type

    def padding() -> Value:
        return builders.broadcast(rewriter, read.padding, type)

    def lanes_below(limits: dict[int, Index]) -> Value:
        """`limits` are indices of the base, by dimension of the vector."""
        sizes = [
            affine.sub(rewriter, limits[i], read.indices[d]) if d is not None and i in limits else _ALL_LANES
            for i, d in enumerate(read.base_dims)
        ]
        return builders.create_mask(rewriter, sizes, type)

    unbounded = {i: read.permutation_map.results[i].value for i in unbounded_dims(read)}
    masks = [] if read.active_mask is None else [over_vector(rewriter, read.active_mask, read)]
    if unbounded:
        masks.append(lanes_below({i: tensor.dim(rewriter, read.base, d) for i, d in unbounded.items()}))
    for mask in masks:
        written = rewriter.value(arith.Select(mask, written, padding()))
    for i, d in unbounded.items():
        if not bounds.prove_le(0, read.indices[d]):
            written = rewriter.value(arith.Select(lanes_below({i: 0}), padding(), written))
    return written
