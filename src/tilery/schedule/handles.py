"""What each handle of a running schedule stands for, kept up to date as the payload changes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tilery.dialects import transform
from tilery.ir import (
    AffineMapAttr,
    Attribute,
    Error,
    IntegerAttr,
    Location,
    Operation,
    Refusal,
    Trait,
    Type,
    TypeAttr,
    Value,
)
from tilery.rewrite import Listener

Item = Operation | Value | Attribute

# Patterns wrap these around an op that they replace by one of another type.
_ADAPTERS = frozenset(
    """builtin.unrealized_conversion_cast memref.cast tensor.cast tensor.collapse_shape tensor.expand_shape
    tensor.insert_slice tensor.reshape""".split()
)
_SORTS: dict[Type, type] = {
    transform.ANY_VALUE: Value,
    transform.ANY_PARAM: Attribute,
    transform.MAP_PARAM: AffineMapAttr,
    transform.TYPE_PARAM: TypeAttr,
}


def location_of(item: Item) -> Location | None:
    op = item.owner if isinstance(item, Value) else item
    return op.loc if isinstance(op, Operation) else None


def _fits(item: Item, type: Type) -> bool:
    if isinstance(type, transform.OperationType):
        return isinstance(item, Operation) and item.name == type.op_name
    if isinstance(type, transform.ParamType):
        return isinstance(item, IntegerAttr) and item.type is type.integer
    return isinstance(item, _SORTS.get(type, Operation))


class _Invalidation(NamedTuple):
    consumer: Operation
    operand: int
    item: Item | None  # what the handle shared with the consumed one; None if it is that one


class _Loss(NamedTuple):
    """An op was replaced by values that no one op like it computes."""

    step: Operation | None


class Handles(Listener):
    """Lists are not edited when the payload changes: reading one follows the recorded replacements."""

    def __init__(self, root: Operation) -> None:
        self._root = root
        self._items: dict[Value, list[Item]] = {}
        self._holders: dict[Item, dict[Value, None]] = {}
        self._successors: dict[Item, Item | _Loss] = {}
        self._invalid: dict[Value, _Invalidation] = {}
        self._step: Operation | None = None
        self._new_ops: set[Operation] = set()

    def begin(self, step: Operation) -> None:
        self._step = step
        self._new_ops.clear()

    def bind(self, handle: Value, items: Iterable[Item]) -> None:
        listed = list(items)
        self.unbind(handle)
        self.extend(handle, listed)

    def extend(self, handle: Value, listed: Sequence[Item]) -> None:
        for item in listed:
            if not _fits(item, handle.type):
                found = f"a '{item.name}'" if isinstance(item, Operation) else str(item)
                raise Refusal(f"a handle of type {handle.type} can't hold {found}", location_of(item))
        self._hold(handle, listed)

    def _hold(self, handle: Value, items: Sequence[Item]) -> None:
        self._items.setdefault(handle, []).extend(items)
        for item in items:
            if not isinstance(item, Attribute):
                self._holders.setdefault(item, {})[handle] = None

    def unbind(self, handle: Value) -> None:
        self._invalid.pop(handle, None)
        for item in self._items.pop(handle, ()):
            while item in self._successors and not isinstance(later := self._successors[item], _Loss):
                item = later
            if (holders := self._holders.get(item)) is not None:
                holders.pop(handle, None)
                if not holders:
                    del self._holders[item]

    @contextmanager
    def scope(self, local: Sequence[Value]) -> Iterator[None]:
        """The handles of one run of a block. A run that is under way further out gets its own back."""
        outer = [(h, self._items[h], self._invalid.get(h)) for h in local if h in self._items]
        for handle, _, _ in outer:
            del self._items[handle]
        try:
            yield
        finally:
            for handle in local:
                self.unbind(handle)
            for handle, items, invalidation in outer:
                self._hold(handle, items)
                if invalidation is not None:
                    self._invalid[handle] = invalidation

    def is_bound(self, handle: Value) -> bool:
        return handle in self._items

    def items(self, handle: Value) -> list[Item]:
        return [current for item in self._items[handle] if (current := self.current(item)) is not None]

    def current(self, item: Item) -> Item | None:
        """What has taken the item's place, or None if it was erased."""
        while (later := self._successors.get(item)) is not None:
            if isinstance(later, _Loss):
                message = "the handle's op has been replaced, and no op like it took its place"
                error = Refusal(message, location_of(item))
                raise error.note("this step replaced it", later.step.loc if later.step else None)
            item = later
        return item if self.is_alive(item) else None

    def is_alive(self, item: Item) -> bool:
        op = item.owner if isinstance(item, Value) else item
        return isinstance(op, Attribute) or (op is not None and (op.parent is not None or op is self._root))

    def check_valid(self, user: Operation, handle: Value) -> None:
        if (cause := self._invalid.get(handle)) is None:
            return
        error = Error(f"'{user.name}' uses a handle that an earlier step has invalidated", user.loc)
        error.note("the handle is defined here", location_of(handle))
        consumed = f"'{cause.consumer.name}' consumed its operand #{cause.operand}"
        if cause.item is None:
            raise error.note(f"{consumed}, which is that handle", cause.consumer.loc)
        error.note(f"{consumed}, and with it every handle to or into the same payload", cause.consumer.loc)
        raise error.note("both handles covered this part of the payload", location_of(cause.item))

    def consume(self, step: transform.Step, operand: int) -> None:
        """Invalidates the operand, and every handle to what it points to or to anything nested in that."""
        handle = step.operands[operand]
        if transform.PARAMS.accepts(handle.type):
            return
        items = self.items(handle)
        seen: set[Item] = set()
        for item in items:
            if item in seen and not step.allows_aliases:
                message = f"operand #{operand} is consumed, but points to this more than once"
                raise Refusal(message, location_of(item))
            seen.add(item)
        self._invalid[handle] = _Invalidation(step, operand, None)
        for part in (part for item in items for part in _parts(item)):
            for holder in self._holders.pop(part, ()):
                self._invalid.setdefault(holder, _Invalidation(step, operand, part))

    def inserted(self, op: Operation) -> None:
        self._new_ops.add(op)

    def replaced(self, op: Operation, values: Sequence[Value]) -> None:
        for result, value in zip(op.results, values):
            self.forward(result, value)
        if op in self._holders:
            successor = self._successor(op, values)
            if successor is None:
                self._successors[op] = _Loss(self._step)
            else:
                self.forward(op, successor)

    def forward(self, old: Item, new: Item) -> None:
        """Makes the handles to `old` point to `new`."""
        if old is not new and old in self._holders:
            self._successors[old] = new
            self._holders.setdefault(new, {}).update(self._holders.pop(old))

    def _successor(self, op: Operation, values: Sequence[Value]) -> Operation | None:
        """The op of the same name that computes the values, or else a constant or a new op of its dialect."""
        if not values:
            beside = (new for new in (op.prev, op.next) if new is not None and new in self._new_ops)
            return next((new for new in beside if new.name == op.name), None)
        while len(definers := {value.op for value in values}) == 1 and (new := definers.pop()) is not None:
            if new.name == op.name:
                return new
            if new.name not in _ADAPTERS:
                is_akin = new.has(Trait.CONSTANT) or (new in self._new_ops and new.dialect == op.dialect)
                return new if is_akin and all(_fits(new, h.type) for h in self._holders[op]) else None
            values = new.operands[:1]
        return None


def _parts(item: Item) -> Iterator[Item]:
    """The ops and values that rewriting the item may change."""
    assert not isinstance(item, Attribute)
    yield item
    if isinstance(item, Operation):
        tops = [item]
    elif item.op is not None:
        tops = [item.op]
    else:
        tops = list(item.block)
    for op in (op for top in tops for op in top.walk()):
        yield op
        yield from op.results
        yield from (argument for region in op.regions for block in region.blocks for argument in block.args)
