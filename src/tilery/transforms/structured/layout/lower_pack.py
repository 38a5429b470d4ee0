"""Spells out linalg.pack and linalg.unpack as pads, slices, reshapes and transposes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery import ir
from tilery.affine import invert_permutation
from tilery.dialects import affine, linalg, tensor
from tilery.dialects.slices import dropped_unit_dims
from tilery.ir import Index, Operation, Value
from tilery.rewrite import Patterns, Rewriter
from tilery.transforms.builders import views
from tilery.transforms.structured.layout.padding_values import default_padding

SINGLE_TILES = Patterns()


class LoweredPack(NamedTuple):
    pad: Operation | None
    expand_shape: Operation | None
    transpose: Operation | None


class LoweredUnPack(NamedTuple):
    empty: Operation | None
    transpose: Operation | None
    collapse_shape: Operation | None
    extract_slice: Operation | None


def _packed_sizes(rewriter: Rewriter, op: linalg.Relayout) -> list[Index]:
    outer = [tensor.dim(rewriter, op.packed, d) for d in range(op.unpacked.type.rank)]
    return [*outer, *map(ir.as_static, op.mixed_tiles)]


def _only_pads(op: linalg.Relayout) -> bool:
    """Whether the packed tensor is one tile, which is the padded plain one with more dimensions of size 1."""
    shape, count = op.packed.type.shape, len(op.inner_dims_pos)
    if op.inner_dims_pos != tuple(range(count)) or any(size != 1 for size in shape[: len(shape) - count]):
        return False
    plain = (*op.static_inner_tiles, *[1] * (op.unpacked.type.rank - count))
    return dropped_unit_dims(shape, plain) is not None


def _padded_to_whole_tiles(rewriter: Rewriter, op: linalg.Pack, packed_sizes: Sequence[Index]) -> Value:
    shape, high = list(op.source.type.shape), list[Index]([0] * op.source.type.rank)
    for d, (outer, *inner) in enumerate(op.packed_dims):
        if inner:
            size = affine.mul(rewriter, packed_sizes[outer], packed_sizes[inner[0]])
            high[d] = affine.sub(rewriter, size, tensor.dim(rewriter, op.source, d))
            shape[d] = size if isinstance(size, int) else ir.DYNAMIC
    filler = op.padding_value or default_padding(rewriter, op.source.type.element)
    return tensor.pad(
        rewriter, op.source, [0] * len(high), high, filler, type=op.source.type.with_shape(shape)
    )


def lower_pack(rewriter: Rewriter, op: linalg.Pack, *, insert_if_only_padded: bool = True) -> LoweredPack:
    """A pad to whole tiles, a reshape that splits the tiled dimensions, and a transpose."""
    here = rewriter.before(op)
    sizes = _packed_sizes(here, op)
    padded = _padded_to_whole_tiles(here, op, sizes)
    if insert_if_only_padded and _only_pads(op):
        rewriter.replace(op, tensor.insert_slice(here, padded, op.dest, [0] * len(sizes), sizes))
        return LoweredPack(padded.op, None, None)
    groups = op.packed_dims
    order = [d for group in groups for d in group]
    split = tensor.expand_shape(here, padded, views.consecutive(groups), [sizes[d] for d in order])
    transpose = views.transposed(here, split, invert_permutation(order), op.dest)
    rewriter.replace(op, transpose)
    return LoweredPack(padded.op, split.defined_by(tensor.ExpandShape), transpose)


def lower_unpack(
    rewriter: Rewriter, op: linalg.UnPack, *, extract_if_only_padded: bool = True
) -> LoweredUnPack:
    """A transpose, a reshape that merges the tiled dimensions, and a slice that is copied to `dest`."""
    here, rank = rewriter.before(op), op.dest.type.rank
    sizes = tensor.sizes(here, op.dest)
    if extract_if_only_padded and _only_pads(op):
        box = [*[1] * rank, *sizes[: len(op.inner_dims_pos)]]
        part = tensor.extract_slice(here, op.source, [0] * len(box), box, type=op.dest.type)
        rewriter.replace(op, part)
        return LoweredUnPack(None, None, None, _slice_behind(part))
    groups = op.packed_dims
    transpose = views.transposed(here, op.source, [d for group in groups for d in group])
    merged = tensor.collapse_shape(here, transpose.result, views.consecutive(groups))
    part = tensor.extract_slice(here, merged, [0] * rank, sizes, type=op.dest.type)
    rewriter.replace(op, linalg.copy(here, part, op.dest))
    collapse = merged.defined_by(tensor.CollapseShape)
    return LoweredUnPack(transpose.operands[1].op, transpose, collapse, _slice_behind(part))


def _slice_behind(value: Value) -> Operation | None:
    cast = value.defined_by(tensor.Cast)
    return (cast.source if cast else value).op


def _single_tile_dims(op: linalg.Relayout) -> tuple[list[int], list[int]]:
    """The packed dimensions that count tiles, all of size 1, and the plain dimension of each other one."""
    counts = [i for i, d in enumerate(op.outer_order) if d in op.inner_dims_pos]
    if any(op.packed.type.shape[i] != 1 for i in counts):
        raise op.refusal("a tiled dimension may have more than one tile")
    return counts, [*(d for d in op.outer_order if d not in op.inner_dims_pos), *op.inner_dims_pos]


@SINGLE_TILES.on(linalg.Pack)
def decompose_pack(op: linalg.Pack, rewriter: Rewriter) -> None:
    _, order = _single_tile_dims(op)
    sizes = _packed_sizes(rewriter, op)
    tile = op.source if op.padding_value is None else _padded_to_whole_tiles(rewriter, op, sizes)
    if order != sorted(order):
        tile = views.transposed(rewriter, tile, order).result
    rewriter.replace(op, tensor.insert_slice(rewriter, tile, op.dest, [0] * len(sizes), sizes))


@SINGLE_TILES.on(linalg.UnPack)
def decompose_unpack(op: linalg.UnPack, rewriter: Rewriter) -> None:
    counts, order = _single_tile_dims(op)
    tile = views.corner(rewriter, op.source, _packed_sizes(rewriter, op), counts)
    if order != sorted(order):
        tile = views.transposed(rewriter, tile, invert_permutation(order)).result
    sizes = tensor.sizes(rewriter, op.dest)
    part = views.corner(rewriter, tile, sizes)
    rewriter.replace(op, tensor.insert_slice(rewriter, part, op.dest, [0] * len(sizes), sizes))
