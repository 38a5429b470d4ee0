"""The pass by which a saved schedule checks that it meets the ops that it was made for."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tilery.ir import Error, IntegerAttr, Operation, plural
from tilery.passes import register_stage

if TYPE_CHECKING:
    from tilery.dialects import linalg

CHECK_OPS = "tilery-check-ops"
_LABEL = re.compile(r"^op \d+: ")

_AFTER_ANOTHER_PROGRAM = (
    "make a schedule for this program with `tilery explain --schedule` or `tilery tune`, or delete this step "
    "and all after it, which leaves the ops to the automatic scheduler"
)
_AFTER_AN_EDIT = (
    "a change to a split, a group or a version can renumber the ops: undo it, or delete this step and all "
    "after it, which leaves the ops to the automatic scheduler. If the schedule is unedited, make it again "
    "with `tilery explain --schedule` or `tilery tune`"
)


def listed_ops(root: Operation) -> list[str]:
    """What the pass expects of a program with these ops."""
    from tilery.transforms.structured.descriptions import describe

    return [f"op {number}: {describe(op)}" for number, op in enumerate(_by_number(root))]


def _by_number(root: Operation) -> list[linalg.StructuredOp | linalg.Relayout]:
    """Any that has no number comes last."""
    from tilery.transforms.structured.schedule_attributes import NUMBER, schedulable_ops

    def number_of(op: Operation) -> float:
        number = op.attrs.get(NUMBER)
        return number.value if isinstance(number, IntegerAttr) else math.inf

    return sorted(schedulable_ops(root), key=number_of)


@register_stage(CHECK_OPS)
def check_ops(root: Operation, *, ops: tuple[str, ...] = (), any_sizes: bool = False) -> None:
    """Fails unless the numbered ops are those that a saved schedule lists, in that order, and no others.

    `any-sizes` is for the ops that earlier steps have cut, whose factors and tile sizes may be edited.
    """
    from tilery.transforms.structured.descriptions import describe

    present = _by_number(root)
    expected, found = [_LABEL.sub("", each) for each in ops], list(map(describe, present))
    number = _first_mismatch(expected, found, any_sizes)
    if number is None:
        return
    wanted = expected[number] if number < len(expected) else "no further op"
    actual = found[number] if number < len(found) else "no further op"
    message = f"the schedule was made for other ops: as op {number} it expects {wanted}, but found {actual}"
    error = Error(message, present[number].loc if number < len(present) else None)
    if len(expected) != len(found):
        error.note(f"the schedule lists {plural(len(expected), 'op')}, and the program has {len(found)}")
    raise error.note(_AFTER_AN_EDIT if any_sizes else _AFTER_ANOTHER_PROGRAM)


def _first_mismatch(expected: Sequence[str], found: Sequence[str], any_sizes: bool) -> int | None:
    from tilery.transforms.structured.descriptions import without_sizes

    differing = [number for number, pair in enumerate(zip(expected, found)) if pair[0] != pair[1]]
    # An op that is found intact under another number has moved, whatever has taken its place.
    moved = {found[number] for number in differing}
    for number in differing:
        is_resized = without_sizes(expected[number]) == without_sizes(found[number])
        if not (any_sizes and is_resized) or expected[number] in moved:
            return number
    return None if len(expected) == len(found) else min(len(expected), len(found))
