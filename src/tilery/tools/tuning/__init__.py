"""Searches for a faster schedule than the automatic one, by running its variants."""

from tilery.tools.tuning.search import Search

__all__ = ["Search"]
