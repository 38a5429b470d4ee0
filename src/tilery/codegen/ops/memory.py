"""The memref ops that read and write elements."""

from __future__ import annotations

from typing import Any

from tilery.codegen import buffers, cells, lanes
from tilery.codegen.arithmetic import RULES, LaneBuilder
from tilery.codegen.cells import Held
from tilery.codegen.function import Function, emits
from tilery.codegen.lanes import Unsupported
from tilery.codegen.vectors.storage import evaluated, settle
from tilery.codegen.vectors.window import Window
from tilery.dialects import bounds, memref
from tilery.dialects.shaped import CHECKED
from tilery.ir import IntegerType, Value, VectorType

_WIDEST_ATOMIC = 16  # bytes


def _is_proved_within(index: Value, buffer: Value, axis: int) -> bool:
    facts = bounds.Facts()
    position = facts.of(index)
    return facts.least(position) >= 0 and facts.least(facts.size(buffer, axis).minus(position)) > 0


def _element_address(f: Function, op: Any) -> str:
    buffer, indices = f.buffer(op.memref), f.offsets(op.indices)
    if CHECKED in op.attrs:
        for axis, (index, size) in enumerate(zip(indices, buffer.sizes)):
            if not _is_proved_within(op.indices[axis], op.memref, axis):
                buffers.require_within(f.code, index, size, f"dimension {axis}")
    return buffer.address(f.code, indices)


@emits(memref.Load)
def emit_load(f: Function, op: memref.Load) -> Held:
    if isinstance(op.result.type, VectorType):
        return evaluated(f.code, _vector_window(f, op).read())
    return lanes.load(f.code, op.result.type, 1, _element_address(f, op))


@emits(memref.Store)
def emit_store(f: Function, op: memref.Store) -> None:
    value = op.operands[0]
    if isinstance(value.type, VectorType):
        settle(f.code, f.vector(value))
        _vector_window(f, op).write(f.code, f.vector(value))
    else:
        pointer = _element_address(f, op)  # first, since it refuses memrefs of memrefs
        lanes.store(f.code, value.type, 1, f.scalar(value), pointer)


def _vector_window(f: Function, op: Any) -> Window:
    type = op.memref.type
    cells.check_type(type.element)
    strides = f.buffer(op.memref).of_scalars().strides[type.rank :]
    return Window(_element_address(f, op), type.element.element, type.element.shape, strides)


@emits(memref.Prefetch)
def emit_prefetch(f: Function, op: memref.Prefetch) -> None:
    if not op.is_data_cache:  # a memref holds no code, and LLVM aborts on this hint for some processors
        return
    hints = [("i32", str(int(hint))) for hint in (op.is_write, op.locality_hint, op.is_data_cache)]
    f.code.do(f.code.call("void", "llvm.prefetch.p0", ("ptr", _element_address(f, op)), *hints))


@emits(memref.AtomicRMW, memref.GenericAtomicRMW)
def emit_atomic_update(f: Function, op: memref.AtomicRMW | memref.GenericAtomicRMW) -> Held:
    code = f.code
    element = op.result.type
    pointer = _element_address(f, op)
    size = lanes.byte_size(element)
    if size > _WIDEST_ATOMIC:
        raise Unsupported(f"an {element} is too wide to update atomically")
    word = lanes.llvm_type(IntegerType(8 * size))
    stored = lanes.llvm_type(lanes.container(element))
    again, done = code.label(), code.label()
    code.jump(again)
    code.begin(again)
    seen = code.emit(f"load atomic {word}, ptr {pointer} monotonic, align {size}")
    old = lanes.from_memory(code, element, 1, code.emit(f"bitcast {word} {seen} to {stored}"))
    if isinstance(op, memref.GenericAtomicRMW):
        new = str(f.yielded(op.regions[0].block, [old])[0])
    elif op.kind == "assign":
        new = f.scalar(op.value)
    else:
        name = f"arith.{op.kind}" if f"arith.{op.kind}" in RULES else f"arith.{op.kind}i"
        new = RULES[name](LaneBuilder(code, 1, element, element), old, f.scalar(op.value))
    bits = code.emit(f"bitcast {stored} {lanes.to_memory(code, element, 1, new)} to {word}")
    outcome = code.emit(f"cmpxchg ptr {pointer}, {word} {seen}, {word} {bits} acq_rel monotonic")
    code.branch(code.emit(f"extractvalue {{{word}, i1}} {outcome}, 1"), done, again)
    code.begin(done)
    return old


@emits(memref.Copy)
def emit_copy(f: Function, op: memref.Copy) -> None:
    buffers.copy(f.code, f.any_buffer(op.operands[0]), f.any_buffer(op.operands[1]))
