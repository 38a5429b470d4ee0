"""What the ops of a schedule share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from tilery.affine import is_permutation
from tilery.dialects.transform.types import OPS
from tilery.ir import I32, Attr, Block, Op, OpaqueAttr, Operand, Operation, Result, Value
from tilery.syntax import kinds

FUNCTIONAL = " attr-dict `:` functional-type(operands, results)"
TYPED_TARGET = " attr-dict `:` type($target)"

FAILURE_MODE = kinds.int_enum({"propagate": 1, "suppress": 2}, I32)
INTEGERS = kinds.array_of(kinds.I64)
STRINGS = kinds.array_of(kinds.STRING)
POSITIVE = kinds.I64.where("a positive i64", lambda value: value > 0)
NON_NEGATIVE = kinds.I64.where("an i64 that is not negative", lambda value: value >= 0)
DEVICE_MAPPING = kinds.array_of(kinds.instance_of("a device mapping", OpaqueAttr))


def flag() -> Attr[bool]:
    return Attr(kinds.UNIT, False)


def integer_array() -> Attr[tuple[int, ...]]:
    """A dense array that is empty unless given."""
    return Attr(kinds.I64_ARRAY, ())


class Consumed(Operand):
    """A handle that can't be used after the step, nor can any other handle to or into its payload."""


class Step(Op):
    """An op of a schedule that does something when its turn comes."""

    is_matcher: ClassVar[bool] = False  # it leaves the payload alone, so a matcher may use it
    allows_aliases: ClassVar[bool] = False  # a consumed operand may repeat an op, or overlap the others

    def consumed_operands(self) -> list[int]:
        return [field.locate(self).start for field in self.schema.operands if isinstance(field, Consumed)]

    def result_name(self, result: Value) -> str | None:
        fields = self.schema.results
        starts = (field.name for field in fields if result in field.items(self)[:1])
        return next(starts, None) if len(fields) > 1 else None

    def check_permutation(self, what: str, order: Sequence[int]) -> None:
        if not is_permutation(order):
            raise self.error(f"needs '{what}' to be a permutation, but it is {list(order)}")


class Matcher(Step):
    is_matcher = True


class Updating(Step):
    """Works on or inside its targets, whose handle stays valid."""

    target = Operand(OPS)
    format = "$target" + TYPED_TARGET


class Consuming(Step):
    """Rewrites its targets, whose handle is used up."""

    target = Consumed(OPS)
    format = "$target" + FUNCTIONAL


class Replacing(Consuming):
    """Rewrites its targets, and gives a handle to what they became."""

    result = Result(OPS)


def consumes(op: Operation, handle: Value) -> bool:
    return isinstance(op, Step) and any(op.operands[i] is handle for i in op.consumed_operands())


def consumed_arguments(block: Block) -> list[int]:
    """Those that the block's own steps consume. As in MLIR, a use further in is checked only when it runs."""
    return [
        arg.index for arg in block.args if any(op.parent is block and consumes(op, arg) for op in arg.users)
    ]
