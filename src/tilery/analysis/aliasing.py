"""Whether two memrefs may share memory, and whether an op may touch that of one."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property

from tilery.dialects import cf, func, memref, vector
from tilery.ir import (
    DYNAMIC,
    UNIT,
    Effect,
    Location,
    MemRefType,
    Operation,
    SymbolRef,
    Trait,
    Value,
    constant_int,
    is_memref,
    strided_layout,
)

NO_ALIAS = "llvm.noalias"
TESTED = "tilery.operands_tested"  # on an op that runs only if its writes may change places
MAY_RACE = "tilery.may_race"  # on a module that came with parallel loops, until they have been looked at
RACE_FREE = "tilery.race_free"  # in such a module, on a parallel loop that is known not to


def root_of(value: Value) -> Value:
    """The memref that a chain of views starts from."""
    while isinstance(value.op, memref.ViewLike | vector.TypeCast):
        value = value.op.operands[0]
    return value


def memory_of(value: Value) -> Hashable:
    """Equal for the views of one memref, and for those of one global however it was looked up."""
    root = root_of(value)
    return root.op.symbol if isinstance(root.op, memref.GetGlobal) else root


_NEW_LAYOUTS = (memref.ReinterpretCast, memref.ExtractStridedMetadata, memref.View)


def layout_source(value: Value) -> Value:
    """The furthest memref of whose elements the value is a selection or a rearrangement."""
    while isinstance(value.op, memref.ViewLike) and not isinstance(value.op, _NEW_LAYOUTS):
        if not value.op.operands[0].type.has_rank:
            break
        value = value.op.operands[0]
    return value


def one_to_one_source(value: Value) -> Value:
    """A memref that the value is a view of, without repeating any of its elements.

    It is the nearest whose type shows that its elements have distinct addresses, or else the furthest.
    """
    last = layout_source(value)
    while value is not last and value.op is not None and not _type_is_one_to_one(value):
        if isinstance(value.op, memref.SubView) and not all(map(constant_int, value.op.mixed_strides)):
            break
        value = value.op.operands[0]
    return value


def is_one_to_one(value: Value) -> bool:
    """Whether the IR shows that each element of a memref has an address of its own."""
    return _type_is_one_to_one(one_to_one_source(value))


def _type_is_one_to_one(value: Value) -> bool:
    type = value.type
    if not isinstance(type, MemRefType):
        return False
    if type.layout is None or (layout := strided_layout(type)) is None:
        return True  # a layout without strides runs as a dense one
    axes = [(stride, size) for stride, size in zip(layout.strides, type.shape) if size != 1]
    reach: float = 0
    for stride, size in sorted(axes, key=lambda axis: abs(axis[0])):
        if stride == DYNAMIC or abs(stride) <= reach:
            return False
        reach += math.inf if size == DYNAMIC else abs(stride) * max(size - 1, 0)
    return True


def effects_on_arguments(call: func.Call) -> list[tuple[Effect, Value]]:
    """A read or a write for each memref that is passed."""
    callee = call.function
    return [
        (Effect.WRITE if callee.is_external or _is_written(callee.body.block.args[i]) else Effect.READ, value)
        for i, value in enumerate(call.arguments)
        if is_memref(value.type)
    ]


def _is_written(argument: Value) -> bool:
    """Or is handed on to where that can't be seen."""
    views = [argument]
    for view in views:
        for user in view.users:
            if isinstance(user, memref.ViewLike):
                views.append(user.results[0])
                continue
            effects = user.effects()
            is_handed_on = user.next is None or any(is_memref(result.type) for result in user.results)
            if effects is None or is_handed_on or any(e is not Effect.READ and v is view for e, v in effects):
                return True
    return False


@dataclass
class Assumptions:
    """What transformations have taken for granted, because the IR neither shows nor contradicts it."""

    reordered: set[Location | None] = field(default_factory=set)  # the places of ops with operands apart
    # A memref and what it is a view of, in case that a later step folds it away; and the place that needs it.
    one_to_one: dict[tuple[Value, Value], Location | None] = field(default_factory=dict)


