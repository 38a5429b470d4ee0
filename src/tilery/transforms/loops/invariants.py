"""Loop-invariant code motion."""

from __future__ import annotations

from tilery.dialects import affine, bounds, scf
from tilery.dialects.interfaces import DestinationStyle, ReifiesSizes
from tilery.dialects.scf.iterations import always_runs
from tilery.dialects.shaped import Sized
from tilery.ir import Operation, Trait, captured_values, is_effect_free, is_pure
from tilery.rewrite import Rewriter

LOOPS = (scf.Loop, scf.While, affine.For, affine.Parallel)


def _relies_on_sizes(op: Operation) -> bool:
    """Whether dynamic sizes could make the op fault, by being negative or by disagreeing."""
    if isinstance(op, Sized):
        return not all(bounds.prove_le(0, size) for size in op.size_operands)
    is_dynamic = not all(value.type.is_static for value in (*op.operands, *op.results))
    return is_dynamic and isinstance(op, ReifiesSizes | DestinationStyle) and not isinstance(op, scf.Loop)


def hoist_loop_invariants(rewriter: Rewriter, loop: Operation) -> None:
    """Moves in front of the loop the ops that have no effects, can't fault, and use nothing of it.

    An op that relies on dynamic sizes moves only if it is sure to run, and no check of them could precede it.
    """
    if not isinstance(loop, LOOPS):
        raise loop.refusal(f"'{loop.name}' is not a loop")
    outside, is_reached = rewriter.before(loop), isinstance(loop, scf.Loop) and always_runs(loop)
    for op in (op for region in loop.regions for op in region.block):
        if _is_invariant(op, loop) and (is_reached or not any(map(_relies_on_sizes, op.walk()))):
            outside.insert(op)
        else:
            is_reached = is_reached and is_effect_free(op)


def _is_invariant(op: Operation, loop: Operation) -> bool:
    if op.traits & Trait.TERMINATOR or any(value.block.parent_op is loop for value in op.operands):
        return False
    return is_pure(op) and not any(value.block.parent_op is loop for value in captured_values(op))


def hoist_all_invariants(root: Operation, rewriter: Rewriter | None = None) -> None:
    """Hoists from inner loops first, so that an op leaves all the loops that it can."""
    for op in root.walk(post_order=True):
        if isinstance(op, LOOPS) and op is not root:
            hoist_loop_invariants(rewriter or Rewriter(), op)
