"""Source locations, errors and remarks."""

from __future__ import annotations

import re
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import NamedTuple, Self

_EXCERPT_WIDTH = 200
_MESSAGE_LENGTH = 10_000


class Source:
    def __init__(self, name: str, text: str, first_line: int = 1) -> None:
        self.name, self.text, self.first_line = name, text, first_line

    @cached_property
    def line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self.text)]


class Location:
    """A place in a source. `written` is the text inside the `loc(...)` that the source gave there, if any."""

    __slots__ = ("offset", "source", "written")

    def __init__(self, source: Source, offset: int, written: str | None = None) -> None:
        self.source, self.offset, self.written = source, offset, written

    @property
    def line(self) -> int:
        return bisect_left(self.source.line_ends, self.offset) + self.source.first_line

    @property
    def column(self) -> int:
        earlier_lines = self.line - self.source.first_line
        return self.offset - (self.source.line_ends[earlier_lines - 1] if earlier_lines else -1)

    def excerpt(self) -> str:
        """The source line, cut to a readable width, with a caret under the place."""
        text, start = self.source.text, self.offset - self.column + 1
        before = text[max(start, self.offset - _EXCERPT_WIDTH) : self.offset]
        after = text[self.offset : self.offset + _EXCERPT_WIDTH].partition("\n")[0]
        line = "".join(c if c.isprintable() or c == "\t" else "?" for c in before + after)
        return line + "\n" + "".join(c if c == "\t" else " " for c in before) + "^"

    def __repr__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"


class Diagnostic(NamedTuple):
    severity: str  # error, warning, remark or note
    message: str
    location: Location | None = None
    notes: tuple[Diagnostic, ...] = ()

    def __str__(self) -> str:
        text = f"{self.severity}: {self.message}"
        if isinstance(self.location, Location):
            text = f"{self.location}: {text}\n{self.location.excerpt()}"
        return "\n".join([text, *map(str, self.notes)])


class Error(Exception):
    """The base of every error that a user can cause, at compile time or at run time."""

    def __init__(self, message: str, location: Location | None = None, notes: Iterable[Diagnostic] = ()):
        if len(message) > _MESSAGE_LENGTH:  # it quotes a huge type or attribute
            message = f"{message[: _MESSAGE_LENGTH // 2]} ... {message[-_MESSAGE_LENGTH // 2 :]}"
        super().__init__(message)
        self.message, self.location, self.notes = message, location, list(notes)

    def note(self, message: str, location: Location | None = None) -> Self:
        self.notes.append(Diagnostic("note", message, location))
        return self

    @property
    def diagnostic(self) -> Diagnostic:
        return Diagnostic("error", self.message, self.location, tuple(self.notes))

    def __str__(self) -> str:
        return str(self.diagnostic) if self.location or self.notes else self.message


class Refusal(Error):
    """A transformation declined, for the reason given, and left the IR as it was."""


_handler: ContextVar[Callable[[Diagnostic], None] | None] = ContextVar("diagnostic handler", default=None)


def emit(diagnostic: Diagnostic) -> None:
    """Reports something that doesn't stop the work: to the handler in force, or to standard error."""
    handler = _handler.get()
    if handler is None:
        print(diagnostic, file=sys.stderr)
    else:
        handler(diagnostic)


@contextmanager
def handling_diagnostics(handler: Callable[[Diagnostic], None]) -> Iterator[None]:
    token = _handler.set(handler)
    try:
        yield
    finally:
        _handler.reset(token)


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def suggestion(name: str, known: Iterable[str], prefix: str = "", *, cutoff: float = 0.6) -> str:
    """`; did you mean ...?`, or nothing if no known name is near."""
    from difflib import get_close_matches

    nearest = get_close_matches(name[:100], list(known), 1, cutoff)
    return f"; did you mean '{prefix}{nearest[0]}'?" if nearest else ""
