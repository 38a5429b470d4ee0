"""Forwards vectors from the transfers that store them to those that load them, and erases unread buffers."""

from __future__ import annotations

from tilery.analysis.aliasing.assumptions import assume_one_to_one
from tilery.analysis.aliasing.memory import are_distinct
from tilery.analysis.aliasing.views import root_of
from tilery.analysis.statements import statement_of
from tilery.dialects import memref, vector
from tilery.ir import Block, Effect, Operation, Trait, Value, all_effects, is_memref, same_index
from tilery.rewrite import Rewriter


def erase_dead_buffers_and_stores(root: Operation, rewriter: Rewriter) -> None:
    for block in [block for op in root.walk() for region in op.regions for block in region.blocks]:
        _forward(block, rewriter)
    for allocation in root.walk(memref.Allocation):
        for op in reversed(_views_and_writes(allocation) or ()):
            rewriter.erase(op)


def _is_whole_access(op: Operation) -> bool:
    return (
        isinstance(op, vector.Transfer) and not op.on_tensor and op.active_mask is None and all(op.in_bounds)
    )


def _is_same_access(write: vector.TransferWrite, other: vector.Transfer) -> bool:
    keys = ((op.base, op.vector_type, op.permutation_map) for op in (write, other))
    return len(set(keys)) == 1 and all(map(same_index, write.indices, other.indices))


def _forward(block: Block, rewriter: Rewriter) -> None:
    latest: dict[Value, vector.TransferWrite] = {}  # for each root, a write whose elements are still there
    unread: set[Operation] = set()
    for op in block:
        earlier = (
            latest.get(root_of(op.base)) if isinstance(op, vector.Transfer) and _is_whole_access(op) else None
        )
        if earlier is not None and isinstance(op, vector.Transfer) and _is_same_access(earlier, op):
            if isinstance(op, vector.TransferRead):
                assume_one_to_one(op.base, op)
                rewriter.replace(op, earlier.vector)
                continue
            if earlier in unread:
                rewriter.erase(earlier)
        effects = all_effects(op)
        if effects is None:
            effects = [(Effect.WRITE, None)]
        for effect, value in effects:
            touched = [each for each in latest if value is None or not are_distinct(each, root_of(value))]
            for buffer in touched:
                unread.discard(latest[buffer])
                if effect is not Effect.READ:
                    del latest[buffer]
        if isinstance(op, vector.TransferWrite) and _is_whole_access(op):
            latest[root_of(op.base)] = op
            unread.add(op)


def _views_and_writes(allocation: memref.Allocation) -> list[Operation] | None:
    """The allocation and all that uses it, each after its producer. None if something may read it."""
    found: dict[Operation, None] = {allocation: None}
    pending = [allocation.result]
    while pending:
        value = pending.pop()
        for user in value.users:
            if isinstance(user, memref.ViewLike) and len(user.results) == 1 and user.operands[0] is value:
                pending.append(user.result)
            elif not _only_changes(user, value):
                return None
            found[statement_of(user)] = None
    return list(found)


def _only_changes(op: Operation, value: Value) -> bool:
    effects = all_effects(op)
    if not effects or op.results or op.traits & Trait.TERMINATOR or (op.regions and op.dialect != "linalg"):
        return False
    is_stored = isinstance(op, memref.Store) and is_memref(op.value.type)
    return not is_stored and all((effect is Effect.READ) != (on is value) for effect, on in effects)
