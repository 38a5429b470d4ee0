"""Folds and canonical forms of the affine dialect."""

from tilery.dialects.affine.canonical import control, extremes, indices

__all__ = ["control", "extremes", "indices"]
