"""Memrefs at run time: a pointer, an offset, sizes and strides, each folded where it is static."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tilery.arrays.signature import MAX_UNRANKED_RANK
from tilery.arrays.vector_layout import padded_shape
from tilery.codegen import lanes, offsets, polls
from tilery.codegen.lanes import Unsupported
from tilery.codegen.offsets import ONE, ZERO, Offset, Point, register
from tilery.codegen.vectors.window import address
from tilery.codegen.writer import Code
from tilery.ir import (
    DYNAMIC,
    I8,
    I64,
    MemRefType,
    StridedLayout,
    Type,
    VectorType,
    row_major_strides,
    strided_layout,
)

TABLE_BYTES = 2 * MAX_UNRANKED_RANK * 8


class Buffer(NamedTuple):
    element: Type
    block: str  # what `tilery_free` takes: the allocation, or null
    base: str
    offset: Offset
    sizes: Point
    strides: Point
    is_packed: bool = False  # its vectors have no padding, since they were cast from scalars

    def of_scalars(self) -> Buffer:
        """A buffer of vectors, with their axes added to its own."""
        vector = self.element
        if not isinstance(vector, VectorType):
            return self
        room = vector.shape if self.is_packed else padded_shape(vector)
        count = math.prod(room)
        sizes = (*self.sizes, *map(Offset, vector.shape))
        strides = (*(s.times(count) for s in self.strides), *map(Offset, row_major_strides(room)))
        return Buffer(vector.element, self.block, self.base, self.offset.times(count), sizes, strides)

    def address(self, code: Code, indices: Sequence[Offset] = ()) -> str:
        """Of the element at `indices`, which may stop short."""
        flat = self.of_scalars()
        start = address(code, flat.base, flat.element, flat.offset)
        return address(code, start, flat.element, offsets.dot(code, indices, flat.strides[: len(indices)]))

    def is_dense(self, code: Code, first_axis: int = 0) -> bool:
        """Whether the axes from `first_axis` on are known to be row-major without gaps."""
        sizes, strides = self.sizes[first_axis:], self.strides[first_axis:]
        return all(n == ONE or a == b for n, a, b in zip(sizes, strides, offsets.row_major(code, sizes)))

    def refined(self, type: Type) -> Buffer:
        """With whatever the type says statically."""
        layout = layout_of(type)

        def merged(known: Sequence[Offset], static: Sequence[int]) -> Point:
            return tuple(old if new == DYNAMIC else Offset(new) for old, new in zip(known, static))

        (offset,) = merged([self.offset], [layout.offset])
        sizes = merged(self.sizes, type.shape)
        strides = merged(self.strides, layout.strides)
        return self._replace(element=type.element, offset=offset, sizes=sizes, strides=strides)


class Unranked(NamedTuple):
    element: Type
    block: str
    base: str
    offset: Offset
    rank: Offset
    table: str  # the sizes, and from word MAX_UNRANKED_RANK on the strides

    def slot(self, code: Code, axis: Offset, *, stride: bool = False) -> str:
        return address(code, self.table, I64, axis.plus(MAX_UNRANKED_RANK) if stride else axis)

    def size(self, code: Code, axis: Offset) -> Offset:
        return load_word(code, self.slot(code, axis))

    def stride(self, code: Code, axis: Offset) -> Offset:
        return load_word(code, self.slot(code, axis, stride=True))

    def ranked(self, code: Code, rank: int) -> Buffer:
        _check_rank(rank)
        axes = list(map(Offset, range(rank)))
        sizes, strides = (tuple(field(code, axis) for axis in axes) for field in (self.size, self.stride))
        return Buffer(self.element, self.block, self.base, self.offset, sizes, strides)

    @contextmanager
    def each_axis(self, code: Code) -> Iterator[Offset]:
        """A loop over the axes, last first."""
        with offsets.counted_loop(code, ZERO, self.rank) as step:
            yield self.rank.minus(step).plus(-1)

    def lay_out_densely(self, code: Code) -> Offset:
        """Sets row-major strides for the sizes, and returns the number of elements: negative if too many."""
        total = word_variable(code, ONE)
        with self.each_axis(code) as axis:
            stride = load_word(code, total)
            store_word(code, stride, self.slot(code, axis, stride=True))
            store_word(code, offsets.checked_product(code, [stride, self.size(code, axis)]), total)
        return load_word(code, total)


def _check_rank(rank: int) -> None:
    if rank > MAX_UNRANKED_RANK:
        raise Unsupported(f"an unranked value may have at most {MAX_UNRANKED_RANK} dimensions")


def load_word(code: Code, pointer: str) -> Offset:
    return Offset.of(lanes.load(code, I64, 1, pointer))


def store_word(code: Code, value: Offset, pointer: str) -> None:
    lanes.store(code, I64, 1, register(code, value), pointer)


def word_variable(code: Code, initial: Offset) -> str:
    pointer = code.scratch(8)
    store_word(code, initial, pointer)
    return pointer


def move_bytes(code: Code, target: str, source: str, size: Offset) -> None:
    arguments = [("ptr", target), ("ptr", source), ("i64", register(code, size)), ("i1", "false")]
    code.do(code.call("void", "llvm.memmove.p0.p0.i64", *arguments))


def layout_of(type: Type) -> StridedLayout:
    layout = strided_layout(type) if isinstance(type, MemRefType) else None
    if layout is None:
        raise Unsupported(f"{type} can't be compiled, since its layout can't be written as strides")
    return layout


def element_bytes(element: Type) -> int:
    if isinstance(element, VectorType) and not element.scalable:
        return math.prod(padded_shape(element)) * lanes.byte_size(element.element)
    return lanes.byte_size(element)


def dense(code: Code, element: Type, block: str, base: str, sizes: Sequence[Offset]) -> Buffer:
    return Buffer(element, block, base, ZERO, tuple(sizes), offsets.row_major(code, sizes))


def of_static_type(code: Code, type: Type, block: str, base: str) -> Buffer:
    return dense(code, type.element, block, base, list(map(Offset, type.shape)))


def byte_count(code: Code, element: Type, sizes: Sequence[Offset]) -> str:
    """Negative if it overflows."""
    for size in sizes:
        if size.terms or size.constant < 0:
            value = register(code, size)
            code.require(code.pure(f"icmp sge i64 {value}, 0"), "cannot allocate a negative size, {0}", value)
    return register(code, offsets.checked_product(code, [Offset(element_bytes(element)), *sizes]))


def allocate(code: Code, element: Type, sizes: Sequence[Offset], on_stack: int = 0) -> Buffer:
    """A buffer of at most `on_stack` bytes lies in the function's frame, and has no block."""
    total = byte_count(code, element, sizes)
    if not (on_stack and code.has_stack_for(on_stack)):
        block = _new_block(code, total)
        return dense(code, element, block, block, sizes)
    is_small = code.pure(f"icmp ule i64 {total}, {on_stack}")
    cell = code.scratch(8)
    for small in code.arms(is_small):
        code.do(f"store ptr {'null' if small else _new_block(code, total)}, ptr {cell}")
    block = code.emit(f"load ptr, ptr {cell}")
    return dense(code, element, block, code.select(is_small, "ptr", code.scratch(on_stack), block), sizes)


