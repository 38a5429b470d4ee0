"""Compares the speeds of two calls on a machine whose own speed comes and goes.

The two take short turns, and only the times of neighbouring turns are compared.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median

from tilery.timing import sample_times

Timer = Callable[[], float]
"""Takes one turn, and gives the seconds for a call."""

_TURN_SECONDS = 0.003
_LEAST_GAIN = 1.02
_ROUNDS, _MOST_LOSSES = 15, 2  # two equal calls get through once in 270 times, even without the least gain
_HOPELESS = 0.7  # a challenger whose best turn has less than this share of the holder's speed is given up


def timer(call: Callable[[], object]) -> Timer:
    def turn() -> float:
        samples = sample_times(call, _TURN_SECONDS, least=1)
        return samples[(len(samples) - 1) // 2]

    return turn


@dataclass
class Duel:
    holder: list[float] = field(default_factory=list)
    challenger: list[float] = field(default_factory=list)

    @property
    def ratios(self) -> list[float]:
        return [old / new for old, new in zip(self.holder, self.challenger)]

    @property
    def gain(self) -> float:
        """How many times as fast the challenger is."""
        return median(self.ratios)

    @property
    def is_lost(self) -> bool:
        losses = sum(ratio <= 1 for ratio in self.ratios)
        return losses > _MOST_LOSSES or max(self.ratios, default=1) < _HOPELESS

    @property
    def is_won(self) -> bool:
        return len(self.holder) == _ROUNDS and not self.is_lost and self.gain >= _LEAST_GAIN


def duel(
    holder: Timer, challenger: Timer, *, to_the_end: bool = False, stop: Callable[[], bool] = bool
) -> Duel:
    """Ends as soon as the challenger can't win, unless `to_the_end`, or when `stop()` is true."""
    result = Duel()
    turns = [(holder, result.holder), (challenger, result.challenger)]
    while len(result.holder) < _ROUNDS and (to_the_end or not result.is_lost) and not stop():
        for turn, times in turns:
            times.append(turn())
        turns.reverse()
    return result
