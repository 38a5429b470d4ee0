"""Makes it a fault to run a user's schedule on memory that overlaps, where its steps changed the order."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tilery.analysis.aliasing.assumptions import TESTED, recording_assumptions
from tilery.analysis.aliasing.overlaps import find_overlap
from tilery.analysis.aliasing.requirements import requirements_of
from tilery.dialects import cf, linalg
from tilery.dialects.tilery.addresses import OneToOne
from tilery.ir import UNIT, Location, Operation
from tilery.rewrite import Rewriter
from tilery.transforms.builders.conditions import require
from tilery.transforms.builders.overlap_tests import test_one

_REORDERS = "but the schedule changes the order of the iterations"


@contextmanager
def checking_assumptions(root: Operation) -> Iterator[None]:
    """Goes around a schedule.

    A check has to go in while the op is whole, and it is taken out again if no step has relied on it. The
    tiles of an op are known by their place in the source, which is the op's.
    """
    messages: set[str] = set()
    covered: set[Location | None] = set()  # the ops for which the checks say all that there is to say
    for op in root.walk(linalg.StructuredOp):
        rewriter = Rewriter().before(op)
        for requirement, problem in requirements_of(op).items():
            message = f"'{op.name}' can't run on these memrefs: {problem}, {_REORDERS}"
            require(rewriter, test_one(rewriter, op, requirement), message)
            messages.add(message)
        if op.on_buffers and not find_overlap(op):
            covered.add(op.loc)
    with recording_assumptions() as assumed:
        yield
    rewriter = Rewriter()
    for each in root.walk():
        if each.loc in assumed.reordered:
            if isinstance(each, linalg.StructuredOp) and each.loc in covered:
                each.attrs[TESTED] = UNIT
        elif isinstance(each, cf.Assert) and each.msg in messages:
            test = each.arg.op
            rewriter.erase(each)
            rewriter.erase_if_dead(test)
    for memrefs, location in assumed.one_to_one.items():
        if value := next((v for v in memrefs if v.owner is not None and root.contains(v.owner)), None):
            here = rewriter.after_value(value)
            message = "elements of a memref may share an address, but the schedule reorders their accesses"
            require(here, here.value(OneToOne(value)), message, location)
