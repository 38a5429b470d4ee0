"""What the rewriting of every op needs: the memrefs of its operands, and the end of each buffer's life."""

from __future__ import annotations

from collections.abc import Sequence

from tilery import ir
from tilery.analysis.statements import statement_of
from tilery.bufferize import buffers
from tilery.bufferize.analysis import Analysis
from tilery.bufferize.places import Buffer, Place
from tilery.dialects import arith, linalg, memref, scf
from tilery.dialects.shaped import CHECKED
from tilery.ir import Block, Operation, Trait, Type, Value, is_tensor
from tilery.rewrite import Rewriter


class Emitter:
    """Ops change in place where they have a form on memrefs. The others are erased at the very end."""

    def __init__(self, plan: Analysis, rewriter: Rewriter) -> None:
        self.plan, self.rewriter = plan, rewriter
        self.memrefs: dict[Value, Value] = {}
        self.homes: dict[Place, Value] = {}  # the first memref of each place
        self.flags: dict[Buffer, Value] = {}  # says whether a buffer is owned, where that depends on a branch
        self.replaced: list[Operation] = []
        self.old_arguments: list[Value] = []
        self._current: dict[Block, Operation] = {}
        self._lives: dict[Block, dict[Buffer, tuple[Value, Operation | None]]] = {}

    def before(self, op: Operation) -> Rewriter:
        return self.rewriter.before(statement_of(op))

    def checked(self, op: Operation, *, needed: bool = True) -> None:
        if needed and self.plan.options.mark_checks:
            op.attrs[CHECKED] = ir.UNIT

    def begin(self, op: Operation) -> None:
        self._current[op.block] = op

    def use(self, place: Place) -> None:
        """Keeps the place's memory alive until the op at hand has run."""
        for buffer in (place.buffer, *place.buffer.borrowed):
            lives = self._lives.get(buffer.home, {})
            if buffer in lives:
                lives[buffer] = (lives[buffer][0], self._current.get(buffer.home))

    def note_memref(self, place: Place, buffer: Value) -> None:
        """Notes the memref of a place. The first of a buffer is the one that is freed."""
        self.homes.setdefault(place, buffer)
        if place.buffer.owned and not place.buffer.is_handed_on:
            self._lives.setdefault(place.buffer.home, {}).setdefault(place.buffer, (buffer, None))
        self.use(place)

    def bind(self, value: Value, buffer: Value) -> None:
        self.memrefs[value] = buffer
        self.note_memref(self.plan.places[value], buffer)

    def free_buffers(self, block: Block) -> None:
        """Each buffer that the block still owns goes after the last op that uses it."""
        for buffer, (value, last) in self._lives.pop(block, {}).items():
            if last is None:
                rewriter = self.rewriter.after_value(value)
            elif last.next is None and last.traits & (Trait.TERMINATOR | Trait.UNKNOWN):
                rewriter = self.rewriter.before(last)
            else:
                rewriter = self.rewriter.after(last)
            if buffer in self.flags:
                rewriter = rewriter.at_start(scf.If.build(rewriter, self.flags[buffer]).then_region.block)
            rewriter.insert(memref.Dealloc(value))

    def operand(self, op: Operation, position: int) -> Value:
        """The operand, or the memref in which the op finds it, after any copy that the plan asks for."""
        value = op.operands[position]
        if not is_tensor(value.type):
            return value
        self.use(self.plan.places[value])
        place = self.plan.relocations.get((op, position))
        if place is None:
            return self.memrefs[value]
        if place not in self.homes:
            self.note_memref(place, buffers.allocate_like(self.before(op), self.memrefs[value]))
            if self.plan.uses.is_read(op, position):
                self.fill_from(self.before(op), value, self.memrefs[value], self.homes[place])
        return self.homes[place]

    def operands(self, op: Operation) -> list[Value]:
        return [self.operand(op, position) for position in range(len(op.operands))]

    def fill_from(self, rewriter: Rewriter, value: Value, source: Value, target: Value) -> None:
        """Copies a tensor, whose memref is `source`."""
        splat = ir.scalar_of(value.constant)
        if splat is not None and target.type.shape == value.type.shape:
            linalg.fill(rewriter, rewriter.value(arith.Constant(splat)), target)
        else:
            buffers.copy(rewriter, source, target, with_linalg=self.plan.options.copy_with_linalg)

    def update(self, op: Operation, operands: Sequence[Value]) -> None:
        op.set_operands(operands)
        self.rewriter.modified(op)

    def convert_results(
        self, op: Operation, types: dict[int, Type], extra: Sequence[Type] = ()
    ) -> list[Value]:
        """Gives the tensor results at some positions these types, drops the others, and appends `extra`.

        Returns the extra results.
        """
        results = []
        for position, result in enumerate(op.results):
            if position in types:
                results.append(Value(types[position], op, 0))
                self.bind(result, results[-1])
            elif not is_tensor(result.type):
                results.append(result)
        added = [Value(type, op, 0) for type in extra]
        op.results = (*results, *added)
        for position, result in enumerate(op.results):
            result.index = position
        return added

    def convert_argument(self, argument: Value, buffer: Value | None = None) -> None:
        """Replaces a block's tensor argument with a row-major memref, or drops it in favour of `buffer`."""
        if buffer is None:
            buffer = argument.block.add_arg(buffers.buffer_type(argument.type), argument.index)
        self.old_arguments.append(argument)
        self.bind(argument, buffer)

    def finish(self) -> None:
        for op in reversed(self.replaced):
            self.rewriter.erase(op)
        for argument in self.old_arguments:
            argument.block.erase_arg(argument.index)
