"""Folds and canonical forms of the math dialect."""
