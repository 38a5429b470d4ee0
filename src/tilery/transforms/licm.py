"""Loop-invariant code motion."""

from __future__ import annotations

from tilery.dialects import affine, scf
from tilery.ir import Operation, Trait, captured_values, is_pure
from tilery.rewrite import Rewriter

LOOPS = (scf.Loop, scf.While, affine.For, affine.Parallel)


def hoist_loop_invariants(rewriter: Rewriter, loop: Operation) -> None:
    """Moves in front of the loop the ops that have no effects, can't fault, and use nothing of it."""
    if not isinstance(loop, LOOPS):
        raise loop.refusal(f"'{loop.name}' is not a loop")
    outside = rewriter.before(loop)
    for op in (op for region in loop.regions for op in region.block):
        if op.traits & Trait.TERMINATOR or any(value.block.parent_op is loop for value in op.operands):
            continue
        if is_pure(op) and not any(value.block.parent_op is loop for value in captured_values(op)):
            outside.insert(op)


def hoist_all_invariants(root: Operation, rewriter: Rewriter | None = None) -> None:
    """Hoists from inner loops first, so that an op leaves all the loops that it can."""
    for op in root.walk(post_order=True):
        if isinstance(op, LOOPS) and op is not root:
            hoist_loop_invariants(rewriter or Rewriter(), op)