def _new_block(code: Code, size: str) -> str:
    block = code.emit(f"call ptr @tilery_alloc(ptr %ctx, i64 {size})")
    code.require(code.emit(f"icmp ne ptr {block}, null"), "cannot allocate this much memory")
    return block


def free(code: Code, buffer: Buffer | Unranked) -> None:
    if buffer.block != "null":
        code.do(f"call void @tilery_free(ptr %ctx, ptr {buffer.block})")


def unranked(code: Code, buffer: Buffer | Unranked) -> Unranked:
    if isinstance(buffer, Unranked):
        return buffer
    _check_rank(len(buffer.sizes))
    result = Unranked(*buffer[:4], Offset(len(buffer.sizes)), code.scratch(TABLE_BYTES))
    for axis, (size, stride) in enumerate(zip(buffer.sizes, buffer.strides)):
        store_word(code, size, result.slot(code, Offset(axis)))
        store_word(code, stride, result.slot(code, Offset(axis), stride=True))
    return result


def require_equal(code: Code, expected: Offset, actual: Offset, what: str) -> None:
    if expected != actual:
        values = register(code, expected), register(code, actual)
        code.require(
            code.pure(f"icmp eq i64 {values[0]}, {values[1]}"), what + ": expected {0}, got {1}", *values
        )


