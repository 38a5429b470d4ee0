"""Edits the operands of a structured op together with their maps and the body's arguments."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tilery.affine import AffineMap
from tilery.dialects.linalg.structured import Generic, StructuredOp
from tilery.ir import Value
from tilery.rewrite import Rewriter


class Access(NamedTuple):
    """An operand, its map, and the body's argument for it."""

    value: Value
    map: AffineMap
    argument: Value


def accesses(op: StructuredOp) -> tuple[list[Access], list[Access]]:
    """Of the inputs and of the inits."""
    every = list(map(Access, op.operands, op.indexing_maps, op.body.block.args))
    return every[: len(op.inputs)], every[len(op.inputs) :]


def sized_loops(some: Iterable[Access]) -> set[int]:
    """The loops whose sizes these operands tell."""
    return {expr.value for access in some for expr in access.map.results if expr.is_dim}


def with_accesses(
    rewriter: Rewriter, op: StructuredOp, inputs: Sequence[Access], inits: Sequence[Access]
) -> Generic:
    """Inserts a linalg.generic that takes over the body of `op`. Unlisted arguments must be unused."""
    every = [*inputs, *inits]
    _set_arguments(op, every)
    values, maps = [access.value for access in every], tuple(access.map for access in every)
    new = Generic(values[: len(inputs)], values[len(inputs) :], op.body.take(), maps, op.iterator_types)
    new.attrs |= op.extra_attrs
    new.loc = op.loc
    return rewriter.before(op).insert(new)


def necessary_inputs(rewriter: Rewriter, inputs: Sequence[Access], inits: Sequence[Access]) -> list[Access]:
    """Those that are read or that size a loop. Reads of a repeated one go to the first."""
    distinct: dict[tuple[Value, AffineMap], Access] = {}
    for access in inputs:
        rewriter.replace_uses(access.argument, distinct.setdefault(access[:2], access).argument)
    sized = sized_loops([*inits, *(access for access in distinct.values() if access.argument.users)])
    kept = []
    for access in distinct.values():
        if access.argument.users or not sized_loops([access]) <= sized:
            kept.append(access)
            sized |= sized_loops([access])
    return kept


def drop_unnecessary_inputs(rewriter: Rewriter, op: Generic) -> None:
    """Changes the op in place."""
    inputs, inits = accesses(op)
    kept = necessary_inputs(rewriter, inputs, inits)
    if len(kept) < len(inputs):
        _set_arguments(op, [*kept, *inits])
        op.inputs = [access.value for access in kept]
        op.indexing_maps = tuple(access.map for access in (*kept, *inits))
        rewriter.modified(op)


def _set_arguments(op: StructuredOp, every: Sequence[Access]) -> None:
    op.body.block.args = [access.argument for access in every]
    for i, access in enumerate(every):
        access.argument.index = i
