"""The ops that test whether memrefs overlap, and that copy one if they do."""

from __future__ import annotations

from tilery.codegen import buffers, overlap
from tilery.codegen.cells import Held
from tilery.codegen.function import Function, emits
from tilery.codegen.offsets import Offset, register
from tilery.dialects.tilery.addresses import Apart, DropSnapshot, ForgetStrides, OneToOne, Snapshot


@emits(Apart)
def emit_apart(f: Function, op: Apart) -> Held:
    return overlap.are_apart(f.code, f.any_buffer(op.first), f.any_buffer(op.second), or_same=op.or_same)


@emits(OneToOne)
def emit_one_to_one(f: Function, op: OneToOne) -> Held:
    return overlap.is_one_to_one(f.code, f.buffer(op.memref))


@emits(Snapshot)
def emit_snapshot(f: Function, op: Snapshot) -> Held:
    return overlap.snapshot(f.code, f.any_buffer(op.source), f.scalar(op.is_needless))


@emits(DropSnapshot)
def emit_drop_snapshot(f: Function, op: DropSnapshot) -> None:
    buffers.free(f.code, f.any_buffer(op.snapshot))


@emits(ForgetStrides)
def emit_forget_strides(f: Function, op: ForgetStrides) -> Held:
    buffer = f.buffer(op.source)
    strides = (f.code.emit(f"freeze i64 {register(f.code, stride)}") for stride in buffer.strides)
    return buffer._replace(strides=tuple(map(Offset.of, strides)))
