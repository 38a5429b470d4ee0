"""Moves ops into the branches that need them."""

from __future__ import annotations

from tilery.dialects import scf
from tilery.dialects.regions import Conditional
from tilery.ir import Block, Operation, Trait, is_effect_free
from tilery.rewrite import Rewriter


def sink_into_branches(root: Operation) -> None:
    """Users go first, so that their producers can follow them."""
    for op in reversed(root.walk()[1:]):
        if op.results and not op.traits & Trait.TERMINATOR and is_effect_free(op):
            while (arm := _only_arm(op)) is not None:
                Rewriter().at_start(arm).insert(op)


def _only_arm(op: Operation) -> Block | None:
    """The arm, of a branch in the op's own block, that holds all of its users."""
    users = [user for result in op.results for user in result.users]
    branch = op.block.ancestor_of(users[0]) if users else None
    if not isinstance(branch, Conditional | scf.IndexSwitch):
        return None
    arms = (block for region in branch.regions for block in region.blocks)
    return next((arm for arm in arms if all(arm.ancestor_of(user) for user in users)), None)
