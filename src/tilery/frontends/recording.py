"""Lets a tool see which programs the front ends call, and with what."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilery.dialects.builtin import Module


@dataclass
class Called:
    """A program with one function, and copies of the arguments of its first call."""

    module: Module
    options: Mapping[str, Any]  # of `tilery.compile`
    arguments: Sequence[Any]
    count: int = 0


_called: ContextVar[dict[object, Called] | None] = ContextVar("the programs that were called", default=None)


@contextmanager
def recording_calls() -> Iterator[dict[object, Called]]:
    called: dict[object, Called] = {}
    token = _called.set(called)
    try:
        yield called
    finally:
        _called.reset(token)


def note_call(
    function: object, module: Callable[[], Module], options: Mapping[str, Any], arguments: Sequence[Any]
) -> None:
    called = _called.get()
    if called is not None:
        if function not in called:
            copies = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
            called[function] = Called(module(), options, copies)
        called[function].count += 1
