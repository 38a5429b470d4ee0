"""Bounds on the sizes of the loops of a structured op."""

from __future__ import annotations

import math

from tilery.analysis.bounds.multiples import known_divisor
from tilery.dialects import bounds, linalg, tensor
from tilery.ir import DYNAMIC, Value


def loop_size_bounds(op: linalg.StructuredOp, loop: int) -> tuple[int, int | None]:
    """The tightest that any operand gives, both included. None where there is no upper one."""
    known = [bounds.size_bounds(value, axis) for value, axis in op.loop_extents()[loop]]
    highs = [high for _, high in known if high is not None]
    return max(low or 0 for low, _ in known), min(highs, default=None)


def extent_factor(op: linalg.StructuredOp, loop: int) -> int:
    """A number that always divides the loop's size, as the pixels of one image do those of a batch."""
    return max((_size_factor(*each) for each in op.loop_extents()[loop]), default=1)


def _size_factor(value: Value, axis: int) -> int:
    if fill := value.defined_by(linalg.Fill):
        value = fill.operands[-1]
    if merge := value.defined_by(tensor.CollapseShape):
        sizes = (merge.operands[0].type.shape[each] for each in merge.reassociation[axis])
        return math.prod(size for size in sizes if size != DYNAMIC)
    if (empty := value.defined_by(tensor.Empty)) and value.type.shape[axis] == DYNAMIC:
        return known_divisor(empty.operands[value.type.shape[:axis].count(DYNAMIC)])
    return 1


def longest_extent(op: linalg.StructuredOp, loop: int) -> int | None:
    """The loop's size if that is static, and else its upper bound."""
    size = op.static_loop_sizes[loop]
    return loop_size_bounds(op, loop)[1] if size == DYNAMIC else size
