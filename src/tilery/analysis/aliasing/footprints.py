"""The memory that one iteration of a parallel loop may touch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tilery.analysis.aliasing.memory import effects_on_arguments
from tilery.analysis.aliasing.views import is_allocated_inside
from tilery.dialects import func, memref, scf, tensor, vector
from tilery.dialects.tilery.addresses import DropSnapshot
from tilery.dialects.tilery.lifetimes import Ask
from tilery.dialects.vector.memory import PartialLoad, PartialStore
from tilery.ir import Effect, Index, Operation, Value, is_memref

_Spans = tuple[tuple[Index, Index, Index], ...]  # an offset, a size and a stride for each axis
_ELEMENT_ACCESSES = (memref.Load, memref.Store, memref.AtomicRMW, memref.GenericAtomicRMW)


class Footprint(NamedTuple):
    """A box of a memref, or of a loop's shared output. With no `spans` it is all of it."""

    memory: Value
    writes: bool
    spans: _Spans | None = None
    update: str | None = None  # the kind of an atomic update whose turn doesn't matter


class Untraceable(Exception):
    """The loop may touch memory that its ops don't name."""


def insertions(loop: scf.Loop) -> list[Footprint]:
    if not isinstance(loop, scf.Forall):
        return []
    return [
        Footprint(op.dest, True, tuple(zip(*op.mixed_lists)))
        for op in loop.in_parallel.body.block
        if isinstance(op, tensor.ParallelInsertSlice)
    ]


class Footprints:
    """Remembers what it has found out about the functions that loops call."""

    def __init__(self) -> None:
        self._is_self_contained: dict[func.Func, bool] = {}

    def of(self, loop: scf.Loop) -> list[Footprint]:
        """Those in memrefs, apart from the buffers that each iteration allocates for itself."""
        found = dict.fromkeys(each for op in loop.walk()[1:] for each in self._of_op(op))
        return [each for each in found if not is_allocated_inside(each.memory, loop)]

    def _of_op(self, op: Operation) -> Iterator[Footprint]:
        if isinstance(op, func.CallIndirect):
            raise Untraceable
        if isinstance(op, func.Call):
            if not self._touches_only_arguments(op.function):
                raise Untraceable
            yield from (
                Footprint(value, effect is Effect.WRITE) for effect, value in effects_on_arguments(op)
            )
        elif not isinstance(op, memref.Prefetch | DropSnapshot | Ask):
            effects = op.effects()
            if effects is None:
                effects = [(Effect.WRITE, operand) for operand in op.operands]
            for effect, value in effects:
                if value is not None and is_memref(value.type) and effect is not Effect.ALLOCATE:
                    yield Footprint(value, effect is not Effect.READ, _spans(op), _commuting_update(op))

    def _touches_only_arguments(self, function: func.Func) -> bool:
        if function not in self._is_self_contained:
            reached, seen, is_contained = [function], {function}, True
            for each in reached:
                for op in each.walk():
                    if isinstance(op, func.Call) and op.function not in seen:
                        seen.add(op.function)
                        reached.append(op.function)
                    is_variable = isinstance(op, memref.GetGlobal) and not op.definition.constant
                    is_contained &= not (is_variable or isinstance(op, func.CallIndirect))
            self._is_self_contained[function] = is_contained
        return self._is_self_contained[function]


def _spans(op: Operation) -> _Spans | None:
    window: Sequence[int]
    if isinstance(op, _ELEMENT_ACCESSES):
        window = [1] * len(op.indices)
    elif isinstance(op, vector.Transfer) and op.base.type.element is op.vector_type.element:
        window = op.window
    elif isinstance(op, vector.Load | vector.Store | PartialLoad | PartialStore):
        moved = op.value_to_store if isinstance(op, vector.Store | PartialStore) else op.results[0]
        lanes = () if moved.type is op.base.type.element else moved.type.shape
        if len(lanes) > len(op.indices):
            return None
        window = [*[1] * (len(op.indices) - len(lanes)), *lanes]
    else:
        return None
    return tuple((index, size, 1) for index, size in zip(op.indices, window))


def _commuting_update(op: Operation) -> str | None:
    """A sum of floats depends on the order in its last digits, so it doesn't count."""
    if isinstance(op, memref.AtomicRMW) and op.is_unused and op.kind not in ("assign", "addf", "mulf"):
        return str(op.kind)
    return None
