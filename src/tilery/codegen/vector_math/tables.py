"""Functions as one short polynomial for each piece of their range, where a register holds a table."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

from tilery.codegen.vector_math.builder import TABLE_SIZE, Value, at_most, fma, look_up

_TERMS = 5
_ERF_PIECE = 1 / 8  # its width


def erf_of_magnitude(a: Value) -> Value:
    a = at_most(a, (TABLE_SIZE - 1) * _ERF_PIECE)
    rounder = a.format.rounder * _ERF_PIECE
    rounded = a + rounder  # to the middle of a piece, whose number is then in the low bits
    offset = a - (rounded - rounder)
    total, *others = (look_up(table, rounded.bits()) for table in reversed(_erf_tables()))
    for coefficient in others:
        total = fma(total, offset, coefficient)
    return total


@cache
def _erf_tables() -> list[tuple[float, ...]]:
    """The first piece has no constant term, which keeps small results accurate. The last is just 1."""
    half = _ERF_PIECE / 2
    first = [0.0, *_interpolated(lambda x: math.erf(x) / x, 0, half, _TERMS - 1)]

    def around(middle: float) -> list[float]:
        return _interpolated(lambda x: math.erf(middle + x), -half, half, _TERMS)

    between = (around(piece * _ERF_PIECE) for piece in range(1, TABLE_SIZE - 1))
    return list(zip(first, *between, [1.0, *[0.0] * (_TERMS - 1)]))


def _interpolated(function: Callable[[float], float], low: float, high: float, terms: int) -> list[float]:
    """The polynomial through the function at Chebyshev's nodes, with its constant term first."""
    nodes = [(low + high + (high - low) * math.cos(math.pi * (i + 0.5) / terms)) / 2 for i in range(terms)]
    differences = [function(node) for node in nodes]
    for order in range(1, terms):
        for i in reversed(range(order, terms)):
            differences[i] = (differences[i] - differences[i - 1]) / (nodes[i] - nodes[i - order])
    coefficients: list[float] = []
    for node, difference in zip(reversed(nodes), reversed(differences)):
        coefficients = [
            lower - node * own for lower, own in zip([difference, *coefficients], [*coefficients, 0])
        ]
    return coefficients
