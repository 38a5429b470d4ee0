"""What is done about overlapping memory at each stage of compiling a module.

The stages tell each other what they know through attributes, and each may be run again. None adds a
structured op before the schedules have run, since those name ops by number.
"""

from __future__ import annotations

from tilery.analysis.aliasing.assumptions import TESTED
from tilery.analysis.aliasing.overlaps import find_overlap
from tilery.analysis.aliasing.requirements import requirements_of
from tilery.analysis.loop_roles import reduced_loops
from tilery.dialects import linalg, vector
from tilery.ir import UNIT, Operation
from tilery.lowering.shared_memory.races import note_parallel_loops, order_racing_loops
from tilery.lowering.shared_memory.snapshots import (
    snapshot_borrowed_tensors,
    snapshot_copy_sources,
    snapshot_softmax_inputs,
)
from tilery.rewrite import Rewriter
from tilery.transforms.builders.in_order_versions import add_in_order_version, order_lanes
from tilery.transforms.linalg_to_loops import convert_to_loops
from tilery.transforms.structured.kernel import PLAN
from tilery.transforms.structured.kernel.fills import leading_fills

_ON_OWN_MEMREFS = "tilery.may_overlap"  # on an op whose memrefs are the program's, and not bufferization's


def note_shared_memory(module: Operation) -> None:
    """Before the schedules, which make parallel loops, take a softmax apart, and may bufferize."""
    note_parallel_loops(module)
    snapshot_softmax_inputs(module)
    snapshot_borrowed_tensors(module)


def protect_shared_memory(module: Operation) -> None:
    """Just before bufferizing, whose own buffers and copies need no tests."""
    order_racing_loops(module)
    snapshot_borrowed_tensors(module)
    snapshot_copy_sources(module)
    for write in module.walk(vector.TransferWrite):
        order_lanes(write)
    for op in module.walk(linalg.StructuredOp):
        if op.on_buffers:
            op.attrs[_ON_OWN_MEMREFS] = UNIT


def add_in_order_versions(module: Operation) -> None:
    """Before any op on buffers becomes a kernel or loops."""
    for op in module.walk(linalg.StructuredOp, post_order=True):
        if op.attrs.pop(_ON_OWN_MEMREFS, None) is None:
            continue
        if find_overlap(op):  # now, since a kernel's move into a function of its own would hide that
            convert_to_loops(Rewriter(), op)
            continue
        fills = list(leading_fills(op).values())[::-1] if PLAN in op.attrs else []
        if TESTED in op.attrs and not (fills and any(each.or_same for each in requirements_of(op))):
            continue
        # Even as plain loops, a reduction keeps its running values out of memory.
        if PLAN in op.attrs or reduced_loops(op, range(len(op.inits))):
            add_in_order_version(op, fills)
