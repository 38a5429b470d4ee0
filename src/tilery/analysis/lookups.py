"""How the elements that a structured op's body looks up move with its loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery.affine import Linear
from tilery.dialects import affine, arith, linalg, memref, scf, tensor
from tilery.ir import Operation, Value

PADDED = "tilery.padded"  # on an scf.if whose condition keeps its lookup within the table
_NO_LOOPS = frozenset[int]()


class Lookup(NamedTuple):
    rows: frozenset[int]  # the loops on which the indices but the last depend
    columns: frozenset[int]  # those on which the last depends
    run: int | None  # the one of those along which it goes up by one


def lookups_of(op: linalg.StructuredOp) -> tuple[Lookup, ...]:
    body = op.body.block
    if not any(isinstance(nested, tensor.Extract | memref.Load) for nested in body):
        return ()
    loops = {argument: frozenset(map.used_dims()) for argument, map in zip(body.args, op.indexing_maps)}
    counts: dict[Value, int] = {}  # for a value that goes up by one along a loop, that loop
    found = []
    for nested in body.without_terminator():
        each = [loops.get(operand, _NO_LOOPS) for operand in nested.operands]
        loops.update(dict.fromkeys(nested.results, _NO_LOOPS.union(*each)))
        if isinstance(nested, linalg.Index):
            loops[nested.result], counts[nested.result] = frozenset([nested.dim]), nested.dim
        elif isinstance(nested, tensor.Extract | memref.Load):
            found.append(Lookup(_NO_LOOPS.union(*each[:-1]), each[-1], counts.get(nested.operands[-1])))
        elif _is_sum(nested):
            for loop in (counts[operand] for operand in nested.operands if operand in counts):
                if sum(loop in others for others in each) == 1:
                    counts[nested.result] = loop
    return tuple(found)


def _is_sum(op: Operation) -> bool:
    if not isinstance(op, affine.Apply):
        return isinstance(op, arith.AddI)
    (expr,), count = op.map.results, len(op.operands)
    form = Linear.of(expr)
    return len(form.terms) == count and all(not atom.depth and n == 1 for atom, n in form.terms.items())


class PaddedLookup(NamedTuple):
    """`table[indices]` if each index is at least 0 and below its limit, and otherwise `padding`."""

    table: Value
    indices: Sequence[Value]
    limits: list[Value | None]  # None for an index that is always inside
    padding: Value


def padded_lookup(op: Operation) -> PaddedLookup | None:
    if not isinstance(op, scf.If) or PADDED not in op.attrs or len(op.results) != 1:
        return None
    inside, outside = (region.block for region in op.regions)
    lookup = inside.terminator.operands[0].op
    if not isinstance(lookup, tensor.Extract | memref.Load) or inside.without_terminator() != [lookup]:
        return None
    (table, *indices), limits, tests = lookup.operands, dict[Value, Value](), [op.condition]
    for test in tests:
        if isinstance(test.op, arith.AndI):
            tests += test.op.operands
        elif isinstance(test.op, arith.CmpI) and test.op.predicate == "ult" and test.op.lhs in indices:
            if limits.setdefault(test.op.lhs, test.op.rhs) is not test.op.rhs:
                return None
        else:
            return None
    if outside.without_terminator():
        return None
    return PaddedLookup(table, indices, [*map(limits.get, indices)], outside.terminator.operands[0])
