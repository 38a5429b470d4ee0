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
    built: list[Operation] = []
    while (new := built[-1].prev if built else op.prev) is not previous and new is not None:
        built.append(new)
    if not any(map(_can_be_passed_on, built)):
        rewriter.replace(op, arith.as_value(rewriter, size))
        return
    rewriter.erase_if_dead(*built)
    holders, known = list(op.ancestors()), tensor.KnownSizes(rewriter)
    function = next((holder for holder in holders if holder.traits & Trait.ISOLATED), holders[-1])
    for each in function.walk(DimLike):
        if each.position is not None and _can_be_passed_on(each):
            rewriter.replace(
                each, arith.as_value(rewriter.before(each), known.of(each.source, each.position))
            )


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
