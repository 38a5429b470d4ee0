"""For ops that read all of a memref before they write: it is copied first if it overlaps what they write."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.analysis.aliasing.memory import may_share
from tilery.analysis.aliasing.overlaps import find_overlap
from tilery.analysis.aliasing.requirements import Requirement, requirements_of
from tilery.analysis.aliasing.views import is_one_to_one, memory_of, root_of
from tilery.dialects import bufferization, linalg, memref
from tilery.dialects.memref import layouts
from tilery.dialects.tilery.addresses import DropSnapshot, OneToOne, Snapshot
from tilery.ir import Dominance, Operation, is_memref
from tilery.rewrite import Rewriter
from tilery.transforms.builders.conditions import require
from tilery.transforms.builders.overlap_tests import test_all


def snapshot_copy_sources(root: Operation) -> None:
    for op in root.walk(memref.Copy):
        # Between dense memrefs a copy is one memmove, which allows for overlap.
        are_dense = all(v.type.has_rank and layouts.has_identity_layout(v.type) for v in op.operands)
        if not are_dense and may_share(op.target, op.source):
            _snapshot_first_operand(op, [Requirement((op.target, op.source), or_same=True)], until=op)


def snapshot_softmax_inputs(root: Operation) -> None:
    for op in root.walk(linalg.Softmax):
        if not (is_memref(op.input.type) and is_memref(op.output.type)):
            continue
        rewriter = Rewriter().before(op)
        if not is_one_to_one(op.output):
            message = "'linalg.softmax' can't write to a memref whose elements may share an address"
            require(rewriter, rewriter.value(OneToOne(op.output)), message)
        if not find_overlap(op) and (needed := [r for r in requirements_of(op) if r.memrefs != (op.output,)]):
            _snapshot_first_operand(op, needed, until=op)


def snapshot_borrowed_tensors(root: Operation) -> None:
    """A tensor may be computed in a `restrict` memref while other tensors are read from theirs.

    That is so only if the next write to memory puts it there, and bufferization sees to the tensors that
    were made before the last such write, or are read after this one.
    """
    dominance, borrowers = Dominance(), list[bufferization.ToTensor]()
    for op in root.walk():
        if isinstance(op, bufferization.ToTensor):
            borrowers.append(op)
        elif isinstance(op, bufferization.MaterializeInDestination) and is_memref(op.dest.type):
            scratches = [each for each in borrowers if each.writable and each.buffer is op.dest]
            is_early = op.restrict or any(each.restrict for each in scratches)
            if is_early and not _make_room(op, borrowers, dominance):
                op.restrict = False
                for each in scratches:
                    each.writable = False
            borrowers = []


def _make_room(
    write: bufferization.MaterializeInDestination,
    borrowers: Sequence[bufferization.ToTensor],
    dominance: Dominance,
) -> bool:
    """Returns whether the destination may be written while the borrowers' tensors are in use."""
    target = write.dest
    tests: dict[Operation, Requirement] = {}
    for op in borrowers:
        if memory_of(op.buffer) != memory_of(target) and may_share(target, op.buffer):
            known = next((each for each in (target, root_of(target)) if dominance.reaches(each, op)), None)
            if known is None or op.block is not write.block:
                return False
            tests[op] = Requirement((known, op.buffer))
    if not is_one_to_one(target):
        return False
    for each, requirement in tests.items():
        _snapshot_first_operand(each, [requirement], until=write)
    return True


def _snapshot_first_operand(op: Operation, unless: Sequence[Requirement], *, until: Operation) -> None:
    if isinstance(op.operands[0].op, Snapshot):
        return
    rewriter = Rewriter().before(op)
    snapshot = rewriter.value(Snapshot(op.operands[0], test_all(rewriter, op, unless)))
    op.set_operand(0, snapshot)
    rewriter.after(until).insert(DropSnapshot(snapshot))
