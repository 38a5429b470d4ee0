"""How often a loop provably runs, and its body as a single iteration."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects import arith, bounds, tensor
from tilery.dialects.scf import For, Forall, Loop, Parallel
from tilery.ir import Value
from tilery.rewrite import Rewriter


def always_runs(loop: Loop) -> bool:
    """Whether the body runs at least once."""
    return all(
        count or (loop.is_plain and bounds.prove_lt(lower, upper))
        for count, (lower, upper, _) in zip(loop.static_trip_counts, loop.ranges)
    )


def runs_once(loop: Loop, dim: int) -> bool:
    count, (lower, upper, step) = loop.static_trip_counts[dim], loop.ranges[dim]
    if count is not None or not loop.is_plain:
        return count == 1
    facts = bounds.Facts()
    span = facts.of(upper).minus(facts.of(lower))
    return facts.least(span) > 0 and facts.least(facts.of(step).minus(span)) >= 0


def inline_iteration(
    rewriter: Rewriter, loop: Loop, point: Sequence[Value], carried: Sequence[Value]
) -> list[Value]:
    """Moves the body to the insertion point as one sequential iteration, and returns what it carries on."""
    body = loop.regions[0].block
    if isinstance(loop, For):
        return rewriter.inline_body(body, [*point, *carried])
    end, running = body.terminator, list(carried)
    inserts = loop.in_parallel.body.block if isinstance(loop, Forall) else ()
    writes = [(write, write.operands[1].index - loop.rank) for write in inserts]
    for argument, value in zip(body.args, [*point, *carried]):
        rewriter.replace_uses(argument, value)
    for op in body.without_terminator():
        rewriter.insert(op)
    for write, i in writes:
        assert isinstance(write, tensor.ParallelInsertSlice)
        insert = tensor.InsertSlice.of(
            *write.mixed_lists, source=write.source, dest=running[i], result=running[i].type
        )
        running[i] = rewriter.value(insert)
    for i, region in enumerate(end.regions if isinstance(loop, Parallel) else ()):
        (running[i],) = rewriter.inline_body(region.block, [running[i], end.operands[i]])
    return running


def promote(rewriter: Rewriter, loop: Loop) -> None:
    """Replaces a loop of one iteration by its body."""
    here = rewriter.before(loop)
    rewriter.replace(loop, inline_iteration(here, loop, arith.as_values(here, loop.lower_bounds), loop.inits))
