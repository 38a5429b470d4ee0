"""Finds the layers that a network repeats, so that one compiled function can serve them all."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from tilery.frontends.torch.graph import Step, Value, tensor_info

_SHORTEST_LAYER = 16  # steps; a call of fewer costs more than compiling them again saves
_LEAST_SAVING = 64  # steps that need no compiling
_MOST_PERIODS = 16  # the commonest distances between equal steps that are tried
_TYPICAL_SIZE = 64


class _Repetition(NamedTuple):
    start: int
    stop: int
    period: int

    @property
    def copies(self) -> int:
        return (self.stop - self.start) // self.period

    @property
    def saving(self) -> int:
        return (self.copies - 1) * self.period


def cut_into_layers(steps: Sequence[Step], kinds: Sequence[str], reads: Sequence[list[Value]]) -> list[int]:
    """Where to cut. Equal steps have equal `kinds`, and `reads` are their operands' bases."""
    found = _longest_repetition(kinds)
    if found is None or found.saving < _LEAST_SAVING:
        return []
    start, stop, period = found
    if any("convolution" in step.name for step in steps[start : start + period]):
        return []  # the compiler chooses the layouts between convolutions, but not those of arguments
    crossing = _crossing_elements(steps, reads)
    # A first layer may be given up for a narrower cut, which separates no ops that would have been fused.
    offsets = range(start, min(start + period, stop - 2 * period + 1))
    first = min(
        offsets, key=lambda offset: (crossing[offset + period], -((stop - offset) // period), -offset)
    )
    cuts = list(range(first, stop + 1, period))
    before = cut_into_layers(steps[:first], kinds[:first], reads[:first])
    after = cut_into_layers(steps[cuts[-1] :], kinds[cuts[-1] :], reads[cuts[-1] :])
    return [*before, *cuts, *(cuts[-1] + each for each in after)]


def _longest_repetition(kinds: Sequence[str]) -> _Repetition | None:
    places: dict[str, list[int]] = {}
    for position, kind in enumerate(kinds):
        places.setdefault(kind, []).append(position)
    gaps = (b - a for each in places.values() for a, b in pairwise(each))
    distances = Counter(gap * math.ceil(_SHORTEST_LAYER / gap) for gap in gaps)
    found = []
    for period, _ in distances.most_common(_MOST_PERIODS):
        position = 0
        for is_equal, run in groupby(a == b for a, b in zip(kinds, kinds[period:])):
            length = len(list(run))
            if is_equal:
                found.append(_Repetition(position, position + length + period, period))
            position += length
    return max(found, key=lambda each: each.saving, default=None)


def _crossing_elements(steps: Sequence[Step], reads: Sequence[list[Value]]) -> list[int]:
    """For each position, how much is made before it and read from there on."""
    last_read = {value: position for position, values in enumerate(reads) for value in values}
    changes = [0] * (len(steps) + 1)
    for position, step in enumerate(steps):
        for value in filter(last_read.__contains__, step.outputs):
            elements = math.prod(n if isinstance(n, int) else _TYPICAL_SIZE for n in tensor_info(value).shape)
            changes[position + 1] += elements
            changes[last_read[value] + 1] -= elements
    return list(accumulate(changes))
