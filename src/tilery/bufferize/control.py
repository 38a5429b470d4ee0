"""Places for the tensors that pass through loops and branches.

A loop carries a tensor in place if each iteration yields it where it found it. Otherwise the buffer changes
hands: the loop takes it from its init, each iteration from the one before, and the result from the last.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery.bufferize.places import Buffer, Part, Place
from tilery.bufferize.plan import Obstacle, Plan
from tilery.dialects import affine, arith, cf, memref, scf
from tilery.ir import Block, Operation, Trait, Value, is_tensor

LOOPS = (scf.For, scf.Forall, scf.While, affine.For)
BRANCHING = (scf.If, scf.IndexSwitch, affine.If, scf.ExecuteRegion)
Loop = scf.For | scf.Forall | scf.While | affine.For

_MOST_LENDERS = 16  # so that a long chain of choices doesn't track ever more buffers


def tensor_positions(values: Sequence[Value]) -> list[int]:
    return [i for i, value in enumerate(values) if is_tensor(value.type)]


class Exit(NamedTuple):
    """The operand through which a region, or a select, offers a value."""

    op: Operation
    position: int


def exits_of(op: Operation, result: int) -> list[Exit]:
    if isinstance(op, arith.Select):
        return [Exit(op, 1), Exit(op, 2)]
    return [Exit(region.block.terminator, result) for region in op.regions]


class ControlFlow(Plan):
    def visit(self, block: Block) -> None:
        raise NotImplementedError

    def is_region_exit(self, op: Operation) -> bool:
        """Whether the op's parent decides about its operands."""
        return bool(op.traits & Trait.TERMINATOR) and isinstance(
            op.parent_op, (*LOOPS, *BRANCHING, memref.AllocaScope)
        )

    def take_all(self, op: Operation) -> None:
        for position in tensor_positions(op.operands):
            self.take(op, position)

    def _enter(self, argument: Value, like: Place) -> Place:
        """Gives a loop's argument a buffer that stands for the place that it starts from."""
        buffer = self.argument_buffer(argument)
        buffer.is_plain = like.is_plain
        buffer.is_in_other_space = like.buffer.is_in_other_space
        runs = like.runs or ((0,) * argument.type.rank if like.buffer.is_plain else None)
        self.assign_place(argument, Place(buffer.whole, None, None if like.is_plain else runs))
        return self.places[argument]

    def visit_loop(self, loop: Loop) -> None:
        first = len(loop.operands) - len(loop.inits)
        slots = tensor_positions(loop.inits)
        starts = {slot: self.write(loop, first + slot) for slot in slots}
        body = loop.regions[0].block
        arguments = body.args[len(body.args) - len(loop.inits) :]
        states = [(place.buffer, place.buffer.read_only) for place in starts.values()]
        for slot, place in starts.items():
            place.buffer.read_only = "a loop is updating its buffer"
            self._enter(arguments[slot], place)
        if isinstance(loop, scf.Forall):
            in_place = self._visit_forall(loop)
        elif isinstance(loop, scf.While):
            in_place = self._visit_while(loop)
        else:
            self.visit(body)
            in_place = {
                slot: slot for slot in slots if self._returns_to(Exit(body.terminator, slot), arguments[slot])
            }
            self._hand_over(body.terminator, 0, {slot: arguments[slot] for slot in in_place})
        for buffer, read_only in reversed(states):
            buffer.read_only = read_only
        self.carried_in_place[loop] = in_place
        for slot in sorted(set(slots) - set(in_place.values())):
            self.take(loop, first + slot)
        for position in tensor_positions(loop.results):
            if position in in_place:
                self.keep(loop.results[position], starts[in_place[position]])
            else:
                self.assign_place(loop.results[position], self.new_place(loop))

    def _returns_to(self, exit: Exit, argument: Value) -> bool:
        """Whether the value that leaves is in the place of the argument, with the same sizes."""
        left, entered = self.place_of(*exit), self.places[argument]
        is_same = left is entered or (left.part == entered.part and argument.type.is_static)
        return (
            is_same
            and not entered.buffer.is_handed_on
            and exit.op.operands[exit.position].type is argument.type
        )

    def _hand_over(self, terminator: Operation, first: int, staying: dict[int, Value]) -> None:
        """`staying` has the argument for each operand, counted from `first`, that stays in place."""
        for argument in staying.values():
            self.kept.add(argument)
            self.places[argument].buffer.is_handed_on = True
        for position in tensor_positions(terminator.operands):
            if position - first not in staying:
                self.take(terminator, position)

    def _visit_while(self, loop: scf.While) -> dict[int, int]:
        before, after = loop.before.block, loop.after.block
        self.visit(before)
        for position in tensor_positions(after.args):
            self._enter(after.args[position], self.place_of(before.terminator, position + 1))
        self.visit(after)
        slot_of = {self.places[before.args[slot]].buffer: slot for slot in tensor_positions(before.args)}
        in_place: dict[int, int] = {}
        for position in tensor_positions(after.args):
            slot = slot_of.get(self.place_of(before.terminator, position + 1).buffer)
            if (
                slot is not None
                and self._returns_to(Exit(before.terminator, position + 1), before.args[slot])
                and self._returns_to(Exit(after.terminator, slot), after.args[position])
            ):
                in_place[position] = slot
        self._hand_over(
            before.terminator, 1, {position: before.args[slot] for position, slot in in_place.items()}
        )
        self._hand_over(
            after.terminator, 0, {slot: after.args[position] for position, slot in in_place.items()}
        )
        return in_place

    def _visit_forall(self, loop: scf.Forall) -> dict[int, int]:
        for argument in loop.iter_args:
            self.kept.add(argument)
            self.places[argument].buffer.owned = False
        outer, self.shared_until = self.shared_until, self.uses.start[loop]
        self.visit(loop.body.block)
        self.shared_until = outer
        return {slot: slot for slot in range(len(loop.results))}

    def visit_parallel_insertions(self, terminator: scf.InParallel) -> None:
        """A source that an insertion, its own or an earlier one, would overwrite is set aside first."""
        written: list[Part] = []
        for op in terminator.body.block:
            source, target = self.place_of(op, 0).part, self.accessed_part(op, self.place_of(op, 1))
            if source == target and all(map(source.is_disjoint_from, written)):
                self.in_position.add(op)
                continue
            written.append(target)
            self.copy_into_position(op)
            if not all(map(source.is_disjoint_from, written)):
                self.relocate(op, 0, Obstacle("it may overlap a slice that is inserted"))

    def visit_branches(self, op: Operation) -> None:
        for region in op.regions:
            for block in region.blocks:
                self.visit(block)
        for position in tensor_positions(op.results):
            self._merge(op, position)

    def visit_select(self, op: arith.Select) -> None:
        self._merge(op, 0)

    def _merge(self, op: Operation, position: int) -> None:
        """A branch lends what it has from outside, and gives away what it has made."""
        exits = exits_of(op, position)
        result = op.results[position]
        start = self.uses.start[op]
        places = [self.place_of(*exit) for exit in exits]
        if all(place is places[0] for place in places) and self.first_seen[places[0]] < start:
            self.keep(result, places[0])
            return
        lenders: dict[Buffer, None] = {}
        all_given = is_plain = True
        for exit, place in zip(exits, places):
            buffer = place.buffer
            is_outer = buffer.birth < start or not (
                buffer.owned or buffer.borrowed or buffer.read_only is None
            )
            if is_outer and len(buffer.borrowed) < _MOST_LENDERS and not buffer.is_in_other_space:
                lenders |= dict.fromkeys(b for b in (buffer, *buffer.borrowed) if b.birth < start)
                all_given = False
                is_plain = is_plain and place.is_plain
            elif exit.op is op:
                copy = self.relocate(*exit, Obstacle("it may be in too many buffers to follow"))
                lenders[copy.buffer] = None
                all_given = False
            else:
                self.take(*exit)
                self.given.add(exit)
        place = self.new_place(op)
        if not all_given:
            place.buffer.owned = any(exit in self.given for exit in exits)
            place.buffer.read_only = "it may be in one of several buffers"
            place.buffer.borrowed, place.buffer.is_plain = tuple(lenders), is_plain
        self.assign_place(result, place)

    def visit_branch(self, op: cf.BranchLike) -> None:
        """Where there are several edges, each passes the same tensors, and only one is taken."""
        taken: dict[Value, Place] = {}
        for position in tensor_positions(op.operands):
            value = op.operands[position]
            if len(op.successors) == 1 or value not in taken:
                taken[value] = self.take(op, position)
            elif taken[value] is not self.places[value]:
                self.relocations[op, position] = taken[value]
