"""MLIR's text as coloured HTML. The colours are inline, and read well on light and dark pages."""

from __future__ import annotations

import re
from html import escape

_COLOURS = {
    "comment": "#808892",
    "string": "#2e9650",
    "value": "#2f7fd6",
    "symbol": "#c9741a",
    "type": "#14948f",
    "op": "#a259d9",
    "number": "#d2556b",
}
_ELEMENT = r"(?:[su]?i\d+|b?f\d+\w*|tf32|index)\b"
_TOKEN = re.compile(
    rf"""(?P<comment>//[^\n]*)
    | (?P<string>"(?:[^"\\\n]|\\.)*+"?)
    | (?P<value>[%^][\w$.\-]+(?:\#\d+)?)
    | (?P<symbol>[@\#][\w$.]+)
    | (?P<type>![\w$.]+ | (?:tensor|memref|vector|complex|tuple)(?=<) | (?:[\d?*]++x)*+{_ELEMENT})
    | (?P<op>[A-Za-z_][\w$]*+\.[\w$.]+ | (?:module|return|call)\b)
    | (?P<number>0x[0-9a-fA-F]+ | \d+(?:\.\d*(?:[eE][-+]?\d+)?)?(?:x\d+)* | (?:true|false)\b)
    | [\w$]+ | \s+ | .""",
    re.VERBOSE | re.ASCII,
)


def highlight(text: str) -> str:
    """The text, escaped, with a span around each token that has a colour. No span crosses a line."""

    def markup(token: re.Match[str]) -> str:
        kind, escaped = token.lastgroup, escape(token[0])
        return f'<span style="color:{_COLOURS[kind]}">{escaped}</span>' if kind else escaped

    return _TOKEN.sub(markup, text)


def highlighted_block(text: str) -> str:
    return f'<pre style="line-height:1.3;overflow-x:auto">{highlight(text)}</pre>'
