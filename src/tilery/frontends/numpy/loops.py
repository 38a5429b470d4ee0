"""Finds the long Python loops that a tape has unrolled, so that their bodies are compiled once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

_FEWEST_STEPS = 300  # of a loop; a shorter one compiles soon enough, and its iterations fuse
_FEWEST_ITERATIONS = 4
_SHORTEST_BODY = 24  # steps; a shorter one is repeated, so that some iterations still fuse
_LONGEST_PERIOD = 600
_PERIODS_TRIED = 12


class Operation(NamedTuple):
    """A step. Its results are the values from `first` to the next step's `first`."""

    kind: Hashable  # equal for steps that do the same to their operands
    operands: tuple[int, ...]
    first: int


class Loop(NamedTuple):
    start: int  # the step at which the body first begins
    period: int  # steps in the body
    iterations: int
    shift: int  # values that the body makes
    carried: tuple[int, ...]  # values from before the body; the next iteration reads those `shift` later

    @property
    def stop(self) -> int:
        return self.start + self.period * self.iterations


def find_loops(steps: Sequence[Operation], kept: Sequence[int]) -> Iterator[Loop]:
    """In order. `kept` are the values that are read after the last step, which only marks the end."""
    places: dict[Hashable, list[int]] = defaultdict(list)
    ranks = []
    for position, step in enumerate(steps):
        ranks.append(len(places[step.kind]))
        places[step.kind].append(position)
    start = 0
    while start + _FEWEST_STEPS < len(steps):
        later = islice(places[steps[start].kind], ranks[start] + 1, ranks[start] + 1 + _PERIODS_TRIED)
        skipped = 1
        for period in (each - start for each in later if each - start <= _LONGEST_PERIOD):
            length = _periodic_length(steps, start, period)
            if length >= max(_FEWEST_STEPS, _FEWEST_ITERATIONS * period):
                if loop := _loop_within(steps, start, period, length, kept):
                    yield loop
                skipped = loop.stop - start if loop else length
                break
        start += skipped


def _shift(steps: Sequence[Operation], start: int, period: int) -> int:
    return steps[start + period].first - steps[start].first


def _periodic_length(steps: Sequence[Operation], start: int, period: int) -> int:
    """For how many steps each operand stays the same from one period to the next, or moves along with it."""
    shift = _shift(steps, start, period)
    for position in range(start + period, len(steps)):
        rounds, phase = divmod(position - start, period)
        step, model, second = steps[position], steps[start + phase], steps[start + period + phase]
        if step.kind != model.kind or len(step.operands) != len(model.operands):
            break
        if not all(
            own == old + rounds * shift if new != old else own == old < steps[start].first
            for own, old, new in zip(step.operands, model.operands, second.operands)
        ):
            break
    return position - start


def _carried(steps: Sequence[Operation], start: int, period: int) -> tuple[int, ...]:
    first, shift = steps[start].first, _shift(steps, start, period)
    pairs = (
        pair
        for position in range(start, start + period)
        for pair in zip(steps[position].operands, steps[position + period].operands)
    )
    return tuple(sorted({each for old, new in pairs if old != new for each in range(old, first, shift)}))


def _loop_within(
    steps: Sequence[Operation], start: int, period: int, length: int, kept: Sequence[int]
) -> Loop | None:
    """It begins where the fewest values are carried. None if many iterations' values are needed later."""
    best = min(range(start, start + period), key=lambda each: len(_carried(steps, each, period)))
    body = period * -(-_SHORTEST_BODY // period)
    shift, carried = _shift(steps, best, body), _carried(steps, best, body)
    most = (start + length - best) // body
    for count in (most, most - 1):
        loop = Loop(best, body, count, shift, carried)
        inside = range(steps[best].first, steps[loop.stop].first)
        later = {*kept, *(each for step in steps[loop.stop :] for each in step.operands)}
        if all(each not in inside or each - count * shift in carried for each in later):
            return loop
    return None
