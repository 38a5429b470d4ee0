"""Folds and canonical forms of the tensor dialect."""

from tilery.dialects.tensor.canonical import casts, dims, slices

__all__ = ["casts", "dims", "slices"]
