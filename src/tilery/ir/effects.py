"""What an op, with everything nested in it, does to memory."""

from __future__ import annotations

from tilery.ir.operation import Effect, Operation, Trait, Value


def all_effects(op: Operation) -> list[tuple[Effect, Value | None]] | None:
    """None if the op may do anything."""
    found: list[tuple[Effect, Value | None]] = []
    stack = [op]
    while stack:
        current = stack.pop()
        own = current.effects()
        if own is None:
            return None
        found += own
        if current.traits & Trait.RECURSIVE_EFFECTS:
            stack += (nested for region in current.regions for block in region.blocks for nested in block)
    return found


def is_effect_free(op: Operation) -> bool:
    return all_effects(op) == []


def is_pure(op: Operation) -> bool:
    """Whether the op may be moved anywhere that its operands reach: it has no effects and never faults."""
    return is_effect_free(op) and all(nested.is_speculatable() for nested in op.walk())


def is_dead(op: Operation) -> bool:
    """Whether nothing would change if the op were erased."""
    for result in op.results:
        if result.users:
            return False
    return is_removable(op)


def is_removable(op: Operation) -> bool:
    """Whether the op matters only through its results."""
    if op.traits & (Trait.TERMINATOR | Trait.SYMBOL):
        return False
    effects = all_effects(op)
    if effects is None:
        return False
    allocated = {value for effect, value in effects if effect is Effect.ALLOCATE and value is not None}
    return all(effect is Effect.READ or value in allocated for effect, value in effects)
