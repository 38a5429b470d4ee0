"""The decisions of the analysis, and the two that all others are made of: to write, and to take."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from tilery.analysis.aliasing.boxes import Box, hull
from tilery.analysis.statements import statement_of
from tilery.bufferize.places import Buffer, Part, Place
from tilery.bufferize.uses import Read, Uses
from tilery.dialects import linalg, tensor
from tilery.ir import Location, Operation, Type, Value

# Past these, the search for a conflict gives up and assumes one, which keeps the analysis near linear.
_MOST_READS_EXAMINED = 2000
_MOST_INSERTIONS_FOLLOWED = 256


class Copy(NamedTuple):
    """A copy that bufferization made of an operand, and why."""

    op_name: str
    operand: int
    type: Type
    reason: str
    location: Location | None
    cause: Location | None = None  # where the read is that forced it, if one did

    def __str__(self) -> str:
        cause = "" if self.cause is None else f" at {self.cause}"
        return f"'{self.op_name}' copies operand #{self.operand} ({self.type}): {self.reason}{cause}"


class Obstacle(NamedTuple):
    reason: str
    cause: Location | None = None


class Plan:
    """Gives each tensor a place, going through the ops in program order."""

    def __init__(self, uses: Uses) -> None:
        self.uses, self.boxes = uses, uses.boxes
        self.places: dict[Value, Place] = {}
        self.relocations: dict[tuple[Operation, int], Place] = {}  # operands that first get a new buffer
        self.copies: list[Copy] = []
        self.kept: set[Value] = set()  # results and arguments that need no memref of their own
        self.in_position: set[Operation] = set()  # insertions whose source is where it belongs already
        self.given: set[tuple[Operation, int]] = set()  # yielded operands whose buffer goes to the result
        self.carried_in_place: dict[Operation, dict[int, int]] = {}  # for results of loops, their inits
        self.first_seen: dict[Place, float] = {}  # the position at which a place got its first tensor
        self.shared_until = -1  # buffers born up to this position are shared with other threads
        self._hulls: dict[Value, list[Box | None]] = {}  # for each read, a box around it and all later ones
        self._written: dict[Operation, list[Part]] = {}

    def new_place(self, op: Operation) -> Place:
        """All of a new buffer, made just before `op`."""
        return Place(Buffer(statement_of(op).block, self.uses.start[op]).whole)

    def argument_buffer(self, argument: Value) -> Buffer:
        return Buffer(argument.block, self.uses.definition(argument))

    def assign_place(self, value: Value, place: Place) -> None:
        self.places[value] = place
        self.first_seen.setdefault(place, self.uses.definition(value))
        if self.uses.reads_of(value):
            place.buffer.tenants[value] = place.part
            for lender in place.buffer.borrowed:
                lender.tenants[value] = lender.whole

    def place_of(self, op: Operation, position: int) -> Place:
        """Where the op finds an operand."""
        return self.relocations.get((op, position)) or self.places[op.operands[position]]

    def relocate(self, op: Operation, position: int, obstacle: Obstacle) -> Place:
        """Gives the op a new buffer for an operand, with a copy of the elements if it needs them."""
        place = self.relocations[op, position] = self.new_place(op)
        if self.uses.is_read(op, position):
            self.record_copy(op, position, obstacle)
        return place

    def copy_into_position(self, insertion: Operation) -> None:
        if self.uses.is_read(insertion, 0):
            self.record_copy(insertion, 0, Obstacle("it isn't computed in its destination"))

    def record_copy(self, op: Operation, position: int, obstacle: Obstacle) -> None:
        type = op.operands[position].type
        self.copies.append(Copy(op.name, position, type, obstacle.reason, op.loc, obstacle.cause))

    def keep(self, value: Value, place: Place) -> None:
        """Gives a result or an argument a place that has its memref already."""
        self.kept.add(value)
        self.assign_place(value, place)

    def plain(self, op: Operation, position: int) -> Place:
        """A place with the operand in the row-major layout."""
        place = self.place_of(op, position)
        if place.is_plain:
            return place
        return self.relocate(op, position, Obstacle("it needs the row-major layout"))

    def box_of(self, op: Operation) -> Box | None:
        """None if the op may get at all of its tensor."""
        return None if op in self.uses.covering else self.boxes.of(op)

    def accessed_part(self, op: Operation, place: Place) -> Part:
        return place.boxed(self.box_of(op))

    def write(self, op: Operation, position: int) -> Place:
        """The place in which the op updates an operand: its own, if nothing stands in the way."""
        place = self.place_of(op, position)
        part = self.accessed_part(op, place)
        if obstacle := self.obstacle(op, position, part):
            return self.relocate(op, position, obstacle)
        self._written.setdefault(op, []).append(part)
        return place

    def why_not_taken(self, op: Operation, place: Place) -> Obstacle | None:
        """Ownership passes on only for all of a buffer that the op's own block has made."""
        buffer = place.buffer
        if buffer.is_handed_on:
            return Obstacle("another value has taken its buffer")
        if buffer.read_only or not buffer.owned:
            return Obstacle(buffer.read_only or "its buffer belongs to someone else")
        if not place.is_plain:
            return Obstacle("it is only a part of a buffer, or has another layout")
        if buffer.home is not statement_of(op).block:
            return Obstacle("its buffer belongs to an outer block")
        return None

    def take(self, op: Operation, position: int) -> Place:
        """Gives the op a buffer of its own with the operand in it. Nothing may read the operand later."""
        place = self.place_of(op, position)
        if obstacle := self.why_not_taken(op, place):
            place = self.relocate(op, position, obstacle)
        place.buffer.is_handed_on = True
        return place

    def obstacle(
        self, op: Operation, position: int, part: Part, ignoring: Sequence[int] = ()
    ) -> Obstacle | None:
        """Why the op can't write to `part` on behalf of that operand, its reads of some others apart."""
        buffer, now = part.buffer, self.uses.start[op]
        if buffer.read_only or buffer.is_handed_on:
            return Obstacle(buffer.read_only or "another value has taken its buffer")
        if buffer.birth <= self.shared_until:
            return Obstacle("other iterations share its buffer")
        if not all(part.is_disjoint_from(claimed) for claimed in self._written.get(op, ())):
            return Obstacle("another result of the op goes to the same buffer")
        budget = _MOST_READS_EXAMINED
        for value, held in list(buffer.tenants.items()):
            if self.uses.reads_of(value)[0].until < now:
                del buffer.tenants[value]
                continue
            budget -= 1
            if held.is_disjoint_from(part):
                continue
            for read in self._reads_that_may_meet(value, part, now):
                budget -= 1
                if budget < 0 or self._clobbers(op, position, part, value, read, ignoring):
                    return Obstacle("the old elements are still needed", read.op.loc)
        return None

    def _reads_that_may_meet(self, value: Value, part: Part, now: int) -> Iterator[Read]:
        """The reads from now on, earliest first, until all the rest are seen to keep clear of `part`."""
        reads, place = self.uses.reads_of(value), self.places[value]
        if value not in self._hulls:
            boxes = (self._box_read_by(read) if read.loop is None else None for read in reads)
            self._hulls[value] = list(accumulate(boxes, lambda a, b: a and b and hull(a, b)))
        for i in reversed(range(bisect_right(reads, -now, key=lambda read: -read.until))):
            if place.buffer is part.buffer and place.boxed(self._hulls[value][i]).is_disjoint_from(part):
                return
            yield reads[i]

    def _box_read_by(self, read: Read) -> Box | None:
        """None if the op may read all of the tensor."""
        is_boxed = read.position == 0 and not isinstance(read.op, tensor.InsertsSlice)
        return self.box_of(read.op) if is_boxed else None

    def _clobbers(
        self, op: Operation, position: int, part: Part, value: Value, read: Read, ignoring: Sequence[int]
    ) -> bool:
        if read.loop is not None and self.uses.is_inside(op, read.loop):
            return True
        place = self.places[value]
        if read.op is op:
            if read.position in (position, *ignoring) or (op, read.position) in self.relocations:
                return False
            return not (
                place.is_same(self.place_of(op, position)) and _in_lockstep(op, read.position, position)
            )
        if self.uses.start[read.op] < self.uses.start[op] or self.uses.are_exclusive(op, read.op):
            return False
        return place.buffer is not part.buffer or self._needs_part(read, place, part)

    def _needs_part(self, read: Read, place: Place, part: Part) -> bool:
        """Whether a later op needs any of `part` from the tensor at `place`."""
        if isinstance(read.op, tensor.ParallelInsertSlice) and read.position == 1:
            return False  # an iteration writes only within the slices that it inserts in the end
        if isinstance(read.op, tensor.InsertSlice) and read.position == 1:
            return not self._is_overwritten(read.op, place, part)
        return not place.boxed(self._box_read_by(read)).is_disjoint_from(part)

    def _is_overwritten(self, insertion: tensor.InsertSlice, place: Place, part: Part) -> bool:
        """Whether a chain of insertions into the tensor at `place` replaces `part` before any read of it."""
        for _ in range(_MOST_INSERTIONS_FOLLOWED):
            if self.accessed_part(insertion, place).holds(part):
                return True
            reads = self.uses.reads_of(insertion.result)
            if len(reads) != 1 or reads[0].position != 1 or not isinstance(reads[0].op, tensor.InsertSlice):
                break
            insertion = reads[0].op
        return False


def _in_lockstep(op: Operation, read: int, written: int) -> bool:
    """Whether each element of one operand is read only just before that of the other is written."""
    if not isinstance(op, linalg.StructuredOp):
        return False
    indexing = op.indexing_maps[written]
    return read < len(op.inputs) and indexing.is_permutation and op.indexing_maps[read] is indexing
