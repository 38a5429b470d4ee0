"""Turns the sum of a product into `vector.contract`, which then absorbs what rearranges its operands."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import AffineMap, invert_permutation
from tilery.dialects import arith, vector
from tilery.ir import Value
from tilery.rewrite import Patterns, Rewriter

REDUCTION_TO_CONTRACT = Patterns()
CASTS_BEFORE_REARRANGEMENTS = Patterns()
EXTENSIONS_INTO_CONTRACT = Patterns()


@REDUCTION_TO_CONTRACT.on(vector.MultiDimReduction)
def contract_a_product(op: vector.MultiDimReduction, rewriter: Rewriter) -> None:
    product, rank, kept = op.source.op, op.source.type.rank, op.parallel_dims
    if op.kind != "add" or not isinstance(product, arith.MulF | arith.MulI) or len(kept) == rank:
        return
    maps = [AffineMap.identity(rank), AffineMap.identity(rank), AffineMap.projection(rank, kept)]
    iterators = ["parallel" if d in kept else "reduction" for d in range(rank)]
    rewriter.replace(op, vector.Contraction(product.lhs, product.rhs, op.acc, maps, iterators))


def _set_operand(
    rewriter: Rewriter, op: vector.Contraction, i: int, value: Value, dims: Sequence[int]
) -> None:
    maps = list(op.indexing_maps)
    maps[i] = AffineMap.projection(len(op.iterator_types), dims)
    op.indexing_maps = maps
    rewriter.set_operand(op, i, value)


@REDUCTION_TO_CONTRACT.on(vector.Contraction)
def absorb_a_transpose(op: vector.Contraction, rewriter: Rewriter) -> None:
    for i, operand in enumerate((op.lhs, op.rhs)):
        if transpose := operand.defined_by(vector.Transpose):
            dims = op.indexing_maps[i].positions
            _set_operand(
                rewriter,
                op,
                i,
                transpose.vector,
                [dims[d] for d in invert_permutation(transpose.permutation)],
            )


@REDUCTION_TO_CONTRACT.on(vector.Contraction)
def absorb_a_broadcast(op: vector.Contraction, rewriter: Rewriter) -> None:
    """An operand can do without leading parallel dimensions that the other one has."""
    for i, operand in enumerate((op.lhs, op.rhs)):
        broadcast = operand.defined_by(vector.Broadcast)
        if broadcast is None or not broadcast.source.type.rank:
            continue
        dims, others = op.indexing_maps[i].positions, op.indexing_maps[1 - i].positions
        count = len(dims) - broadcast.source.type.rank
        is_stretched = vector.extents(operand.type)[count:] != vector.extents(broadcast.source.type)
        if not is_stretched and all(d in others and d not in op.reduction_dims for d in dims[:count]):
            _set_operand(rewriter, op, i, broadcast.source, dims[count:])


@REDUCTION_TO_CONTRACT.on(vector.Transpose)
def absorb_transposes_of_the_accumulator(op: vector.Transpose, rewriter: Rewriter) -> None:
    contraction = op.vector.defined_by(vector.Contraction)
    before = contraction and contraction.acc.defined_by(vector.Transpose)
    if not contraction or not before or not op.vector.has_one_use:
        return
    if before.permutation == invert_permutation(op.permutation):
        *factors, kept = contraction.indexing_maps
        maps = [*factors, kept.with_results(kept.results[d] for d in op.permutation)]
        rewriter.replace(
            op, contraction.copy_with(acc=before.vector, indexing_maps=maps, result=op.result.type)
        )


@CASTS_BEFORE_REARRANGEMENTS.on(arith.Cast)
def cast_first(op: arith.Cast, rewriter: Rewriter) -> None:
    """A cast of a broadcast or a transpose becomes a broadcast or a transpose of a cast."""
    moved = op.source.op
    if isinstance(moved, vector.Broadcast | vector.Transpose) and len(op.operands) == 1:
        source = moved.operands[0]
        cast = rewriter.value(
            op.copy_with(source=source, result=source.type.with_element(op.result.type.element))
        )
        rewriter.replace(op, moved.create([cast], [op.result.type], dict(moved.attrs)))


@EXTENSIONS_INTO_CONTRACT.on(vector.Contraction)
def absorb_extensions(op: vector.Contraction, rewriter: Rewriter) -> None:
    lhs, rhs = op.lhs.op, op.rhs.op
    if not (isinstance(lhs, arith.ExtF | arith.ExtSI) and isinstance(rhs, type(lhs))):
        return
    if lhs.source.type.element is rhs.source.type.element and op.lhs.type.element is op.result.type.element:
        op.lhs, op.rhs = lhs.source, rhs.source
        rewriter.modified(op)
