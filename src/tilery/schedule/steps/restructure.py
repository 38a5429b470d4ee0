"""Steps and sets of patterns that rewrite structured ops into other structured ops."""

from __future__ import annotations

from tilery.dialects import linalg, tensor, transform
from tilery.ir import Operation
from tilery.rewrite import Patterns
from tilery.schedule.state import State
from tilery.schedule.wiring import Outcome, applies_to_each, pattern_set
from tilery.transforms.builders import destination_style
from tilery.transforms.structured import convolutions, operands, unit_dims, winograd
from tilery.transforms.structured import loop_order as loops
from tilery.transforms.structured.softmax import decompose_softmax
from tilery.transforms.structured.specialize import specialize


@applies_to_each(transform.Generalize, linalg.StructuredOp)
def _generalize(step: transform.Step, target: linalg.StructuredOp, state: State) -> Outcome:
    return loops.generalize(state.rewriter, target)


@applies_to_each(transform.Specialize, linalg.StructuredOp)
def _specialize(step: transform.Step, target: linalg.StructuredOp, state: State) -> Outcome:
    return specialize(state.rewriter, target)


@applies_to_each(transform.Interchange, linalg.StructuredOp)
def _interchange(step: transform.Interchange, target: linalg.StructuredOp, state: State) -> Outcome:
    order = step.iterator_interchange
    return loops.interchange(state.rewriter, target, order) if order else target


@applies_to_each(transform.FlattenElementwiseLinalg, linalg.StructuredOp)
def _flatten_elementwise(step: transform.Step, target: linalg.StructuredOp, state: State) -> Outcome:
    return loops.flatten_elementwise(state.rewriter, target)


@applies_to_each(transform.Decompose, linalg.StructuredOp)
def _decompose(step: transform.Step, target: linalg.StructuredOp, state: State) -> Outcome:
    return convolutions.decompose_convolution(state.rewriter, target)


@applies_to_each(transform.DecomposeInterface, linalg.Softmax)
def _decompose_interface(step: transform.Step, target: linalg.Softmax, state: State) -> Outcome:
    return decompose_softmax(state.rewriter, target)


@applies_to_each(transform.ConvertConv2DToImg2Col)
def _convert_to_img2col(step: transform.Step, target: Operation, state: State) -> Outcome:
    return convolutions.convert_to_img2col(state.rewriter, target)


@applies_to_each(transform.WinogradConv2D)
def _winograd_conv2d(step: transform.WinogradConv2D, target: Operation, state: State) -> Outcome:
    m, r = map(int, step.fmr.split("_")[1:])
    return winograd.winograd_conv2d(state.rewriter, target, m, r)


@applies_to_each(transform.DecomposeWinograd, linalg.WinogradTransform)
def _decompose_winograd(step: transform.Step, target: linalg.WinogradTransform, state: State) -> Outcome:
    return [winograd.decompose_winograd(state.rewriter, target)]


@applies_to_each(transform.TransposeConv2D)
def _transpose_conv2d(step: transform.Step, target: Operation, state: State) -> Outcome:
    return convolutions.transpose_conv2d(state.rewriter, target)


@applies_to_each(transform.TransposeMatmul)
def _transpose_matmul(step: transform.TransposeMatmul, target: Operation, state: State) -> Outcome:
    return convolutions.transpose_matmul(state.rewriter, target, lhs=step.input_to_transpose == "lhs")


@applies_to_each(transform.RewriteInDestinationPassingStyle, destination_style.Maker)
def _to_destination_style(step: transform.Step, target: destination_style.Maker, state: State) -> Outcome:
    return destination_style.to_destination_style(state.rewriter, target)


@applies_to_each(transform.InsertSliceToCopy, (tensor.InsertSlice, tensor.ParallelInsertSlice))
def _insert_slice_to_copy(step: transform.Step, target: tensor.InsertsSlice, state: State) -> Outcome:
    return destination_style.insert_slice_to_copy(state.rewriter, target)


@pattern_set(transform.ApplyEraseUnnecessaryInputsPatterns)
def _erase_unnecessary_inputs(step: transform.PatternSet) -> Patterns:
    return operands.UNNECESSARY_INPUTS


@pattern_set(transform.ApplyFoldUnitExtentDimsViaReshapesPatterns)
def _unit_dims_via_reshapes(step: transform.PatternSet) -> list[Patterns]:
    return unit_dims.unit_dim_patterns()


@pattern_set(transform.ApplyFoldUnitExtentDimsViaSlicesPatterns)
def _unit_dims_via_slices(step: transform.PatternSet) -> list[Patterns]:
    return unit_dims.unit_dim_patterns(via_slices=True)
