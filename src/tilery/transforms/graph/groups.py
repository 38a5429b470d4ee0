"""Fuses the groups of ops that a schedule has marked."""

from __future__ import annotations

from functools import partial

from tilery.dialects import linalg
from tilery.ir import Attribute, Error, Operation, Refusal
from tilery.ir.remarks import Missed, remark
from tilery.rewrite import Rewriter, canonicalize
from tilery.transforms.structured.schedule_attributes import (
    GROUP,
    GROUP_TILE,
    GUARDED,
    NUMBER,
    SIZES,
    number_ops,
    schedulable_ops,
)
from tilery.transforms.tiling.fusion import tile_and_fuse


def fuse_groups(root: Operation) -> None:
    """Tiles each op that has GROUP_TILE over threads, with the ops whose GROUP names it inside the tiles."""
    for op in reversed(root.walk(linalg.StructuredOp)):
        sizes = op.attrs.pop(GROUP_TILE, None)
        if sizes is None or op.parent is None:
            continue
        if not SIZES.accepts(sizes):
            raise Error(f"'{GROUP_TILE}' must be a list of tile sizes, but is {sizes}", op.loc)
        is_member = partial(_is_in_group, op.attrs.get(NUMBER))
        trusts_guards = op.attrs.pop(GUARDED, None) is not None
        try:
            tile_and_fuse(
                Rewriter(),
                op,
                SIZES.decode(sizes),
                use_forall=True,
                should_fuse=is_member,
                trusts_guards=trusts_guards,
            )
        except Refusal as refusal:
            remark(op, Missed.GROUP, refusal.message)
    canonicalize(root)
    for member in schedulable_ops(root):
        member.attrs.pop(GROUP, None)
    number_ops(root)


def _is_in_group(number: Attribute | None, op: Operation) -> bool:
    return GROUP in op.attrs and op.attrs[GROUP] is number
