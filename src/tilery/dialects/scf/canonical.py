"""Folds and canonical forms of the scf dialect."""
