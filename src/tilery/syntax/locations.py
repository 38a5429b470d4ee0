"""Checks the syntax of what stands inside `loc(...)`, which Tilery then keeps as text."""

from __future__ import annotations

from collections.abc import Callable

from tilery.syntax.lexer import Lexer


def skip_location(p: Lexer, attribute: Callable[[], object]) -> None:
    def inner() -> None:
        p.enter()
        skip_location(p, attribute)
        p.depth -= 1

    if p.accept("callsite"):
        p.expect("(")
        inner()
        p.expect("at")
        inner()
        p.expect(")")
    elif p.accept("fused"):
        if p.accept("<"):
            attribute()
            p.expect(">")
        p.delimited("[]", inner)
    elif p.at_string:
        p.string()
        if p.accept("("):
            inner()
            p.expect(")")
        elif p.accept(":"):
            _skip_range(p)
    elif p.token.startswith("#") and len(p.token) > 1:  # an alias may be defined further down
        p.advance()
        if p.token == "<":
            p.bracketed_text()
    elif not p.accept("unknown"):
        raise p.expected("a location")


def _skip_range(p: Lexer) -> None:
    """`line`, `line:column`, `line:column to :column` or `line:column to line:column`."""
    p.natural()
    if p.accept(":"):
        p.natural()
        if p.accept("to"):
            if p.token != ":":
                p.natural()
            p.expect(":")
            p.natural()
