"""Patterns by which packs and unpacks take over the work of the pads, slices and transposes beside them."""

from __future__ import annotations

from collections.abc import Sequence

from tilery import ir
from tilery.affine import invert_permutation
from tilery.analysis.named_forms import named_form
from tilery.dialects import linalg, tensor
from tilery.ir import Index, Operation, Value
from tilery.rewrite import Patterns, Rewriter
from tilery.transforms.builders import views

INTO_RELAYOUTS = Patterns()

Layout = tuple[list[int], list[Index], list[int]]
"""The tiled dimensions, their tiles and the order of the outer dimensions."""


def _has_as_many_tiles(op: linalg.Relayout, plain: ir.Type, is_unchanged: Sequence[bool]) -> bool:
    """Whether a smaller plain tensor, of which some dimensions are as before, has the same packed shape."""
    shape = linalg.packed_shape(plain.shape, op.inner_dims_pos, op.static_inner_tiles, op.outer_dims_perm)
    sizes = zip(op.outer_order, shape, op.packed.type.shape)
    return all(is_unchanged[d] or new == old != ir.DYNAMIC for d, new, old in sizes)


@INTO_RELAYOUTS.on(linalg.Pack)
def pack_without_a_pad(op: linalg.Pack, rewriter: Rewriter) -> None:
    pad = op.source.defined_by(tensor.Pad)
    if pad is None or pad.nofold or (value := pad.padding_value) is None:
        return
    own = op.padding_value
    if own not in (None, value) and (value.constant is None or own.constant is not value.constant):
        return
    is_unchanged = [ir.constant_int(amount) == 0 for amount in pad.mixed_high]
    only_adds_after = all(ir.constant_int(n) == 0 for n in pad.mixed_low)
    if only_adds_after and _has_as_many_tiles(op, pad.source.type, is_unchanged):
        rewriter.replace(
            op, op.copy_with(source=pad.source, padding_value=tensor.outer_padding_value(rewriter, pad))
        )


@INTO_RELAYOUTS.on(tensor.ExtractSlice)
def unpack_no_more_than_the_slice(op: tensor.ExtractSlice, rewriter: Rewriter) -> None:
    unpack = op.source.defined_by(linalg.UnPack)
    if unpack is None or op.dropped_dims or not op.has_unit_strides:
        return
    is_unchanged = [tensor.has_size(op.source, d, size) for d, size in enumerate(op.mixed_sizes)]
    is_corner = all(ir.constant_int(offset) == 0 for offset in op.mixed_offsets)
    if is_corner and _has_as_many_tiles(unpack, op.result.type, is_unchanged):
        rewriter.replace(
            op, unpack.copy_with(dest=views.empty_like(rewriter, op.result), result=op.result.type)
        )


def transposition(op: Operation | None) -> tuple[Value, Sequence[int]] | None:
    """The source and the permutation, if the op is a transpose or a linalg.generic that spells one."""
    if isinstance(op, linalg.Transpose):
        return op.input, op.permutation
    form = named_form(op) if isinstance(op, linalg.Generic) else None
    return (form.inputs[0], form.fields["positions"]) if form and form.kind is linalg.Transpose else None


def _with_plain_dims(op: linalg.Relayout, renamed: Sequence[int]) -> Layout:
    """The layout where plain dimension d is called `renamed[d]`."""
    return [renamed[d] for d in op.inner_dims_pos], op.mixed_tiles, [renamed[d] for d in op.outer_order]


def permuted_layout(op: linalg.Relayout, permutation: Sequence[int]) -> Layout:
    """The layout whose packed dimension i is the op's `permutation[i]`."""
    rank = op.unpacked.type.rank
    if any(d >= rank for d in permutation[:rank]):
        raise op.refusal("the transpose mixes the outer dimensions with those of a tile")
    inner, tiles = [d - rank for d in permutation[rank:]], op.mixed_tiles
    outer = [op.outer_order[d] for d in permutation[:rank]]
    is_plain = outer == sorted(outer) and not op.outer_dims_perm
    return [op.inner_dims_pos[i] for i in inner], [tiles[i] for i in inner], [] if is_plain else outer


def with_layout(
    rewriter: Rewriter, op: linalg.Relayout, source: Value, dest: Value, layout: Layout
) -> linalg.Relayout:
    if isinstance(op, linalg.Pack):
        return linalg.pack(rewriter, source, dest, *layout, op.padding_value)
    return linalg.unpack(rewriter, source, dest, *layout)


@INTO_RELAYOUTS.on(linalg.Relayout)
def absorb_an_earlier_transpose(op: linalg.Relayout, rewriter: Rewriter) -> None:
    if found := transposition(op.source.op):
        source, permutation = found
        if isinstance(op, linalg.Pack):
            layout = _with_plain_dims(op, permutation)
        else:
            layout = permuted_layout(op, invert_permutation(permutation))
        rewriter.replace(op, with_layout(rewriter, op, source, op.dest, layout))


@INTO_RELAYOUTS.on(linalg.Transpose, linalg.Generic)
def absorb_a_later_transpose(op: linalg.StructuredOp, rewriter: Rewriter) -> None:
    relayout = op.inputs[0].defined_by(linalg.Relayout) if len(op.inputs) == 1 else None
    if relayout and (found := transposition(op)):
        if isinstance(relayout, linalg.Pack):
            layout = permuted_layout(relayout, found[1])
        else:
            layout = _with_plain_dims(relayout, invert_permutation(found[1]))
        rewriter.replace(op, with_layout(rewriter, relayout, relayout.source, op.inits[0], layout))
