"""Whatever only moves the elements of a filled tensor is a fill too."""

from __future__ import annotations

from tilery.dialects import linalg, tensor
from tilery.ir import Operation, Value
from tilery.rewrite import Folded, Rewriter, canonicalizes, folds


def _same_scalar(first: Value, second: Value | None) -> bool:
    return second is not None and (
        first is second or (first.constant is not None and first.constant is second.constant)
    )


def _replace_with_fill(op: Operation, value: Value, dest: Value, rewriter: Rewriter) -> None:
    rewriter.replace(op, linalg.fill(rewriter, value, tensor.cast(rewriter, dest, op.result.type)))


@folds(tensor.Extract)
def element_of_a_fill(op: tensor.Extract) -> Folded:
    fill = op.operands[0].defined_by(linalg.Fill)
    return fill.value if fill and op.is_speculatable() else None


@canonicalizes(tensor.ExpandShape, tensor.CollapseShape)
def reshape_before_a_fill(op: tensor.ExpandShape | tensor.CollapseShape, rewriter: Rewriter) -> None:
    if fill := op.src.defined_by(linalg.Fill):
        _replace_with_fill(op, fill.value, rewriter.value(op.copy_with(src=fill.inits[0])), rewriter)


@canonicalizes(tensor.Pad)
def pad_a_fill_with_its_value(op: tensor.Pad, rewriter: Rewriter) -> None:
    fill = op.source.defined_by(linalg.Fill)
    if fill and not op.nofold and _same_scalar(fill.value, op.padding_value):
        dest = tensor.empty(rewriter, tensor.sizes(rewriter, op.result), fill.value.type)
        _replace_with_fill(op, fill.value, dest, rewriter)


@canonicalizes(tensor.Concat)
def concatenate_equal_fills(op: tensor.Concat, rewriter: Rewriter) -> None:
    fills = [fill for value in op.operands if (fill := value.defined_by(linalg.Fill))]
    if len(fills) == len(op.operands) and all(_same_scalar(fills[0].value, fill.value) for fill in fills):
        dest = rewriter.clone(op, {fill.result: fill.inits[0] for fill in fills}).result
        _replace_with_fill(op, fills[0].value, dest, rewriter)


@canonicalizes(linalg.Pack)
def pack_a_fill(op: linalg.Pack, rewriter: Rewriter) -> None:
    fill = op.source.defined_by(linalg.Fill)
    if fill and (op.padding_value is None or _same_scalar(fill.value, op.padding_value)):
        _replace_with_fill(op, fill.value, op.dest, rewriter)


@canonicalizes(linalg.Copy, linalg.Rearrangement)
def copy_a_fill(op: linalg.StructuredOp, rewriter: Rewriter) -> None:
    fill = op.inputs[0].defined_by(linalg.Fill)
    if fill and fill.value.type is op.inits[0].type.element:
        _replace_with_fill(op, fill.value, op.inits[0], rewriter)


@canonicalizes(linalg.Copy, linalg.Fill, linalg.UnPack)
def skip_a_fill_that_is_overwritten(
    op: linalg.Copy | linalg.Fill | linalg.UnPack, rewriter: Rewriter
) -> None:
    if fill := op.inits[0].defined_by(linalg.Fill):
        rewriter.set_operand(op, 1, fill.inits[0])
