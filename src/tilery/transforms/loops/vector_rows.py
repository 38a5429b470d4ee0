"""Unrolls the short loops over the rows or lanes of one vector, which lowering a transfer leaves.

No machine picks a register or a lane by a variable, so such a loop keeps its vector in memory.
"""

from __future__ import annotations

from tilery.dialects import memref, scf, vector
from tilery.ir import Operation
from tilery.rewrite import Rewriter
from tilery.transforms.loops.unroll import unroll

_MOST_ITERATIONS = 64  # a vector of more rows doesn't fit the registers anyway
_MOST_OPS = 1500  # of an unrolled loop


def _picks_from_a_vector(op: Operation) -> bool:
    """Given that the op uses a loop's counter."""
    if isinstance(op, memref.Load | memref.Store):
        view = op.memref.op
        return isinstance(view, vector.TypeCast) and isinstance(view.memref.op, memref.Alloca)
    return isinstance(op, vector.Extract | vector.Insert)


def unroll_loops_over_vectors(root: Operation) -> None:
    for loop in root.walk(scf.For, post_order=True):
        if not any(map(_picks_from_a_vector, loop.induction_var.users)):
            continue
        count = loop.static_trip_counts[0]
        if count and count <= _MOST_ITERATIONS and count * len(loop.walk()) <= _MOST_OPS:
            unroll(Rewriter(), loop, count)
