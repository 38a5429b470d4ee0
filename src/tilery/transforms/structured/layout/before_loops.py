"""What can be computed before a nest of scf.for loops, rather than inside it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from tilery import ir
from tilery.dialects import scf
from tilery.dialects.scf.iterations import always_runs
from tilery.dialects.tilery import Guard
from tilery.ir import Index, Operation, Value
from tilery.rewrite import Rewriter


class Dependencies(NamedTuple):
    """What some values are computed from, inside a nest of loops."""

    ops: list[Operation]  # in program order
    loops: list[scf.For]  # those whose induction variables matter, outermost first


def dependencies(
    values: Iterable[Value], nest: Sequence[scf.For], *, with_bounds: bool = False
) -> Dependencies:
    """Refuses unless the ops can be repeated elsewhere. `with_bounds` follows the loops' bounds too."""
    found: set[Operation] = set()
    stack = list(values)
    while stack:
        value = stack.pop()
        owner = value.owner
        if owner is None or not value.is_defined_inside(nest[0]):
            continue
        if isinstance(owner, scf.For) and value is owner.induction_var:
            inputs = owner.operands[:3] if with_bounds else ()
        elif value.op is None:
            raise owner.refusal(
                "the pad depends on a value that this loop carries, which isn't known before it"
            )
        elif owner.regions or not ir.is_effect_free(owner):
            raise owner.refusal(
                f"the pad depends on this {owner.name}, which can't be computed before the loops"
            )
        else:
            inputs = owner.operands
        if owner not in found:
            found.add(owner)
            stack += inputs
    ops = [op for op in nest[0].walk() if op in found and not op.regions]
    return Dependencies(ops, [loop for loop in nest if loop in found])


def with_guards(needed: Dependencies, op: Operation, nest: Sequence[scf.For]) -> Dependencies:
    """Adds the run-time checks before `op` that need no other loops, so that no copy runs unchecked."""
    found, ops = set(needed.ops), nest[0].walk()
    for guard in ops[: ops.index(op)]:
        if isinstance(guard, Guard) and guard.parent_op in nest:
            with suppress(ir.Refusal):
                own = dependencies(guard.operands, nest, with_bounds=True)
                if set(own.loops) <= set(needed.loops):
                    found.update([guard, *own.ops])
    return needed._replace(ops=[each for each in ops if each in found])


def copied_out(rewriter: Rewriter, indices: Sequence[Index], nest: Sequence[scf.For]) -> list[Index]:
    """Computes again, at the rewriter, indices that are the same in all iterations of the nest."""
    mapping: dict[Value, Value] = {}
    for op in dependencies(_values(indices), nest).ops:
        rewriter.clone(op, mapping)
    return [mapping.get(index, index) if isinstance(index, Value) else index for index in indices]


def _values(indices: Iterable[Index]) -> list[Value]:
    return [index for index in indices if isinstance(index, Value)]


def is_invariant(indices: Iterable[Index], nest: Sequence[scf.For]) -> bool:
    try:
        return not dependencies(_values(indices), nest).loops
    except ir.Refusal:
        return False


def enclosing_loops(op: Operation, count: int) -> list[scf.For]:
    """At most `count` loops that hold the op with nothing else between, outermost first."""
    holders = itertools.takewhile(lambda holder: isinstance(holder, scf.For), op.ancestors())
    nest = [loop for loop in itertools.islice(holders, max(count, 0)) if isinstance(loop, scf.For)]
    if not nest:
        raise op.refusal(
            "the op is directly inside no scf.for" if count > 0 else "it needs at least one loop"
        )
    for loop in nest:
        if not loop.is_plain:
            raise loop.refusal("this loop doesn't count in signed index values")
    return nest[::-1]


def unproved_loops(loops: Iterable[scf.For], nest: Sequence[scf.For]) -> list[scf.For]:
    """Those that may not run, so that what is taken out of them must be guarded by a test of their bounds."""
    doubtful = [loop for loop in loops if not always_runs(loop)]
    for loop in doubtful:
        if not is_invariant(loop.operands[:2], nest):
            raise loop.refusal("this loop may not run, and then the slice that is padded may not exist")
    return doubtful
