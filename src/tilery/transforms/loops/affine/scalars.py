"""Keeps in values what affine loads would fetch again."""

from __future__ import annotations

from tilery.analysis.aliasing.dependences import Touch, touches
from tilery.analysis.aliasing.iterations import Iterations, is_same_element
from tilery.dialects import affine, memref, scf
from tilery.ir import Operation, Trait, Value
from tilery.rewrite import Rewriter
from tilery.transforms.loops.affine import nests
from tilery.transforms.loops.invariants import hoist_loop_invariants
from tilery.transforms.loops.promises import rely_on

_MOST_OPS_PASSED = 300  # in one search, which keeps a long block linear
_SEQUENTIAL = (affine.For, affine.If, scf.For, scf.If)


def _is_twin(op: Operation, access: affine.Load | affine.Store) -> bool:
    is_alike = isinstance(op, affine.Load | affine.Store) and op.memref is access.memref
    return is_alike and is_same_element(op, access)


def _interferes(check: Iterations, op: Operation, touch: Touch) -> bool:
    return any(check.conflicts([op] if op.regions else [], touches([op]), [touch]))


def forward_to_load(rewriter: Rewriter, load: affine.Load) -> None:
    """Replaces the load by what an earlier access to the element stored or loaded."""
    check, read = Iterations(), Touch(load, load.memref, writes=False)
    op: Operation = load
    for _ in range(_MOST_OPS_PASSED):
        earlier = op.prev or op.parent_op
        if earlier is None or (op.prev is None and not isinstance(earlier, _SEQUENTIAL)):
            return
        if _is_twin(earlier, load):
            rely_on(check)
            rewriter.replace(load, (*earlier.results, *earlier.operands)[0])
            return
        if _interferes(check, earlier, read):
            return
        op = earlier


def erase_overwritten_store(rewriter: Rewriter, store: affine.Store) -> None:
    check, write = Iterations(), Touch(store, store.memref, writes=True)
    op = store.next
    for _ in range(_MOST_OPS_PASSED):
        if op is None or op.traits & Trait.TERMINATOR:
            return
        if isinstance(op, affine.Store) and _is_twin(op, store):
            rely_on(check)
            rewriter.erase(store)
            return
        if _interferes(check, op, write):
            return
        op = op.next


def erase_unread_buffer(rewriter: Rewriter, allocation: memref.Allocation) -> None:
    def only_writes(user: Operation, buffer: Value) -> bool:
        return isinstance(user, memref.Dealloc) or (
            isinstance(user, affine.Write) and user.value is not buffer
        )

    if all(only_writes(user, allocation.result) for user in allocation.result.users):
        for op in (*allocation.result.users, allocation):
            rewriter.erase(op)


def hoist_invariants(rewriter: Rewriter, loop: affine.For) -> None:
    """Also moves the loads of elements that the loop never writes, if it is sure to run."""
    hoist_loop_invariants(rewriter, loop)
    if not nests.trip_count(loop):
        return
    found = touches([loop])
    for load in [op for op in loop.body.block if isinstance(op, affine.Read)]:
        check, read = Iterations(), Touch(load, load.memref, writes=False)
        is_fixed = not any(value.is_defined_inside(loop) for value in load.operands)
        if is_fixed and not any(check.conflicts([loop], found, [read])):
            rely_on(check)
            rewriter.before(loop).insert(load)
    hoist_loop_invariants(rewriter, loop)
