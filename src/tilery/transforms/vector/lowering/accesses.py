"""Lowers transfers to loads and stores, and gathers to single elements."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects import arith, memref, tensor, vector
from tilery.dialects.vector import Position, windows
from tilery.ir import INDEX, Op, Value, is_memref
from tilery.rewrite import Patterns, Rewriter
from tilery.transforms.builders.conditions import guarded
from tilery.transforms.vector.lowering.pieces import assemble, check_unrolling, part

GATHERS = Patterns()


def load_element(rewriter: Rewriter, base: Value, indices: Sequence[Value]) -> Value:
    op = memref.Load(memref=base, indices=indices) if is_memref(base.type) else tensor.Extract(base, indices)
    return rewriter.value(op)


def has_contiguous_rows(op: vector.Transfer) -> bool:
    return (op.on_tensor or vector.has_dense_rows(op.base.type)) and op.permutation_map.is_minor_identity


def load_and_store_patterns(max_rank: int) -> Patterns:
    patterns = Patterns()

    @patterns.on(vector.Transfer)
    def load_or_store(op: vector.Transfer, rewriter: Rewriter) -> None:
        type, mask = op.vector_type, op.active_mask
        is_one_element = op.base.type.element is type and mask is None and op.base.type.rank >= type.rank
        if op.on_tensor or type.rank > max_rank or not (windows.is_plain(op) or is_one_element):
            return
        if not has_contiguous_rows(op) or windows.unbounded_dims(op) or (mask and type.rank != 1):
            return
        new: Op
        if not isinstance(op, vector.TransferRead):
            new = (
                vector.MaskedStore(op.base, op.indices, mask, op.vector)
                if mask
                else vector.Store(op.vector, op.base, op.indices)
            )
        elif mask:
            new = vector.MaskedLoad(
                op.base, op.indices, mask, vector.broadcast(rewriter.before(op.outer), op.padding, type)
            )
        else:
            new = vector.Load(op.base, op.indices, result=type)
        rewriter.replace(op.outer, new)

    return patterns


@GATHERS.on(vector.Gather)
def gather_in_pieces(op: vector.Gather, rewriter: Rewriter) -> None:
    """Row by row, and then each lane that is enabled by a load of its own."""
    here, type = rewriter.before(op.outer), op.result.type
    check_unrolling(op, vector.extents(type)[:1])
    mask = op.mask if op.region_mask is None else here.value(arith.AndI(op.mask, op.region_mask))

    def piece(at: Position) -> Value:
        offset, enabled, fallback = (part(here, value, at) for value in (op.indices, mask, op.pass_thru))
        if type.rank == 1:
            return guarded(here, enabled, lambda inside: [_gather_one(inside, op, offset)], [fallback])[0]
        return here.value(
            op.copy_with(indices=offset, mask=enabled, pass_thru=fallback, result=vector.part_type(type, 1))
        )

    rewriter.replace(op.outer, assemble(here, type, 1, piece))


def _gather_one(rewriter: Rewriter, op: vector.Gather, offset: Value) -> Value:
    """The offset counts elements in row-major order, so it may carry into the outer dimensions."""
    if not op.offsets:
        return load_element(rewriter, op.base, ())
    if offset.type is not INDEX:
        offset = rewriter.value(arith.IndexCast(offset, result=INDEX))
    sizes, flat = arith.as_values(rewriter, tensor.sizes(rewriter, op.base)[1:]), op.offsets[0]
    for size, start in zip(sizes, op.offsets[1:]):
        flat = rewriter.folded(arith.AddI(rewriter.folded(arith.MulI(flat, size)), start))
    flat, indices = rewriter.folded(arith.AddI(flat, offset)), list[Value]()
    for size in reversed(sizes):
        indices.insert(0, rewriter.folded(arith.RemUI(flat, size)))
        flat = rewriter.folded(arith.DivUI(flat, size))
    return load_element(rewriter, op.base, [flat, *indices])
