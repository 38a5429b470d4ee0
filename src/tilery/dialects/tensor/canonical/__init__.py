"""Folds and canonical forms of the tensor dialect."""

from tilery.dialects.tensor.canonical import casts, dims, elements, pads, reshapes, slices

__all__ = ["casts", "dims", "elements", "pads", "reshapes", "slices"]
