"""Tensors whose elements are known: undefined, constant, or those of their parts."""

from __future__ import annotations

import itertools
import math

from tilery import ir
from tilery.analysis.reductions.accumulations import combiner_kind, reduction_combiner
from tilery.dialects import arith, linalg, tensor
from tilery.dialects.interfaces import ReifiesSizes
from tilery.ir import DenseElements, Value
from tilery.rewrite import Patterns, Rewriter
from tilery.transforms.builders.destination_style import to_destination_style
from tilery.transforms.builders.reordering import allow_reordered_accumulation
from tilery.transforms.builders.views import empty_like

DECOMPOSED_PADS = Patterns()
DECOMPOSED_CONCATS = Patterns()
ADDS_INTO_INITS = Patterns()

_MOST_CONSTANT_ELEMENTS = 2**24


@DECOMPOSED_PADS.on(tensor.Pad)
@DECOMPOSED_CONCATS.on(tensor.Concat)
def _decompose(op: tensor.Pad | tensor.Concat, rewriter: Rewriter) -> None:
    to_destination_style(rewriter, op)


def _is_empty(value: Value, single_use_only: bool) -> bool:
    return isinstance(value.op, tensor.Empty) and (value.has_one_use or not single_use_only)


def parts_of_empty_tensors(*, single_use_only: bool = False) -> Patterns:
    """A slice, a reshape or a concatenation of tensor.empty ops is one too."""
    patterns = Patterns()

    @patterns.on(tensor.ExtractSlice, tensor.ExpandShape, tensor.CollapseShape, tensor.Concat)
    def replace_by_an_empty_tensor(op: ReifiesSizes, rewriter: Rewriter) -> None:
        if all(_is_empty(value, single_use_only) for value in op.operands if ir.is_tensor(value.type)):
            rewriter.replace(op, empty_like(rewriter, op.result))

    return patterns


def relayouts_of_empty_tensors(*, single_use_only: bool = False) -> Patterns:
    """A pack that adds no padding, or an unpack, of a tensor.empty needn't write anything."""
    patterns = Patterns()

    @patterns.on(linalg.Relayout)
    def replace_by_the_destination(op: linalg.Relayout, rewriter: Rewriter) -> None:
        if _is_empty(op.source, single_use_only) and getattr(op, "padding_value", None) is None:
            rewriter.replace(op, op.dest)

    return patterns


def constant_tensors(*, aggressive: bool = False) -> Patterns:
    """With `aggressive`, a constant is padded even if it must then be kept twice."""
    patterns = Patterns()

    @patterns.on(tensor.Generate)
    def generate_a_constant(op: tensor.Generate, rewriter: Rewriter) -> None:
        number = op.body.block.terminator.operands[0].constant
        if isinstance(number, ir.IntegerAttr | ir.FloatAttr) and op.result.type.is_static and ir.is_pure(op):
            rewriter.replace(op, arith.Constant(DenseElements.of([number], op.result.type)))

    @patterns.on(tensor.Pad)
    def pad_a_constant(op: tensor.Pad, rewriter: Rewriter) -> None:
        if not op.nofold and (aggressive or op.source.has_one_use) and (padded := _padded_constant(op)):
            tensor.replace_through_cast(rewriter, op, rewriter.value(arith.Constant(padded)))

    return patterns


def _padded_constant(op: tensor.Pad) -> DenseElements | None:
    source, type = op.source.constant, op.result.type
    number = op.padding_value.constant if op.padding_value else None
    low, high = (ir.split_mixed(map(ir.as_static, side))[1] for side in (op.mixed_low, op.mixed_high))
    if not (isinstance(source, DenseElements) and isinstance(number, ir.IntegerAttr | ir.FloatAttr)):
        return None
    shape = tuple(map(sum, zip(low, source.type.shape, high)))
    if (
        min((*low, *high), default=0) < 0
        or not ir.compatible_shapes(shape, type.shape)
        or math.prod(shape) > _MOST_CONSTANT_ELEMENTS
    ):
        return None
    elements, strides = [number] * math.prod(shape), ir.row_major_strides(shape)
    places = itertools.product(*(range(start, start + size) for start, size in zip(low, source.type.shape)))
    for place, element in zip(places, source.elements()):
        elements[sum(index * stride for index, stride in zip(place, strides))] = element
    return DenseElements.of(elements, type.with_shape(shape))


def _is_zero(value: Value) -> bool:
    number = linalg.uniform_constant(value)
    return number is not None and number.value == 0


@ADDS_INTO_INITS.on(linalg.NAMED_OPS["add"])
def start_a_sum_from_the_addend(op: linalg.StructuredOp, rewriter: Rewriter) -> None:
    """x + sum(0, ...) is sum(x, ...)."""
    if not op.on_tensors:
        return
    for addend, total in (op.inputs, op.inputs[::-1]):
        summing = total.defined_by(linalg.StructuredOp)
        if summing is None or len(summing.inits) != 1 or not summing.reduction_dims or not total.has_one_use:
            continue
        can_start_from_addend = _is_zero(summing.inits[0]) and ir.dominates(addend, summing)
        if not can_start_from_addend or not addend.type is total.type is op.result.type:
            continue
        if reduction_combiner(summing, 0).kind != combiner_kind(op.yielded[0].op):  # on i1, add is an or
            continue
        # That dynamic sizes agree is checked only just before the addition, so the sum must wait until then.
        if total.type.is_static or (summing.block is op.block and ir.is_effect_free(summing)):
            if not total.type.is_static:
                rewriter.insert(summing)
            allow_reordered_accumulation(summing)
            rewriter.set_operand(summing, len(summing.inputs), addend)
            rewriter.replace(op, total)
            return
