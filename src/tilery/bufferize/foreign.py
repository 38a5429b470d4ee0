"""Where tensors meet the memrefs of the program itself, whose accesses the analysis doesn't follow."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from typing import NamedTuple

from tilery.analysis.aliasing.memory import is_identified, is_promised_distinct
from tilery.analysis.aliasing.views import root_of
from tilery.bufferize.uses import VIEWS, Read, Uses
from tilery.dialects import arith, bufferization, linalg, memref, tensor
from tilery.dialects.tilery.addresses import Snapshot
from tilery.ir import Effect, Operation, Trait, Value, is_memref, is_tensor


class Reach(NamedTuple):
    """What the program does with the memref that it gets from a tensor."""

    users: list[Operation]  # of the memref and of its views
    is_written: bool
    escapes: bool  # it may be freed, or used where `users` don't show


def reach_of(op: bufferization.ToBuffer) -> Reach:
    users: dict[Operation, None] = {}
    is_written = escapes = False
    pending = [op.result]
    while pending:
        value = pending.pop()
        for user in [user for user in value.users if user not in users]:
            users[user] = None
            effects = user.effects()
            own = [Effect.WRITE] if effects is None else [effect for effect, on in effects if on is value]
            is_written |= Effect.WRITE in own
            is_stored = isinstance(user, memref.Store) and user.value is value
            is_passed_on = bool(user.traits & (Trait.TERMINATOR | Trait.UNKNOWN))
            is_elsewhere = op.block.ancestor_of(user) is None
            takes_address = isinstance(user, memref.ExtractAlignedPointerAsIndex)
            escapes |= Effect.FREE in own or is_stored or is_passed_on or is_elsewhere or takes_address
            derived = [result for result in user.results if is_memref(result.type)]
            escapes |= bool(derived) and not isinstance(user, memref.ViewLike)
            pending += derived
    return Reach(list(users), is_written and not op.read_only, escapes)


def _memory_effects(op: Operation) -> list[tuple[Effect, Value | None]]:
    """Each with its memref, or with None if that may be any."""
    effects = () if isinstance(op, Snapshot) else op.effects()  # it only stands in for what is read next
    if effects is None:
        return [] if isinstance(op, tensor.ParallelInsertSlice) else [(Effect.WRITE, None)]
    return [(effect, value) for effect, value in effects if value is not None and is_memref(value.type)]


class _Touches:
    """The positions of the ops that touch memory. An argument that overlaps no other has its own list."""

    _SHARED, _UNKNOWN = "shared", "unknown"

    def __init__(self, end: int) -> None:
        self._positions: dict[Value | str, list[int]] = defaultdict(list)
        self._every: list[int] = []
        self._end = end

    def _memory(self, buffer: Value | None) -> Value | str:
        root = None if buffer is None else root_of(buffer)
        if root is None or not is_identified(root):
            return self._UNKNOWN
        return root if is_promised_distinct(root) else self._SHARED

    def add(self, position: int, buffer: Value | None) -> None:
        self._positions[self._memory(buffer)].append(position)
        self._every.append(position)

    def next(self, position: int, buffer: Value) -> int:
        """The first after this one that may touch the buffer's memory, or the end."""
        memory = self._memory(buffer)
        lists = [self._positions[memory], self._positions[self._UNKNOWN]]
        if memory == self._UNKNOWN:
            lists = [self._every]
        later = ((each, bisect_right(each, position)) for each in lists)
        return min((each[first] for each, first in later if first < len(each)), default=self._end)


class Foreign:
    """Tells whether a tensor that is made from a memref can stay in that memref."""

    def __init__(self, uses: Uses) -> None:
        self._uses, self._ops = uses, list(uses.start)
        self._changes, self._accesses = _Touches(len(self._ops)), _Touches(len(self._ops))
        self._borrowers: dict[Value, list[bufferization.ToTensor]] = {}
        for position, op in enumerate(self._ops):
            if isinstance(op, bufferization.ToTensor):
                self._borrowers.setdefault(root_of(op.buffer), []).append(op)
                if op.restrict:
                    continue
            for effect, buffer in _memory_effects(op):
                if effect is not Effect.ALLOCATE:
                    self._accesses.add(position, buffer)
                if effect in (Effect.WRITE, Effect.FREE):
                    self._changes.add(position, buffer)

    def _end_of(self, read: Read) -> int:
        """A structured op goes on reading its operands while its body runs."""
        is_structured = isinstance(read.op, linalg.StructuredOp)
        return max(read.until, self._uses.end[read.op]) if is_structured else read.until

    def _is_read_from(self, op: bufferization.ToTensor, limit: int, *, through_updates: bool) -> bool:
        """Whether a tensor that may share the result's memory is read at or after that position."""
        pending, seen = [op.result], set[Value]()
        while pending:
            value = pending.pop()
            if any(self._end_of(read) >= limit for read in self._uses.reads_of(value)):
                return True
            for user in value.users:
                if isinstance(user, linalg.StructuredOp | tensor.InsertSlice) and value not in user.inits:
                    continue  # its results lie in its inits
                holder = user.parent_op if user.traits & Trait.TERMINATOR else None
                if holder or through_updates or isinstance(user, (*VIEWS, arith.Select, tensor.InsertSlice)):
                    found = [v for v in (holder or user).results if is_tensor(v.type) and v not in seen]
                    seen.update(found)
                    pending += found
        return False

    def stays_unchanged(self, op: bufferization.ToTensor) -> bool:
        limit = self._changes.next(self._uses.start[op], op.buffer)
        return limit == len(self._ops) or not self._is_read_from(op, limit, through_updates=False)

    def is_scratch(self, op: bufferization.ToTensor) -> bool:
        """Whether the next thing to touch the memref puts a tensor into it, and ends all reads.

        No other tensor from the same memory may be read meanwhile, whatever `restrict` promises.
        """
        limit = self._accesses.next(self._uses.start[op], op.buffer)
        last = self._ops[limit] if limit < len(self._ops) else None
        if not (op.restrict and op.writable and isinstance(last, bufferization.MaterializeInDestination)):
            return False
        if last.dest is not op.buffer or last.block is not op.block:
            return False
        start = self._uses.start
        return not any(
            self._is_read_from(each, limit + 1 if each is op else start[op], through_updates=True)
            for each in self._borrowers[root_of(op.buffer)]
            if start[each] < limit
        )
