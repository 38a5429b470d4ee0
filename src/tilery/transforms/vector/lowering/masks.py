"""Lowers masks to rows, and rows to comparisons."""

from __future__ import annotations

import operator
from functools import cache

from tilery.dialects import affine, arith, bounds, tensor, vector
from tilery.dialects.vector import Position, windows
from tilery.ir import FALSE, INDEX, TRUE, DenseElements, Index, Value, VectorType, scalar_of
from tilery.rewrite import Patterns, Rewriter
from tilery.transforms.vector.lowering.pieces import MOST_PIECES, check_unrolling, replace_in_pieces

MASKS_TO_ROWS = Patterns()
MASKS_TO_COMPARISONS = Patterns()


@MASKS_TO_ROWS.on(vector.CreateMask)
def select_rows(op: vector.CreateMask, rewriter: Rewriter) -> None:
    if op.result.type.rank < 2:
        return
    type = vector.part_type(op.result.type, 1)

    @cache
    def choices() -> tuple[Value, Value]:
        inside = rewriter.value(vector.CreateMask(op.sizes[1:], result=type))
        return inside, arith.constant(rewriter, False, type)

    def row(at: Position) -> Value:
        inside, outside = choices()
        is_inside = arith.compare(rewriter, "sgt", op.sizes[0], at[0])
        return rewriter.value(arith.Select(is_inside, inside, outside))

    replace_in_pieces(rewriter, op, 1, row, on_zeros=True)


@MASKS_TO_ROWS.on(vector.ConstantMask)
def spell_out_rows(op: vector.ConstantMask, rewriter: Rewriter) -> None:
    """Masks that are all true or all false have been folded already."""
    type, (count, *others) = op.result.type, op.mask_dim_sizes
    check_unrolling(op, vector.extents(type)[:1])
    if not others or (not vector.type_of(op.result).scalable and type.num_elements <= MOST_PIECES):
        lanes = [all(map(operator.lt, at, op.mask_dim_sizes)) for at in vector.positions(type.shape)]
        return rewriter.replace(op, arith.Constant(DenseElements.of(lanes, type)))
    inside = rewriter.value(vector.ConstantMask(others, result=vector.part_type(type, 1)))
    outside = arith.constant(rewriter, False, inside.type)
    replace_in_pieces(rewriter, op, 1, lambda at: inside if at[0] < count else outside, on_zeros=True)


@MASKS_TO_COMPARISONS.on(vector.CreateMask)
def compare_lane_numbers(op: vector.CreateMask, rewriter: Rewriter) -> None:
    type = op.result.type
    if type.rank > 1:
        return
    numbers = type.with_element(INDEX)
    lanes = rewriter.value(vector.Step(result=numbers)) if type.rank else arith.constant(rewriter, 0, numbers)
    rewriter.replace(op, arith.CmpI("slt", lanes, vector.broadcast(rewriter, op.sizes[0], numbers)))


@MASKS_TO_COMPARISONS.on(arith.Select)
def broadcast_the_condition(op: arith.Select, rewriter: Rewriter) -> None:
    """A choice between a mask that is all true and one that is all false."""
    type, (condition, *choices) = op.result.type, op.operands
    if isinstance(type, VectorType) and [scalar_of(each.constant) for each in choices] == [TRUE, FALSE]:
        rewriter.replace(op, vector.broadcast(rewriter, condition, type))


@MASKS_TO_COMPARISONS.on(vector.Transfer)
def mask_the_bounds(op: vector.Transfer, rewriter: Rewriter) -> None:
    """A 1-D transfer that may leave its base gets a mask that keeps it inside."""
    if op.vector_type.rank != 1 or not windows.is_plain(op) or not windows.unbounded_dims(op):
        return
    here, (dim,) = rewriter.before(op.outer), op.permutation_map.positions
    start = op.indices[dim]

    def lanes_before(index: Index) -> Value:
        return vector.create_mask(here, [affine.sub(here, index, start)], op.vector_type)

    mask = lanes_before(tensor.dim(here, op.base, dim))
    if not bounds.prove_le(0, start):
        mask = here.value(arith.XOrI(mask, lanes_before(0)))
    if op.active_mask is not None:
        mask = here.value(arith.AndI(mask, op.active_mask))
    rewriter.replace(op.outer, op.copy_with(mask=mask, in_bounds=[True]))
