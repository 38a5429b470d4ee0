"""The interpreter of schedules: runs steps, and says which one failed and why."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, cast
from weakref import WeakSet

from tilery.dialects import transform
from tilery.ir import (
    DYNAMIC,
    INDEX,
    Attribute,
    Block,
    Error,
    Index,
    IntegerAttr,
    Op,
    Operation,
    Refusal,
    SymbolRef,
    Trait,
    Value,
    plural,
)
from tilery.ir.verifier import UNFORESEEN
from tilery.passes.context import Context
from tilery.rewrite import Rewriter
from tilery.schedule.handles import Handles, Item, location_of
from tilery.support import extensions
from tilery.support.catalog import Catalog

F = TypeVar("F", bound=Callable[..., Any])

MOST_NESTED_BLOCKS = 200
STEPS: Catalog[type[Op], Callable[[Any, State], None]] = Catalog("tilery.schedule.steps")


def applies(*step_classes: type[transform.Step]) -> Callable[[F], F]:
    """Registers `apply(step, state)`, which binds each of the step's results with `state.set`.

    A Refusal that it raises is a silenceable failure, and any other Error a definite one.
    """

    def register(apply: F) -> F:
        extensions.note_rule(*step_classes)
        for step_class in step_classes:
            STEPS.add(step_class, apply)
        return apply

    return register


def not_implemented(op: Operation) -> Error:
    return Error(f"Tilery can read '{op.name}', but has no implementation of it", op.loc)


class State:
    """One run of a schedule. `rewriter` has no insertion point, and keeps the handles up to date."""

    def __init__(
        self,
        root: Operation,
        library: Mapping[str, transform.NamedSequence],
        context: Context,
        after_step: Callable[[Operation], None] | None = None,
    ) -> None:
        self.context = context  # for the passes that steps run
        self.root, self._library, self._after_step = root, library, after_step
        self.handles = Handles(root)
        self.rewriter = Rewriter([self.handles])
        # The matches that have run outside matchers, and whether each found ops.
        self.searches: dict[Operation, bool] = {}
        self.turns: Counter[Operation] = Counter()  # for steps that treat each target in its own way
        self._depth = 0
        self._is_matching = False
        self._blamed: WeakSet[Error] = WeakSet()

    def items(self, handle: Value) -> list[Item]:
        return self.handles.items(handle)

    def ops(self, handle: Value) -> list[Operation]:
        return cast("list[Operation]", self.items(handle))

    def values(self, handle: Value) -> list[Value]:
        return cast("list[Value]", self.items(handle))

    def params(self, handle: Value) -> list[Attribute]:
        return cast("list[Attribute]", self.items(handle))

    def set(self, handle: Value, items: Iterable[Item]) -> None:
        self.handles.bind(handle, items)

    def one_op(self, handle: Value, what: str = "target") -> Operation:
        ops = self.ops(handle)
        if len(ops) != 1:
            raise Refusal(f"it needs exactly one {what}, but the handle has {plural(len(ops), 'op')}")
        return ops[0]

    def indices(self, handle: Value) -> list[Index]:
        """The integers of a parameter, or the index that each op of a handle computes."""
        return [_as_index(item) for item in self.items(handle)]

    def sizes(self, dynamic: Sequence[Value], static: Sequence[int], targets: int = 1) -> list[list[Index]]:
        """A list such as `[4, %size]`, for each target. A handle has one size for each, or one for all."""
        columns, handles = [], iter(dynamic)
        for size in static:
            column: list[Index] = self.indices(next(handles)) if size == DYNAMIC else [size]
            if len(column) not in (1, targets):
                raise Refusal(f"a handle has {plural(len(column), 'size')} for {plural(targets, 'target')}")
            columns.append(column * targets if len(column) == 1 else column)
        return [[column[i] for column in columns] for i in range(targets)]

    def callee(self, caller: Op, name: SymbolRef) -> transform.NamedSequence:
        """The sequence's definition, which a library supplies if the schedule only declares it."""
        declared = transform.called_sequence(caller, name)
        defined = self._library.get(declared.sym_name) if declared.is_external else declared
        if defined is None:
            raise Error(f"{name} is declared, but no library defines it", declared.loc)
        if defined.function_type is not declared.function_type or defined.consumed != declared.consumed:
            raise Error(f"the library defines {name} with another signature", defined.loc)
        return defined

    @contextmanager
    def matching(self) -> Iterator[None]:
        """Inside, only steps that leave the payload alone may run."""
        outer, self._is_matching = self._is_matching, True
        try:
            yield
        finally:
            self._is_matching = outer

    def record_search(self, step: Operation, *, found: bool) -> None:
        if not self._is_matching:
            self.searches[step] = found or self.searches.get(step, False)

    def start(self, entry: Operation) -> None:
        """Runs a whole schedule on the root."""
        if not isinstance(entry, transform.NamedSequence):
            self.apply(entry)
            return
        with self._blaming(entry):
            self.run_block(entry.body.block, self.arguments_of(entry))

    def arguments_of(self, holder: Operation) -> list[list[Item]]:
        """What the first block of a step gets: the step's operands, or the root if it has none."""
        if holder.operands:
            return [self.items(handle) for handle in holder.operands]
        if (count := len(holder.regions[0].block.args)) != 1:
            raise holder.error(f"gets only the payload's root, but has {plural(count, 'argument')}")
        return [[self.root]]

    def run_block(
        self, block: Block, arguments: Sequence[Sequence[Item]], *, on_refusal: str = "propagate"
    ) -> list[list[Item]]:
        """Runs the steps, and returns what the block yields.

        `on_refusal` is "propagate", "suppress" (go on with the next step) or "stop" (skip the other steps).
        """
        if self._depth >= MOST_NESTED_BLOCKS:
            raise Error(f"sequences are nested {MOST_NESTED_BLOCKS} deep: the recursion never ends")
        steps = [op for op in block if op.dialect != "pdl"]
        end = steps.pop() if steps and steps[-1].has(Trait.TERMINATOR) else None
        local = [*block.args, *(result for step in steps for result in step.results)]
        self._depth += 1
        try:
            with self.handles.scope(local):
                for argument, items in zip(block.args, arguments, strict=True):
                    self.set(argument, items)
                for step in steps:
                    try:
                        self.apply(step)
                    except Refusal:
                        if on_refusal == "propagate":
                            raise
                        self._bind_the_rest(local if on_refusal == "stop" else step.results)
                        if on_refusal == "stop":
                            break
                return [] if end is None else self._yielded(end)
        finally:
            self._depth -= 1

    def _bind_the_rest(self, handles: Sequence[Value]) -> None:
        for handle in handles:
            if not self.handles.is_bound(handle):
                self.set(handle, ())

    def _yielded(self, end: Operation) -> list[list[Item]]:
        with self._blaming(end):
            for handle in end.operands:
                self.handles.check_valid(end, handle)
            return [self.items(handle) for handle in end.operands]

    def apply(self, step: Operation) -> None:
        with self._blaming(step):
            apply = STEPS.get(type(step)) if isinstance(step, transform.Step) else None
            if apply is None:
                raise not_implemented(step)
            assert isinstance(step, transform.Step)
            if self._is_matching and not step.is_matcher:
                raise step.error("can't be part of a matcher, which may only inspect the payload")
            self._take_operands(step)
            self.handles.begin(step)
            self.rewriter = Rewriter([self.handles], loc=step.loc)
            apply(step, self)
            assert all(map(self.handles.is_bound, step.results)), "a result was left unset"
        if self._after_step is not None and not self._is_matching:
            self._after_step(step)

    def _take_operands(self, step: transform.Step) -> None:
        consumed = step.consumed_operands()
        for handle in step.operands:
            self.handles.check_valid(step, handle)
        for i, handle in enumerate(step.operands):
            if not step.allows_aliases:
                self.handles.check_valid(step, handle)
            if i in consumed:
                self.handles.consume(step, i)

    @staticmethod
    def joined(refusals: Sequence[Refusal]) -> Refusal:
        """The first, with the reasons of the others as notes."""
        for other in refusals[1:]:
            refusals[0].note(f"this is refused too: {other.message}", other.location).notes += other.notes
        return refusals[0]

    @contextmanager
    def _blaming(self, step: Operation) -> Iterator[None]:
        """Makes an error point at the innermost step, with a note at the payload op."""
        try:
            yield
        except Error as error:
            if error not in self._blamed:
                self._blamed.add(error)
                _blame(error, step)
            raise
        except UNFORESEEN as cause:
            reason = f"{type(cause).__name__}: {cause}"
            failure = Error(f"'{step.name}' met a case that Tilery doesn't handle ({reason})", step.loc)
            self._blamed.add(failure)
            raise failure from cause


def _blame(error: Error, step: Operation) -> None:
    if error.location not in (None, step.loc):
        notes, error.notes = error.notes, []
        error.note("when applied to this op", error.location).notes += notes
    if f"'{step.name}'" not in error.message:
        verb = "can't be applied" if isinstance(error, Refusal) else "failed"
        error.message = f"'{step.name}' {verb}: {error.message}"
    error.location, error.args = step.loc, (error.message,)


def _as_index(item: Item) -> Index:
    if isinstance(item, IntegerAttr):
        return item.value
    values = item.results if isinstance(item, Operation) else (item,)
    if len(values) != 1 or not isinstance(values[0], Value) or values[0].type is not INDEX:
        raise Refusal("a size must be an integer, or an op with one result of type index", location_of(item))
    return values[0]
