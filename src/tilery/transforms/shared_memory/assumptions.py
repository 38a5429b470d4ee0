"""Makes it a fault to run a user's schedule on memory that overlaps, where its steps changed the order."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tilery.dialects import cf, linalg
from tilery.ir import Location, Operation
from tilery.rewrite import Rewriter
from tilery.transforms.address_ops import OneToOne
from tilery.transforms.aliasing import recording_assumptions
from tilery.transforms.conditions import require
from tilery.transforms.overlaps import find_overlap
from tilery.transforms.shared_memory.requirements import requirements_of

_REORDERS = "but the schedule changes the order of the iterations"


@contextmanager
def checking_assumptions(root: Operation) -> Iterator[set[Location | None]]:
    """Goes around a schedule. Afterwards the set holds the places of the ops that it has put checks before.

    A check has to go in while the op is whole, and it is taken out again if no step has relied on it.
    """
    messages: set[str] = set()
    tested: set[Location | None] = set()
    for op in root.walk(linalg.StructuredOp):
        rewriter = Rewriter().before(op)
        for requirement, problem in requirements_of(op).items():
            message = f"'{op.name}' can't run on these memrefs: {problem}, {_REORDERS}"
            require(rewriter, requirement.test(rewriter, op), message)
            messages.add(message)
        if op.on_buffers and not find_overlap(op):
            tested.add(op.loc)
    checked: set[Location | None] = set()
    with recording_assumptions() as assumed:
        yield checked
    checked.update(tested.intersection(assumed.reordered))
    rewriter = Rewriter()
    for check in root.walk(cf.Assert):
        if check.msg in messages and check.loc not in assumed.reordered:
            test = check.operands[0].op
            rewriter.erase(check)
            rewriter.erase_if_dead(test)
    for value, location in assumed.one_to_one.items():
        if value.owner is not None and root.contains(value.owner):
            here = rewriter.after_value(value)
            message = "elements of a memref may share an address, but the schedule reorders their accesses"
            require(here, here.value(OneToOne(value)), message, location)
