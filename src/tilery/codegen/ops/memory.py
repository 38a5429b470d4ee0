"""The memref dialect."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from tilery.arrays.constants import to_array
from tilery.arrays.memory import PHYSICAL_MEMORY
from tilery.arrays.signature import MAX_UNRANKED_RANK
from tilery.codegen import abi, buffers, cells, lanes, offsets
from tilery.codegen.arithmetic import RULES, Site
from tilery.codegen.buffers import Buffer, Unranked
from tilery.codegen.cells import Held
from tilery.codegen.function import Function, emits
from tilery.codegen.lanes import Unsupported
from tilery.codegen.offsets import ONE, ZERO, Offset, Point, register
from tilery.codegen.vectors.storage import settle
from tilery.codegen.vectors.window import address
from tilery.codegen.writer import Code
from tilery.dialects import bounds, memref, scf
from tilery.dialects.shaped import CHECKED
from tilery.ir import (
    DYNAMIC,
    I8,
    I64,
    Attribute,
    IntegerType,
    Op,
    Operation,
    Trait,
    Type,
    TypedAttr,
    Value,
    is_memref,
    join_mixed,
)

_LARGEST_ON_STACK = 32 * 1024
_SMALL_ON_STACK = 16 * 1024  # for a size that only run time knows


def constant_pointer(f: Function, owner: Operation | Attribute, type: Type, value: Attribute | None) -> str:
    """The address of the owner's elements, which are zeros unless `value` gives them."""

    def data() -> Any:
        size = buffers.element_bytes(type.element)
        if size * type.num_elements > PHYSICAL_MEMORY:
            raise Unsupported(f"a {type} is larger than this machine's memory")
        if not isinstance(value, TypedAttr):
            return np.zeros(size * type.num_elements, np.uint8)
        array = to_array(value)
        if array.dtype.hasobject:
            return b"".join((number % 256**size).to_bytes(size, "little") for number in array.flat)
        return array

    table = f.code.pure(f"load ptr, ptr {cells.word(f.code, '%ctx', abi.CONSTANTS_OFFSET // 8)}")
    return f.code.pure(f"load ptr, ptr {cells.word(f.code, table, f.symbols.constant_index(owner, data))}")


def require_within(code: Code, index: Offset, size: Offset, what: str, enabled: str = "true") -> None:
    if index.static is not None and size.static is not None and 0 <= index.static < size.static:
        return
    values = register(code, index), register(code, size)
    inside = code.select(enabled, "i1", code.pure(f"icmp ult i64 {values[0]}, {values[1]}"), "true")
    code.require(inside, f"index {{0}} is out of bounds for {what} of size {{1}}", *values)


def _escapes(value: Value) -> bool:
    """Whether the buffer, or a view of it, may outlive the block that makes it, or be freed elsewhere."""
    aliases = [value]
    for alias in aliases:
        for user in alias.users:
            keeps = user.regions or user.name in ("func.call", "func.call_indirect", "memref.realloc")
            if user.traits & Trait.TERMINATOR or (keeps and any(is_memref(r.type) for r in user.results)):
                return True
            aliases += (result for result in user.results if is_memref(result.type))
    return False


def _most_bytes(op: memref.Alloc | memref.Alloca, shape: Point) -> int | None:
    """A bound on an allocation's size, if it has one and is known not to be negative."""
    ranges: list[tuple[int | None, int | None]] = [(size.static, size.static) for size in shape]
    if getattr(op.result.type, "layout", None) is None:
        ranges = list(map(bounds.constant_bounds, op.mixed_sizes))
    highs = [high for low, high in ranges if low is not None and high is not None and low >= 0]
    return (
        math.prod(highs) * buffers.element_bytes(op.result.type.element)
        if len(highs) == len(ranges)
        else None
    )


