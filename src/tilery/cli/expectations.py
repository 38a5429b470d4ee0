"""`--verify-diagnostics`: compares diagnostics with the `expected-error {{...}}` comments of a source."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tilery.ir import Diagnostic, Error, Location, Source

_COMMENT = re.compile(
    r"expected-(?P<severity>error|warning|remark|note)(?P<regex>-re)? *"
    r"(?:@(?P<place>[+-]\d{1,9}|above|below|unknown))? *\{\{(?P<text>.*)\}\}[ \t]*$",
    re.MULTILINE,
)


class _Expectation(NamedTuple):
    severity: str
    line: int | None
    pattern: re.Pattern[str]
    text: str
    location: Location


def unmet_expectations(
    source: Source, diagnostics: Iterable[Diagnostic], *, only_expected: bool = False
) -> list[Diagnostic]:
    """An error for each diagnostic that no comment expects, and for each comment that none meets."""
    expectations = list(_expectations(source))
    unmet, problems = dict.fromkeys(expectations), []
    for diagnostic in (each for parent in diagnostics for each in (parent, *parent.notes)):
        location = diagnostic.location
        line = location.line if location is not None and location.source.name == source.name else None
        matches = [
            each
            for each in expectations
            if (each.severity, each.line) == (diagnostic.severity, line)
            and each.pattern.search(diagnostic.message)
        ]
        if matches:
            unmet.pop(next((each for each in matches if each in unmet), matches[0]), None)
        elif not only_expected:
            problems.append(
                Diagnostic("error", f"unexpected {diagnostic.severity}: {diagnostic.message}", location)
            )
    for each in unmet:
        problems.append(
            Diagnostic("error", f'expected {each.severity} "{each.text}" was not produced', each.location)
        )
    return problems


def _expectations(source: Source) -> Iterator[_Expectation]:
    comments = [(match, Location(source, match.start())) for match in _COMMENT.finditer(source.text)]
    occupied = {location.line for _, location in comments}
    for match, location in comments:
        place = match["place"] or "0"
        line = location.line
        if place in ("above", "below"):
            while line in occupied:
                line += 1 if place == "below" else -1
        elif place != "unknown":
            line += int(place)
        pattern = _pattern(match["text"], bool(match["regex"]), location)
        yield _Expectation(
            match["severity"], None if place == "unknown" else line, pattern, match["text"], location
        )


def _pattern(text: str, has_regexes: bool, location: Location) -> re.Pattern[str]:
    """With `-re`, the parts of the text in double braces are regular expressions."""
    parts = re.split(r"\{\{(.*?)\}\}", text) if has_regexes else [text]
    try:
        return re.compile(
            "".join(f"(?:{part})" if i % 2 else re.escape(part) for i, part in enumerate(parts))
        )
    except re.error as error:
        raise Error(f"this expectation has a faulty regular expression: {error}", location) from None
