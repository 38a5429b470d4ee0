"""Makes a program's own use of memrefs safe: each access that the interpreter refuses gets a located fault.

The checks go in after the user's schedule, so no step has to move, match or prove anything about them. The
program as it was written decides whether there are any: what a schedule makes of tensors and of structured
ops is right by construction.
"""

from __future__ import annotations

from typing import NamedTuple

from tilery.ir import Operation
from tilery.transforms.guards import Guard
from tilery.transforms.safety import accesses, lifetimes
from tilery.transforms.safety.hoisting import hoist_guards

__all__ = ["Hazards", "find_hazards", "insert_memory_checks"]


class Hazards(NamedTuple):
    """The kinds of check that a program needs."""

    bounds: bool = False
    lifetimes: bool = False


def find_hazards(root: Operation) -> Hazards:
    ops = root.walk()
    return Hazards(any(map(accesses.may_leave_bounds, ops)), any(map(lifetimes.is_hazardous, ops)))


def insert_memory_checks(root: Operation, hazards: Hazards) -> None:
    if not any(hazards):
        return
    earlier = set(root.walk(Guard))
    if hazards.bounds:
        accesses.guard_accesses(root)
    if hazards.lifetimes:
        lifetimes.track_memory(root)
    hoist_guards(root, [guard for guard in root.walk(Guard) if guard not in earlier])
    accesses.mask_lanes_before_the_start(root)
