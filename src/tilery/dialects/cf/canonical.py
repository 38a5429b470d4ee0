"""Folds and canonical forms of the cf dialect."""
