"""Moves allocations out of sequential loops."""

from __future__ import annotations

from tilery.bufferize.motion import make_available
from tilery.dialects import affine, arith, memref, scf
from tilery.ir import Effect, Operation, Trait, Value, is_memref
from tilery.rewrite import Rewriter

_SEQUENTIAL = (scf.For, scf.While, affine.For)


def hoist_allocations(root: Operation, rewriter: Rewriter | None = None) -> None:
    """A buffer that no iteration passes on, and whose sizes are the same in all, serves all of them."""
    rewriter = rewriter or Rewriter()
    for allocation in root.walk(memref.Allocation):
        frees = _frees_of(allocation) if isinstance(allocation.parent_op, _SEQUENTIAL) else None
        while frees is not None and (loop := allocation.parent_op) is not root:
            if not isinstance(loop, _SEQUENTIAL) or not _move_sizes(rewriter, allocation, loop):
                break
            rewriter.before(loop).insert(allocation)
            for free in frees:
                rewriter.after(loop).insert(free)


def _frees_of(allocation: memref.Allocation) -> list[Operation] | None:
    """The op that frees the buffer, if there is one. None if the buffer may outlast its block."""
    frees: list[Operation] = []
    pending, seen = [allocation.result], set[Operation]()
    while pending:
        value = pending.pop()
        for user in value.users:
            if (
                isinstance(user, memref.Dealloc)
                and user.parent is allocation.parent
                and value is allocation.result
            ):
                frees.append(user)
            elif _lets_escape(user, value):
                return None
            elif user not in seen:
                seen.add(user)
                pending += (result for result in user.results if is_memref(result.type))
    return frees


def _lets_escape(user: Operation, value: Value) -> bool:
    effects = user.effects()
    if effects is None or user.traits & Trait.TERMINATOR or (Effect.FREE, value) in effects:
        return True
    return isinstance(user, _SEQUENTIAL) or (isinstance(user, memref.Store) and user.value is value)


def _move_sizes(rewriter: Rewriter, allocation: memref.Allocation, loop: Operation) -> bool:
    """Makes the sizes available before the loop. If it doesn't run they may be invalid, and become 0."""
    if not allocation.operands:
        return True
    if not isinstance(loop, scf.For) or allocation.symbol_operands:
        return False
    if not make_available(rewriter, allocation.operands, loop):
        return False
    if not loop.static_trip_counts[0]:
        outside = rewriter.before(loop)
        runs = arith.compare(outside, "ult" if loop.unsigned_cmp else "slt", *loop.operands[:2])
        zero = arith.constant(outside, 0)
        guarded = [outside.value(arith.Select(runs, size, zero)) for size in allocation.operands]
        allocation.set_operands(guarded)
        rewriter.modified(allocation)
    return True
