"""Pads and concatenations become static where they can, and go where they add nothing."""

from __future__ import annotations

from tilery.dialects import affine, tensor
from tilery.dialects.slices import static_size
from tilery.dialects.tensor.canonical.casts import before_forgetting
from tilery.ir import Index, Value, as_static, compatible_shapes, constant_int, split_mixed
from tilery.rewrite import Rewriter, canonicalizes


@canonicalizes(tensor.Pad)
def drop_a_pad_of_nothing(op: tensor.Pad, rewriter: Rewriter) -> None:
    source, result = op.source.type, op.result.type
    if op.nofold or source.element is not result.element or not compatible_shapes(source.shape, result.shape):
        return
    amounts = (*op.mixed_low, *op.mixed_high)
    keeps_sizes = source.is_static and source is result and all(as_static(low) == 0 for low in op.mixed_low)
    if keeps_sizes or all(as_static(amount) == 0 for amount in amounts):
        tensor.replace_through_cast(rewriter, op, op.source)


def _replace(rewriter: Rewriter, op: tensor.Pad, source: Value, low: list[Index], high: list[Index]) -> None:
    """Unless the sizes that this gives contradict the result's, which run time must then report."""
    shape = tensor.padded_shape(source.type.shape, split_mixed(low)[1], split_mixed(high)[1])
    if compatible_shapes(shape, op.result.type.shape):
        fields = dict(
            zip(("low", "static_low", "high", "static_high"), (*split_mixed(low), *split_mixed(high)))
        )
        type = op.result.type.with_shape(map(max, shape, op.result.type.shape))
        tensor.replace_through_cast(
            rewriter, op, rewriter.value(op.copy_with(source=source, result=type, **fields))
        )


@canonicalizes(tensor.Pad)
def make_pad_static(op: tensor.Pad, rewriter: Rewriter) -> None:
    low, high = (
        [static_size(rewriter, amount) if isinstance(amount, Value) else amount for amount in side]
        for side in (op.mixed_low, op.mixed_high)
    )
    source = before_forgetting(op.source)
    if (source, low, high) != (op.source, op.mixed_low, op.mixed_high):
        _replace(rewriter, op, source, low, high)


@canonicalizes(tensor.Pad)
def merge_pads(op: tensor.Pad, rewriter: Rewriter) -> None:
    first, value = op.source.defined_by(tensor.Pad), op.padding_value
    if first is None or op.nofold or first.nofold or value is None or first.padding_value is not value:
        return
    amounts = (*op.mixed_low, *op.mixed_high, *first.mixed_low, *first.mixed_high)
    if any(as_static(amount) != amount or (constant_int(amount) or 0) < 0 for amount in amounts):
        return
    shape = tensor.padded_shape(first.inferred_shape, op.static_low, op.static_high)
    if compatible_shapes(shape, op.result.type.shape):
        low = [affine.add(rewriter, *pair) for pair in zip(first.mixed_low, op.mixed_low)]
        high = [affine.add(rewriter, *pair) for pair in zip(first.mixed_high, op.mixed_high)]
        _replace(rewriter, op, first.source, low, high)


@canonicalizes(tensor.Concat)
def simplify_a_concatenation(op: tensor.Concat, rewriter: Rewriter) -> None:
    inputs = [value for value in op.inputs if value.type.shape[op.dim]] or op.inputs[:1]
    if len(inputs) == 1:
        tensor.replace_through_cast(rewriter, op, inputs[0])
        return
    sources = [before_forgetting(value) for value in inputs]
    shape = tensor.concatenated_shape([value.type for value in sources], op.dim)
    if shape is not None and compatible_shapes(shape, op.result.type.shape):
        type = op.result.type.with_shape(map(max, shape, op.result.type.shape))
        if (*sources, type) != (*op.inputs, op.result.type):
            tensor.replace_through_cast(
                rewriter, op, rewriter.value(op.copy_with(inputs=sources, result=type))
            )