@emits(memref.Alloc, memref.Alloca)
def emit_allocation(f: Function, op: memref.Alloc | memref.Alloca) -> Held:
    code, type = f.code, op.result.type
    sizes, layout = f.offsets(join_mixed(op.dynamic_sizes, type.shape)), buffers.layout_of(type)
    shape: Point = sizes
    if getattr(type, "layout", None) is not None:
        if DYNAMIC in (layout.offset, *layout.strides) or min((layout.offset, *layout.strides)) < 0:
            raise Unsupported("a new buffer's layout needs static strides and offset that aren't negative")
        last = offsets.dot(code, [size.plus(-1) for size in sizes], list(map(Offset, layout.strides)))
        shape = (offsets.maximum(code, last.plus(layout.offset + 1), ZERO),)
    is_local = not _escapes(op.result) and len(op.block.parent.blocks if op.block.parent else ()) == 1
    most = _most_bytes(op, shape) if is_local else None
    if most is not None and most <= _LARGEST_ON_STACK:
        return buffers.dense(code, type.element, "null", code.scratch(most), sizes).refined(type)
    # Threads would contend for the pool, and a loop would pay for it each time around.
    repeats = f.is_threaded or any(isinstance(outer, scf.Loop | scf.While) for outer in op.ancestors())
    may_be_small = is_local and repeats and any(each.terms for each in shape)
    block = buffers.allocate(code, type.element, shape, _SMALL_ON_STACK * may_be_small)
    if is_local and isinstance(op, memref.Alloca):
        f.cleanups.setdefault(op.block, []).append(partial(buffers.free, code, block))
    return buffers.dense(code, type.element, block.block, block.base, sizes).refined(type)


@emits(memref.Dealloc)
def emit_dealloc(f: Function, op: memref.Dealloc) -> None:
    buffers.free(f.code, f.any_buffer(op.operands[0]))


@emits(memref.Realloc)
def emit_realloc(f: Function, op: memref.Realloc) -> Held:
    old, type = f.buffer(op.source), op.result.type
    new = buffers.allocate(f.code, type.element, f.offsets(join_mixed(op.operands[1:], type.shape)))
    kept = (offsets.minimum(f.code, old.sizes[0], new.sizes[0]),)
    buffers.copy(f.code, old._replace(sizes=kept), new._replace(sizes=kept))
    buffers.free(f.code, old)
    return new


@emits(memref.GetGlobal)
def emit_global(f: Function, op: memref.GetGlobal) -> Held:
    type, definition = op.result.type, op.definition
    initial = definition.initial_value
    if initial is None:
        raise Unsupported(f"the external global @{definition.sym_name} has no definition")
    pointer = constant_pointer(f, definition, type, initial)
    return buffers.dense(f.code, type.element, "null", pointer, list(map(Offset, type.shape)))


def _is_proved_within(index: Value, buffer: Value, axis: int) -> bool:
    facts = bounds.Facts()
    position = facts.of(index)
    return facts.least(position) >= 0 and facts.least(facts.size(buffer, axis).minus(position)) > 0


def _element_address(f: Function, op: Any) -> str:
    buffer, indices = f.buffer(op.memref), f.offsets(op.indices)
    if CHECKED in op.attrs:
        for axis, (index, size) in enumerate(zip(indices, buffer.sizes)):
            if not _is_proved_within(op.indices[axis], op.memref, axis):
                require_within(f.code, index, size, f"dimension {axis}")
    return buffer.address(f.code, indices)


@emits(memref.Load)
def emit_load(f: Function, op: memref.Load) -> Held:
    return cells.load(f.code, _stored(op.result.type), _element_address(f, op))


@emits(memref.Store)
def emit_store(f: Function, op: memref.Store) -> None:
    value = op.operands[0]
    if value.type.rank:
        settle(f.code, f.vector(value))
    cells.store(f.code, _stored(value.type), f[value], _element_address(f, op))


def _stored(element: Type) -> Type:
    buffers.element_bytes(element)  # refuses memrefs of memrefs
    return element


@emits(memref.Prefetch)
def emit_prefetch(f: Function, op: memref.Prefetch) -> None:
    hints = [("i32", str(int(hint))) for hint in (op.is_write, op.locality_hint, op.is_data_cache)]
    f.code.do(f.code.call("void", "llvm.prefetch.p0", ("ptr", _element_address(f, op)), *hints))


