"""Makes `os.fork` safe at any moment. A child has one thread, so no other may leave it anything half done."""

from __future__ import annotations

import _imp
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from types import FrameType
from typing import Any

# How long a fork waits. What it waits for might itself be waiting for the thread that forks.
PATIENCE_FOR_CALLS_SECONDS = 2.0  # of those that use mutable globals
_PATIENCE_FOR_IMPORTS_SECONDS = 30.0
_RETRY_SECONDS = 0.005

fork_postponed = threading.RLock()
"""Held during a short step that a child must not inherit."""

_locks: list[AbstractContextManager[Any]] = [fork_postponed]


class _Fork(threading.local):
    held: ExitStack | None = None
    has_company = False


_fork = _Fork()


def hold_while_forking(lock: AbstractContextManager[Any]) -> None:
    """A fork will wait for the lock, which is then free in both processes."""
    _locks.append(lock)


def in_each_child(reset: Callable[[], object]) -> None:
    if hasattr(os, "fork"):  # Windows has none
        os.register_at_fork(after_in_child=reset)


class LockPerProcess:
    """A reentrant lock for long work, which a fork does not wait for. A child starts with it free."""

    def __init__(self) -> None:
        self._renew()
        in_each_child(self._renew)

    def _renew(self) -> None:
        self._lock = threading.RLock()

    def held(self) -> AbstractContextManager[bool]:
        return self._lock


def _before_fork() -> None:
    deadline = time.monotonic() + _PATIENCE_FOR_IMPORTS_SECONDS
    while True:
        with ExitStack() as held:
            for lock in _locks:
                held.enter_context(lock)
            _imp.acquire_lock()  # now no import can begin
            held.callback(_imp.release_lock)
            if not _is_importing_elsewhere() or time.monotonic() > deadline:
                _fork.held = held.pop_all()
                _fork.has_company = len(sys._current_frames()) > 1
                return
        time.sleep(_RETRY_SECONDS)


def _is_importing_elsewhere() -> bool:
    """Whether another thread is importing a module for Tilery. A child would wait for that one for ever."""
    stacks = sys._current_frames()
    del stacks[threading.get_ident()]
    return any(map(_is_importing, stacks.values()))


def _is_importing(frame: FrameType | None) -> bool:
    in_import = False
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        in_import = in_import or frame.f_code.co_name == "<module>" or module.startswith("importlib._")
        if in_import and module.partition(".")[0] == "tilery":
            return True
        frame = frame.f_back
    return False


def _release() -> None:
    if _fork.held is not None:
        _fork.held.close()
        _fork.held = None


def _after_fork_in_child() -> None:
    _release()
    if _fork.has_company and sys.version_info < (3, 12):
        _unlock_cached_properties()


def _unlock_cached_properties() -> None:
    """In Python 3.11, each has one lock for all instances, which it holds while it computes."""
    modules = [module for name, module in sys.modules.items() if name.startswith("tilery.")]
    classes = {each for module in modules for each in vars(module).values() if isinstance(each, type)}
    for member in (member for each in classes for member in vars(each).values()):
        if isinstance(member, cached_property):
            vars(member)["lock"] = threading.RLock()


if hasattr(os, "fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_release, after_in_child=_after_fork_in_child)
