"""The schedule so far: where the next step goes, and which handles it may use."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from tilery import ir
from tilery.dialects import transform
from tilery.dialects.builtin import Module
from tilery.ir import Block, Error, Operation, Trait, Type, Value
from tilery.schedule.builder.caller import blaming_the_caller, caller_location
from tilery.schedule.entry import DEFAULT_ENTRY_POINT

_GIVING_THEIR_TARGET_BACK = (transform.Replacing, transform.FunctionRewrite, transform.ForeachMatch)


class Recorder:
    """A step that is faulty is not kept."""

    def __init__(self) -> None:
        self._module = Module(body=Block(), attrs={transform.WITH_NAMED_SEQUENCE: ir.UNIT})
        self._module.loc = caller_location()
        self._block = self._new_sequence(DEFAULT_ENTRY_POINT, [transform.ANY_OP]).body.block
        self.root: Value = self._block.args[0]
        self.consumers: dict[Value, Operation] = {}

    def _new_sequence(self, name: str, types: Sequence[Type]) -> transform.NamedSequence:
        """It goes before the main one."""
        sequence = transform.NamedSequence(
            sym_name=name, function_type=ir.FunctionType(tuple(types), ()), body=Block(types)
        )
        sequence.loc = caller_location()
        return self._module.body.block.insert(sequence, self._module.body.block.last)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """If anything goes wrong inside, the schedule is as it was before."""
        block, root, consumed = self._block, self.root, len(self.consumers)
        last, sequences = block.last, set(self._module.body.block)
        try:
            with blaming_the_caller():
                yield
        except BaseException:
            while block.last is not last:
                block.terminator.erase()
            for sequence in [op for op in self._module.body.block if op not in sequences]:
                sequence.erase()
            self.root, self.consumers = root, dict(list(self.consumers.items())[:consumed])
            raise

    def place(self, op: Operation) -> None:
        op.loc = caller_location()
        self._block.insert(op)

    def accept(self, step: Operation) -> None:
        """Checks a step that has been placed, and notes the handles that it uses up."""
        ir.verify(step)
        if not isinstance(step, transform.Step):
            return
        consumed = [step.operands[i] for i in step.consumed_operands()]
        self.consumers.update((handle, step) for handle in consumed)
        if self.root in consumed and isinstance(step, _GIVING_THEIR_TARGET_BACK):
            self.root = step.results[0]

    def check_usable(self, handle: Value) -> None:
        if handle.owner is None or not self._module.contains(handle.owner):
            raise Error("this handle belongs to another schedule, or to a step that failed")
        block = self._block
        while block is not handle.block:
            holder = block.parent_op
            assert holder is not None
            if holder.has(Trait.ISOLATED):
                if holder.contains(handle.owner):
                    raise Error("this handle was made in a function that has ended: return it from there")
                raise Error(f"this function of a '{holder.name}' can use only the handles that it is given")
            block = holder.block
        if consumer := self.consumers.get(handle):
            error = Error("this handle's ops have been rewritten: use the handle that the step returned")
            raise error.note(f"'{consumer.name}' rewrote them here", consumer.loc)

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        outer = self._block, self.root
        self._block = block
        try:
            yield
        finally:
            self._block, self.root = outer

    def define(
        self, name: str, types: Sequence[Type], write: Callable[..., Sequence[Value]]
    ) -> transform.NamedSequence:
        """A named sequence of the steps that `write(*arguments)` adds."""
        taken = set(map(ir.symbol_name, self._module.body.block))
        names = (f"{name}_{number}" if number else name for number in count())
        sequence = self._new_sequence(next(each for each in names if each not in taken), types)
        with self.inside(sequence.body.block):
            results = write(*sequence.body.block.args)
            for handle in results:
                self.check_usable(handle)
        _finish(sequence, results)
        return sequence

    def to_module(self) -> Module:
        module = self._module.clone()
        main = module.body.block.terminator
        assert isinstance(main, transform.NamedSequence)
        _finish(main, ())
        ir.verify(module)
        return module


def _finish(sequence: transform.NamedSequence, results: Sequence[Value]) -> None:
    block = sequence.body.block
    block.insert(transform.Yield(results)).loc = sequence.loc
    consumed = transform.consumed_arguments(block)
    uses = (transform.CONSUMED if each.index in consumed else transform.READONLY for each in block.args)
    sequence.arg_attrs = tuple({use: ir.UNIT} for use in uses)
    sequence.function_type = ir.FunctionType(ir.types_of(block.args), ir.types_of(results))
