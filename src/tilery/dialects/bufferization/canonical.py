"""Folds and canonical forms."""