def require_within(code: Code, index: Offset, size: Offset, what: str, enabled: str = "true") -> None:
    if index.static is not None and size.static is not None and 0 <= index.static < size.static:
        return
    values = register(code, index), register(code, size)
    inside = code.select(enabled, "i1", code.pure(f"icmp ult i64 {values[0]}, {values[1]}"), "true")
    code.require(inside, f"index {{0}} is out of bounds for {what} of size {{1}}", *values)


def copy(code: Code, source: Buffer | Unranked, target: Buffer | Unranked) -> None:
    if isinstance(source, Unranked) or isinstance(target, Unranked):
        _copy_unranked(code, unranked(code, source), unranked(code, target))
        return
    source, target = source.of_scalars(), target.of_scalars()
    for axis, (wanted, size) in enumerate(zip(target.sizes, source.sizes)):
        require_equal(code, wanted, size, f"a copy's source and target differ in dimension {axis}")
    outer = next(
        i for i in range(len(source.sizes) + 1) if source.is_dense(code, i) and target.is_dense(code, i)
    )
    run = offsets.product(code, source.sizes[outer:]).times(lanes.byte_size(source.element))
    with polls.moving(code, source.sizes[:outer], run) as at:
        move_bytes(code, target.address(code, at), source.address(code, at), run)


def duplicate(code: Code, value: Buffer | Unranked) -> Buffer | Unranked:
    """A row-major copy in a new block."""
    new: Buffer | Unranked
    if isinstance(value, Buffer):
        new = allocate(code, value.element, value.sizes)
    else:
        new = value._replace(offset=ZERO, table=code.scratch(TABLE_BYTES))
        move_bytes(code, new.table, value.table, Offset(TABLE_BYTES))
        block = allocate(code, value.element, [new.lay_out_densely(code)]).block
        new = new._replace(block=block, base=block)
    copy(code, value, new)
    return new


def _copy_unranked(code: Code, source: Unranked, target: Unranked) -> None:
    require_equal(code, target.rank, source.rank, "a copy's source and target differ in rank")
    total = word_variable(code, ONE)
    with source.each_axis(code) as axis:
        size = source.size(code, axis)
        require_equal(code, target.size(code, axis), size, "a copy's source and target differ in size")
        store_word(code, offsets.multiply(code, load_word(code, total), size), total)
    with polls.moving(code, [load_word(code, total)], Offset(element_bytes(source.element))) as (linear,):
        rest = word_variable(code, linear)
        places = [(each, word_variable(code, each.offset)) for each in (target, source)]
        with source.each_axis(code) as axis:
            operands = (
                f"i64 {register(code, load_word(code, rest))}, {register(code, source.size(code, axis))}"
            )
            store_word(code, Offset.of(code.emit(f"udiv {operands}")), rest)
            position = Offset.of(code.emit(f"urem {operands}"))
            for each, place in places:
                step = offsets.multiply(code, position, each.stride(code, axis))
                store_word(code, load_word(code, place).plus(step), place)
        width = element_bytes(source.element)
        to, origin = (address(code, each.base, I8, load_word(code, at).times(width)) for each, at in places)
        move_bytes(code, to, origin, Offset(width))
