"""Folds and canonical forms of linalg ops."""