@emits(memref.AtomicRMW, memref.GenericAtomicRMW)
def emit_atomic_update(f: Function, op: memref.AtomicRMW | memref.GenericAtomicRMW) -> Held:
    code, element, pointer = f.code, op.result.type, _element_address(f, op)
    word, size = lanes.llvm_type(IntegerType(8 * lanes.byte_size(element))), lanes.byte_size(element)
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
        new = RULES[name](Site(code, 1, element, element), old, f.scalar(op.value))
    bits = code.emit(f"bitcast {stored} {lanes.to_memory(code, element, 1, new)} to {word}")
    outcome = code.emit(f"cmpxchg ptr {pointer}, {word} {seen}, {word} {bits} acq_rel monotonic")
    code.branch(code.emit(f"extractvalue {{{word}, i1}} {outcome}, 1"), done, again)
    code.begin(done)
    return old


@emits(memref.Copy)
def emit_copy(f: Function, op: memref.Copy) -> None:
    buffers.copy(f.code, f.any_buffer(op.operands[0]), f.any_buffer(op.operands[1]))


@emits(memref.Dim)
def emit_dim(f: Function, op: memref.Dim) -> Held:
    buffer, axis = f.any_buffer(op.operands[0]), f.offset(op.operands[1])
    if isinstance(buffer, Buffer) and axis.static in range(len(buffer.sizes)):
        return f.index(buffer.sizes[axis.constant])
    buffer = buffers.unranked(f.code, buffer)
    require_within(f.code, axis, buffer.rank, "a shape")
    return f.index(buffer.size(f.code, axis))


@emits(memref.Rank)
def emit_rank(f: Function, op: memref.Rank) -> Held:
    buffer = f.any_buffer(op.operands[0])
    return f.index(buffer.rank if isinstance(buffer, Unranked) else Offset(len(buffer.sizes)))


@emits(memref.AssumeAlignment, memref.DistinctObjects, memref.MemorySpaceCast)
def emit_same_buffers(f: Function, op: Op) -> list[Held]:
    return f.all(op.operands)


@emits(memref.Cast)
def emit_cast(f: Function, op: memref.Cast) -> Held:
    code, buffer, type = f.code, f.any_buffer(op.source), op.result.type
    if not type.has_rank:
        return buffers.unranked(code, buffer)
    if isinstance(buffer, Unranked):
        buffers.require_equal(code, Offset(type.rank), buffer.rank, "the cast's source has another rank")
        buffer = buffer.ranked(code, type.rank)
    result = buffer.refined(type)
    for axis, (expected, size) in enumerate(zip(result.sizes, buffer.sizes)):
        buffers.require_equal(code, expected, size, f"the cast's source has another size in dimension {axis}")
    if getattr(type, "layout", None) is None:
        result = result._replace(strides=offsets.row_major(code, result.sizes))
    # A stride matters only along an axis of several elements, and only in a buffer that has any.
    is_empty = offsets.less(code, offsets.product(code, result.sizes), ONE)
    for axis, (expected, stride, size) in enumerate(zip(result.strides, buffer.strides, result.sizes)):
        if expected != stride:
            used = offsets.choose(code, offsets.less(code, ONE, size), stride, expected)
            what = f"the cast's source has another stride in dimension {axis}"
            buffers.require_equal(code, expected, offsets.choose(code, is_empty, expected, used), what)
    if result.offset == buffer.offset:
        return result
    return result._replace(
        base=address(code, buffer.base, buffer.element, buffer.offset.minus(result.offset))
    )


@emits(memref.SubView)
def emit_subview(f: Function, op: memref.SubView) -> Held:
    code, source, dropped = f.code, f.buffer(op.source), op.dropped_dims
    kept = [axis for axis in range(len(source.sizes)) if axis not in dropped]
    offset = source.offset.plus(offsets.dot(code, f.offsets(op.mixed_offsets), source.strides))
    sizes, steps = f.offsets(op.mixed_sizes), f.offsets(op.mixed_strides)
    strides = tuple(offsets.multiply(code, steps[axis], source.strides[axis]) for axis in kept)
    return source._replace(offset=offset, sizes=tuple(sizes[axis] for axis in kept), strides=strides)


@emits(memref.ReinterpretCast)
def emit_reinterpret_cast(f: Function, op: memref.ReinterpretCast) -> Held:
    source, (offset,) = f.any_buffer(op.source), f.offsets(op.mixed_offsets)
    return Buffer(*source[:3], offset, f.offsets(op.mixed_sizes), f.offsets(op.mixed_strides))


