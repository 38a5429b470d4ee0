"""Questions about shape, on tensors and on memrefs, are put to the producers."""

from __future__ import annotations

from tilery.dialects import arith, memref, tensor
from tilery.dialects.interfaces import ReifiesSizes
from tilery.dialects.shaped import DimLike
from tilery.ir import DYNAMIC, INDEX, IntegerAttr, Operation, Trait
from tilery.rewrite import Folded, Rewriter, canonicalizes, folds


@folds(DimLike)
def known_size(op: DimLike) -> Folded:
    size = DYNAMIC if op.position is None else op.source.type.shape[op.position]
    return None if size == DYNAMIC else IntegerAttr(size, INDEX)


def _can_be_passed_on(op: Operation) -> bool:
    if not isinstance(op, DimLike) or op.position is None:
        return False
    origin = tensor.size_origin(op.source, op.position)
    return origin is not op.source or isinstance(origin.op, ReifiesSizes)


@canonicalizes(DimLike)
def size_from_producers(op: DimLike, rewriter: Rewriter) -> None:
    """A query that stops short has met a long chain, which is then followed once for all the questions."""
    if op.position is None or not _can_be_passed_on(op):
        return
    previous, size = op.prev, tensor.dim(rewriter, op.source, op.position)
    new, stopped_short = op.prev, False
    while new is not None and new is not previous:
        new, stopped_short = new.prev, stopped_short or _can_be_passed_on(new)
    *_, top = holders = list(op.ancestors())
    rewriter.replace(op, arith.as_value(rewriter, size))
    if stopped_short:
        _answer_all(next((holder for holder in holders if holder.traits & Trait.ISOLATED), top), rewriter)


def _answer_all(root: Operation, rewriter: Rewriter) -> None:
    known = tensor.KnownSizes(rewriter)
    for op in root.walk(DimLike):
        if op.position is not None and _can_be_passed_on(op):
            rewriter.replace(op, arith.as_value(rewriter.before(op), known.of(op.source, op.position)))


@canonicalizes(DimLike)
def size_before_a_cast(op: DimLike, rewriter: Rewriter) -> None:
    cast = op.source.op
    if isinstance(cast, tensor.Cast | memref.Cast) and cast.source.type.rank:
        rewriter.set_operand(op, 0, cast.source)


@canonicalizes(tensor.Dim)
def size_from_a_shape_operand(op: tensor.Dim, rewriter: Rewriter) -> None:
    if reshape := op.source.defined_by(tensor.Reshape):
        size = rewriter.value(tensor.Extract(reshape.shape, [op.index]))
        rewriter.replace(op, size if size.type is INDEX else arith.IndexCast(size, result=INDEX))


@folds(tensor.Rank, memref.Rank)
def known_rank(op: tensor.Rank | memref.Rank) -> Folded:
    (value,) = op.operands
    if not value.type.has_rank and isinstance(value.op, tensor.Cast | memref.Cast):
        value = value.op.source
    return IntegerAttr(value.type.rank, INDEX) if value.type.has_rank else None
