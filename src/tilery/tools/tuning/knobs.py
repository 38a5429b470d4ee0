"""The knobs of the user's schedule, as one more decision to vary."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

from tilery.autoschedule.revisions import Decision
from tilery.schedule.knobs import Knob

Positions = tuple[int, ...]
"""For each knob, that of an option."""


class KnobDecision(Decision):
    """All knobs are one decision, so that the search can turn several at once, as tile sizes need."""

    def __init__(self, knobs: Sequence[Knob], chosen: Positions, cycles: float) -> None:
        super().__init__("knobs", None, as_written(knobs), chosen, self._with_one_turned, cycles)
        self._knobs = knobs

    def _with_one_turned(self, positions: Positions, random: Random) -> Positions:
        (turned,) = random.choices(range(len(positions)), [len(knob.options) for knob in self._knobs])
        position = random.randrange(len(self._knobs[turned].options))
        return (*positions[:turned], position, *positions[turned + 1 :])

    def changes(self) -> str:
        turned = ((knob, new) for knob, new in zip(self._knobs, self.chosen) if new != knob.selected)
        text = ", ".join(f"{k.name} {k.options[k.selected]} -> {k.options[new]}" for k, new in turned)
        return text.replace(" : i64", "")


def as_written(knobs: Sequence[Knob]) -> Positions:
    return tuple(knob.selected for knob in knobs)
