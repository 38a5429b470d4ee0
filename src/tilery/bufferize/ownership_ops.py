"""Lowers the ops with which MLIR's own deallocation passes track buffers."""

from __future__ import annotations

from tilery.bufferize import buffers
from tilery.dialects import arith, bufferization, memref, scf
from tilery.ir import I1, TRUE, Value
from tilery.rewrite import Rewriter


def lower_clone(op: bufferization.Clone, rewriter: Rewriter) -> None:
    type = op.result.type
    buffer = buffers.allocate_like(rewriter, op.input, memref.memory_space_of(type))
    buffers.copy(rewriter, op.input, buffer)
    if buffer.type is not type and not memref.is_cast_compatible(buffer.type, type):
        raise op.error(f"can't make a buffer of the type {type}")
    rewriter.replace(op, memref.cast(rewriter, buffer, type))


def lower_dealloc(op: bufferization.Dealloc, rewriter: Rewriter) -> None:
    """A buffer is freed once, however many of the memrefs refer to it."""

    def address(value: Value) -> Value:
        return rewriter.value(memref.ExtractAlignedPointerAsIndex(value))

    def is_among(start: Value, candidates: list[tuple[Value, Value]]) -> Value:
        found = arith.constant(rewriter, 0, I1)
        for other, condition in candidates:
            same = rewriter.value(arith.CmpI("eq", start, other))
            found = rewriter.folded(arith.OrI(found, rewriter.folded(arith.AndI(same, condition))))
        return found

    true = arith.constant(rewriter, 1, I1)
    due = [(address(value), condition) for value, condition in zip(op.memrefs, op.conditions)]
    retained = [(address(value), true) for value in op.retained]
    for i, (value, (start, condition)) in enumerate(zip(op.memrefs, due)):
        is_unshared = rewriter.folded(arith.XOrI(is_among(start, retained + due[:i]), true))
        is_due = rewriter.folded(arith.AndI(condition, is_unshared))
        inside = rewriter
        if is_due.constant is not TRUE:
            inside = rewriter.at_start(scf.If.build(rewriter, is_due).then_region.block)
        if not memref.has_identity_layout(value.type) and memref.STRIDED.accepts(value.type):
            value = inside.insert(memref.ExtractStridedMetadata(value)).results[0]
        inside.insert(memref.Dealloc(value))
    rewriter.replace(op, [is_among(start, due) for start, _ in retained])
