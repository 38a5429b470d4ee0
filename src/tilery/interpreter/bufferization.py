"""The bufferization dialect."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.dialects import bufferization
from tilery.interpreter import memory, slices
from tilery.interpreter.machine import Machine, check_shape, evaluates
from tilery.interpreter.memory import MemRef
from tilery.interpreter.overlap import assign
from tilery.ir import Operation, join_mixed


@evaluates(bufferization.AllocTensor)
def _alloc_tensor(op: bufferization.AllocTensor, m: Machine) -> Any:
    if op.copy is not None:
        return m[op.copy]
    element = op.result.type.element
    return m.repeated(
        m.undefined(element), element, m.ints(join_mixed(op.dynamic_sizes, op.result.type.shape))
    )


@evaluates(bufferization.DeallocTensor)
def _dealloc_tensor(op: Operation, m: Machine) -> None:
    pass


@evaluates(bufferization.Clone, bufferization.ToBuffer)
def _to_buffer(op: Operation, m: Machine) -> MemRef:
    array = memory.contents(m[op.operands[0]])
    result = memory.copy_of(m, array, op.result.type)
    slices.check_cast(op, result.shape)
    return result


@evaluates(bufferization.ToTensor)
def _to_tensor(op: Operation, m: Machine) -> Any:
    array = m[op.operands[0]].array
    return m.filled(array, op.result.type.element, array.shape)


@evaluates(bufferization.MaterializeInDestination)
def _materialize(op: Operation, m: Machine) -> Any:
    source, destination = m.all(op.operands)
    check_shape(source.shape, destination.shape, "a source")
    if isinstance(destination, MemRef):
        assign(destination.writable, source)
    return source


@evaluates(bufferization.Dealloc)
def _dealloc(op: bufferization.Dealloc, m: Machine) -> list[Any]:
    owned = {m[buffer].allocation: m[buffer] for buffer, flag in zip(op.memrefs, op.conditions) if m[flag]}
    retained = [m[buffer].allocation for buffer in op.retained]
    for allocation, buffer in owned.items():
        if allocation not in retained:
            buffer.free()
    return [np.bool_(allocation in owned) for allocation in retained]
