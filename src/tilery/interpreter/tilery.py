"""Tilery's own dialect. The interpreter's memrefs keep their records anyway, so the bookkeeping is free."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tilery.dialects import tilery
from tilery.interpreter import tm_tensor
from tilery.interpreter.machine import Machine, evaluates
from tilery.interpreter.memory import Allocation, MemRef
from tilery.interpreter.overlap import steps_overlap
from tilery.ir import Error, Operation

_PREDICATES: dict[str, Callable[[int, int], bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "sle": operator.le,
    "ult": lambda first, second: first % 2**64 < second % 2**64,
    "mul": lambda first, second: -(2**63) <= first * second < 2**63,
}


evaluates(tilery.Accumulate)(tm_tensor.accumulate)
evaluates(tilery.Argsort, tilery.SortKeys)(tm_tensor.argsort)


@evaluates(tilery.Guard)
def _guard(op: tilery.Guard, m: Machine) -> None:
    first, second, *sizes = m.ints(op.indices)
    if not _PREDICATES[op.predicate](first, second) and 0 not in sizes:
        raise Error(op.message.replace("{0}", str(first)).replace("{1}", str(second)))


@evaluates(tilery.Apart)
def _apart(op: tilery.Apart, m: Machine) -> np.bool_:
    first, second = m[op.first], m[op.second]
    one, other = first.addresses, second.addresses
    is_apart = not one or not other or one.stop <= other.start or other.stop <= one.start
    is_same = one == other and (first.shape, first.strides) == (second.shape, second.strides)
    return np.bool_(is_apart or (op.or_same and is_same))


@evaluates(tilery.OneToOne)
def _one_to_one(op: tilery.OneToOne, m: Machine) -> np.bool_:
    memref: MemRef = m[op.memref]
    return np.bool_(not steps_overlap(memref.shape, memref.strides))


@evaluates(tilery.Snapshot)
def _snapshot(op: tilery.Snapshot, m: Machine) -> MemRef:
    source: MemRef = m[op.source]
    if m[op.is_needless]:
        return replace(source, is_snapshot=False)
    m.spend(source.array.size)
    return replace(source, allocation=Allocation("the heap"), data=source.data.copy(), is_snapshot=True)


@evaluates(tilery.DropSnapshot)
def _drop_snapshot(op: tilery.DropSnapshot, m: Machine) -> None:
    if m[op.snapshot].is_snapshot:
        m[op.snapshot].free()


@evaluates(tilery.ForgetStrides, tilery.Track, tilery.Release, tilery.Leave)
def _same_memref(op: Operation, m: Machine) -> Any:
    return m[op.operands[0]]


@evaluates(tilery.Scope)
def _scope(op: tilery.Scope, m: Machine) -> np.int64:
    """Only `track` and `leave` read it, and the machine frees a scope's stack by itself."""
    return np.int64(len(m.stack))


@evaluates(tilery.Ask)
def _ask(op: tilery.Ask, m: Machine) -> np.int64:
    memref: MemRef = m[op.memref]
    answers = {
        "freed": memref.allocation.is_freed,
        "constant": memref.allocation.owner == "a global" and not memref.data.flags.writeable,
        "outside": memref.reaches_outside,
    }
    return np.int64(answers[op.question])
