"""Copies the few rows of an input that a row of register tiles reads, just before those tiles."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import AffineMap, const, dim
from tilery.analysis.loop_roles import loops_in_memory_order, revisiting_loops
from tilery.dialects import linalg
from tilery.ir import Operation, Value
from tilery.rewrite import Rewriter
from tilery.transforms.structured.layout.copies import Copy, allocate_around, longest_sizes, write_copy
from tilery.transforms.tiling.peeling import Positions

_COPIED_LANES = 16  # of each row in a step: a vector or two, so that all the rows fit the registers
_GAP = 32  # elements after each row, so that rows don't fall into the same sets of the cache


def new_strip(
    rewriter: Rewriter,
    op: linalg.StructuredOp,
    position: int,
    value: Value,
    registers: Sequence[int],
    outside: Operation | None,
) -> Copy:
    """It has one tile along the parallel loops, and the reduced ones whole, in the input's own order."""
    loops, reduced = loops_in_memory_order(op.indexing_maps[position]), revisiting_loops(op, 0)
    sizes = longest_sizes(rewriter.before(op), op)
    shape = [sizes[loop] if loop in reduced else registers[loop] for loop in loops]
    if len(loops) > 1 and loops[-1] in reduced and isinstance(shape[-1], int):
        shape[-1] += _GAP
    buffer = allocate_around(rewriter, op, outside, shape, value.type)
    map = AffineMap(op.num_loops, 0, [dim(loop) if loop in reduced else const(0) for loop in loops])
    return Copy(position, value, buffer, map, loops, [loop for loop in loops if loop not in reduced])


def write_strip(rewriter: Rewriter, op: linalg.StructuredOp, strip: Copy, positions: Positions) -> None:
    """For the tiles at those positions."""
    rows = {loop: positions[loop] for loop in strip.padded}
    last = strip.axes[-1]
    write_copy(rewriter, op, strip, {} if last is None else {last: _COPIED_LANES}, rows)
