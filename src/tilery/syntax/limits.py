"""Bounds on what the parser accepts. They keep hostile text from taking unbounded time, memory or stack."""

import sys

NESTING = 200  # regions, types, attributes and parentheses inside one another, through aliases too
AFFINE_DEPTH = 500  # the height of an affine expression's tree; a sum of n terms has n - 1
ALIAS_EXPANSION = 2**26  # characters that aliases may add, beyond 64 times the source's length
INTEGER_WIDTH = 2**16
LITERAL_DIGITS = 4000
RANK = 256
RESULTS = 2**16  # in one group, `%name:count`

_FRAMES_PER_LEVEL = 25


def allow_deep_nesting() -> None:
    """Makes room on Python's stack for the recursion that these limits allow."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES_PER_LEVEL * NESTING + 4 * AFFINE_DEPTH))
