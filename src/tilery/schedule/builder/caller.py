"""Finds the place in the user's Python that called the builder."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from types import FrameType

from tilery.ir import Diagnostic, Error, Location, Source


def _is_ours(frame: FrameType) -> bool:
    return (
        frame.f_globals.get("__package__") == __package__ or frame.f_globals.get("__name__") == "contextlib"
    )


def caller_location() -> Location:
    frame, method = sys._getframe(), ""
    while frame.f_back is not None and _is_ours(frame):
        frame, method = frame.f_back, frame.f_code.co_name
    name, number = frame.f_code.co_filename, frame.f_lineno
    line = linecache.getline(name, number, frame.f_globals).rstrip("\n")
    _, last_line, _, end = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    # In a chain, every call starts where the chain does, so look for the method's name from the call's end.
    call = line.encode()[:end].decode(errors="ignore") if last_line == number else line
    dot = call.rfind(f".{method}(")
    return Location(Source(name, line, number), dot + 1 if dot >= 0 else len(line) - len(line.lstrip()))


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
