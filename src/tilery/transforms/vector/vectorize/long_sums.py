"""Sums in blocks whose running values are in registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilery.dialects import arith, scf
from tilery.ir import Value, types_of
from tilery.rewrite import Rewriter
from tilery.transforms.sums.blocks import Blocks, add_to_total
from tilery.transforms.tiling.peeling import Segment

Accumulate = Callable[[Rewriter, Sequence[Segment], Sequence[Value]], Sequence[Value]]
"""Builds the loops over some segments of the reduced loops, which update the accumulators."""


def accumulate_in_blocks(
    rewriter: Rewriter,
    blocks: Blocks,
    segments: Sequence[Segment],
    starts: Sequence[Value],
    summed: Sequence[int],
    accumulate: Accumulate,
) -> list[Value]:
    """The accumulators that are `summed` move into totals between blocks. The others just carry on."""
    count, whole = len(starts), {segment.loop: segment for segment in segments}

    def add_to_totals(here: Rewriter, state: Sequence[Value]) -> list[Value]:
        accumulators, totals = list(state[:count]), list(state[count:])
        for place, i in enumerate(summed):
            totals[place], accumulators[i] = add_to_total(
                here, totals[place], accumulators[i], compensate=blocks.are_many
            )
        return [*accumulators, *totals]

    def nest(
        here: Rewriter, loops: Sequence[int], block: dict[int, Segment], state: Sequence[Value]
    ) -> Sequence[Value]:
        if loops:
            loop, size = loops[0], blocks.sizes[loops[0]]

            def body(inside: Rewriter, start: Value, carried: list[Value]) -> Sequence[Value]:
                return nest(
                    inside, loops[1:], {**block, loop: whole[loop].part(inside, start, size)}, carried
                )

            return scf.loop(here, (whole[loop].start, whole[loop].stop, size), state, body)
        updated = [*accumulate(here, list(block.values()), state[:count]), *state[count:]]
        ends = [arith.compare(here, "eq", block[loop].stop, whole[loop].stop) for loop in blocks.sizes]
        is_last = arith.all_of(here, ends)
        assert is_last is not None
        return scf.branch(
            here, is_last, types_of(updated), lambda _: updated, lambda arm: add_to_totals(arm, updated)
        )

    totals = [arith.constant(rewriter, 0, starts[i].type) for i in summed]
    state = nest(rewriter, list(blocks.sizes), whole, [*starts, *totals])
    results = list(state[:count])
    for i, total in zip(summed, state[count:]):
        results[i] = rewriter.value(arith.AddF(total, results[i]))
    return results
