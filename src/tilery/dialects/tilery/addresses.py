"""The ops that look at the addresses of memrefs at run time."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects import cf
from tilery.ir import I1, Attr, Effect, Op, Operand, Operation, Result, Trait, Value
from tilery.ir.constraints import MEMREF, RANKED_MEMREF
from tilery.syntax import kinds


class Apart(Op, name="tilery.apart"):
    """True only if two memrefs share no byte or, with `or_same`, are one and the same view."""

    first = Operand(MEMREF)
    second = Operand(MEMREF)
    or_same = Attr(kinds.UNIT, False)
    result = Result(infer=lambda op: I1)
    traits = Trait.PURE
    format = "$first `,` $second (`or_same` $or_same^)? attr-dict `:` type($first) `,` type($second)"


class OneToOne(Op, name="tilery.one_to_one"):
    """True only if each element of a memref has an address of its own."""

    memref = Operand(RANKED_MEMREF)
    result = Result(infer=lambda op: I1)
    traits = Trait.PURE
    format = "$memref attr-dict `:` type($memref)"


class Snapshot(Op, name="tilery.snapshot"):
    """The source itself if the condition holds, and else a copy of it with the same layout."""

    source = Operand(MEMREF)
    is_needless = Operand(type=lambda op: I1)
    result = Result(like="source")
    format = "$source `unless` $is_needless attr-dict `:` type($source)"

    def effects(self) -> Sequence[tuple[Effect, Value | None]]:
        return [(Effect.READ, self.source), (Effect.ALLOCATE, self.result)]


class DropSnapshot(Op, name="tilery.drop_snapshot"):
    """Frees the copy that a snapshot made, if it made one."""

    snapshot = Operand(MEMREF, effect=Effect.FREE)
    format = "$snapshot attr-dict `:` type($snapshot)"


class ForgetStrides(Op, name="tilery.forget_strides"):
    """The same memref. A vector is stored to it lane by lane in row-major order, whatever its layout."""

    source = Operand(RANKED_MEMREF)
    result = Result(like="source")
    traits = Trait.PURE
    format = "$source attr-dict `:` type($source)"


def is_address_check(op: Operation) -> bool:
    """Whether the op asserts something of addresses, which no access to memory can change."""
    return isinstance(op, cf.Assert) and isinstance(op.arg.op, Apart | OneToOne)
