"""Values that a schedule leaves for `tilery tune` to choose."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tilery.schedule.builder.caller import blaming_the_caller, mistake
from tilery.schedule.builder.values import as_attribute, plain


@dataclass(frozen=True, eq=False)
class Knob:
    """Stands for one of its options wherever a step takes such a value: the first, until it is tuned."""

    name: str
    options: tuple[Any, ...]

    @staticmethod
    def checked(name: object, options: object) -> Knob:
        listed = plain(options)
        if not isinstance(name, str):
            raise mistake(f"expected the knob's name, but got {name!r}")
        if not isinstance(listed, tuple) or not listed:
            raise mistake(f"expected a list of options for the knob '{name}', but got {options!r}")
        with blaming_the_caller():
            if len(set(map(as_attribute, listed))) < len(listed):
                raise mistake(f"the knob '{name}' lists an option twice")
        return Knob(name, listed)

    def __bool__(self) -> bool:
        raise mistake(f"the knob '{self.name}' has no value yet: Schedule.switch gives each of its options")


def knobs_in(value: object) -> Iterator[Knob]:
    if isinstance(value, Knob):
        yield value
    elif isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from knobs_in(item)


def substituted(value: Any, knob: Knob, option: object) -> Any:
    if isinstance(value, dict):
        return {name: substituted(item, knob, option) for name, item in value.items()}
    if isinstance(value, tuple):
        return tuple(substituted(item, knob, option) for item in value)
    return option if value is knob else value
