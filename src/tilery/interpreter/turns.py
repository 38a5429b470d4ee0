"""Makes the calls that use one program's mutable globals take turns, as runtime/native/turns.ll does."""

from __future__ import annotations

import threading
import time
from weakref import WeakSet

from tilery.dialects.stateful import CALLED_AGAIN, TORN_BY_FORK
from tilery.interpreter.machine import Fault
from tilery.support import forking

_LOST_THREAD = -1  # one that a fork left behind, whose number a new thread may get
_programs: WeakSet[Turns] = WeakSet()


class Turns:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.caller: int | None = None  # the thread whose turn it is
        with forking.fork_postponed:
            _programs.add(self)

    def __enter__(self) -> None:
        self.lock.acquire()
        if self.caller is not None:
            self.lock.release()
            raise Fault(CALLED_AGAIN if self.caller == threading.get_ident() else TORN_BY_FORK)
        self.caller = threading.get_ident()

    def __exit__(self, *exception: object) -> None:
        self.caller = None
        self.lock.release()


class _Pause:
    """Lets the running calls end before a fork, unless they take long, and holds new ones back."""

    def __enter__(self) -> None:
        deadline = time.monotonic() + forking.PATIENCE_FOR_CALLS_SECONDS
        locks = [turns.lock for turns in _programs]
        self._held = [lock for lock in locks if lock.acquire(timeout=max(deadline - time.monotonic(), 0))]

    def __exit__(self, *exception: object) -> None:
        for lock in self._held:
            lock.release()


def _forget_other_threads() -> None:
    for turns in _programs:
        if turns.caller != threading.get_ident():
            turns.lock = threading.RLock()
            if turns.caller is not None:
                turns.caller = _LOST_THREAD


forking.hold_while_forking(_Pause())
forking.in_each_child(_forget_other_threads)
