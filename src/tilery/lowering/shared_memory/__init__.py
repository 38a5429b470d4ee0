"""Keeps the interpreter's answer where memory overlaps in ways that only run time can see."""
