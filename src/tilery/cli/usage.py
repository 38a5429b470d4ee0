"""Mistakes on the command line."""

from __future__ import annotations

from collections.abc import Iterable

from tilery.ir import Error


class UsageError(Error):
    """The command line is wrong, so the exit status is 2."""


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """The end of a message that suggests what was meant; empty if nothing is close."""
    from difflib import get_close_matches

    return "".join(
        f"; did you mean '{match}'?" for match in get_close_matches(word, list(choices), 1, cutoff)
    )
