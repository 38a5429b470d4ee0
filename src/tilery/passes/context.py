"""What the passes of one run share."""

from __future__ import annotations

from collections.abc import Iterable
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
    conversions: dict[str, None] = field(default_factory=dict)  # those left to the code generator so far
    remarks_on_conversions: bool = True  # False if the caller tells the user of them

    def leave_to_code_generator(self, conversion: str) -> None:
        if self.remarks_on_conversions and not self.conversions:
            emit(remark_on_conversions([conversion]))
        self.conversions[conversion] = None

    def anchor_for(self, written: str) -> str:
        """The name of the ops that a nested pipeline means: functions stay `func.func` when converted."""
        is_converted = not self.conversions.keys().isdisjoint(("convert-func-to-llvm", "convert-to-llvm"))
        return "func.func" if written == "llvm.func" and is_converted else written


def remark_on_conversions(names: Iterable[str]) -> Diagnostic:
    left = ", ".join(f"--{name}" for name in names)
    return Diagnostic(
        "remark", f"left to the code generator, so the output is not in the LLVM dialect: {left}"
    )
