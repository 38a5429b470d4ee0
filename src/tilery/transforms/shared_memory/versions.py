"""Chooses at run time between an op and plain loops that keep the order of its iterations."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects import linalg, scf
from tilery.ir import UNIT
from tilery.rewrite import Rewriter
from tilery.transforms.aliasing import TESTED
from tilery.transforms.linalg_to_loops import convert_to_loops
from tilery.transforms.overlaps import find_overlap
from tilery.transforms.shared_memory.requirements import requirements_of, test_all


def add_in_order_version(op: linalg.StructuredOp, fills: Sequence[linalg.Fill] = ()) -> None:
    """Puts the op under a test that its iterations may change their order, unless the IR settles that.

    `fills` are those before it that its kernel will take over. They go along, and then no input may be the
    very memory that they fill.
    """
    requirements = requirements_of(op, allow_same=not fills)
    if not requirements or find_overlap(op):
        return
    rewriter = Rewriter().before(op)
    branch = scf.If.build(rewriter, test_all(rewriter, op, requirements), (), with_else=True)
    reordered, in_order = (rewriter.before(region.block.terminator) for region in branch.regions)
    for each in (*fills, op):
        convert_to_loops(in_order, in_order.clone(each))
        reordered.insert(each)
    op.attrs[TESTED] = UNIT
