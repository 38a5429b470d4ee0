"""Walks the ops of one function, and keeps what stands for each of its values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from tilery.codegen import buffers, cells
from tilery.codegen.buffers import Buffer, Unranked
from tilery.codegen.cells import Held
from tilery.codegen.host_calls import HostCall
from tilery.codegen.lanes import Unsupported
from tilery.codegen.offsets import Offset, Point, register
from tilery.codegen.vectors.recipe import DEEPEST_RECIPE, Vec
from tilery.codegen.vectors.storage import settle
from tilery.codegen.work import Work
from tilery.codegen.writer import Code
from tilery.dialects import func, vector
from tilery.ir import Attribute, Block, Effect, Error, Index, Operation, Trait, Value, all_effects
from tilery.support import extensions

F = TypeVar("F", bound=Callable[..., Any])

_EMITTERS: dict[type, Callable[..., Any]] = {}


def emits(*op_classes: type[Operation]) -> Callable[[F], F]:
    """Registers `emit(function, op)`, which returns what stands for the result, or a list for several."""

    def register_emitter(emitter: F) -> F:
        extensions.note_rule(*op_classes)
        _EMITTERS.update(dict.fromkeys(op_classes, emitter))
        return emitter

    return register_emitter


class Symbols(Protocol):
    """What a function needs from the module around it."""

    work: Work

    def function_symbol(self, function: func.Func) -> str: ...
    def constant_index(self, owner: Operation | Attribute, data: Callable[[], Any]) -> int: ...
    def add_host_call(self, call: HostCall) -> int: ...
    def is_in_library(self, function: func.Func) -> bool: ...


class Function:
    def __init__(self, symbols: Symbols, code: Code, *, is_threaded: bool = False) -> None:
        self.symbols, self.code = symbols, code
        self.is_threaded = is_threaded  # the body of a parallel loop
        self.values: dict[Value, Held] = {}
        self.mask: Vec | None = None  # of the `vector.mask` around the op at hand
        self.to_free: dict[Block, list[Buffer]] = {}  # when the block ends
        self._offsets: dict[str, Offset] = {}

    def __getitem__(self, value: Value) -> Held:
        return self.values[value]

    def all(self, values: Iterable[Value]) -> list[Held]:
        return [self.values[value] for value in values]

    def bind(self, values: Sequence[Value], held: Sequence[Held]) -> None:
        self.values.update(zip(values, held, strict=True))

    def scalar(self, value: Value) -> str:
        held = self.values[value]
        assert isinstance(held, str), value
        return held

    def vector(self, value: Value) -> Vec:
        held = self.values[value]
        assert isinstance(held, Vec), value
        return held

    def any_buffer(self, value: Value) -> Buffer | Unranked:
        held = self.values[value]
        assert isinstance(held, Buffer | Unranked), value
        return held

    def buffer(self, value: Value) -> Buffer:
        held = self.values[value]
        assert isinstance(held, Buffer), value
        return held

    def offset(self, index: Index) -> Offset:
        if not isinstance(index, Value):
            return Offset(index)
        operand = self.scalar(index)
        return self._offsets.get(operand) or Offset.of(operand)

    def offsets(self, indices: Iterable[Index]) -> Point:
        return tuple(map(self.offset, indices))

    def index(self, offset: Offset) -> str:
        """The offset as a value of type index, whose terms `offset` can still see."""
        operand = register(self.code, offset)
        self._offsets[operand] = offset
        return operand

    def emit_block(self, block: Block, arguments: Sequence[Held]) -> Operation:
        """Emits all but the terminator, which it returns."""
        self.bind(block.args, arguments)
        pending: list[Value] = []  # vectors whose recipes haven't been evaluated
        for op in block:
            if pending and _is_barrier(op):
                self._settle_before(op, pending)
            self.code.location = op.loc
            if op.traits & Trait.TERMINATOR and op.next is None:
                break
            self.emit(op)
            for result in op.results:
                held = self.values[result]
                if isinstance(held, Vec):
                    pending.append(result)
                    if held.depth >= DEEPEST_RECIPE:
                        settle(self.code, held)
        if block in self.to_free:
            for held in self.all(block.terminator.operands):
                if isinstance(held, Vec):
                    settle(self.code, held)
            for buffer in self.to_free.pop(block):
                buffers.free(self.code, buffer)
        return block.terminator

    def yielded(self, block: Block, arguments: Sequence[Held] = ()) -> list[Held]:
        return self.all(self.emit_block(block, arguments).operands)

    def _settle_before(self, barrier: Operation, pending: list[Value]) -> None:
        # These evaluate their own operands in time, and in the order that suits them.
        consumes = isinstance(barrier, vector.TransferWrite | vector.Mask) or not barrier.regions
        for value in pending:
            users = (barrier.block.ancestor_of(user) for user in value.users)
            if any(u is None or barrier.is_before(u) or (u is barrier and not consumes) for u in users):
                settle(self.code, self.vector(value))
        pending.clear()

    def emit(self, op: Operation) -> None:
        emitter = next((_EMITTERS[base] for base in type(op).__mro__ if base in _EMITTERS), None)
        try:
            if reason := op.nonsense():
                raise Unsupported(reason)
            for result in op.results:
                cells.check_type(result.type)
            if emitter is None:
                raise Unsupported("Tilery has no machine code for it")
            results = emitter(self, op)
        except Unsupported as cause:
            raise Error(f"'{op.name}' can't run: {cause.message}", op.loc) from None
        except Error as error:
            error.location = error.location or op.loc
            raise
        if op.results:
            self.bind(op.results, results if isinstance(results, list) else [results])


def _is_barrier(op: Operation) -> bool:
    """Whether a recipe can't wait past the op: it branches, or it may change memory."""
    if op.traits & Trait.TERMINATOR or (op.regions and not isinstance(op, vector.Mask)):
        return True
    effects = all_effects(op)
    return effects is None or any(effect in (Effect.WRITE, Effect.FREE) for effect, _ in effects)
