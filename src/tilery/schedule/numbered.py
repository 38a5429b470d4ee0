"""Checks on the steps that name ops by number, which suit only the program that they were made for."""

from __future__ import annotations

from tilery.dialects import linalg, transform
from tilery.ir import ArrayAttr, Attribute, Error, Operation, Refusal, Value, plural
from tilery.passes.record import stages_done
from tilery.passes.saved_ops import CHECK_OPS
from tilery.transforms.structured.descriptions import describe
from tilery.transforms.structured.schedule_attributes import GROUP_TILE, NUMBER

_ADVICE = (
    "if the schedule was made for another program, make one for this program with "
    "`tilery explain --schedule` or `tilery tune`; or delete the steps for this op, which leaves it to the "
    "automatic scheduler"
)


def check_number_exists(root: Operation, number: Attribute) -> None:
    numbers = [op.attrs[NUMBER] for op in root.walk() if NUMBER in op.attrs]
    if number not in numbers:
        found = f"only {plural(len(numbers), 'numbered op')}" if numbers else "no numbered ops"
        raise Refusal(f"it expects an op with {NUMBER} = {number}, but the program has {found}").note(_ADVICE)


def is_unchecked_number(root: Operation, handle: Value) -> bool:
    """Whether the handle is a match by number, in a schedule that doesn't list the ops that it expects."""
    match = handle.op
    is_by_number = isinstance(match, transform.Match) and NUMBER in (match.op_attrs or {})
    return is_by_number and CHECK_OPS not in stages_done(root)


def check_annotation_fits(op: Operation, name: str, value: Attribute) -> None:
    """Without that list, a plan or a tile that doesn't fit is the only sign of another program."""
    if isinstance(op, linalg.StructuredOp | linalg.Relayout) and (reason := _misfit(op, name, value)):
        message = f"the '{name}' for this number doesn't fit {describe(op)}: {reason}"
        raise Refusal(message, op.loc).note(_ADVICE)


def _misfit(op: linalg.StructuredOp | linalg.Relayout, name: str, value: Attribute) -> str | None:
    from tilery.transforms.structured.kernel import PLAN, Plan, obstacle

    if name not in (PLAN, GROUP_TILE):
        return None
    if not isinstance(op, linalg.StructuredOp):
        return "it expects a structured op"
    if name == GROUP_TILE:
        count = len(value.items) if isinstance(value, ArrayAttr) else 0
        return f"it has {count} sizes for {plural(op.num_loops, 'loop')}" if count > op.num_loops else None
    try:
        return obstacle(op, Plan.parse(value, op))
    except Error as error:
        return error.message
