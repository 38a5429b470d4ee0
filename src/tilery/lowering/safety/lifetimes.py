"""Guards against freed memory, wrong frees, writes to constants and views that leave their allocation.

Memrefs that may stand for one another form a family. Most families plainly have none of these faults, and are
left alone. In the others each memref carries a record of its memory, which the guards ask.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tilery.analysis.aliasing.views import VIEWS, root_of
from tilery.analysis.statements import statement_of
from tilery.dialects import affine, arith, bufferization, func, memref, ub
from tilery.dialects.shaped import DimLike
from tilery.dialects.tilery.lifetimes import Ask, Leave, Release, Scope, Track, mark_tracked_results
from tilery.ir import Effect, Operation, Trait, Value, is_memref
from tilery.lowering.guards import Checker
from tilery.rewrite import Rewriter

_FREES = (memref.Dealloc, memref.Realloc)
_ON_THE_HEAP = (memref.Alloc, memref.Realloc, bufferization.Clone, bufferization.ToBuffer)
_CALLS = (func.Call, func.CallIndirect)
_SCOPE_ENDS = (func.Return, memref.AllocaScopeReturn)
_FAULTS = {
    "freed": "uses memory that has been freed",
    "outside": "uses a memref that reaches outside its allocation",
    "constant": "writes to constant memory",
}


def is_hazardous(op: Operation) -> bool:
    """Whether the op could be where one of these faults starts."""
    kinds = (*_FREES, bufferization.Dealloc, memref.Alloca, memref.GetGlobal)
    return isinstance(op, kinds) or _may_reach_outside(op) or _is_poison(op)


def _may_reach_outside(op: Operation) -> bool:
    if isinstance(op, memref.ExtractStridedMetadata):
        return bool(op.results[0].users)
    return isinstance(op, memref.ReinterpretCast) or (
        isinstance(op, memref.Reshape) and not op.source.type.has_rank
    )


def _is_poison(op: Operation) -> bool:
    return isinstance(op, ub.Poison) and is_memref(op.result.type)


def _memrefs(values: Sequence[Value]) -> list[Value]:
    return [value for value in values if is_memref(value.type)]


class _Families:
    def __init__(self, ops: Sequence[Operation]) -> None:
        self._parents: dict[Value, Value] = {}
        self._targets = dict.fromkeys(op.function for op in ops if isinstance(op, func.Constant))
        for op in ops:
            for relatives in self._relatives(op):
                heads = [self.head(value) for value in _memrefs(relatives)]
                self._parents.update((head, heads[0]) for head in heads if head is not heads[0])

    def head(self, value: Value) -> Value:
        """The member that stands for the value's family."""
        path = []
        while value in self._parents:
            path.append(value)
            value = self._parents[value]
        self._parents.update(dict.fromkeys(path, value))
        return value

    def _relatives(self, op: Operation) -> Iterator[Sequence[Value]]:
        if isinstance(op, VIEWS):
            yield op.operands[0], op.results[0]
        elif isinstance(op, memref.DistinctObjects):
            yield from zip(op.operands, op.results)
        elif isinstance(op, _CALLS):
            for function in self._callees(op):
                yield from zip(op.arguments, function.body.block.args)
                for end in _returns(function):
                    yield from zip(end.operands, op.results)
        elif isinstance(op, arith.Select):
            yield *op.operands, op.result
        elif op.successors:
            yield *op.operands, *(argument for block in op.successors for argument in block.args)
        elif op.regions and not isinstance(op, func.Func):
            blocks = [block for region in op.regions for block in region.blocks]
            inner = _memrefs([*op.results, *(argument for block in blocks for argument in block.args)])
            if inner:
                yield (
                    *inner,
                    *op.operands,
                    *(value for block in blocks for value in block.terminator.operands),
                )

    def _callees(self, op: func.Call | func.CallIndirect) -> list[func.Func]:
        if isinstance(op, func.Call):
            found = [op.function]
        else:
            found = [function for function in self._targets if function.function_type is op.callee.type]
        return [function for function in found if not function.is_external]


def _returns(function: func.Func) -> list[Operation]:
    return [block.terminator for block in function.body.blocks if isinstance(block.last, func.Return)]


def _touched(op: Operation) -> dict[Value, bool]:
    """The memrefs whose memory the op needs, and whether it writes to each."""
    if isinstance(op, (*_FREES, memref.Prefetch, affine.Prefetch)):
        return {}
    if isinstance(op, memref.View) or (isinstance(op, func.Call) and op.function.is_external):
        return dict.fromkeys(_memrefs(op.operands), False)
    touched: dict[Value, bool] = {}
    for effect, value in op.effects() or ():
        if value is not None and value.op is not op and is_memref(value.type):
            touched[value] = touched.get(value, False) or effect is Effect.WRITE
    return touched


def _final_users(value: Value) -> list[Operation]:
    """The users of the memref, of its views and of the selects that may pick it, apart from those."""
    users, aliases, seen = [], [value], {value}
    for alias in aliases:
        for user in alias.users:
            if not (
                isinstance(user, arith.Select) or (isinstance(user, VIEWS) and user.operands[0] is alias)
            ):
                users.append(user)
            elif user.results[0] not in seen:
                seen.add(user.results[0])
                aliases.append(user.results[0])
    return users


def _passes_on(user: Operation) -> bool:
    """Whether a memref that the op uses may live on as another value, which is no view of it."""
    has_memrefs = _memrefs([*user.results, *(v for region in user.regions for v in region.block.args)])
    return bool(user.traits & Trait.TERMINATOR or (has_memrefs and not isinstance(user, _ON_THE_HEAP)))


