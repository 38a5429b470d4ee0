"""Bounds on what the parser accepts. They keep hostile text from taking unbounded time, memory or stack."""

from tilery.support.borrowing import recursion_limit_of

NESTING = 200  # regions, types, attributes, locations and brackets inside one another, through aliases too
AFFINE_DEPTH = 500  # the height of an affine expression's tree; a sum of n terms has n - 1
EXPANSION = 2**26  # bytes that aliases, wide constants and inferred results may add to even the shortest text
INTEGER_WIDTH = 2**16
LITERAL_DIGITS = 4000
RANK = 256
RESULTS = 2**16  # that one name stands for, or that an op has without listing their types

_FRAMES_PER_LEVEL = 25

deep_nesting = recursion_limit_of(_FRAMES_PER_LEVEL * NESTING + 4 * AFFINE_DEPTH)
"""A context, or a decorator: room on Python's stack for the recursion that these limits allow."""


def expansion(length: int) -> int:
    """How many bytes a text of that length may grow by."""
    return min(EXPANSION + 64 * length, 2**30)
