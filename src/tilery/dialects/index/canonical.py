"""Folds and canonical forms of the index dialect."""
