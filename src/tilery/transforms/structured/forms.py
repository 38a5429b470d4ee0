"""Moves structured ops between named forms."""

from __future__ import annotations

from tilery.affine import AffineMap
from tilery.dialects import arith, linalg, tensor
from tilery.ir import DenseElements, Operation, row_major_strides
from tilery.ir.attributes import storage_bytes
from tilery.rewrite import Patterns, Rewriter
from tilery.transforms.builders.views import collapsed, expanded_like
from tilery.transforms.structured.layout.absorb import transposition

TRANSPOSED_CONSTANTS = Patterns()
REARRANGEMENTS_INTO_ELEMENTWISE = Patterns()


def to_category(rewriter: Rewriter, op: linalg.Pointwise) -> None:
    """linalg.add and its like become linalg.elementwise."""
    if not isinstance(op, linalg.Copy | linalg.Fill):
        rewriter.replace(op, linalg.Elementwise(op.inputs, op.inits, kind=op.function, attrs=op.extra_attrs))


@REARRANGEMENTS_INTO_ELEMENTWISE.on(linalg.Elementwise)
def read_before_a_rearrangement(op: linalg.Elementwise, rewriter: Rewriter) -> None:
    for position, value in enumerate(op.inputs):
        producer = value.defined_by(linalg.Transpose)
        if producer is not None:
            source_map, result_map = producer.indexing_maps
            inverse = result_map.inverse()
            assert isinstance(inverse, AffineMap)
            inputs, maps = list(op.inputs), list(op.indexing_maps)
            inputs[position], maps[position] = (
                producer.input,
                source_map.compose(inverse).compose(maps[position]),
            )
            rewriter.replace(op, op.copy_with(inputs=inputs, given_maps=maps))
            return


@TRANSPOSED_CONSTANTS.on(linalg.Transpose, linalg.Generic)
def transpose_a_constant(op: linalg.StructuredOp, rewriter: Rewriter) -> None:
    if (found := transposition(op)) is None or not isinstance(constant := found[0].constant, DenseElements):
        return
    source, permutation = found
    type, data = op.result.type, constant.data
    if not source.has_one_use or type.shape != tuple(constant.type.shape[axis] for axis in permutation):
        return  # a second copy of a large constant costs more than it saves
    if not constant.is_splat:
        width, strides = storage_bytes(type.element), row_major_strides(constant.type.shape)
        starts = [0]
        for size, axis in zip(type.shape, permutation):
            starts = [start + i * strides[axis] * width for start in starts for i in range(size)]
        data = b"".join([data[start : start + width] for start in starts])
    rewriter.replace(op, arith.Constant(DenseElements(data, type)))


def drop_channel_multiplier(rewriter: Rewriter, op: Operation) -> None:
    """A 2-D depthwise convolution that makes one channel of each becomes the op without a multiplier."""
    assert isinstance(op, linalg.Windowed)
    image, filter, *zero_points = op.inputs
    if not op.on_tensors or filter.type.shape[-1] != 1:
        raise op.refusal("it isn't on tensors, or its multiplier isn't 1")
    groups, init = [[0], [1], [2], [3, 4]], op.inits[0]
    operands = [image, collapsed(rewriter, filter, [[0], [1], [2, 3]]), *zero_points]
    kind = linalg.NAMED_OPS[op.name.removeprefix("linalg.").replace("hwcm", "hwc")]
    attrs = {key: value for key, value in op.attrs.items() if key != "operandSegmentSizes"}
    new = rewriter.value(kind(operands, [collapsed(rewriter, init, groups)], attrs=attrs))
    tensor.replace_through_cast(rewriter, op, expanded_like(rewriter, new, groups, init))
