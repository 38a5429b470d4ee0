"""Packs and unpacks that cancel, or that have nothing to rearrange."""

from __future__ import annotations

from tilery import ir
from tilery.dialects import linalg, tensor
from tilery.rewrite import IN_PLACE, Folded, folds


def _have_one_layout(first: linalg.Relayout, second: linalg.Relayout) -> bool:
    same_dims = (first.inner_dims_pos, first.outer_order) == (second.inner_dims_pos, second.outer_order)
    return same_dims and all(map(ir.same_index, first.mixed_tiles, second.mixed_tiles))


def _has_size_of(value: ir.Value, model: ir.Value, position: int) -> bool:
    origin = tensor.size_origin(value, position)
    if isinstance(origin.op, tensor.Empty):
        return tensor.has_size(model, position, origin.op.mixed_sizes[position])
    static = origin.type.shape[position]
    return origin is tensor.size_origin(model, position) or (
        static >= 0 and tensor.has_size(model, position, static)
    )


@folds(linalg.Pack)
def drop_unused_padding(op: linalg.Pack) -> Folded:
    sizes = [(op.source.type.shape[d], ir.constant_int(tile)) for d, tile in op.tile_of_dim.items()]
    if op.padding_value is None or not all(size >= 0 and tile and size % tile == 0 for size, tile in sizes):
        return None
    op.padding_value = None
    return IN_PLACE


@folds(linalg.Pack)
def pack_what_was_unpacked(op: linalg.Pack) -> Folded:
    """With padding, the original may have held other values there."""
    unpack = op.source.defined_by(linalg.UnPack)
    return unpack.source if unpack and op.padding_value is None and _have_one_layout(op, unpack) else None


@folds(linalg.UnPack)
def unpack_what_was_packed(op: linalg.UnPack) -> Folded:
    """The destination decides how much of the last tiles is kept, so it must have the original's sizes."""
    pack = op.source.defined_by(linalg.Pack)
    if pack is None or not _have_one_layout(op, pack):
        return None
    return pack.source if all(_has_size_of(op.dest, pack.source, d) for d in op.outer_order) else None


@folds(linalg.Relayout)
def relayout_of_a_splat(op: linalg.Relayout) -> Folded:
    value = ir.scalar_of(op.source.constant)
    padding = op.padding_value if isinstance(op, linalg.Pack) else None
    if (
        value is None
        or not op.result.type.is_static
        or (padding is not None and padding.constant is not value)
    ):
        return None
    return ir.DenseElements.of([value], op.result.type)
