"""Pieces of IR that several transformations build."""
