"""Folds and canonical forms of the linalg dialect."""

from tilery.dialects.linalg.canonical import casts, fills, identities, relayouts

__all__ = ["casts", "fills", "identities", "relayouts"]
