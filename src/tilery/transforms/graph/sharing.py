"""Gives equal kernels one function, so that a layer that repeats is compiled once."""

from __future__ import annotations

from collections.abc import Hashable

from tilery import ir
from tilery.dialects import func, memref, scf
from tilery.dialects.shaped import CHECKED
from tilery.ir import Operation, Trait, Value, captured_values
from tilery.rewrite import Rewriter
from tilery.transforms.cse import fingerprint
from tilery.transforms.loops.outline import outline

_FEWEST_OPS = 16  # a smaller loop is no more code than a call


def share_equal_kernels(root: Operation) -> None:
    """The kernels are the loops on buffers that lie directly in a function."""
    rewriter = Rewriter()
    twins: dict[Hashable, list[tuple[Operation, list[Value]]]] = {}
    for function in root.walk(func.Func):
        for op in [op for block in function.body.blocks for op in block if _is_kernel(op)]:
            for weights in op.walk(memref.GetGlobal):
                rewriter.before(op).insert(weights)
            used = list(dict.fromkeys([*op.operands, *captured_values(op)]))
            key = (
                function.parent_op,
                fingerprint(op, {value: number for number, value in enumerate(used)}),
                tuple(value.constant or value.type for value in used),
                tuple(nested.loc for nested in op.walk() if _may_fault(nested)),
            )
            twins.setdefault(key, []).append((op, [value for value in used if value.constant is None]))
    for number, ((first, _), *others) in enumerate(twins.values()):
        if others:
            shared, _ = outline(rewriter, first, f"kernel{number}")
            shared.sym_visibility = "private"
            for op, arguments in others:
                rewriter.replace(op, func.Call(shared.sym_name, arguments, outputs=()))


def _is_kernel(op: Operation) -> bool:
    return isinstance(op, scf.For | scf.Forall) and not op.results and len(op.walk()) >= _FEWEST_OPS


def _may_fault(op: Operation) -> bool:
    """Then its error names its own place in the source, so it has no twin."""
    if op.regions or op.traits & Trait.TERMINATOR:
        return False
    return CHECKED in op.attrs if op.dialect in ("memref", "vector", "affine") else not ir.is_pure(op)
