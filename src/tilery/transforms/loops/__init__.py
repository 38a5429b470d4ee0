"""Transformations of whole loops."""
