"""Vectorizes a depthwise convolution with its width and channels in one dimension, to fill registers."""

from __future__ import annotations

from tilery.analysis.aliasing.overlaps import check_no_overlap
from tilery.dialects import linalg, vector
from tilery.ir import Operation, Value, VectorType
from tilery.rewrite import Rewriter
from tilery.transforms.sums.widening import widen_accumulators
from tilery.transforms.vector.vectorize.accesses import Access
from tilery.transforms.vector.vectorize.body import Body, check_body
from tilery.transforms.vector.vectorize.space import UNIT, Request, Space


def is_depthwise_1d(op: Operation) -> bool:
    return op.name == "linalg.depthwise_conv_1d_nwc_wc"


def vectorize_flattened(rewriter: Rewriter, op: linalg.StructuredOp) -> None:
    """For an op of static shape. It takes the positions of the window in order."""
    check_body(op)
    check_no_overlap(op)
    widen_accumulators(rewriter, op)
    *lanes, (window, _) = Request(op, ()).choose([(size, size) for size in op.static_loop_sizes], "loop")
    batch, width, channels = sizes = [size for size, _ in lanes]
    here = rewriter.before(op)
    flat = Space(here, [lanes[0], (width * channels, False)], [batch, width * channels])

    def access(position: int, offset: int) -> Access:
        space = Space(here, [*lanes, UNIT], [*sizes, 1], origin=[0, 0, 0, offset])
        return Access.following(space, op.operands[position], op.indexing_maps[position])

    def flattened(value: Value) -> Value:
        return vector.shape_cast(here, value, flat.type(value.type.element))

    output = access(2, 0)
    total = flattened(output.read_accumulator())
    for offset in range(window):
        body = Body(flat)
        operands = [flattened(access(position, offset).read()) for position in range(2)]
        for argument, value in zip(op.body.block.args, [*operands, total]):
            body.bind(argument, value)
        body.run_all(op)
        total = body.lanes(op.yielded[0])
    write = output.write(vector.shape_cast(here, total, VectorType(tuple(sizes), total.type.element)))
    rewriter.replace(op, write)
