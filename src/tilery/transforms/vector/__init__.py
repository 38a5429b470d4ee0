"""Turns ops into ops on vectors, and those into simpler ones."""
