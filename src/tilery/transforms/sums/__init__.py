"""Keeps sums accurate: 16-bit floats accumulate in a wider type, and long sums add in blocks."""
