"""What a compilation is for, and which of the pipeline's passes it wants."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tilery import runtime
from tilery.dialects.builtin import Module
from tilery.target.processor import Target


@dataclass(frozen=True)
class Options:
    target: Target
    threads: int
    schedule: Module | bool = True  # a module that holds one; or whether to apply the one in the source
    auto: bool = True
    strict: bool = False
    unchecked: bool = False  # whether to leave out the checks on memrefs
    libraries: tuple[str, ...] = ()  # where external functions are looked up, in order

    @staticmethod
    def for_host(threads: int | None = None, **others: Any) -> Options:
        """For code that runs here, on at most as many threads as the process has CPUs."""
        cpus = runtime.available_cpus()
        return Options(runtime.host_target(), min(threads or cpus, cpus), **others)
