"""Chooses at run time between an op and a version of it that keeps the order of its writes."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.analysis.aliasing.assumptions import TESTED
from tilery.analysis.aliasing.overlaps import find_overlap
from tilery.analysis.aliasing.requirements import Requirement, requirements_of
from tilery.analysis.aliasing.views import is_one_to_one
from tilery.analysis.statements import statement_of
from tilery.dialects import linalg, scf, vector
from tilery.dialects.tilery.addresses import ForgetStrides
from tilery.ir import UNIT, MemRefType, strided_layout
from tilery.rewrite import Rewriter
from tilery.transforms.builders.overlap_tests import test_all
from tilery.transforms.linalg_to_loops import convert_to_loops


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


def order_lanes(write: vector.TransferWrite) -> None:
    """A vector is stored along the memref's contiguous axis, which matters if elements share an address."""
    base, op = write.base, statement_of(write)
    if not isinstance(base.type, MemRefType) or write.vector_type.rank < 2 or TESTED in write.attrs:
        return
    layout = strided_layout(base.type)
    if layout is None or layout.strides[-1:] == (1,) or is_one_to_one(base):
        return
    rewriter = Rewriter().before(op)
    branch = scf.If.build(rewriter, test_all(rewriter, op, [Requirement((base,))]), (), with_else=True)
    any_order, in_order = (rewriter.before(region.block.terminator) for region in branch.regions)
    write.attrs[TESTED] = UNIT
    in_order.clone(op, {base: in_order.value(ForgetStrides(base))})
    any_order.insert(op)
