"""The ops with which compiled code keeps track of whose memory a memref is, and whether it is still there."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects import func, memref
from tilery.ir import INDEX, Attr, Effect, Op, Operand, Operation, OptionalOperand, Result, Value
from tilery.ir.constraints import MEMREF
from tilery.syntax import kinds

OWNERS = ("heap", "stack", "global", "constant", "caller", "nobody")
QUESTIONS = ("freed", "constant", "outside")
_TRACKED_RESULTS = "tilery.tracked_results"


class _Relabelling(memref.ViewLike):
    """The same memref, with other bookkeeping. It must stay where it is."""

    source = Operand(MEMREF)
    result = Result(like="source")
    traits = 0

    def effects(self) -> Sequence[tuple[Effect, Value | None]]:
        return [(Effect.ALLOCATE, None)]


class Track(_Relabelling, name="tilery.track"):
    """Starts a record of the memref's memory. An argument that has one already keeps it.

    Memory on the stack gets a `scope` if it can leave its block.
    """

    scope = OptionalOperand(INDEX)
    owner = Attr(kinds.STRING.where(f"one of {', '.join(OWNERS)}", OWNERS.__contains__))
    with_extent = Attr(kinds.UNIT, False)  # without it, no memref reaches outside this memory
    format = "$source $owner (`in` $scope^)? attr-dict `:` type($source)"


class Release(_Relabelling, name="tilery.release"):
    """Ends the record of memory that `freer` is about to free, and faults if it may not."""

    freer = Attr(kinds.STRING)
    format = "$source $freer attr-dict `:` type($source)"

    def effects(self) -> Sequence[tuple[Effect, Value | None]]:
        return [(Effect.FREE, self.source)]


class Scope(Op, name="tilery.scope"):
    """A number that tells this run of a function or an alloca scope from those around it."""

    result = Result(INDEX)
    format = "attr-dict"

    def effects(self) -> Sequence[tuple[Effect, Value | None]]:
        return [(Effect.ALLOCATE, self.result)]


class Leave(_Relabelling, name="tilery.leave"):
    """The memref as it leaves a scope: freed, if it lies on that scope's stack."""

    scope = Operand(INDEX)
    format = "$source `,` $scope attr-dict `:` type($source)"


class Ask(Op, name="tilery.ask"):
    """1 if a tracked memref is freed, is constant, or reaches outside its allocation; else 0."""

    memref = Operand(MEMREF, effect=Effect.READ)
    question = Attr(kinds.STRING.where(f"one of {', '.join(QUESTIONS)}", QUESTIONS.__contains__))
    result = Result(INDEX)
    format = "$memref $question attr-dict `:` type($memref)"


def freeing_ops(root: Operation) -> set[Operation]:
    """The ops in which tracked memory may be freed."""
    releases = root.walk(Release)
    calls = [op for op in root.walk() if isinstance(op, func.Call | func.CallIndirect)] if releases else []
    return {outer for op in (*releases, *calls) for outer in op.ancestors()}


def mark_tracked_results(function: func.Func, positions: Sequence[int]) -> None:
    function.attrs[_TRACKED_RESULTS] = kinds.I64_ARRAY.encode(tuple(positions))


def tracked_results(function: func.Func) -> Sequence[int]:
    positions = function.attrs.get(_TRACKED_RESULTS)
    return () if positions is None else kinds.I64_ARRAY.decode(positions)
