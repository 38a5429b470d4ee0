"""Checks that the verifiers of several dialects share. Each raises an error at the op."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence

from tilery.ir import DYNAMIC, Operation, Type, Value, plural, types_of


def check_type_list(
    op: Operation,
    what: str,
    given: Sequence[Type],
    wanted: Sequence[Type],
    source: str,
    fits: Callable[[Type, Type], bool] = operator.is_,
) -> None:
    """The types `given` (each that of a `what`) must be those that `source` asks for."""
    if len(given) != len(wanted):
        raise op.error(f"has {plural(len(given), what)}, but {source} has {len(wanted)}")
    for i, (first, second) in enumerate(zip(given, wanted)):
        if not fits(first, second):
            raise op.error(f"has {what} #{i} of type {first}, but {source} has {second} there")


def check_types(
    op: Operation, what: str, values: Sequence[Value], types: Sequence[Type], source: str
) -> None:
    check_type_list(op, what, types_of(values), types, source)


def check_mixed_list(
    op: Operation, noun: str, values: Sequence[Value], static: Sequence[int], length: int | None = None
) -> None:
    """There must be a value for each dynamic entry, and `length` entries if that is given."""
    if length is not None and len(static) != length:
        raise op.error(f"needs {plural(length, noun)}, but has {len(static)}")
    if len(values) != static.count(DYNAMIC):
        raise op.error(f"needs {plural(static.count(DYNAMIC), f'dynamic {noun}')}, but has {len(values)}")


def check_holds_only(
    holder: Operation, what: str, ops: Iterable[Operation], accepts: Callable[[Operation], bool]
) -> None:
    for op in ops:
        if not accepts(op):
            raise holder.error(f"can hold only {what}, but holds '{op.name}'").note("it is here", op.loc)
