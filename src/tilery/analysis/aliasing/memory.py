"""Whether two memrefs may share memory, and whether an op may touch that of one."""

from __future__ import annotations

from functools import cached_property

from tilery.analysis.aliasing.views import (
    root_of,
)
from tilery.dialects import cf, func, memref, vector
from tilery.ir import (
    Effect,
    Operation,
    SymbolRef,
    Trait,
    Value,
    is_memref,
)

NO_ALIAS = "llvm.noalias"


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


def _function_of(root: Value) -> func.Func | None:
    """The function whose argument the value is."""
    owner = root.owner
    return owner if isinstance(owner, func.Func) and root.block is owner.body.block else None


def is_promised_distinct(root: Value) -> bool:
    function = _function_of(root)
    if function is None or not function.arg_attrs:
        return False
    return NO_ALIAS in function.arg_attrs[root.index]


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
        isinstance(root.op, memref.Allocation) or is_promised_distinct(root) for root in (first, second)
    )


class Aliasing:
    """Answers for the memory of one root. A function's argument may be assumed to overlap no other, as in
    MLIR, if the module's own calls bear that out. A caller that acts on this has to mark `assumed_argument`.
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
            if not (isinstance(given.op, memref.Allocation) or is_promised_distinct(given)):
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

    @property
    def assumed_argument(self) -> tuple[func.Func, int] | None:
        """The function and the position of the argument that an answer took to overlap no other."""
        function = _function_of(self.root)
        return (function, self.root.index) if self._is_assumed and function is not None else None


def may_share(written: Value, other: Value) -> bool:
    """Whether memory that is written may be that of another memref. A constant is never written."""
    root = root_of(other)
    is_constant = isinstance(root.op, memref.GetGlobal) and root.op.definition.constant
    return not is_constant and not are_distinct(root_of(written), root)