@emits(memref.View)
def emit_view(f: Function, op: memref.View) -> Held:
    source, type = f.buffer(op.source), op.result.type
    base = address(f.code, source.address(f.code), I8, f.offset(op.byte_shift))
    return buffers.dense(
        f.code, type.element, source.block, base, f.offsets(join_mixed(op.sizes, type.shape))
    )


@emits(memref.Transpose)
def emit_transpose(f: Function, op: memref.Transpose) -> Held:
    source, order = f.buffer(op.operands[0]), op.permutation.positions
    return source._replace(
        sizes=tuple(source.sizes[i] for i in order), strides=tuple(source.strides[i] for i in order)
    )


@emits(memref.ExpandShape)
def emit_expand_shape(f: Function, op: memref.ExpandShape) -> Held:
    code, source = f.code, f.buffer(op.operands[0])
    sizes = f.offsets(join_mixed(op.output_shape, op.static_output_shape))
    strides = [ONE] * len(sizes)
    for group, stride in zip(op.reassociation, source.strides):
        for axis, inner in zip(group, offsets.row_major(code, [sizes[axis] for axis in group])):
            strides[axis] = offsets.multiply(code, inner, stride)
    return source._replace(sizes=sizes, strides=tuple(strides)).refined(op.result.type)


@emits(memref.CollapseShape)
def emit_collapse_shape(f: Function, op: memref.CollapseShape) -> Held:
    code, source = f.code, f.buffer(op.operands[0])
    sizes, strides = [], []
    for group in op.reassociation:
        sizes.append(offsets.product(code, [source.sizes[axis] for axis in group]))
        stride = source.strides[group[0]]
        for axis in group[1:]:  # the last axis that has several elements decides
            stride = offsets.choose(
                code, offsets.less(code, ONE, source.sizes[axis]), source.strides[axis], stride
            )
        strides.append(stride)
    if getattr(op.result.type, "layout", None) is None:
        strides = list(offsets.row_major(code, sizes))
    return source._replace(sizes=tuple(sizes), strides=tuple(strides)).refined(op.result.type)


@emits(memref.Reshape)
def emit_reshape(f: Function, op: memref.Reshape) -> Held:
    code, source, shape, type = f.code, f.any_buffer(op.source), f.buffer(op.shape), op.result.type
    (rank,) = shape.sizes
    require_within(code, rank, Offset(MAX_UNRANKED_RANK + 1), "a table of dimensions")
    result = Unranked(*source[:4], rank, code.scratch(buffers.TABLE_BYTES))
    with result.each_axis(code) as axis:
        size = lanes.load(code, shape.element, 1, shape.address(code, [axis]))
        size = lanes.resize(code, size, shape.element, I64, 1, signed=True)
        code.require(code.emit(f"icmp sge i64 {size}, 0"), "cannot reshape to a negative size, {0}", size)
        buffers.store_word(code, Offset.of(size), result.slot(code, axis))
    before = (
        source.lay_out_densely(code) if isinstance(source, Unranked) else offsets.product(code, source.sizes)
    )
    buffers.require_equal(
        code, before, result.lay_out_densely(code), "a reshape changes the number of elements"
    )
    if not type.has_rank:
        return result
    ranked = result.ranked(code, type.rank)
    for i, (expected, actual) in enumerate(zip(ranked.refined(type).sizes, ranked.sizes)):
        buffers.require_equal(code, expected, actual, f"a reshape's result has another size in dimension {i}")
    return ranked.refined(type)


@emits(memref.ExtractStridedMetadata)
def emit_metadata(f: Function, op: memref.ExtractStridedMetadata) -> list[Held]:
    source = f.buffer(op.source)
    fields = map(f.index, (source.offset, *source.sizes, *source.strides))
    return [source._replace(offset=ZERO, sizes=(), strides=()), *fields]


@emits(memref.ExtractAlignedPointerAsIndex)
def emit_pointer(f: Function, op: memref.ExtractAlignedPointerAsIndex) -> Held:
    return f.code.pure(f"ptrtoint ptr {f.any_buffer(op.source).base} to i64")
