"""Moves one structured op from tensors to buffers, ahead of the program around it."""

from __future__ import annotations

from tilery.dialects import bufferization, linalg
from tilery.ir import MemRefType, Value
from tilery.rewrite import Rewriter


def move_to_buffers(rewriter: Rewriter, op: linalg.StructuredOp) -> linalg.StructuredOp:
    """A fill that the op starts from goes along, and comes just before it."""
    here = rewriter.before(op)

    def buffer_of(tensor: Value, *, read_only: bool) -> Value:
        type = MemRefType(tensor.type.shape, tensor.type.element)
        return here.value(bufferization.ToBuffer(tensor, read_only=read_only, result=type))

    inputs = [buffer_of(value, read_only=True) if linalg.is_array(value) else value for value in op.inputs]
    fills = [init.defined_by(linalg.Fill) for init in op.inits]
    outputs = [
        buffer_of(fill.inits[0] if fill else init, read_only=False) for init, fill in zip(op.inits, fills)
    ]
    for fill, output in zip(fills, outputs):
        if fill is not None:
            linalg.fill(here, fill.value, output)
    moved = here.insert(op.with_operands([*inputs, *outputs]))
    results = [
        here.value(bufferization.ToTensor(output, restrict=True, writable=True, result=result.type))
        for output, result in zip(outputs, op.results)
    ]
    rewriter.replace(op, results)
    rewriter.erase_if_dead(*fills)
    return moved
