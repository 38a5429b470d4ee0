"""Folds and canonical forms of the scf dialect."""

from tilery.dialects.scf.canonical import branches, loops

__all__ = ["branches", "loops"]
