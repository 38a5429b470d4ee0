"""Steps for softmaxes with their sums, for argmaxes, and for the layout of what lies between two ops."""

from __future__ import annotations

from tilery.dialects import linalg, transform
from tilery.ir import Operation
from tilery.schedule.state import State
from tilery.schedule.wiring import Outcome, applies_to_each
from tilery.transforms.structured.rescaling.division import defer_division
from tilery.transforms.structured.rescaling.tiles import tile_rescaled_using_for, tile_rescaled_using_forall
from tilery.transforms.structured.selections import separate_selection
from tilery.transforms.structured.transposing import copy_input, transpose_result


@applies_to_each(transform.DeferDivision, linalg.StructuredOp)
def _defer_division(step: transform.DeferDivision, target: linalg.StructuredOp, state: State) -> Outcome:
    return [defer_division(state.rewriter, target)]


@applies_to_each(transform.TileRescaledUsingFor, linalg.StructuredOp)
def _tile_in_turn(
    step: transform.TileRescaledUsingFor, target: linalg.StructuredOp, state: State
) -> Operation:
    return tile_rescaled_using_for(state.rewriter, target, step.tile_size, skip_masked=step.skip_masked)


@applies_to_each(transform.TileRescaledUsingForall, linalg.StructuredOp)
def _tile_in_parts(
    step: transform.TileRescaledUsingForall, target: linalg.StructuredOp, state: State
) -> Operation:
    return tile_rescaled_using_forall(state.rewriter, target, step.tile_sizes)


@applies_to_each(transform.SeparateSelection, linalg.StructuredOp)
def _separate_selection(
    step: transform.SeparateSelection, target: linalg.StructuredOp, state: State
) -> Outcome:
    return separate_selection(state.rewriter, target)


@applies_to_each(transform.TransposeResult, linalg.StructuredOp)
def _transpose_result(
    step: transform.TransposeResult, target: linalg.StructuredOp, state: State
) -> Operation:
    return transpose_result(state.rewriter, target, step.permutation)


@applies_to_each(transform.CopyInput, linalg.StructuredOp)
def _copy_input(step: transform.CopyInput, target: linalg.StructuredOp, state: State) -> Outcome:
    return copy_input(state.rewriter, target, step.input, step.permutation)
