"""Mistakes on the command line."""

from __future__ import annotations

from tilery.ir import Error


class UsageError(Error):
    """The command line is wrong, so the exit status is 2."""
