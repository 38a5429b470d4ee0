"""The object that users start from."""

from __future__ import annotations

from collections.abc import Mapping

from tilery.dialects.builtin import Module
from tilery.schedule.builder.handle import Handle
from tilery.schedule.builder.recorder import Recorder
from tilery.syntax.highlight import highlighted_block


class Schedule:
    """A schedule, written in Python, for `compile` and `check`. `str(schedule)` is its MLIR.

    Calls only record steps: one schedule can be applied to many programs.
    """

    def __init__(self) -> None:
        self._recorder = Recorder()

    @property
    def root(self) -> Handle:
        """A handle to the payload's module."""
        return Handle(self._recorder, self._recorder.root)

    def match(self, *names: str, attributes: Mapping[str, object] | None = None) -> Handle:
        """The ops that have one of the names, and the attributes. It is an error if none has."""
        return self.root.match(*names, attributes=attributes)

    def to_module(self) -> Module:
        """A new module with the steps so far. Their locations are in the Python that added them."""
        return self._recorder.to_module()

    def __str__(self) -> str:
        return str(self.to_module())

    def _repr_html_(self) -> str:
        return highlighted_block(str(self))
