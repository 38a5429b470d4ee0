"""Whether running loop bodies in another order could change what memory holds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tilery.analysis.aliasing.memory import Aliasing
from tilery.analysis.aliasing.views import root_of
from tilery.dialects import bounds, memref
from tilery.dialects.tilery.addresses import is_address_check
from tilery.ir import Effect, Operation, Trait, Value


class Touch(NamedTuple):
    op: Operation
    memory: Value | None  # None if it may be any
    writes: bool

    @property
    def is_check(self) -> bool:
        """Whether all that the op can do is to stop the program."""
        return self.op.name in ("cf.assert", "tilery.guard")


def touches(ops: Iterable[Operation]) -> list[Touch]:
    """What the ops, and all that is nested in them, read and write."""
    found, stack = [], list(ops)
    while stack:
        op = stack.pop()
        if op.traits & Trait.RECURSIVE_EFFECTS:
            stack += (nested for region in op.regions for block in region.blocks for nested in block)
        effects = () if is_address_check(op) else op.effects()
        if effects is None:
            found.append(Touch(op, None, writes=True))
            continue
        for effect, memory in effects:
            if effect is not Effect.ALLOCATE:
                found.append(Touch(op, memory, effect is not Effect.READ))
    return found


def _position(touch: Touch) -> Sequence[Value]:
    return touch.op.indices if isinstance(touch.op, memref.Load | memref.Store) else ()


def _meet_in_one_iteration(first: Touch, second: Touch, variables: Sequence[tuple[Value, Value]]) -> bool:
    """Whether they touch the same element only when each pair of induction variables is equal."""

    def pins(variable: Value, other: Value, index: Value, other_index: Value) -> bool:
        facts = bounds.Facts()
        offset = facts.of(index).minus(facts.of(variable))
        return not offset.terms and offset == facts.of(other_index).minus(facts.of(other))

    if not variables:
        return False
    loop, memory = variables[0][0].owner, first.memory
    # A view that the loop makes may start somewhere else in each iteration.
    if loop is None or memory is None or memory is not second.memory or memory.is_defined_inside(loop):
        return False
    subscripts = list(zip(_position(first), _position(second)))
    return all(any(pins(*pair, *indices) for indices in subscripts) for pair in variables)


class Reordering:
    """Checks pairs of touches that are to change places. It keeps what the answers relied on."""

    def __init__(self) -> None:
        self.aliasing: dict[Value, Aliasing] = {}
        self.told_apart: list[Touch] = []  # by their indices

    def check(
        self, firsts: Sequence[Touch], seconds: Sequence[Touch], variables: Sequence[tuple[Value, Value]] = ()
    ) -> None:
        """Touches in the iteration where the pairs of `variables` are equal keep their order."""
        for first in firsts:
            for second in seconds:
                if not (first.writes or second.writes) or not self._may_overlap(first, second):
                    continue
                if not _meet_in_one_iteration(first, second, variables):
                    reason = f"this '{first.op.name}' would change places with a '{second.op.name}'"
                    refusal = first.op.refusal(f"{reason} that may touch the same memory")
                    raise refusal.note("the other op is here", second.op.loc)
                self.told_apart.append(first)

    def _may_overlap(self, first: Touch, second: Touch) -> bool:
        if first.memory is None or second.memory is None:
            return not (first.is_check and second.is_check)
        root = root_of(first.memory)
        return self.aliasing.setdefault(root, Aliasing(root)).may_overlap(second.memory)