_assumptions: ContextVar[Assumptions | None] = ContextVar("assumptions", default=None)


@contextmanager
def recording_assumptions() -> Iterator[Assumptions]:
    token = _assumptions.set(assumptions := Assumptions())
    try:
        yield assumptions
    finally:
        _assumptions.reset(token)


def assume_apart(op: Operation) -> None:
    """States that a structured op's iterations are about to change their order."""
    if (assumptions := _assumptions.get()) and TESTED not in op.attrs:
        assumptions.reordered.add(op.loc)


def assume_one_to_one(memory: Value, op: Operation) -> None:
    """States that `op` moves past accesses to the memref because they have other indices."""
    if (assumptions := _assumptions.get()) and not is_one_to_one(memory):
        assumptions.one_to_one.setdefault((memory, layout_source(memory)), op.loc)


def _function_of(root: Value) -> func.Func | None:
    """The function whose argument the value is."""
    owner = root.owner
    return owner if isinstance(owner, func.Func) and root.block is owner.body.block else None


def _is_promised_distinct(root: Value) -> bool:
    function = _function_of(root)
    return function is not None and NO_ALIAS in (function.arg_attrs or [{}] * (root.index + 1))[root.index]


def is_identified(root: Value) -> bool:
    """Whether the root is an allocation, a global or an argument, and so no other memref in disguise."""
    return isinstance(root.op, memref.Allocation | memref.GetGlobal) or _function_of(root) is not None


def are_distinct(first: Value, second: Value) -> bool:
    """Whether the IR shows that two roots share no memory."""
    if first is second:
        return False
    if isinstance(first.op, memref.DistinctObjects) and first.op is second.op:
        return True
    if not (is_identified(first) and is_identified(second)):
        return False
    if isinstance(first.op, memref.GetGlobal) and isinstance(second.op, memref.GetGlobal):
        return first.op.symbol != second.op.symbol
    return any(
        isinstance(root.op, memref.Allocation) or _is_promised_distinct(root) for root in (first, second)
    )


class Aliasing:
    """Answers for the memory of one root. A function's argument may be assumed to overlap no other, as in
    MLIR, if the module's own calls bear that out. `record` then states this, and calls from outside check it.
    """

    def __init__(self, base: Value) -> None:
        self.root, self._is_assumed = root_of(base), False

    def may_overlap(self, value: Value) -> bool:
        other = root_of(value)
        if are_distinct(self.root, other):
            return False
        if other is self.root or not is_identified(other) or not self._callers_agree:
            return True
        self._is_assumed = True
        return False

    @cached_property
    def _callers_agree(self) -> bool:
        function = _function_of(self.root)
        if function is None:
            return False
        *_, top = function, *function.ancestors()
        name = SymbolRef((function.sym_name,))
        for user in (op for op in top.walk() if name in op.attrs.values()):
            if not isinstance(user, func.Call):
                return False
            roots = [root_of(argument) for argument in user.arguments]
            given = roots.pop(self.root.index)
            if not all(are_distinct(given, other) for other in roots if is_memref(other.type)):
                return False
            if not (isinstance(given.op, memref.Allocation) or _is_promised_distinct(given)):
                return False
        return True

    def touches(self, op: Operation, *, reads_count: bool) -> bool:
        """Whether the op itself, apart from nested ones, may write to the memory, or read it."""
        if isinstance(op, cf.Assert | vector.Print):
            return False
        if op.traits & Trait.UNKNOWN:
            return any(is_memref(value.type) and self.may_overlap(value) for value in op.operands)
        effects = op.effects()
        ignored = (Effect.ALLOCATE,) if reads_count else (Effect.ALLOCATE, Effect.READ)
        return effects is None or any(
            effect not in ignored and (value is None or self.may_overlap(value)) for effect, value in effects
        )

    def record(self) -> None:
        function = _function_of(self.root)
        if self._is_assumed and function is not None:
            attrs = [dict(each) for each in function.arg_attrs or [{}] * len(function.body.block.args)]
            attrs[self.root.index][NO_ALIAS] = UNIT
            function.arg_attrs = attrs
