"""Puts into a result's type the sizes that the op's operands decide."""

from __future__ import annotations

from tilery.dialects import bounds, tensor
from tilery.ir import DYNAMIC
from tilery.rewrite import Rewriter


def state_known_sizes(rewriter: Rewriter, op: tensor.Pad | tensor.Concat) -> None:
    type = op.result.type
    shape = list(map(max, type.shape, op.inferred_shape or type.shape))
    for axis, size in enumerate(shape):
        least, greatest = bounds.size_bounds(op.result, axis)
        if size == DYNAMIC and least is not None and least == greatest and least >= 0:
            shape[axis] = least
    if tuple(shape) != type.shape:
        tensor.replace_through_cast(rewriter, op, rewriter.value(op.copy_with(result=type.with_shape(shape))))
