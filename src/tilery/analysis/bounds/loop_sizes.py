"""Bounds on the sizes of the loops of a structured op."""

from __future__ import annotations

from tilery.dialects import bounds, linalg
from tilery.ir import DYNAMIC


def loop_size_bounds(op: linalg.StructuredOp, loop: int) -> tuple[int, int | None]:
    """The tightest that any operand gives, both included. None where there is no upper one."""
    known = [bounds.size_bounds(value, axis) for value, axis in op.loop_extents()[loop]]
    highs = [high for _, high in known if high is not None]
    return max(low or 0 for low, _ in known), min(highs, default=None)


def longest_extent(op: linalg.StructuredOp, loop: int) -> int | None:
    """The loop's size if that is static, and else its upper bound."""
    size = op.static_loop_sizes[loop]
    return loop_size_bounds(op, loop)[1] if size == DYNAMIC else size
