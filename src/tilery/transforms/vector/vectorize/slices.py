"""Vectorizes the ops that put one array inside another: pad, insert_slice and memref.copy."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import AffineMap
from tilery.dialects import memref, tensor, vector
from tilery.ir import Index, Value, constant_int
from tilery.rewrite import Rewriter
from tilery.transforms.builders.conditions import ordered, require, require_inside
from tilery.transforms.vector.vectorize.space import Request, Space, check_elements, size_ranges


def vectorize_pad(rewriter: Rewriter, op: tensor.Pad, request: Request) -> Value:
    """The vector sizes describe the result."""
    if op.padding_value is None:
        raise op.refusal("the padding value depends on the position")
    amounts = [*op.mixed_low, *op.mixed_high]
    if any((constant_int(amount) or 0) < 0 for amount in amounts):
        raise op.refusal("the padding is negative")
    lanes = request.choose(size_ranges(op.result), "dimension")

    require(
        rewriter, ordered(rewriter, [(0, amount) for amount in amounts]), "tensor.pad has negative padding"
    )
    padding, type = tensor.outer_padding_value(rewriter, op), op.result.type
    sizes = tensor.sizes(rewriter, op.result)
    whole = request.space(rewriter, lanes, sizes, "dimension")
    empty = tensor.empty(rewriter, sizes, type.element)
    if all(constant_int(amount) == 0 for amount in op.mixed_low):
        padded = whole.write(Space.covering(rewriter, op.source, lanes).read(op.source, padding), empty)
    else:
        fitted = [(size, False) if size > 0 else extent for size, extent in zip(op.source.type.shape, lanes)]
        part = Space.covering(rewriter, op.source, fitted)
        filled = whole.write(whole.splat(padding), empty)
        padded = _insert(part, op.source, filled, op.mixed_low, part.dims)
    return tensor.cast(rewriter, padded, type)


def vectorize_insert_slice(rewriter: Rewriter, op: tensor.InsertSlice, request: Request) -> Value:
    """The vector sizes describe the source."""
    if not op.has_unit_strides:
        raise op.refusal("the slice has a stride that is not known to be 1")
    lanes = request.choose(size_ranges(op.source), "dimension")
    require_inside(rewriter, op)
    kept = op.kept_dims
    part = request.space(rewriter, lanes, [op.mixed_sizes[d] for d in kept], "dimension")
    return _insert(part, op.source, op.dest, op.mixed_offsets, kept)


def vectorize_copy(rewriter: Rewriter, op: memref.Copy, request: Request) -> None:
    source, target = op.operands
    if not (source.type.is_static and target.type.is_static):
        raise op.refusal("the sizes of the copy are dynamic")
    check_elements(op, [source.type.element])
    space = Space.covering(rewriter, source, request.choose(size_ranges(source), "dimension"))
    vector.transfer_write(rewriter, space.read(source), target, mask=space.mask())


def _insert(part: Space, source: Value, dest: Value, offsets: Sequence[Index], dims: Sequence[int]) -> Value:
    map = AffineMap.projection(dest.type.rank, dims)
    return vector.transfer_write(
        part.rewriter, part.read(source), dest, offsets, map=map, mask=part.mask()
    ).result
