"""Makes a program's own use of memrefs safe: each access that the interpreter refuses gets a located fault.

The checks go in after the user's schedule, so no step has to move, match or prove anything about them. The
program as it was written decides whether there are any: what a schedule makes of tensors and of structured
ops is right by construction.
"""

from __future__ import annotations

from tilery.dialects.tilery import Guard
from tilery.ir import UNIT, Operation
from tilery.lowering.safety import accesses, lifetimes
from tilery.lowering.safety.hoisting import hoist_guards
from tilery.lowering.safety.indirect import speed_up_guarded_loops
from tilery.rewrite import Rewriter

__all__ = ["check_before_expanding", "insert_memory_checks", "request_memory_checks"]

_CHECK_BOUNDS, _CHECK_LIFETIMES = "tilery.check_bounds", "tilery.check_lifetimes"
_EARLY = "tilery.early"  # on a guard that went in during the schedule, and has yet to be proved or hoisted


def request_memory_checks(module: Operation) -> None:
    """Notes on the module, as it was written, which kinds of check it needs."""
    ops = module.walk()
    lifetimes.withdraw_false_promises(ops)
    if any(map(accesses.may_leave_bounds, ops)):
        module.attrs[_CHECK_BOUNDS] = UNIT
    if any(map(lifetimes.is_hazardous, ops)):
        module.attrs[_CHECK_LIFETIMES] = UNIT


def check_before_expanding(rewriter: Rewriter, op: Operation) -> None:
    """For a step that spells out an op on memrefs as arithmetic, which would leave no bounds to check."""
    if any(_CHECK_BOUNDS in outer.attrs for outer in op.ancestors()):
        for guard in accesses.guards_for(rewriter, op):
            guard.attrs[_EARLY] = UNIT


def insert_memory_checks(module: Operation) -> None:
    """Inserts the checks that have been requested. Each `bufferization.dealloc` must have been lowered."""
    bounds, lives = (module.attrs.pop(key, None) is not None for key in (_CHECK_BOUNDS, _CHECK_LIFETIMES))
    if not (bounds or lives):
        return
    earlier = {guard for guard in module.walk(Guard) if guard.attrs.pop(_EARLY, None) is None}
    if bounds:
        accesses.guard_accesses(module)
    if lives:
        lifetimes.track_memory(module)
    guards = [guard for guard in module.walk(Guard) if guard not in earlier]
    hoist_guards(module, guards)
    speed_up_guarded_loops([guard for guard in guards if guard.parent is not None])
    accesses.mask_lanes_before_the_start(module)