def _is_orderly(free: Operation) -> bool:
    """Whether it frees what its own block has allocated, after all other uses."""
    root = root_of(free.operands[0])
    if not isinstance(root.op, _ON_THE_HEAP) or root.block is not free.block:
        return False
    for user in _final_users(root):
        holder = free.block.ancestor_of(user)
        if user is not free and (holder is None or not holder.is_before(free) or _passes_on(user)):
            return False
    return True


def _written(ops: Sequence[Operation], families: _Families) -> set[Value]:
    return {families.head(value) for op in ops for value, writes in _touched(op).items() if writes}


def withdraw_false_promises(ops: Sequence[Operation]) -> None:
    """A `read_only` buffer is its tensor's own memory. One that may be written to must be a copy instead."""
    promises = [op for op in ops if isinstance(op, bufferization.ToBuffer) and op.read_only]
    if promises:
        families = _Families(ops)
        written = _written(ops, families)
        for op in promises:
            op.read_only = families.head(op.result) not in written


def _possible_faults(ops: Sequence[Operation], families: _Families) -> dict[Value, set[str]]:
    """By the head of each family that needs records, the questions that its uses must ask."""
    faults: dict[Value, set[str]] = {}

    def note(value: Value, question: str) -> None:
        faults.setdefault(families.head(value), set()).add(question)

    written = _written(ops, families)
    leaving = {families.head(v) for op in ops if isinstance(op, _SCOPE_ENDS) for v in _memrefs(op.operands)}
    for op in ops:
        if isinstance(op, _FREES) and not _is_orderly(op):
            note(op.operands[0], "freed")
        elif _is_poison(op) or (isinstance(op, memref.Alloca) and families.head(op.result) in leaving):
            note(op.result, "freed")
        elif isinstance(op, memref.GetGlobal):
            if op.definition.constant and families.head(op.result) in written:
                note(op.result, "constant")
        elif _may_reach_outside(op):
            note(op.results[0], "outside")
    return faults


def _owner(op: Operation) -> str | None:
    """Whose memory the op gives, if it is not that of another memref."""
    if isinstance(op, memref.GetGlobal):
        return "constant" if op.definition.constant else "global"
    if isinstance(op, memref.Alloca):
        return "stack"
    if isinstance(op, _ON_THE_HEAP):
        return "heap"
    return "nobody" if _is_poison(op) else None


def track_memory(root: Operation) -> None:
    ops = root.walk()
    families = _Families(ops)
    faults = _possible_faults(ops, families)
    if faults:
        _Tracker(families, faults).run(ops)


class _Tracker:
    def __init__(self, families: _Families, faults: dict[Value, set[str]]) -> None:
        self._families, self._faults, self._rewriter = families, faults, Rewriter()
        self._scopes: dict[Operation, Value] = {}

    def _questions(self, value: Value) -> set[str]:
        return self._faults.get(self._families.head(value), set())

    def run(self, ops: Sequence[Operation]) -> None:
        """The records come last, since the families don't know the values that they add."""
        origins: list[tuple[Value, str]] = []
        for op in ops:
            if isinstance(op, func.Func) and not op.is_external:
                origins += ((argument, "caller") for argument in op.body.block.args)
                self._mark_results(op)
            elif isinstance(op, func.Call) and op.function.is_external:
                origins += ((result, "heap") for result in _memrefs(op.results))
            elif owner := _owner(op):
                origins.append((op.result, owner))
        origins = [(value, owner) for value, owner in origins if self._questions(value)]
        scopes = {value: self._scope_of(value) for value, owner in origins if owner == "stack"}
        for op in ops:
            self._guard(op)
        for value, owner in origins:
            self._track(value, owner, scopes.get(value))

    def _track(self, value: Value, owner: str, scope: Value | None) -> None:
        # A size needs no record, and proofs can follow it to where it came from.
        users = [user for user in value.users if not isinstance(user, DimLike)]
        with_extent = "outside" in self._questions(value)
        track = self._rewriter.after_value(value).insert(Track(value, scope, owner, with_extent))
        track.loc = value.owner.loc if value.owner else None
        for user in users:
            self._rewriter.replace_operand(user, value, track.result)

    def _mark_results(self, function: func.Func) -> None:
        results = (pair for end in _returns(function) for pair in enumerate(end.operands))
        if positions := sorted({position for position, value in results if self._questions(value)}):
            mark_tracked_results(function, positions)

    def _scope_of(self, value: Value) -> Value | None:
        if not any(map(_passes_on, _final_users(value))):
            return None
        assert value.op is not None
        holder = next(op for op in value.op.ancestors() if isinstance(op, func.Func | memref.AllocaScope))
        if holder not in self._scopes:
            self._scopes[holder] = self._rewriter.at_start(holder.regions[0].block).value(Scope())
        return self._scopes[holder]

    def _guard(self, op: Operation) -> None:
        if not _memrefs(op.operands):
            return
        here = self._rewriter.before(statement_of(op))
        touched = {op.source: False} if isinstance(op, memref.Realloc) else _touched(op)
        for value, writes in touched.items():
            for question, message in _FAULTS.items():
                if question in self._questions(value) and (writes or question != "constant"):
                    Checker(here, op).guard("eq", [here.value(Ask(value, question)), 0], message)
        if isinstance(op, _FREES) and self._questions(op.operands[0]):
            op.set_operand(0, here.value(Release(op.operands[0], op.name)))
        elif isinstance(op, _SCOPE_ENDS) and op.parent_op in self._scopes:
            scope = self._scopes[op.parent_op]
            op.set_operands([here.value(Leave(v, scope)) if self._questions(v) else v for v in op.operands])
