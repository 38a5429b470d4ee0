"""Every change to IR that is in use goes through a rewriter, which tells its listeners."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from tilery.ir import Block, Location, Operation, Value, is_dead, plural
from tilery.rewrite.rules import IN_PLACE, fold

OpT = TypeVar("OpT", bound=Operation)


class Listener:
    def inserted(self, op: Operation) -> None:
        """`op` was put in a block or moved, along with whatever is nested in it."""

    def modified(self, op: Operation) -> None:
        """The operands or attributes of `op` changed."""

    def replaced(self, op: Operation, values: Sequence[Value]) -> None:
        """`values` are about to take over from the results of `op`, which will then be erased."""

    def erased(self, op: Operation) -> None:
        """`op` is about to be erased. Each op nested in it has been announced already."""


class Rewriter:
    """An insertion point, which never moves: `before`, `after`, `at_start` and `at_end` give new ones.

    Ops that it inserts take its location unless they have their own.
    """

    __slots__ = ("anchor", "block", "listeners", "loc")

    def __init__(
        self,
        listeners: Sequence[Listener] = (),
        block: Block | None = None,
        anchor: Operation | None = None,
        loc: Location | None = None,
    ) -> None:
        self.listeners, self.block, self.anchor, self.loc = listeners, block, anchor, loc

    def before(self, op: Operation) -> Rewriter:
        return Rewriter(self.listeners, op.parent, op, op.loc or self.loc)

    def after(self, op: Operation) -> Rewriter:
        return Rewriter(self.listeners, op.parent, op.next, op.loc or self.loc)

    def at_start(self, block: Block) -> Rewriter:
        return Rewriter(self.listeners, block, block.first, self.loc)

    def at_end(self, block: Block) -> Rewriter:
        return Rewriter(self.listeners, block, None, self.loc)

    def after_value(self, value: Value) -> Rewriter:
        return self.at_start(value.block) if value.op is None else self.after(value.op)

    def with_listener(self, listener: Listener) -> Rewriter:
        return Rewriter((*self.listeners, listener), self.block, self.anchor, self.loc)

    def insert(self, op: OpT) -> OpT:
        """Inserts a new op, or moves one here."""
        assert self.block is not None, "this rewriter has no insertion point"
        if op.loc is None:
            for located in op.walk() if op.regions else (op,):
                located.loc = located.loc or self.loc
        self.block.insert(op, self.anchor)
        for listener in self.listeners:
            listener.inserted(op)
        return op

    def value(self, op: Operation) -> Value:
        """Inserts an op of one result, and returns the result."""
        return self.insert(op).results[0]

    def folded(self, op: Operation) -> Value:
        """Like `value`, but inserts a constant, or nothing, if the op folds."""
        assert self.block is not None, "this rewriter has no insertion point"
        self.block.insert(op, self.anchor)
        while (values := fold(op)) is IN_PLACE:
            pass
        if not isinstance(values, list):
            return self.value(op)
        op.erase()
        return self.placed(values)[0]

    def placed(self, values: list[Value]) -> list[Value]:
        """Inserts the constants that a fold made."""
        for value in values:
            if value.op is not None and value.op.parent is None:
                self.insert(value.op)
        return values

    def clone(self, op: OpT, mapping: dict[Value, Value] | None = None) -> OpT:
        return self.insert(op.clone(mapping))

    def clone_body(self, block: Block, arguments: Iterable[Value]) -> list[Value]:
        """Copies the block's ops here, and returns the copies of its terminator's operands."""
        mapping = dict(zip(block.args, arguments, strict=True))
        for op in block.without_terminator():
            self.clone(op, mapping)
        return [mapping.get(value, value) for value in block.terminator.operands]

    def inline_body(self, block: Block, arguments: Iterable[Value]) -> list[Value]:
        """Moves the block's ops here, erases its terminator, and returns that one's operands."""
        for argument, value in zip(block.args, arguments, strict=True):
            self.replace_uses(argument, value)
        for op in block.without_terminator():
            self.insert(op)
        yielded = list(block.terminator.operands)
        self.erase(block.terminator)
        return yielded

    def modified(self, op: Operation) -> None:
        """Announces a change that the caller made to `op` in place."""
        for listener in self.listeners:
            listener.modified(op)

    def set_operand(self, op: Operation, index: int, value: Value) -> None:
        op.set_operand(index, value)
        self.modified(op)

    def replace_operand(self, user: Operation, old: Value, new: Value) -> None:
        user.set_operands([new if operand is old else operand for operand in user.operands])
        self.modified(user)

    def replace_uses(self, old: Value, new: Value, where: Callable[[Operation], bool] | None = None) -> None:
        if old is new:
            return
        for user in list(old.users):
            if where is None or where(user):
                self.replace_operand(user, old, new)

    def replace(self, op: Operation, new: Operation | Value | Sequence[Value]) -> None:
        """Erases `op` in favour of values, or of another op, which is put in its place if it has none."""
        if isinstance(new, Operation):
            if new.parent is None:
                self.before(op).insert(new)
            new = new.results
        values = (new,) if isinstance(new, Value) else new
        if len(values) != len(op.results):
            raise op.error(f"has {plural(len(op.results), 'result')}, but {len(values)} would replace them")
        for listener in self.listeners:
            listener.replaced(op, values)
        for result, value in zip(op.results, values):
            self.replace_uses(result, value)
        self.erase(op)

    def erase(self, op: Operation) -> None:
        if self.listeners:
            for nested in op.walk(post_order=True) if op.regions else (op,):
                for listener in self.listeners:
                    listener.erased(nested)
        op.erase()

    def erase_if_dead(self, *ops: Operation | None) -> None:
        """Erases those that are dead, and then the producers that this leaves dead."""
        stack = list(ops)
        while stack:
            op = stack.pop()
            if op is not None and op.parent is not None and is_dead(op):
                stack += (value.op for value in op.operands)
                self.erase(op)
