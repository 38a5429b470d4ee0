"""A line on the terminal that says what a long compile is doing."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TextIO

from tilery.support.forking import fork_postponed

QUIET_SECONDS = 2.0
_REDRAW_SECONDS = 0.2
_CLEAR = "\r\x1b[K"


class _Line(threading.Thread):
    def __init__(self, terminal: TextIO) -> None:
        super().__init__(name="tilery progress", daemon=True)
        self.terminal = terminal
        self.stage = "starting"
        self.done = threading.Event()

    def run(self) -> None:
        started = time.monotonic()
        if self.done.wait(QUIET_SECONDS):
            return
        with suppress(OSError, ValueError):  # the terminal has gone
            while not self.done.is_set():
                # The cursor goes back to the margin, so that anything else printed covers the line.
                self._write(f"{_CLEAR}tilery: {self.stage} ({time.monotonic() - started:.0f} s)\r")
                self.done.wait(_REDRAW_SECONDS)
            self._write(_CLEAR)

    def _write(self, text: str) -> None:
        with fork_postponed:  # the stream has a lock
            self.terminal.write(text)
            self.terminal.flush()


_current: ContextVar[_Line | None] = ContextVar("progress", default=None)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Shows nothing unless standard error is a terminal and the work takes a while."""
    if _current.get() is not None or not _has_terminal():
        yield
        return
    line = _Line(sys.stderr)
    line.start()
    token = _current.set(line)
    try:
        yield
    finally:
        line.done.set()
        _current.reset(token)
        line.join()


def stage(doing: str) -> None:
    if (line := _current.get()) is not None:
        line.stage = doing


def _has_terminal() -> bool:
    try:
        return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    except (AttributeError, ValueError):  # there is no stream, or it is closed
        return False
