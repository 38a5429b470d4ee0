"""Folds and canonical forms of the vector dialect."""

from tilery.dialects.vector.canonical import constants, elements, masks, rearrangements, transfers

__all__ = ["constants", "elements", "masks", "rearrangements", "transfers"]
