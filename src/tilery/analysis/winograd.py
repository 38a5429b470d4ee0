"""The exact matrices of Winograd's convolution F(m, r), which makes m results from r weights.

For weights `f` and a tile `x` of m + r - 1 inputs, they are `output @ ((filter @ f) * (input @ x))`.
In two dimensions, each matrix applies along both axes.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from math import prod
from typing import NamedTuple

from tilery.dialects import linalg
from tilery.ir import DYNAMIC

Matrix = tuple[tuple[Fraction, ...], ...]


class Matrices(NamedTuple):
    filter: Matrix  # alpha x r, where alpha = m + r - 1; the literature's G
    input: Matrix  # alpha x alpha; B transposed
    output: Matrix  # m x alpha; A transposed


class Point(NamedTuple):
    """Where the polynomials are evaluated: 1/0 is infinity. The scales cancel out against `input`."""

    numerator: int
    denominator: int = 1
    filter_scale: Fraction = Fraction(1)
    output_scale: int = 1

    def powers(self, count: int) -> list[int]:
        return [self.numerator**i * self.denominator ** (count - 1 - i) for i in range(count)]


# The points and scales that give MLIR's matrices, so that a transformed tensor means the same to both.
_POINTS = {
    (2, 3): (
        Point(0, 1, Fraction(-1)),
        Point(-1, 1, Fraction(1, 2)),
        Point(1, 1, Fraction(1, 2)),
        Point(1, 0),
    ),
    (4, 3): (
        Point(0, 1, Fraction(1), 4),
        Point(-1, 1, Fraction(-1, 3), 8),
        Point(1, 1, Fraction(-1, 3), 8),
        Point(-2, 1, Fraction(1, 12), 4),
        Point(2, 1, Fraction(1, 12), 4),
        Point(1, 0, Fraction(1), 16),
    ),
    (2, 5): (
        Point(0, 1, Fraction(1), 8),
        Point(-1, 1, Fraction(1, 6), 16),
        Point(1, 1, Fraction(-1, 6), 16),
        Point(-1, 2, Fraction(-1, 60), 16),
        Point(2, 1, Fraction(1, 60), 16),
        Point(1, 0, Fraction(1), 8),
    ),
}


@cache
def matrices(m: int, r: int) -> Matrices:
    """Those of linalg's Winograd ops: F(2, 3), F(4, 3) or F(2, 5)."""
    return matrices_at(_POINTS[m, r], r)


def matrices_at(points: Sequence[Point], r: int) -> Matrices:
    """By Toom and Cook's interpolation, for any m + r - 1 different points."""
    m = len(points) - r + 1
    weights = [[point.filter_scale * power for power in point.powers(r)] for point in points]
    results = [[Fraction(point.output_scale * power) for power in point.powers(m)] for point in points]
    inputs = [
        [term / (point.filter_scale * point.output_scale) for term in _lagrange_polynomial(point, points)]
        for point in points
    ]
    return Matrices(tuple(map(tuple, weights)), tuple(map(tuple, inputs)), tuple(zip(*results)))


def _lagrange_polynomial(point: Point, points: Sequence[Point]) -> list[Fraction]:
    """The coefficients, lowest first, of the polynomial that is 1 at `point` and 0 at the other points."""
    others = [other for other in points if other is not point]
    terms = [1]
    for other in others:
        terms = [
            low * other.denominator - same * other.numerator for low, same in zip([0, *terms], [*terms, 0])
        ]
    value = prod(
        point.numerator * other.denominator - other.numerator * point.denominator for other in others
    )
    return [Fraction(term, value) for term in terms]


def matrix_of(op: linalg.WinogradTransform) -> Matrix:
    found = matrices(op.m, op.r)
    if isinstance(op, linalg.WinogradFilterTransform):
        return found.filter
    return found.input if isinstance(op, linalg.WinogradInputTransform) else found.output


def tile_sides(op: linalg.WinogradTransform) -> list[int]:
    """The height and width of a transformed tile: alpha, or 1 along an axis that the op leaves alone."""
    if isinstance(op, linalg.WinogradOutputTransform):
        return [op.alpha if side == DYNAMIC else side for side in op.input.type.shape[:2]]
    return list(op.expected_shape()[:2])


def tile_steps(op: linalg.WinogradTransform) -> list[int]:
    """How far apart the tiles lie in the image."""
    return [1 if side == 1 else op.m for side in tile_sides(op)]
