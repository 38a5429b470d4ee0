"""Entry points: between the frame that the runtime fills (see `abi`) and a function's own cells."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations

from tilery.analysis.aliasing.memory import NO_ALIAS
from tilery.arrays.signature import MAX_UNRANKED_RANK, Parameter, Signature
from tilery.codegen import abi, buffers, cells, lanes, overlap
from tilery.codegen.buffers import Buffer, Unranked, load_word, store_word
from tilery.codegen.cells import Held, Record, word
from tilery.codegen.offsets import ONE, ZERO, Offset, checked_product, less, maximum, register
from tilery.codegen.ops.tracking import check_returned_memrefs
from tilery.codegen.vectors.recipe import Vec
from tilery.codegen.vectors.window import Window, address
from tilery.codegen.writer import Code, Unit
from tilery.dialects import func
from tilery.ir import DYNAMIC, Type, VectorType


def emit_entry(unit: Unit, function: func.Func, callee: str, signature: Signature) -> abi.Entry:
    """`signature` describes the function as it was before bufferization."""
    code, type = Code(unit), function.function_type
    code.location, signature = function.loc, _with_exclusive_memrefs(signature, function)
    record = Record(code, [*type.inputs, *type.results])
    frame = abi.frame_of(signature)
    arguments = zip(signature.parameters, type.inputs, frame.arguments, strict=True)
    given = [
        _argument(code, parameter, type, word(code, "%frame", slot)) for parameter, type, slot in arguments
    ]
    _require_exclusive(code, signature, given)
    snapshots = _snapshot_tensors(code, signature, given)
    record.store([snapshots.get(position, value) for position, value in enumerate(given)])
    code.propagate(f"call i32 @{callee}(ptr %ctx, ptr {record.pointer})")
    values = record.load(len(type.inputs))
    check_returned_memrefs(code, function, values)
    for result, result_type, value, slot in zip(signature.results, type.results, values, frame.results):
        _hand_over(code, result, result_type, value, word(code, "%frame", slot))
    for snapshot in snapshots.values():
        buffers.free(code, snapshot)
    symbol = unit.new_symbol("entry")
    code.jump("done")
    code.finish(symbol, "ptr noalias %frame", linkage="")
    return abi.Entry(symbol, signature)


def _with_exclusive_memrefs(signature: Signature, function: func.Func) -> Signature:
    attributes: Sequence[Container[str]] = function.arg_attrs or [{}] * len(signature.parameters)
    parameters = (
        replace(parameter, is_exclusive=parameter.kind == "memref" and NO_ALIAS in own)
        for parameter, own in zip(signature.parameters, attributes)
    )
    return replace(signature, parameters=tuple(parameters))


def _buffers(signature: Signature, given: Sequence[Held], kind: str) -> dict[int, Buffer | Unranked]:
    return {
        position: value
        for position, (parameter, value) in enumerate(zip(signature.parameters, given))
        if parameter.kind == kind and isinstance(value, Buffer | Unranked)
    }


def _require_exclusive(code: Code, signature: Signature, given: Sequence[Held]) -> None:
    """For callers in C. Those in Python have been checked."""
    for (i, first), (j, second) in combinations(_buffers(signature, given, "memref").items(), 2):
        if signature.parameters[i].is_exclusive or signature.parameters[j].is_exclusive:
            message = f"arguments {i + 1} and {j + 1} may overlap, though one is marked llvm.noalias"
            code.require(overlap.are_apart(code, first, second), message)


def _snapshot_tensors(
    code: Code, signature: Signature, given: Sequence[Held]
) -> dict[int, Buffer | Unranked]:
    """A tensor keeps its value when the function writes to a memref in the same memory."""
    memrefs = _buffers(signature, given, "memref").values()
    if not memrefs:
        return {}
    snapshots = {}
    for position, tensor in _buffers(signature, given, "tensor").items():
        is_apart = reduce(code.both, [overlap.are_apart(code, tensor, memref) for memref in memrefs])
        snapshots[position] = overlap.snapshot(code, tensor, is_apart)
    return snapshots


def _argument(code: Code, parameter: Parameter, type: Type, slots: str) -> Held:
    if parameter.kind == "scalar":
        return lanes.load(code, type, 1, slots)
    data = code.emit(f"load ptr, ptr {slots}")
    if isinstance(type, VectorType):
        return Window.dense(code, data, type.element, type.shape).read()
    if not type.has_rank:
        rank = load_word(code, word(code, slots, 1))
        value = Unranked(type.element, "null", data, ZERO, rank, code.scratch(buffers.TABLE_BYTES))
        sizes_table = code.emit(f"load ptr, ptr {word(code, slots, 2)}")
        buffers.move_bytes(code, value.slot(code, ZERO), sizes_table, rank.times(8))
        if parameter.kind == "memref":
            strides_table = code.emit(f"load ptr, ptr {word(code, slots, 3)}")
            buffers.move_bytes(code, value.slot(code, ZERO, stride=True), strides_table, rank.times(8))
        else:
            value.lay_out_densely(code)
        return value
    sizes = [load_word(code, word(code, slots, 1 + axis)) for axis in range(type.rank)]
    buffer = buffers.dense(code, type.element, "null", data, sizes)
    if parameter.strides is None:
        return buffer
    offset = buffers.layout_of(type).offset
    offset = 0 if offset == DYNAMIC else offset
    base = address(code, data, type.element, Offset(-offset))
    strides = tuple(load_word(code, word(code, slots, 1 + type.rank + axis)) for axis in range(type.rank))
    return buffer._replace(base=base, offset=Offset(offset), strides=strides)


def _hand_over(code: Code, result: Parameter, type: Type, value: Held, slots: str) -> None:
    if isinstance(value, str):
        cells.store(code, type, value, slots)
        return
    owned: Buffer | Unranked
    if isinstance(value, Vec):
        owned = buffers.allocate(code, value.element, list(map(Offset, value.shape)))
        cells.store(code, type, value, owned.base)
    else:
        # A returned memref may be an argument, a global or a view, so Python gets a copy.
        owned = value if result.kind == "tensor" else buffers.duplicate(code, value)
    _require_describable(code, owned)
    code.do(f"store ptr {owned.block}, ptr {slots}")
    if isinstance(owned, Unranked):
        store_word(code, owned.rank, word(code, slots, 1))
        buffers.move_bytes(code, word(code, slots, 2), owned.table, Offset(8 * MAX_UNRANKED_RANK))
    else:
        for i, size in enumerate(owned.sizes, 1):
            code.do(f"store i64 {register(code, size)}, ptr {word(code, slots, i)}")


def _require_describable(code: Code, buffer: Buffer | Unranked) -> None:
    """An empty result takes no memory, yet NumPy refuses it if its other sizes are too large."""

    def grown(total: Offset, sizes: Sequence[Offset]) -> Offset:
        return checked_product(code, [total, *(maximum(code, size, ONE) for size in sizes)])

    total = Offset(buffers.element_bytes(buffer.element))
    if isinstance(buffer, Unranked):
        cell = buffers.word_variable(code, total)
        with buffer.each_axis(code) as axis:
            store_word(code, grown(load_word(code, cell), [buffer.size(code, axis)]), cell)
        total = load_word(code, cell)
    elif len(buffer.sizes) > 1:
        total = grown(total, buffer.sizes)
    code.require(less(code, ZERO, total), "cannot allocate a result with sizes this large")
