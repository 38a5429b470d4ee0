"""Gives each use of an empty or newly filled tensor one of its own, so that no two uses conflict."""

from __future__ import annotations

from tilery.analysis.statements import statement_of
from tilery.bufferize.control import LOOPS
from tilery.dialects import linalg, tensor
from tilery.dialects.interfaces import DestinationStyle
from tilery.ir import Operation
from tilery.rewrite import Rewriter


def separate_fills(root: Operation, rewriter: Rewriter) -> None:
    """Each op that updates a newly filled tensor gets its own: to fill again is cheaper than to copy."""
    for fill in root.walk(linalg.Fill):
        if not fill.results or not isinstance(fill.inits[0].op, tensor.Empty):
            continue
        uses = [(user, position) for user, position in fill.result.uses if _updates(user, position)]
        if fill.result.has_one_use and all(statement_of(user).block is fill.block for user, _ in uses):
            continue
        for user, position in uses:
            rewriter.set_operand(user, position, rewriter.before(statement_of(user)).clone(fill).result)
        if not fill.result.users:
            rewriter.erase(fill)


def _updates(op: Operation, position: int) -> bool:
    return isinstance(op, LOOPS) or (isinstance(op, DestinationStyle) and position in op.init_positions)


def separate_empties(root: Operation, rewriter: Rewriter) -> None:
    """Each use of an empty tensor gets its own, made just before it, so that no two conflict."""
    for empty in root.walk(tensor.Empty):
        pending = [empty]
        while pending:
            pending += _separate(pending.pop(), rewriter)


def _separate(empty: tensor.Empty, rewriter: Rewriter) -> list[tensor.Empty]:
    """Returns the empty tensors that replace slices of this one."""
    slices = []
    for user, position in empty.result.uses:
        if isinstance(user, tensor.ExtractSlice):
            slices.append(tensor.Empty(user.sizes, result=user.result.type))
            rewriter.replace(user, slices[-1])
        else:
            rewriter.set_operand(user, position, rewriter.before(statement_of(user)).clone(empty).result)
    rewriter.erase(empty)
    return slices
