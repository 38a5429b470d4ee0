"""The object that users start from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilery.dialects.builtin import Module
from tilery.schedule.builder import assembly
from tilery.schedule.builder.caller import mistake
from tilery.schedule.builder.handle import Handle, check_arguments, one_or_several, returned_values
from tilery.schedule.builder.knobs import Knob
from tilery.schedule.builder.recorder import Recorder
from tilery.syntax.highlight import highlighted_block


class Schedule:
    """A schedule, written in Python, for `compile` and `check`. `str(schedule)` is its MLIR.

    Calls only record steps: one schedule can be applied to many programs.
    """

    def __init__(self) -> None:
        self._recorder = Recorder()
        self._knobs: dict[str, Knob] = {}

    @property
    def root(self) -> Handle:
        """A handle to the payload's module."""
        return Handle(self._recorder, self._recorder.root)

    def match(self, *names: str, attributes: Mapping[str, object] | None = None) -> Handle:
        """The ops that have one of the names, and the attributes. It is an error if none has."""
        return self.root.match(*names, attributes=attributes)

    def knob(self, name: str, options: Sequence[object]) -> Knob:
        """A value for `tilery tune` to choose among the options. Until then it is the first."""
        new = Knob.checked(name, options)
        knob = self._knobs.setdefault(name, new)
        if knob.options != new.options:
            raise mistake(f"there is a knob '{name}' already, with the options {list(knob.options)}")
        return knob

    def switch(self, knob: Knob, write: Callable[[Any], object]) -> Any:
        """Applies the steps of `write(option)` for the knob's value. Returns the handles that it returns."""
        if not isinstance(knob, Knob):
            raise mistake(f"expected a knob, but got {knob!r}")
        check_arguments(write, 1)
        results = assembly.switch(self._recorder, knob, lambda option: returned_values(write(option)))
        return one_or_several([Handle(self._recorder, each) for each in results])

    def to_module(self) -> Module:
        """A new module with the steps so far. Their locations are in the Python that added them."""
        return self._recorder.to_module()

    def __str__(self) -> str:
        return str(self.to_module())

    def _repr_html_(self) -> str:
        return highlighted_block(str(self))
