"""Folds and canonical forms of the vector dialect."""
