"""Finds the place in the user's Python that called the builder."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tilery.ir import Diagnostic, Error, Location
from tilery.ir.callers import location_outside


def caller_location() -> Location:
    return location_outside("tilery.schedule.builder")


class Mistake(Error):
    """Points at the call that made it, however many calls of the builder lie around that one."""


@contextmanager
def blaming_the_caller() -> Iterator[None]:
    try:
        yield
    except Mistake:
        raise
    except Error as error:
        raise mistake(error.message, error.notes) from None


def mistake(message: str, notes: Sequence[Diagnostic] = ()) -> Error:
    return Mistake(message, caller_location(), notes)
