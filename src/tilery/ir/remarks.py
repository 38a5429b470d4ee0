"""Why an optimization was left out. Nothing is kept unless someone is listening."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from typing import NamedTuple, Protocol

from tilery.ir.operation import Operation


class Missed(Enum):
    """What can be left out, in the order in which it is decided."""

    CHANNELS_LAST = "no channels-last layout"
    FOLDING = "no constant folding"
    FUSION = "no fusion"
    RESHAPING = "no common shape"
    TRANSPOSING = "no common layout"
    WINOGRAD = "no Winograd"
    VERSIONS = "no versions"
    SPLIT = "no split"
    GROUP = "no group"
    PLAN = "no plan"
    VECTORS = "no vectors"
    THREADS = "no threads"
    PACKING = "no packing"


class Remark(NamedTuple):
    op: Operation
    missed: Missed
    reason: str
    producer: Operation | None = None  # if it is between the op and this one that something is left out


class Listener(Protocol):
    def add(self, remark: Remark) -> None: ...

    def retract(self, missed: Missed) -> None:
        """Forgets the remarks of that kind so far."""


_listener: ContextVar[Listener | None] = ContextVar("listener to remarks", default=None)


@contextmanager
def sending_remarks(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def are_remarks_wanted() -> bool:
    return _listener.get() is not None


def remark(op: Operation, missed: Missed, reason: str, producer: Operation | None = None) -> None:
    if (listener := _listener.get()) is not None:
        listener.add(Remark(op, missed, reason, producer))


def retract_remarks(missed: Missed) -> None:
    """For a rewrite that runs again, and so may now do what it declined before."""
    if (listener := _listener.get()) is not None:
        listener.retract(missed)
