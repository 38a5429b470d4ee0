"""The contract between generated code and the runtime.

An entry point is `i32 @symbol(ptr %ctx, ptr %frame)`. It returns 0, or non-zero after a fault.

The frame is 8-byte slots: the arguments, then the results.

    scalar                      the value, in its container type, in the slot's low bytes
    tensor argument             data, sizes...              C-contiguous, element-aligned, never written
    memref argument             data, sizes..., strides...  strides count elements
    unranked tensor argument    data, rank, address of sizes
    unranked memref argument    data, rank, address of sizes, address of strides
    tensor or memref result     block, sizes...             a distinct C-contiguous block from tilery_alloc
    unranked result             block, rank, 32 slots for sizes

`ctx` starts with two words: the address of a table of pointers to the program's constants, and the lowest
stack address that this thread may use. Its fourth word is fuel, which code lowers by the work that it does.
Each thread has a `ctx` of its own, so a parallel body uses the one that it is passed, never one from its
environment.

    tilery_alloc(ctx, bytes)    A 64-byte aligned block; null on failure or for a negative size. Blocks that
                                are neither freed nor returned are freed when the call ends.
    tilery_free(ctx, block)     Null is ignored. FROM_MALLOC plus an address from C's `malloc` is a block too.
    tilery_fail(ctx, site, a, b, c)
                                Records `faults[site]`, unless the call has a fault already.
    tilery_parallel(ctx, body, env, count)
                                Covers 0..count with calls of `i32 body(ctx, env, i64 begin, i64 end)`.
                                Returns non-zero if one of them does.
    tilery_host(ctx, site, data)
                                Calls Python's `host(site, address)`. Returns non-zero if that raises.
    tilery_poll(ctx)            For when the fuel runs out. Returns non-zero if the call must end.
    tilery_take_turn(ctx, turn)
                                Waits until no other call has the TURN_BYTES at `turn`, which start as zeros,
                                and keeps them until the entry point returns. Returns 0 or a TurnOutcome.

Any thread of a call may use these, but for the last, which is the entry point's.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import accumulate
from typing import Any, NamedTuple

from tilery.arrays.signature import MAX_UNRANKED_RANK, Parameter, Signature

ALIGNMENT = 64
CONSTANTS_OFFSET = 0
STACK_LIMIT_OFFSET = 8
FUEL_OFFSET = 24
SPARE_RECORDS_OFFSET = 48  # a word for generated code, null when a thread joins a call or a parallel loop
FUEL = 2**23  # steps, each about one scalar instruction: a few milliseconds
TURN_BYTES = 24
FROM_MALLOC = 2

DECLARATIONS = """\
declare noalias align 64 ptr @tilery_alloc(ptr nocapture, i64) nounwind
declare void @tilery_free(ptr nocapture, ptr) nounwind
declare void @tilery_fail(ptr nocapture, i32, i64, i64, i64) cold nounwind
declare i32 @tilery_parallel(ptr nocapture, ptr, ptr, i64) nounwind
declare i32 @tilery_host(ptr nocapture, i32, ptr) nounwind
declare i32 @tilery_poll(ptr nocapture) cold nounwind willreturn \
memory(argmem: readwrite, inaccessiblemem: readwrite)
declare i32 @tilery_take_turn(ptr nocapture, ptr) nounwind
"""


class TurnOutcome(IntEnum):
    INTERRUPTED = 1
    CALLED_AGAIN = 2
    TORN_BY_FORK = 3


@dataclass(frozen=True)
class Entry:
    symbol: str
    signature: Signature


@dataclass(frozen=True)
class Fault:
    message: str  # {0}, {1} and {2} stand for tilery_fail's a, b and c; {{ and }} for braces
    location: Any = None

    def text(self, a: object, b: object, c: object) -> str:
        # Not str.format: an assertion's message is the user's text, with any braces in it.
        texts = {"{{": "{", "}}": "}", "{0}": str(a), "{1}": str(b), "{2}": str(c)}
        return re.sub(r"\{\{|\}\}|\{[012]\}", lambda match: texts[match[0]], self.message)


UNEXPLAINED = Fault("the compiled code failed without giving a reason")
NO_SPARE_STACK = Fault("out of memory: this thread's stack is small, and a spare one cannot be allocated")
RUNTIME_FAULTS = (NO_SPARE_STACK, UNEXPLAINED)
"""The runtime's own faults. They follow a module's, and their sites count back from the end."""


def runtime_site(fault: Fault) -> int:
    return RUNTIME_FAULTS.index(fault) - len(RUNTIME_FAULTS)


@dataclass
class NativeModule:
    llvm: str
    entries: dict[str, Entry]
    constants: list[Any] = field(default_factory=list)  # bytes, memoryviews or arrays
    faults: list[Fault] = field(default_factory=list)
    imports: dict[str, int] = field(default_factory=dict)  # by C symbol, its place in the table of constants
    variables: set[int] = field(default_factory=set)  # the constants that the code may write to
    is_placed: bool = (
        False  # the others are aligned arrays of bytes that never change, so a load needn't copy them
    )


def _argument_slots(parameter: Parameter) -> int:
    if parameter.kind == "scalar":
        return 1
    lists = 2 if parameter.kind == "memref" else 1
    return 2 + lists if parameter.shape is None else 1 + lists * len(parameter.shape)


def _result_slots(result: Parameter) -> int:
    if result.kind == "scalar":
        return 1
    return 2 + MAX_UNRANKED_RANK if result.shape is None else 1 + len(result.shape)


class Frame(NamedTuple):
    """The first slot of each argument and result, and the number of slots."""

    arguments: list[int]
    results: list[int]
    size: int


def frame_of(signature: Signature) -> Frame:
    counts = [*map(_argument_slots, signature.parameters), *map(_result_slots, signature.results)]
    *starts, size = accumulate(counts, initial=0)
    return Frame(starts[: len(signature.parameters)], starts[len(signature.parameters) :], size)
