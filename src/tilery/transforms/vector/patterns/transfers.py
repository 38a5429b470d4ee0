"""Takes the permutations and broadcasts out of transfers, and puts the masks around them in."""

from __future__ import annotations

from tilery.affine import AffineMap
from tilery.dialects import arith, vector
from tilery.dialects.vector import windows
from tilery.ir import I1
from tilery.rewrite import Patterns, Rewriter

TRANSFER_PERMUTATIONS = Patterns()
MASKS_AS_OPERANDS = Patterns()


def _in_base_order(op: vector.Transfer) -> AffineMap:
    return op.permutation_map.with_results(op.permutation_map.results[i] for i in op.mask_dims)


@TRANSFER_PERMUTATIONS.on(vector.TransferRead)
def read_in_order(op: vector.TransferRead, rewriter: Rewriter) -> None:
    """A read in the order of the base, then a broadcast, then a transpose."""
    own, dims = op.mask_dims, vector.extents(op.vector_type)
    if own == list(range(len(dims))) or not windows.is_plain(op) or (not own and op.active_mask):
        return
    here = rewriter.before(op.outer)
    type = vector.vector_of((dims[i] for i in own), op.vector_type.element)
    read = op.copy_with(
        permutation_map=_in_base_order(op), in_bounds=[op.in_bounds[i] for i in own], result=type
    )
    rewriter.replace(
        op.outer, windows.over_vector(here, vector.masked(here, read, op.region_mask).result, op)
    )


@TRANSFER_PERMUTATIONS.on(vector.TransferWrite)
def write_in_order(op: vector.TransferWrite, rewriter: Rewriter) -> None:
    """A transpose, then a write along the last dimensions of the base, with a lane for any it skipped."""
    if op.permutation_map.is_minor_identity or not windows.is_plain(op):
        return
    here, rank = rewriter.before(op.outer), op.base.type.rank
    dims = vector.extents(op.vector_type)
    along = {d: i for i, d in enumerate(op.permutation_map.positions)}
    last = range(min(along), rank)
    type = vector.vector_of(
        (dims[along[d]] if d in along else (1, False) for d in last), op.vector_type.element
    )
    value = vector.shape_cast(here, vector.transpose(here, op.vector, op.mask_dims), type)
    mask = op.active_mask and vector.shape_cast(here, op.active_mask, type.with_element(I1))
    write = op.copy_with(
        value_to_store=value,
        permutation_map=AffineMap.projection(rank, last),
        in_bounds=[d not in along or op.in_bounds[along[d]] for d in last],
        mask=op.mask and mask,
    )
    rewriter.replace(op.outer, vector.masked(here, write, op.region_mask and mask))


@MASKS_AS_OPERANDS.on(vector.Mask)
def drop_an_empty_mask(op: vector.Mask, rewriter: Rewriter) -> None:
    if op.masked_op is None and op.passthru is None:
        rewriter.replace(op, rewriter.inline_body(op.body.block, ()))


@MASKS_AS_OPERANDS.on(vector.Mask)
def take_the_mask_as_an_operand(op: vector.Mask, rewriter: Rewriter) -> None:
    inner = op.masked_op
    if not isinstance(inner, vector.Transfer | vector.Gather) or inner.base.type.element.rank:
        return
    mask = op.mask if inner.mask is None else rewriter.value(arith.AndI(op.mask, inner.mask))
    results = rewriter.insert(inner.copy_with(mask=mask)).results
    if op.passthru is not None and isinstance(inner, vector.Transfer):
        enabled = windows.over_vector(rewriter, op.mask, inner)
        results = rewriter.insert(arith.Select(enabled, results[0], op.passthru)).results
    rewriter.replace(op, results)
