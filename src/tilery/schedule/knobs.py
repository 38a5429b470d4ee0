"""The choices that a schedule leaves to a tuner."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery.dialects import transform
from tilery.ir import ArrayAttr, Attribute, IntegerAttr, Operation


class Knob(NamedTuple):
    """Steps that agree in all of this are one choice."""

    name: str
    options: tuple[Attribute, ...]
    selected: int  # the first option, if the schedule selects none


def _knob_of(step: Operation) -> Knob | None:
    if isinstance(step, transform.Knob) and isinstance(step.options, ArrayAttr) and step.options.items:
        options = step.options.items
        return Knob(step.knob_name, options, 0 if step.selected is None else options.index(step.selected))
    if isinstance(step, transform.TuneAlternatives) and step.selected_param is None and step.alternatives:
        count, named = len(step.alternatives), step.attrs.get(transform.OPTIONS_OF_REGIONS)
        if isinstance(named, ArrayAttr) and len(named.items) == count:
            return Knob(step.choice_name, named.items, step.selected or 0)
        return Knob(step.choice_name, tuple(map(IntegerAttr, range(count))), step.selected or 0)
    return None


def knobs_of(schedule: Operation) -> list[Knob]:
    return list(dict.fromkeys(filter(None, map(_knob_of, schedule.walk(transform.Step)))))


def select(schedule: Operation, positions: Sequence[int]) -> None:
    """Selects for each of `knobs_of(schedule)` the option at that position."""
    chosen = dict(zip(knobs_of(schedule), positions, strict=True))
    for step in schedule.walk(transform.Step):
        if (knob := _knob_of(step)) is None:
            continue
        if isinstance(step, transform.Knob):
            step.selected = knob.options[chosen[knob]]
        elif isinstance(step, transform.TuneAlternatives):
            step.selected = chosen[knob]
