"""What transformations take for granted about memory, so that run time can check it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from tilery.analysis.aliasing.views import (
    is_one_to_one,
    layout_source,
)
from tilery.ir import (
    Location,
    Operation,
    Value,
)

TESTED = "tilery.operands_tested"  # on an op that runs only if its writes may change places
MAY_RACE = "tilery.may_race"  # on a module that came with parallel loops, until they have been looked at
RACE_FREE = "tilery.race_free"  # in such a module, on a parallel loop that is known not to


@dataclass
class Assumptions:
    """What transformations have taken for granted, because the IR neither shows nor contradicts it."""

    reordered: set[Location | None] = field(default_factory=set)  # the places of ops with operands apart
    # A memref and what it is a view of, in case that a later step folds it away; and the place that needs it.
    one_to_one: dict[tuple[Value, Value], Location | None] = field(default_factory=dict)


_assumptions: ContextVar[Assumptions | None] = ContextVar("assumptions", default=None)


@contextmanager
def recording_assumptions() -> Iterator[Assumptions]:
    token = _assumptions.set(assumptions := Assumptions())
    try:
        yield assumptions
    finally:
        _assumptions.reset(token)


def assume_apart(op: Operation) -> None:
    """States that a structured op's iterations are about to change their order."""
    if (assumptions := _assumptions.get()) and TESTED not in op.attrs:
        assumptions.reordered.add(op.loc)


def assume_one_to_one(memory: Value, op: Operation) -> None:
    """States that `op` moves past accesses to the memref because they have other indices."""
    if (assumptions := _assumptions.get()) and not is_one_to_one(memory):
        assumptions.one_to_one.setdefault((memory, layout_source(memory)), op.loc)
