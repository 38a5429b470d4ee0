"""Records of whose memory a memref is, and whether it is still there.

A tracked memref holds a ticket in place of its block: the address of a record, with the low bit set and a
generation in the top 16 bits. The record holds the one ticket that is valid, so a stale one is told from that
of the record's next use. Records last until the call ends.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum

from tilery.codegen import abi, buffers, offsets
from tilery.codegen.buffers import Buffer, Unranked, load_word, store_word
from tilery.codegen.cells import Held, word
from tilery.codegen.function import Function, emits
from tilery.codegen.offsets import ONE, Offset, register
from tilery.codegen.ops.constants import constant_pointer
from tilery.codegen.writer import Code
from tilery.dialects import func
from tilery.dialects.tilery.lifetimes import OWNERS, Ask, Leave, Release, Scope, Track, tracked_results
from tilery.ir import I64, MemRefType


class _Field(IntEnum):
    TICKET = 0
    BLOCK = 1  # in a spare record, the next spare one
    OWNER = 2
    SCOPE = 3
    START = 4
    END = 5


_RECORD = MemRefType((len(_Field),), I64)
_RECORD_BYTES = 8 * len(_Field)
_ALL_MEMORY = ("0", str(2**63 - 1))
_GENERATION = 2**48
_RETIRED = -_GENERATION  # the last generation, which no valid ticket has
_OWNERS_IN_WORDS = {
    "stack": "the stack",
    "global": "a global",
    "constant": "a global",
    "caller": "the caller",
}


def _ticket(code: Code, buffer: Buffer | Unranked) -> str:
    return code.pure(f"ptrtoint ptr {buffer.block} to i64")


def _with_ticket(code: Code, buffer: Buffer | Unranked, ticket: str) -> Held:
    return buffer._replace(block=code.pure(f"inttoptr i64 {ticket} to ptr"))


def _record(code: Code, ticket: str) -> str:
    return code.pure(f"inttoptr i64 {code.pure(f'and i64 {ticket}, {_GENERATION - 2}')} to ptr")


def _read(code: Code, ticket: str, field: _Field) -> str:
    return code.emit(f"load i64, ptr {word(code, _record(code, ticket), field)}")


def _first_ticket(code: Code, record: str) -> str:
    return code.emit(f"or i64 {code.emit(f'ptrtoint ptr {record} to i64')}, 1")


def _spare_records(code: Code) -> str:
    return word(code, "%ctx", abi.SPARE_RECORDS_OFFSET // 8)


def _new_ticket(code: Code) -> str:
    """For a record that this thread has released, or else a new one."""
    cell = code.scratch(8)
    spare = code.emit(f"load i64, ptr {_spare_records(code)}")
    for is_missing in code.arms(code.emit(f"icmp eq i64 {spare}, 0")):
        if is_missing:
            ticket = _first_ticket(code, buffers.allocate(code, I64, [Offset(len(_Field))]).base)
        else:
            ticket = spare
            code.do(f"store i64 {_read(code, spare, _Field.BLOCK)}, ptr {_spare_records(code)}")
        code.do(f"store i64 {ticket}, ptr {cell}")
    return code.emit(f"load i64, ptr {cell}")


def _extent(code: Code, buffer: Buffer | Unranked) -> tuple[str, str, str]:
    """The first byte that the elements take, the byte after the last, and whether there are none.

    In 192 bits, which no offset, size or stride can make wrap around.
    """

    def wide(offset: Offset) -> str:
        return code.pure(f"sext i64 {register(code, offset)} to i192")

    origin = wide(buffer.offset)
    cells = [
        (code.scratch(24), "i192", origin),
        (code.scratch(24), "i192", origin),
        (code.scratch(1), "i1", "false"),
    ]
    for cell, type, initial in cells:
        code.do(f"store {type} {initial}, ptr {cell}")

    def include(size: Offset, stride: Offset) -> None:
        reach = code.emit(f"mul i192 {wide(size.plus(-1))}, {wide(stride)}")
        backward = code.emit(f"icmp slt i192 {reach}, 0")
        changes = (
            ("add", code.select(backward, "i192", reach, "0")),
            ("add", code.select(backward, "i192", "0", reach)),
            ("or", offsets.less(code, size, ONE)),
        )
        for (cell, type, _), (operator, change) in zip(cells, changes):
            changed = code.emit(f"{operator} {type} {code.emit(f'load {type}, ptr {cell}')}, {change}")
            code.do(f"store {type} {changed}, ptr {cell}")

    if isinstance(buffer, Unranked):
        with buffer.each_axis(code) as axis:
            include(buffer.size(code, axis), buffer.stride(code, axis))
    else:
        for size, stride in zip(buffer.sizes, buffer.strides):
            include(size, stride)
    lowest, highest, is_empty = (code.emit(f"load {type}, ptr {cell}") for cell, type, _ in cells)
    base = wide(Offset.of(code.pure(f"ptrtoint ptr {buffer.base} to i64")))
    width = buffers.element_bytes(buffer.element)
    start, end = (
        code.emit(f"add i192 {base}, {code.emit(f'mul i192 {position}, {width}')}")
        for position in (lowest, code.emit(f"add i192 {highest}, 1"))
    )
    return start, end, is_empty


def _allocation(code: Code, op: Track, buffer: Buffer | Unranked) -> tuple[str, str]:
    start, end, is_empty = _extent(code, buffer)
    start, end = (code.emit(f"trunc i192 {address} to i64") for address in (start, end))
    if op.owner in ("heap", "stack"):  # a layout's offset is part of the allocation
        start = code.pure(f"ptrtoint ptr {buffer.base} to i64")
    return start, code.select(is_empty, "i64", start, end)


def _fill_record(f: Function, op: Track, buffer: Buffer | Unranked, ticket: str) -> None:
    code = f.code
    start, end = _allocation(code, op, buffer) if op.with_extent else _ALL_MEMORY
    fields = {
        _Field.TICKET: ticket,
        _Field.BLOCK: _ticket(code, buffer),
        _Field.OWNER: str(OWNERS.index(op.owner)),
        _Field.SCOPE: "0" if op.scope is None else f.scalar(op.scope),
        _Field.START: start,
        _Field.END: end,
    }
    for field, value in fields.items():
        code.do(f"store i64 {value}, ptr {word(code, _record(code, ticket), field)}")


@emits(Track)
def emit_track(f: Function, op: Track) -> Held:
    code, buffer = f.code, f.any_buffer(op.source)
    if op.owner == "caller":
        cell = buffers.word_variable(code, Offset.of(_ticket(code, buffer)))
        for is_tracked in code.arms(code.emit(f"trunc i64 {_ticket(code, buffer)} to i1")):
            if not is_tracked:
                _fill_record(f, op, buffer, ticket := _new_ticket(code))
                store_word(code, Offset.of(ticket), cell)
        return _with_ticket(code, buffer, register(code, load_word(code, cell)))
    if op.owner in ("global", "constant", "nobody"):  # every thread and call writes the same to this record
        ticket = _first_ticket(code, constant_pointer(f, op, _RECORD, None))
    elif op.owner == "stack" and op.scope is None:
        ticket = _first_ticket(code, code.scratch(_RECORD_BYTES))
    else:
        ticket = _new_ticket(code)
    if op.owner != "nobody":
        _fill_record(f, op, buffer, ticket)
    return _with_ticket(code, buffer, ticket)


@emits(Release)
def emit_release(f: Function, op: Release) -> Held:
    code, buffer = f.code, f.any_buffer(op.source)
    ticket = _ticket(code, buffer)
    owner = _read(code, ticket, _Field.OWNER)
    for name, words in _OWNERS_IN_WORDS.items():
        is_other = code.emit(f"icmp ne i64 {owner}, {OWNERS.index(name)}")
        code.require(is_other, f"'{op.freer}' frees memory that belongs to {words}")
    # Of two threads that free one buffer, only one may get through.
    following = code.emit(f"add i64 {ticket}, {_GENERATION}")
    record = _record(code, ticket)
    outcome = code.emit(f"cmpxchg ptr {record}, i64 {ticket}, i64 {following} acq_rel monotonic")
    was_valid = code.emit(f"extractvalue {{i64, i1}} {outcome}, 1")
    code.require(was_valid, f"'{op.freer}' frees memory that has been freed already")
    block = _read(code, ticket, _Field.BLOCK)
    for can_serve_again in code.arms(code.emit(f"icmp ult i64 {following}, {_RETIRED}")):
        if can_serve_again:
            spare = code.emit(f"load i64, ptr {_spare_records(code)}")
            code.do(f"store i64 {spare}, ptr {word(code, record, _Field.BLOCK)}")
            code.do(f"store i64 {following}, ptr {_spare_records(code)}")
    return _with_ticket(code, buffer, block)


@emits(Scope)
def emit_scope(f: Function, op: Scope) -> Held:
    return f.code.emit(f"ptrtoint ptr {f.code.scratch(8)} to i64")


@emits(Leave)
def emit_leave(f: Function, op: Leave) -> Held:
    code, buffer = f.code, f.any_buffer(op.source)
    ticket = _ticket(code, buffer)
    ends = code.emit(f"icmp eq i64 {_read(code, ticket, _Field.SCOPE)}, {f.scalar(op.scope)}")
    return _with_ticket(
        code, buffer, code.select(ends, "i64", code.emit(f"or i64 {ticket}, {_RETIRED}"), ticket)
    )


def _is_freed(code: Code, buffer: Buffer | Unranked) -> str:
    ticket = _ticket(code, buffer)
    return code.emit(f"icmp ne i64 {_read(code, ticket, _Field.TICKET)}, {ticket}")


def _is_constant(code: Code, buffer: Buffer | Unranked) -> str:
    owner = _read(code, _ticket(code, buffer), _Field.OWNER)
    return code.emit(f"icmp eq i64 {owner}, {OWNERS.index('constant')}")


def _is_outside(code: Code, buffer: Buffer | Unranked) -> str:
    start, end, is_empty = _extent(code, buffer)
    first, limit = (
        code.emit(f"sext i64 {_read(code, _ticket(code, buffer), field)} to i192")
        for field in (_Field.START, _Field.END)
    )
    too_low = code.emit(f"icmp slt i192 {start}, {first}")
    too_high = code.emit(f"icmp sgt i192 {end}, {limit}")
    return code.select(is_empty, "i1", "false", code.emit(f"or i1 {too_low}, {too_high}"))


@emits(Ask)
def emit_ask(f: Function, op: Ask) -> Held:
    answer = {"freed": _is_freed, "constant": _is_constant, "outside": _is_outside}[op.question]
    return f.code.emit(f"zext i1 {answer(f.code, f.any_buffer(op.memref))} to i64")


def check_returned_memrefs(code: Code, function: func.Func, values: Sequence[Held]) -> None:
    """An entry point reads the memrefs that its function returns, unlike a call from inside the program."""
    faults = {
        _is_freed: "memory that has been freed",
        _is_outside: "a memref that reaches outside its allocation",
    }
    for position in tracked_results(function):
        buffer = values[position]
        assert isinstance(buffer, Buffer | Unranked)
        for is_wrong, what in faults.items():
            code.require(code.emit(f"xor i1 {is_wrong(code, buffer)}, true"), f"the function returns {what}")
