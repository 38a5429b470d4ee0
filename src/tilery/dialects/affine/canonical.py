"""Folds and canonical forms of the affine dialect."""
