"""Looks ahead for updates of a slice that end in its insertion, so that they can be done in place."""

from __future__ import annotations

from typing import NamedTuple

from tilery.bufferize.empties import updated_operand
from tilery.dialects import func, tensor
from tilery.ir import Operation, Value
from tilery.rewrite import Rewriter


class Claims(NamedTuple):
    casts: set[Operation]  # each changes no type, and stands for the one copy of a read-only tensor
    heirs: dict[Value, Operation]  # for a slice, the op that starts the update that is inserted in the end


def stake_claims(root: Operation, rewriter: Rewriter) -> Claims:
    claims, seen = Claims(set(), {}), set[Value]()
    for insertion in root.walk(tensor.InsertsSlice):
        value: Value | None = insertion.source
        heir: Operation | None = None
        while value is not None and value not in seen and not isinstance(value.op, tensor.ExtractSlice):
            seen.add(value)
            heir, value = value.op, updated_operand(value)
        extraction = value and value.defined_by(tensor.ExtractSlice)
        if not extraction or extraction.source is not insertion.dest or heir is None:
            continue
        claims.heirs[extraction.result] = heir
        if _updates_an_input(extraction, insertion):
            copy = rewriter.before(extraction).insert(tensor.Cast(insertion.dest, result=insertion.dest.type))
            claims.casts.add(copy)
            rewriter.set_operand(extraction, 0, copy.result)
            rewriter.set_operand(insertion, 1, copy.result)
    return claims


def _updates_an_input(extraction: tensor.ExtractSlice, insertion: tensor.InsertsSlice) -> bool:
    """Then the insertion needs a copy of the whole. Made before the slice is taken, that is the only one."""
    dest = insertion.dest
    is_input = dest.constant is not None or (dest.op is None and isinstance(dest.owner, func.Func))
    is_alike = extraction.block is insertion.block and extraction.static_sizes == insertion.static_sizes
    return is_input and is_alike and not tensor.covers_whole(insertion)
