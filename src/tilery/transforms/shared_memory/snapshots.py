"""For ops that read all of a memref before they write: it is copied first if it overlaps what they write."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects import bufferization, func, linalg, memref
from tilery.dialects.memref import layouts
from tilery.ir import Dominance, Operation, Value, is_memref
from tilery.rewrite import Rewriter
from tilery.transforms.address_ops import OneToOne, Release, Snapshot
from tilery.transforms.aliasing import is_one_to_one, memory_of, root_of
from tilery.transforms.conditions import require
from tilery.transforms.overlaps import find_overlap
from tilery.transforms.shared_memory.requirements import Requirement, may_share, requirements_of, test_all


def snapshot_whole_inputs(root: Operation) -> None:
    """Comes before the schedules, which take a softmax apart and may bufferize."""
    for op in root.walk(linalg.Softmax):
        if is_memref(op.input.type) and is_memref(op.output.type):
            _protect_softmax(op)
    for function in root.walk(func.Func):
        _protect_borrowed_tensors(function)


def snapshot_copy_sources(root: Operation) -> None:
    """Comes before bufferizing, whose own copies need none."""
    for op in root.walk(memref.Copy):
        # Between dense memrefs a copy is one memmove, which allows for overlap.
        are_dense = all(v.type.has_rank and layouts.has_identity_layout(v.type) for v in op.operands)
        if not are_dense and may_share(op.target, op.source):
            _snapshot_first_operand(op, [Requirement((op.target, op.source), or_same=True)], until=op)


def _snapshot_first_operand(op: Operation, unless: Sequence[Requirement], *, until: Operation) -> None:
    rewriter = Rewriter().before(op)
    snapshot = rewriter.value(Snapshot(op.operands[0], test_all(rewriter, op, unless)))
    op.set_operand(0, snapshot)
    rewriter.after(until).insert(Release(snapshot))


def _protect_softmax(op: linalg.Softmax) -> None:
    rewriter = Rewriter().before(op)
    if not is_one_to_one(op.output):
        message = "'linalg.softmax' can't write to a memref whose elements may share an address"
        require(rewriter, rewriter.value(OneToOne(op.output)), message)
    if not find_overlap(op) and (needed := [r for r in requirements_of(op) if r.memrefs != (op.output,)]):
        _snapshot_first_operand(op, needed, until=op)


def _protect_borrowed_tensors(function: func.Func) -> None:
    """A `restrict writable` tensor is computed in its memref, while others may still be read from theirs."""
    borrowers, dominance = function.walk(bufferization.ToTensor), Dominance()
    scratches = [op for op in borrowers if op.restrict and op.writable]
    for scratch in scratches:
        scratch.writable = is_one_to_one(scratch.buffer)
    targets = {op: op.buffer for op in scratches if op.writable}
    for op in borrowers:
        unless = []
        for scratch, target in targets.items():
            if memory_of(target) == memory_of(op.buffer) or not may_share(target, op.buffer):
                continue
            known = _known_part(target, op, dominance)
            if known is not None and len(function.body.blocks) == 1 and op.block is function.body.block:
                unless.append(Requirement((known, op.buffer)))
            else:
                scratch.writable = False
        if unless:
            last = function.body.block.terminator.prev
            assert last is not None
            _snapshot_first_operand(op, unless, until=last)


def _known_part(value: Value, op: Operation, dominance: Dominance) -> Value | None:
    """The memref, or else all that it is a view of, if that is defined before the op."""
    return next((each for each in (value, root_of(value)) if dominance.reaches(each, op)), None)
