"""Building, printing and simplifying an expression keep its value."""

import operator
import random

import pytest

from tilery.affine import AffineMap, const, dim, simplify, symbol
from tilery.ir import Source
from tilery.syntax import Parser

OPERATORS = [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, "ceildiv"]


def random_expression(rng, depth):
    """An expression, and a function that computes it with plain integers."""
    if depth == 0:
        i, number = rng.randrange(4), rng.randint(-9, 9)
        return [dim(0), dim(1), symbol(0), const(number)][i], lambda point: (*point, number)[i]
    (lhs, left), combine = random_expression(rng, depth - 1), rng.choice(OPERATORS)
    if combine in (operator.add, operator.sub):
        rhs, right = random_expression(rng, rng.randrange(depth))
        return combine(lhs, rhs), lambda point: combine(left(point), right(point))
    number = rng.choice([1, 2, 3, 4, 6, 8] + ([] if combine is operator.mod else [-1, -2, -4]))
    if combine == "ceildiv":
        return lhs.ceildiv(number), lambda point: -(-left(point) // number)
    return combine(lhs, number), lambda point: combine(left(point), number)


@pytest.mark.parametrize("seed", range(4))
def test_every_form_has_the_same_value(seed):
    rng = random.Random(seed)
    for _ in range(300):
        expr, reference = random_expression(rng, rng.randint(1, 5))
        (reread,) = Parser(Source("map", f"affine_map<{AffineMap(2, 1, [expr])}>")).attribute().value.results
        for _ in range(5):
            point = [rng.randint(-50, 50) for _ in range(3)]
            for form in (expr, reread, simplify(expr)):
                assert form.evaluate(point, point[2:]) == reference(point), (expr, form)


def test_wrapping_evaluation_at_the_extremes():
    least = -(2**63)
    assert dim(0).ceildiv(4).evaluate_wrapping([least]) == -(2**61)
    assert (dim(0) % 7).evaluate_wrapping([least]) == least % 7
    assert (dim(0) - 1).evaluate_wrapping([least]) == 2**63 - 1
    assert (dim(0) // symbol(0)).evaluate_wrapping([1], [0]) is None


def test_a_number_may_be_the_left_operand():
    assert 3 * dim(0) is dim(0) * 3
    assert 3 - dim(0) is const(3) - dim(0)
