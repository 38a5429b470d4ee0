"""An update of a slice of a read-only tensor needs a copy of that tensor. Made early, it is the only one."""

from __future__ import annotations

from tilery.bufferize.empties import updated_operand
from tilery.dialects import func, tensor
from tilery.ir import Operation, Value
from tilery.rewrite import Rewriter


def claim_updated_inputs(root: Operation, rewriter: Rewriter) -> list[Operation]:
    """Returns casts that change no type: each stands for the copy, and both slice ops now use it."""
    claims: list[Operation] = []
    seen: set[Value] = set()
    for insertion in root.walk(tensor.InsertSlice):
        dest = insertion.dest
        if dest.constant is None and not (dest.op is None and isinstance(dest.owner, func.Func)):
            continue
        value: Value | None = insertion.source
        while value is not None and value not in seen and not isinstance(value.op, tensor.ExtractSlice):
            seen.add(value)
            value = updated_operand(value)
        extraction = value and value.defined_by(tensor.ExtractSlice)
        if not extraction or extraction.source is not dest or extraction.block is not insertion.block:
            continue
        if not tensor.covers_whole(insertion) and extraction.static_sizes == insertion.static_sizes:
            claims.append(rewriter.before(extraction).insert(tensor.Cast(dest, result=dest.type)))
            rewriter.set_operand(extraction, 0, claims[-1].result)
            rewriter.set_operand(insertion, 1, claims[-1].result)
    return claims
