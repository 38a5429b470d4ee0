"""Questions about shape, on tensors and on memrefs, are put to the producers."""

from __future__ import annotations

from tilery.dialects import arith, memref, tensor
from tilery.dialects.interfaces import ReifiesSizes
from tilery.dialects.shaped import DimLike
from tilery.ir import DYNAMIC, INDEX, IntegerAttr
from tilery.rewrite import Folded, Rewriter, canonicalizes, folds


@folds(DimLike)
def known_size(op: DimLike) -> Folded:
    size = DYNAMIC if op.position is None else op.source.type.shape[op.position]
    return None if size == DYNAMIC else IntegerAttr(size, INDEX)


@canonicalizes(DimLike)
def size_from_producers(op: DimLike, rewriter: Rewriter) -> None:
    if op.position is None:
        return
    origin = tensor.size_origin(op.source, op.position)
    if origin is not op.source or isinstance(origin.op, ReifiesSizes):
        rewriter.replace(op, arith.as_value(rewriter, tensor.dim(rewriter, origin, op.position)))


@canonicalizes(DimLike)
def size_before_a_cast(op: DimLike, rewriter: Rewriter) -> None:
    cast = op.source.op
    if isinstance(cast, tensor.Cast | memref.Cast) and cast.source.type.rank:
        rewriter.set_operand(op, 0, cast.source)


@canonicalizes(tensor.Dim)
def size_from_a_shape_operand(op: tensor.Dim, rewriter: Rewriter) -> None:
    if reshape := op.source.defined_by(tensor.Reshape):
        size = rewriter.value(tensor.Extract(reshape.shape, [op.index]))
        rewriter.replace(
            op, size if size.type is INDEX else rewriter.value(arith.IndexCast(size, result=INDEX))
        )


@folds(tensor.Rank, memref.Rank)
def known_rank(op: tensor.Rank | memref.Rank) -> Folded:
    (value,) = op.operands
    if not value.type.has_rank and isinstance(value.op, tensor.Cast | memref.Cast):
        value = value.op.source
    return IntegerAttr(value.type.rank, INDEX) if value.type.has_rank else None
