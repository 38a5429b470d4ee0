"""Divides a function on buffers into kernels: the pieces of work that lie directly in its body."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from tilery.dialects import affine, func, linalg, memref, scf, vector
from tilery.ir import Block, Operation, VectorType
from tilery.transforms.structured.kernel import PLAN, Plan, obstacle
from tilery.transforms.structured.kernel.fills import leading_fills

LOOPS = (scf.Loop, scf.While, affine.For, affine.Parallel)
CONTROL = (*LOOPS, scf.If, scf.IndexSwitch, scf.ExecuteRegion, affine.If, memref.AllocaScope)


def plan_of(op: Operation) -> Plan | str:
    """The plan that the op will follow, or why it will become plain loops."""
    if not isinstance(op, linalg.StructuredOp) or PLAN not in op.attrs:
        return "no plan"
    plan = Plan.of(op)
    return obstacle(op, plan) or plan


def merged_fills(ops: Iterable[Operation]) -> set[Operation]:
    """The fills that won't run by themselves, since the kernel after them starts from their value."""
    planned = (op for op in ops if isinstance(op, linalg.StructuredOp) and isinstance(plan_of(op), Plan))
    return {fill for op in planned for fill in leading_fills(op).values()}


def is_heavy(op: Operation) -> bool:
    """Whether the op is or holds a loop, as far as can be seen."""
    heavy = (*LOOPS, linalg.StructuredOp, memref.Copy)
    return any(
        isinstance(each, heavy) or (isinstance(each, func.Call) and not each.function.is_external)
        for each in op.walk()
    )


def vector_types(op: Operation) -> list[VectorType]:
    if op.name == "arith.constant" or isinstance(op, vector.Print):
        return []
    return [value.type for value in (*op.operands, *op.results) if isinstance(value.type, VectorType)]


def kernels_of(function: func.Func) -> list[Sequence[Operation]]:
    """Each is a run of ops: a heavy op from its first merged fill on, or vector code in no loop."""
    return [ops for block in function.body.blocks for ops in _kernels_in(block)]


def _kernels_in(block: Block) -> Iterator[Sequence[Operation]]:
    ops, merged = block.without_terminator(), merged_fills(block)
    start: int | None = None
    straight: list[int] = []  # the positions of vector ops since the last heavy one
    for position, op in enumerate(ops):
        if is_heavy(op):
            if straight:
                yield ops[straight[0] : straight[-1] + 1]
            straight = []
            if start is None:
                start = position
            if op not in merged:
                yield ops[start : position + 1]
                start = None
        elif start is None and vector_types(op):
            straight.append(position)
    if straight:
        yield ops[straight[0] : straight[-1] + 1]
