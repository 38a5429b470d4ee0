"""Turns a convolution into Winograd's transforms around a batched product, and those into contractions."""

from __future__ import annotations

from collections.abc import Sequence

from tilery import ir
from tilery.affine import dim
from tilery.dialects import affine, arith, linalg, tensor
from tilery.ir import Index, Operation, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders import views
from tilery.transforms.builders.winograd import check_floats, converted, transformed, working_type

_CONVOLUTION = "linalg.conv_2d_nhwc_fhwc"


def decompose_winograd(rewriter: Rewriter, op: linalg.WinogradTransform) -> Operation | None:
    """Returns the last of the contractions; an op without elements needs none."""
    check_floats(op)
    previous = op.prev
    result = transformed(rewriter.before(op), op, op.input, op.output)
    last = op.prev
    while last is not previous and last is not None and not isinstance(last, linalg.Generic):
        last = last.prev
    rewriter.replace(op, result)
    return None if last is previous else last


def _check_convolution(op: Operation, r: int) -> None:
    if not isinstance(op, linalg.Windowed) or op.name != _CONVOLUTION:
        raise op.refusal(f"it applies to '{_CONVOLUTION}', not to '{op.name}'")
    if not op.on_tensors:
        raise op.refusal("the convolution must work on tensors")
    if {*op.strides, *op.dilations} != {1}:
        raise op.refusal("the strides and the dilations must be 1")
    if not all(isinstance(value.type.element, ir.FloatType) for value in op.operands):
        raise op.refusal("the transforms have fractions, so the operands must be floats")
    if any(0 in value.type.shape for value in op.operands):
        raise op.refusal("the convolution has an operand without elements")
    window = op.inputs[1].type.shape[1:3]
    if window not in ((r, r), (r, 1), (1, r)):
        raise op.refusal(f"the filter must be {r}x{r}, {r}x1 or 1x{r}, but it is {op.inputs[1].type}")
    if any(side == 1 and size == ir.DYNAMIC for side, size in zip(window, op.inits[0].type.shape[1:3])):
        raise op.refusal("along an axis where the filter has one weight, the result must have a static size")


def winograd_conv2d(rewriter: Rewriter, op: Operation, m: int, r: int) -> Operation:
    """Computes m x m results at a time from r x r filters. Returns the op that gives the result."""
    _check_convolution(op, r)
    here, fmr = rewriter.before(op), f"F_{m}_{r}"
    written = op.result.type
    element = working_type(written.element)
    images, filters, init = (_as_summed(here, value, written.element) for value in op.operands)
    batch, height, width, filter_count = tensor.sizes(here, init)
    channels, window = tensor.dim(here, filters, 3), filters.type.shape[1:3]
    steps = [1 if side == 1 else m for side in window]
    sides = [step + side - 1 for step, side in zip(steps, window)]
    counts = [affine.ceildiv(here, size, step) for size, step in zip((height, width), steps)]
    covered = [affine.mul(here, count, step) for count, step in zip(counts, steps)]
    needed = [affine.add(here, size, side - 1) for size, side in zip(covered, window)]

    def applied(kind: type[linalg.WinogradTransform], source: Value, sizes: Sequence[Index]) -> Value:
        return here.value(kind(source, tensor.empty(here, sizes, element), fmr=fmr))

    weights = applied(linalg.WinogradFilterTransform, filters, [*sides, channels, filter_count])
    read = [affine.add(here, size, side - 1) for size, side in zip((height, width), window)]
    images = _padded(here, images, read, needed)
    tiles = applied(linalg.WinogradInputTransform, images, [*sides, *counts, batch, channels])
    products = _multiplied(here, tiles, weights, [*sides, *counts, batch, filter_count])
    init = _padded(here, init, [height, width], covered)
    result = here.value(linalg.WinogradOutputTransform(products, init, fmr=fmr))
    result = converted(here, views.trimmed(here, result, {1: height, 2: width}), written.element)
    result = tensor.cast(here, result, written)
    rewriter.replace(op, result)
    assert result.op is not None
    return result.op


def _as_summed(rewriter: Rewriter, value: Value, result_element: ir.Type) -> Value:
    """A convolution first rounds its inputs to its result's type, where that is the narrower one."""
    if value.type.element.bits > result_element.bits:
        value = converted(rewriter, value, result_element)
    return converted(rewriter, value, working_type(result_element))


def _padded(rewriter: Rewriter, images: Value, used: Sequence[Index], sizes: Sequence[Index]) -> Value:
    """The `used` height and width, with zeros up to `sizes`. What lies beyond must not mix into a tile."""
    present = tensor.sizes(rewriter, images)[1:3]
    kept = [affine.minimum(rewriter, [dim(0), dim(1)], *pair) for pair in zip(present, used)]
    images = views.trimmed(rewriter, images, {1: kept[0], 2: kept[1]})
    high = [affine.sub(rewriter, *pair) for pair in zip(sizes, kept)]
    batch, *_, channels = images.type.shape
    type = images.type.with_shape([batch, *ir.split_mixed(sizes)[1], channels])
    if high == [0, 0]:
        return tensor.cast(rewriter, images, type)
    zero = arith.constant(rewriter, 0.0, type.element)
    return tensor.pad(rewriter, images, [0] * 4, [0, *high, 0], zero, type=type)


def _multiplied(rewriter: Rewriter, tiles: Value, weights: Value, sizes: Sequence[Index]) -> Value:
    """One product over the channels for each position in a tile."""
    groups, element = [[0, 1], [2, 3, 4], [5]], tiles.type.element
    lhs = tensor.collapse_shape(rewriter, tiles, groups)
    rhs = tensor.collapse_shape(rewriter, weights, [[0, 1], [2], [3]])
    flat_sizes = [affine.product(rewriter, (sizes[d] for d in group)) for group in groups]
    zero = arith.constant(rewriter, 0.0, element)
    zeros = linalg.fill(rewriter, zero, tensor.empty(rewriter, flat_sizes, element)).result
    return tensor.expand_shape(
        rewriter, rewriter.value(linalg.BatchMatmul([lhs, rhs], [zeros])), groups, sizes
    )
