"""What the passes of one run share."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tilery.ir import Diagnostic, Operation
from tilery.ir.diagnostics import emit

if TYPE_CHECKING:
    from tilery.bufferize import Copy
    from tilery.target.processor import Target


class Watcher:
    """Is told how far the passes have got with their module."""

    def before_schedule(self) -> None:
        """The module is as the user's schedule will find it."""

    def after_step(self, step: Operation) -> None:
        """A step of the user's schedule has run."""

    def warn(self, warning: Diagnostic) -> None:
        """The user's schedule keeps the answer, but doesn't do what it seems to."""

    def after_bufferizing(self, copies: list[Copy]) -> None:
        """The module is on buffers, and its kernels are yet to be built."""

    def after_lowering(self) -> None:
        """Only loops, buffers and vectors are left."""


class Warner(Watcher):
    """Passes the warnings on, for the one compilation that the user asked for."""

    has_warned = False

    def warn(self, warning: Diagnostic) -> None:
        self.has_warned = True
        emit(warning)


@dataclass
class Context:
    libraries: list[Operation] = field(default_factory=list)  # of named sequences, for schedules to use
    schedule: Operation | bool = True  # a module that holds one; or whether to apply the one in the payload
    target: Target | None = None  # None for this machine's processor
    threads: int | None = None  # None for as many as this process may use
    watcher: Watcher = field(default_factory=Warner)
    auto: bool = True  # whether the automatic schedule will follow the user's
