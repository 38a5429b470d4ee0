"""Folds and canonical forms of the arith dialect.

No rule relies on an overflow or fastmath flag, and none turns a division that would fault into a value.
"""

from tilery.dialects.arith.canonical import casts, comparisons, constants, floats, integers, selects

__all__ = ["casts", "comparisons", "constants", "floats", "integers", "selects"]
