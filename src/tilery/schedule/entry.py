"""Finds a schedule in a module, and runs it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tilery.dialects.builtin import Module
from tilery.ir import UNIT, Block, Error, Operation, StringAttr, symbol_name, verify
from tilery.passes.context import Context
from tilery.syntax import limits

DEFAULT_ENTRY_POINT = "__transform_main"
_NAMED_SEQUENCE = "transform.named_sequence"
_MARK = "transform.with_named_sequence"


def _is_schedule(op: Operation) -> bool:
    """Whether the op is a transform op, or a module of nothing else."""
    if isinstance(op, Module):
        return op.body.block.first is not None and all(map(_is_schedule, op.body.block))
    return op.dialect == "transform"


def _members(root: Operation) -> list[Operation]:
    """The ops of a module and of the modules in it, the outer ones first."""
    found = [root]
    for op in found:
        if isinstance(op, Module):
            found += op.body.block
    return found


def find_schedule(module: Operation, entry_point: str | None = None) -> Operation | None:
    """The named sequence to start from. Unless one is asked for, a sequence without a name will do."""
    members = [op for op in _members(module) if op.dialect == "transform"]
    for op in members:
        if op.name == _NAMED_SEQUENCE and symbol_name(op) == (entry_point or DEFAULT_ENTRY_POINT):
            return op
    unnamed = [op for op in members if op.name != _NAMED_SEQUENCE and op.regions and not op.operands]
    if entry_point not in (None, DEFAULT_ENTRY_POINT) or not unnamed:
        return None
    if len(unnamed) > 1:
        error = Error("there is more than one top-level transform op to start from", unnamed[1].loc)
        raise error.note("the first is here", unnamed[0].loc)
    return unnamed[0]


def remove_schedule(module: Operation, *, unmark: bool = True) -> None:
    """Erases the transform ops, the modules that hold nothing else and, with `unmark`, their attribute."""
    for op in _members(module):
        if op is not module and op.parent is not None and _is_schedule(op):
            op.erase()
        elif unmark:
            op.attrs.pop(_MARK, None)


def tagged_op(root: Operation, tag: str) -> Operation:
    """The op whose `transform.target_tag` is `tag`."""
    found = [op for op in root.walk() if op.attrs.get("transform.target_tag") is StringAttr(tag)]
    if len(found) != 1:
        count = "more than one op has" if found else "no op has"
        raise Error(f'{count} transform.target_tag = "{tag}"', found[1].loc if found else root.loc)
    return found[0]


@limits.deep_nesting
def apply_schedule(
    payload: Operation,
    schedule: Operation | None = None,
    entry_point: str | None = None,
    *,
    context: Context | None = None,
    after_step: Callable[[Operation], None] | None = None,
) -> Operation | None:
    """Changes `payload` as the schedule says: the one in `schedule`, or else the one in the payload itself.

    The context's libraries define the sequences that the schedule only declares. `after_step(step)` is called
    after each step that succeeds, outside matchers.
    Steps can't see a schedule that is in the payload, nor change it.
    Returns the first `structured.match` that ran, if none of them found anything.
    """
    from tilery.dialects import transform
    from tilery.schedule.signatures import hide_new_signatures
    from tilery.schedule.state import State

    context = context or Context()
    holders = [payload if schedule is None else schedule, *context.libraries]
    entry = _entry(holders, entry_point)
    library = {
        op.sym_name: op
        for holder in holders
        for op in _members(holder)
        if isinstance(op, transform.NamedSequence) and not op.is_external
    }
    state = State(payload, library, context, after_step)
    with _set_aside(payload):
        state.start(entry)
    hide_new_signatures(payload)
    try:
        verify(payload)
    except Error as error:
        raise error.note("this schedule left the payload invalid", entry.loc) from None
    return None if any(state.searches.values()) else next(iter(state.searches), None)


def _entry(holders: Sequence[Operation], entry_point: str | None) -> Operation:
    for holder in holders:
        entry = find_schedule(holder, entry_point)
        if entry is not None and entry.regions[0].blocks:
            return entry
    names = [f"@{symbol_name(op)}" for h in holders for op in _members(h) if op.name == _NAMED_SEQUENCE]
    others = f"; the named sequences are {', '.join(names)}" if names else ""
    wanted = entry_point or DEFAULT_ENTRY_POINT
    raise Error(f"there is no schedule to apply: no named sequence defines @{wanted}{others}", holders[0].loc)


@contextmanager
def _set_aside(payload: Operation) -> Iterator[None]:
    """Moves the schedule out of the payload, into modules that mirror the payload's, and back afterwards."""
    moved: list[tuple[Operation, Block, Operation | None]] = []

    def mirror(module: Module) -> Module:
        copy = Module(body=Block(), attrs=module.attrs)
        for op in module.body.block:
            if _is_schedule(op):
                moved.append((op, module.body.block, op.next))
                copy.body.block.insert(op)
            elif isinstance(op, Module):
                copy.body.block.insert(mirror(op))
        return copy

    if isinstance(payload, Module):
        mirror(payload)
    try:
        yield
    finally:
        for op, block, following in reversed(moved):
            has_survived = block.parent_op is not None and payload.contains(block.parent_op)
            home = block if has_survived else payload.regions[0].block
            home.insert(op, following if following is not None and following.parent is home else None)
            if op.name == _NAMED_SEQUENCE and home.parent_op is not None:
                home.parent_op.attrs[_MARK] = UNIT
