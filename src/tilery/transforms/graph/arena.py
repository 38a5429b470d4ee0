"""Gives the intermediate buffers of a block places in one allocation, which they reuse one after another."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tilery import ir
from tilery.dialects import affine, arith, memref, scf
from tilery.ir import Block, Operation
from tilery.ir.attributes import storage_bytes
from tilery.rewrite import Rewriter

_SMALLEST = 32 * 1024 + 1  # bytes; a smaller buffer goes on the stack
_ALIGNMENT = 64
_GAP = 17 * 64  # bytes after each buffer; at distances that are powers of two they compete for cache sets


class _Buffer(NamedTuple):
    """`start` and `end` are positions in the block."""

    allocation: memref.Alloc
    free: memref.Dealloc | None
    start: int
    end: int
    room: int


def plan_arenas(root: Operation) -> None:
    """The body of a parallel loop is left alone: its buffers go on its thread's stack."""
    for block in dict.fromkeys(op.block for op in root.walk(memref.Dealloc)):
        if not any(isinstance(op, scf.Forall | scf.Parallel) for op in block.terminator.ancestors()):
            _plan(block)


def _plan(block: Block) -> None:
    buffers = _static_buffers(block)
    members = list(filter(_may_join, buffers))
    if len(members) < 2:
        return
    offsets = _offsets(members)
    size = max(offset + each.room for each, offset in zip(members, offsets))
    # A result may take over the block of an intermediate, but no part of an arena.
    if size + _pooled_bytes([each for each in buffers if not _may_join(each)]) > _pooled_bytes(buffers):
        return
    rewriter = Rewriter().before(members[0].allocation)
    arena = rewriter.value(memref.Alloc([], [], result=ir.MemRefType((size,), ir.I8)))
    last = max(members, key=lambda each: each.end).free
    assert last is not None
    rewriter.after(last).insert(memref.Dealloc(arena))
    for each, offset in zip(members, offsets):
        assert each.free is not None
        rewriter.erase(each.free)
        here = rewriter.before(each.allocation)
        view = memref.View(arena, arith.constant(here, offset), [], result=each.allocation.result.type)
        here.replace(each.allocation, here.value(view))


def _static_buffers(block: Block) -> list[_Buffer]:
    positions = {op: position for position, op in enumerate(block)}
    buffers = []
    for op, start in positions.items():
        if not isinstance(op, memref.Alloc) or not _is_plain(op):
            continue
        size = op.result.type.num_elements * storage_bytes(op.result.type.element)
        frees = [user for user in op.result.users if isinstance(user, memref.Dealloc)]
        free = frees[0] if len(frees) == 1 and frees[0] in positions else None
        end = len(positions) if free is None else positions[free]
        if _SMALLEST <= size < 2**48:
            buffers.append(_Buffer(op, free, start, end, size + -size % _ALIGNMENT + _GAP))
    return buffers


def _is_plain(op: memref.Alloc) -> bool:
    type = op.result.type
    is_number = isinstance(type.element, ir.FloatType) or type.element in (
        ir.I1,
        ir.I8,
        ir.I16,
        ir.I32,
        ir.I64,
    )
    is_bare = type.is_static and type is ir.MemRefType(type.shape, type.element)
    return is_number and is_bare and (op.alignment or 1) <= _ALIGNMENT


def _may_join(buffer: _Buffer) -> bool:
    """LLVM keeps an element that a scalar loop updates in a register only if its buffer is seen to be new."""
    is_scalar_target = any(
        isinstance(user, memref.Store | affine.Store)
        and not any(isinstance(op, scf.Forall) for op in user.ancestors())
        for user in buffer.allocation.result.users
    )
    return buffer.free is not None and not is_scalar_target


def _offsets(buffers: Sequence[_Buffer]) -> list[int]:
    """The largest first, each at the lowest offset that is free for its life. They are in order of start."""
    neighbours: list[list[int]] = [[] for _ in buffers]
    live: list[int] = []
    for i, buffer in enumerate(buffers):
        live = [j for j in live if buffers[j].end > buffer.start]
        for j in live:
            neighbours[i].append(j)
            neighbours[j].append(i)
        live.append(i)
    offsets: dict[int, int] = {}
    for i in sorted(range(len(buffers)), key=lambda i: -buffers[i].room):
        offset = 0
        for start, room in sorted((offsets[j], buffers[j].room) for j in neighbours[i] if j in offsets):
            if offset + buffers[i].room <= start:
                break
            offset = max(offset, start + room)
        offsets[i] = offset
    return [offsets[i] for i in range(len(buffers))]


def _pooled_bytes(buffers: Sequence[_Buffer]) -> int:
    """What they take as blocks of the runtime's pool, where only one of the same size can follow another."""
    events = [(each.start, each.room, 1) for each in buffers] + [
        (each.end, each.room, -1) for each in buffers
    ]
    live, most = Counter[int](), Counter[int]()
    for _, room, change in sorted(events):
        live[room] += change
        most[room] = max(most[room], live[room])
    return sum(room * count for room, count in most.items())
