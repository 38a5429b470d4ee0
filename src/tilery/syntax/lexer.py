"""Tokens, read on demand with one regular expression."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from typing import TypeVar

from tilery.ir import Error, Location, Source
from tilery.syntax import limits

T = TypeVar("T")

_STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"'
_NAME = r"[A-Za-z_][\w$.]*+"
_TOKEN = re.compile(
    rf"""(?:\s++|//[^\n]*+)*+
    ( [,:=<>()\[\]] | \#-\}} | [%^\#!](?:\d++|[\w$.\-]++) | {_NAME}
    | 0x[0-9a-fA-F]++ | \d++(?:\.\d*+(?:[eE][-+]?\d++)?)?
    | {_STRING} | @(?:{_NAME}|{_STRING}) | -> | \.\.\. | \{{-\# | . | \Z )""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)
_ESCAPE = re.compile(rb"\\([0-9a-fA-F]{2}|.)")
_SIMPLE_ESCAPES = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
_BRACKETED = re.compile(rf"{_STRING}|->|>=|[<(\[{{>)\]}}\"]")
_UNCLOSED_STRING = "this string has no closing quote on its line"
_CLOSERS = {"<": ">", "(": ")", "[": "]", "{": "}"}


def as_value_name(name: str) -> str:
    """The nearest name that can follow a %."""
    return re.sub(r"[^\w$.\-]|^(?=\d+[^\d]|$)", "_", name, flags=re.ASCII)


class Lexer:
    """`token` is the next token's text (empty at the end), and `start` is where it begins."""

    token: str
    match: re.Match[str]  # the token, with the space before it

    def __init__(self, source: Source) -> None:
        self.source, self.text = source, source.text
        self.depth = self.deepest = self.expanded = 0
        self.seek(0)

    def advance(self) -> str:
        """Consumes the token and returns it."""
        consumed = self.token
        self.match = match = next(self._matches, self.match)
        self.token = match[1]
        return consumed

    def seek(self, offset: int) -> None:
        self._matches = _TOKEN.finditer(self.text, offset)
        self.match = next(self._matches)
        self.token = self.match[1]

    @property
    def start(self) -> int:
        return self.match.start(1)

    @property
    def previous_end(self) -> int:
        return self.match.start()

    def peek(self) -> str:
        """The token after this one."""
        match = _TOKEN.match(self.text, self.match.end())
        return match[1] if match else ""

    def location(self, offset: int | None = None) -> Location:
        return Location(self.source, self.start if offset is None else offset)

    def error(self, message: str, offset: int | None = None) -> Error:
        return Error(message, self.location(offset))

    def expected(self, what: str) -> Error:
        if not self.token:
            return self.error(f"expected {what}, but the text ends here", self.previous_end)
        if self.token == '"':
            return self.error(_UNCLOSED_STRING)
        found = self.token if len(self.token) <= 40 else self.token[:40] + "..."
        return self.error(f"expected {what}, but found {found!r}")

    def accept(self, token: str) -> bool:
        if self.token != token:
            return False
        self.advance()
        return True

    def expect(self, *tokens: str) -> None:
        for token in tokens:
            if self.token != token:
                raise self.expected(f"'{token}'")
            self.advance()

    def enter(self, levels: int = 1) -> None:
        """Counts a level of nesting. The caller takes it off `depth` again."""
        self.depth += levels
        if self.depth > self.deepest:
            self.deepest = self.depth
            if self.depth > limits.NESTING:
                raise self.error(f"the text is nested more than {limits.NESTING} levels deep")

    def expand(self, size: int, what: str, offset: int) -> None:
        """Counts the bytes that a short piece of text stands for."""
        self.expanded += size
        if self.expanded > limits.EXPANSION and self.expanded > (most := limits.expansion(len(self.text))):
            raise self.error(
                f"{what} expand to more than {most} bytes, the limit for a text this long", offset
            )

    @property
    def at_keyword(self) -> bool:
        return self.token.isascii() and self.token[:1].isidentifier()

    @property
    def at_string(self) -> bool:
        return self.token.startswith('"')

    @property
    def at_integer(self) -> bool:
        return "0" <= self.token[:1] <= "9" or self.token == "-"

    def keyword(self, choices: Collection[str] | None = None) -> str:
        if choices is not None and self.token not in choices:
            raise self.expected(f"one of {', '.join(choices)}")
        if not self.at_keyword:
            raise self.expected("a keyword")
        return self.advance()

    def string(self) -> str:
        if len(self.token) < 2 or not self.at_string:
            raise self.expected("a string")
        return self._unquote(0)

    def name(self) -> str:
        """A bare identifier or a string."""
        return self.string() if self.at_string else self.keyword()

    def symbol(self) -> str:
        if len(self.token) < 2 or self.token[0] != "@":
            raise self.expected("a symbol, such as @name")
        return self._unquote(1) if self.token[1] == '"' else self.advance()[1:]

    def _unquote(self, skip: int) -> str:
        def unescape(match: re.Match[bytes]) -> bytes:
            if len(match[1]) == 2:
                return bytes.fromhex(match[1].decode())
            if match[1] not in _SIMPLE_ESCAPES:
                raise self.error("this string has an unknown escape")
            return _SIMPLE_ESCAPES[match[1]]

        text = self.token[skip + 1 : -1]
        if "\\" in text or not text.isascii():
            try:
                data = text.encode("utf-8", "surrogateescape")
            except UnicodeEncodeError:
                raise self.error("this string has a lone surrogate, which UTF-8 can't spell") from None
            text = _ESCAPE.sub(unescape, data).decode("utf-8", "surrogateescape")
        self.advance()
        return text

    def natural(self) -> int:
        """An unsigned literal of any width."""
        token = self.token
        if not (token.isascii() and token.isdigit()) and not token.startswith("0x"):
            raise self.expected("an integer")
        if len(token) > (limits.INTEGER_WIDTH // 4 + 2 if token.startswith("0x") else limits.LITERAL_DIGITS):
            raise self.error("this integer has too many digits")
        self.advance()
        return int(token, 16 if token.startswith("0x") else 10)

    def integer(self) -> int:
        """A signed literal of 64 bits."""
        start = self.start
        value = -self.natural() if self.accept("-") else self.natural()
        if not -(2**63) <= value < 2**63:
            raise self.error("this integer doesn't fit in 64 bits", start)
        return value

    def separated(self, item: Callable[[], T]) -> list[T]:
        """One or more items with commas between."""
        items = [item()]
        while self.token == ",":
            self.advance()
            items.append(item())
        return items

    def delimited(self, brackets: str, item: Callable[[], T]) -> list[T]:
        """A list, perhaps empty, inside a pair of brackets such as "()"."""
        self.expect(brackets[0])
        items = [] if self.token == brackets[1] else self.separated(item)
        if not self.accept(brackets[1]):
            raise self.expected(f"',' or '{brackets[1]}'")
        return items

    def bracketed_text(self) -> str:
        """The raw text from the opening bracket at hand to its partner, both included."""
        start, closers = self.start, []
        for match in _BRACKETED.finditer(self.text, start):
            token = match[0]
            if token in _CLOSERS:
                closers.append(_CLOSERS[token])
                self.enter(len(closers))
                self.depth -= len(closers)
            elif token == '"':
                raise self.error(_UNCLOSED_STRING, match.start())
            elif token in _CLOSERS.values() and (not closers or closers.pop() != token):
                raise self.error(f"this '{token}' closes nothing", match.start())
            if not closers:
                self.seek(match.end())
                return self.text[start : match.end()]
        raise self.error(f"this '{self.token}' is never closed")
