"""Settings of the whole Python process that Tilery changes only while it works."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable
from contextlib import ContextDecorator, suppress

from tilery.support.forking import fork_postponed, in_each_child

Undo = Callable[[], None]


class Borrowed(ContextDecorator):
    """The first thread to enter makes the change, and the last to leave undoes it."""

    def __init__(self, change: Callable[[], Undo]) -> None:
        self._change = change
        self._undo: Undo | None = None
        self._borrowers: list[int] = []
        in_each_child(self._forget_other_threads)

    def __enter__(self) -> None:
        with fork_postponed:
            self._borrowers.append(threading.get_ident())
            if self._undo is None:
                self._undo = self._change()

    def __exit__(self, *exception: object) -> None:
        with fork_postponed:
            self._borrowers.remove(threading.get_ident())
            self._undo_if_unused()

    def _forget_other_threads(self) -> None:
        self._borrowers = [thread for thread in self._borrowers if thread == threading.get_ident()]
        self._undo_if_unused()

    def _undo_if_unused(self) -> None:
        if self._undo is not None and not self._borrowers:
            undo, self._undo = self._undo, None
            undo()


def recursion_limit_of(frames: int) -> Borrowed:
    """At least that limit. One that the user sets meanwhile stays."""

    def raise_limit() -> Undo:
        before = sys.getrecursionlimit()
        raised = max(before, frames)
        sys.setrecursionlimit(raised)

        def restore() -> None:
            if sys.getrecursionlimit() == raised:
                with suppress(RecursionError):  # this thread has gone deeper while another held the limit up
                    sys.setrecursionlimit(before)

        return restore

    return Borrowed(raise_limit)


def _pause_collector() -> Undo:
    undo = gc.enable if gc.isenabled() else gc.disable
    gc.disable()
    return undo


collector_off = Borrowed(_pause_collector)
