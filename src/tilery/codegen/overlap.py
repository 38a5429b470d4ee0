"""Tests of the addresses that buffers cover. Each may say no where yes is true, but never the reverse."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from weakref import WeakKeyDictionary

from tilery.codegen import buffers, offsets
from tilery.codegen.buffers import Buffer, Unranked, store_word
from tilery.codegen.cells import word
from tilery.codegen.offsets import ONE, ZERO, Offset, less, register
from tilery.codegen.vectors.window import address
from tilery.codegen.writer import Code
from tilery.ir import I8

_HELPERS = Path(__file__).with_suffix(".ll").read_text()
_VIEW_WORDS = 5  # the first element's address, its bytes, the rank, and the addresses of sizes and strides


def either(code: Code, a: str, b: str) -> str:
    return code.select(a, "i1", "true", b)


def _equal(code: Code, a: Offset, b: Offset) -> str:
    difference = a.minus(b)
    if difference.static is not None:
        return "false" if difference.static else "true"
    return code.pure(f"icmp eq i64 {register(code, a)}, {register(code, b)}")


def _integer(code: Code, pointer: str) -> Offset:
    return Offset.of(code.pure(f"ptrtoint ptr {pointer} to i64"))


def _start(code: Code, buffer: Buffer | Unranked) -> Offset:
    return _integer(code, buffer.base).plus(buffer.offset.times(buffers.element_bytes(buffer.element)))


def _address_range(code: Code, buffer: Buffer) -> tuple[Offset, Offset]:
    """The lowest address, and the one after the highest. They mean nothing for an empty buffer."""
    width = buffers.element_bytes(buffer.element)
    low = _start(code, buffer)
    if buffer.is_dense(code):
        return low, low.plus(offsets.product(code, buffer.sizes).times(width))
    high = low.plus(width)
    for size, stride in zip(buffer.sizes, buffer.strides):
        reach = offsets.multiply(code, size.plus(-1), stride.times(width))
        below = offsets.choose(code, less(code, stride, ZERO), reach, ZERO)
        low, high = low.plus(below), high.plus(reach).minus(below)
    return low, high


def _view(code: Code, buffer: Buffer | Unranked, role: str) -> str:
    """The buffer as overlap.ll reads it, in memory that the next view in this role takes over."""
    if isinstance(buffer, Unranked):
        view, rank = _memory(code, role, _VIEW_WORDS), buffer.rank
        tables = buffer.slot(code, ZERO), buffer.slot(code, ZERO, stride=True)
    else:
        count = len(buffer.sizes)
        view = _memory(code, role, _VIEW_WORDS + 2 * count)
        rank = Offset(count)
        tables = word(code, view, _VIEW_WORDS), word(code, view, _VIEW_WORDS + count)
        for i, field in enumerate((*buffer.sizes, *buffer.strides), _VIEW_WORDS):
            store_word(code, field, word(code, view, i))
    for i, field in enumerate((_start(code, buffer), Offset(buffers.element_bytes(buffer.element)), rank)):
        store_word(code, field, word(code, view, i))
    for i, table in enumerate(tables, 3):
        code.do(f"store ptr {table}, ptr {word(code, view, i)}")
    code.unit.define(_HELPERS)
    return view


_MEMORY: WeakKeyDictionary[Code, dict[tuple[str, int], str]] = WeakKeyDictionary()


def _memory(code: Code, role: str, words: int) -> str:
    """One for each role and size in a function, so that its frame doesn't grow with the number of tests."""
    made = _MEMORY.setdefault(code, {})
    if (role, words) not in made:
        made[role, words] = code.scratch(8 * words)
    return made[role, words]


def _or_else(code: Code, quick: str, thorough: Callable[[], str]) -> str:
    cell = _memory(code, "answer", 1)
    for holds in code.arms(quick):
        code.do(f"store i1 {'true' if holds else thorough()}, ptr {cell}")
    return code.emit(f"load i1, ptr {cell}")


def are_apart(code: Code, a: Buffer | Unranked, b: Buffer | Unranked, *, or_same: bool = False) -> str:
    """Whether they share no byte or, with `or_same`, are one view."""

    def interleave() -> str:
        views = _view(code, a, "first"), _view(code, b, "second")
        return code.emit(f"call i1 @overlap_apart(ptr {views[0]}, ptr {views[1]})")

    if isinstance(a, Unranked) or isinstance(b, Unranked):
        return interleave()
    (a_low, a_high) = _address_range(code, a)
    (b_low, b_high) = _address_range(code, b)
    quick = either(code, less(code, a_high, b_low.plus(1)), less(code, b_high, a_low.plus(1)))
    if or_same:
        quick = either(code, quick, _are_same(code, a, b))
    if a.is_dense(code) and b.is_dense(code):
        return reduce(lambda x, y: either(code, x, y), (quick, _is_empty(code, a), _is_empty(code, b)))
    return _or_else(code, quick, interleave)


def _is_empty(code: Code, buffer: Buffer) -> str:
    return less(code, offsets.product(code, buffer.sizes), ONE)


def _are_same(code: Code, a: Buffer, b: Buffer) -> str:
    if len(a.sizes) != len(b.sizes) or buffers.element_bytes(a.element) != buffers.element_bytes(b.element):
        return "false"
    same = _equal(code, _start(code, a), _start(code, b))
    for size, other_size, stride, other_stride in zip(a.sizes, b.sizes, a.strides, b.strides):
        steps_alike = either(code, _equal(code, stride, other_stride), _equal(code, size, ONE))
        same = code.both(same, code.both(_equal(code, size, other_size), steps_alike))
    return same


def is_one_to_one(code: Code, buffer: Buffer) -> str:
    """Whether each axis steps over all that the axes with shorter steps reach."""
    if buffer.is_dense(code):
        return "true"
    steps = [offsets.maximum(code, stride, stride.times(-1)) for stride in buffer.strides]
    reaches = [offsets.multiply(code, size.plus(-1), step) for size, step in zip(buffer.sizes, steps)]
    nested = "true"
    for axis, (size, step) in enumerate(zip(buffer.sizes, steps)):
        inner = ZERO
        for other, (other_step, reach) in enumerate(zip(steps, reaches)):
            if other != axis:
                inner = inner.plus(offsets.choose(code, less(code, step, other_step), ZERO, reach))
        nested = code.both(nested, either(code, less(code, size, Offset(2)), less(code, inner, step)))
    return either(code, nested, _is_empty(code, buffer))


def snapshot(code: Code, source: Buffer | Unranked, is_needless: str) -> Buffer | Unranked:
    """The source, with no block; or a copy of the whole range that it covers, so that its strides hold."""
    block_cell = _memory(code, "block", 1)
    base_cell = _memory(code, "base", 1)
    for stays in code.arms(is_needless):
        block, base = "null", source.base
        if not stays:
            view = _view(code, source, "first")
            extent = code.emit(f"call {{i64, i64}} @overlap_extent(ptr {view}, i64 0)")
            low, length = (Offset.of(code.emit(f"extractvalue {{i64, i64}} {extent}, {i}")) for i in (0, 1))
            copy = buffers.allocate(code, I8, [length])
            shift = low.minus(_integer(code, source.base))
            buffers.move_bytes(code, copy.base, address(code, source.base, I8, shift), length)
            block, base = copy.block, address(code, copy.base, I8, shift.times(-1))
        code.do(f"store ptr {block}, ptr {block_cell}")
        code.do(f"store ptr {base}, ptr {base_cell}")
    block, base = (code.emit(f"load ptr, ptr {cell}") for cell in (block_cell, base_cell))
    return source._replace(block=block, base=base)
