"""What is said of a random subscript holds at every point of a box."""

import random
from itertools import product

from tilery.affine import Linear, dim
from tilery.analysis.linear_forms.subscripts import (
    direct_steps,
    even_steps,
    even_steps_while,
    never_falls,
    steps_over_zero,
)

POINTS = list(product(range(7), repeat=2))


def subscript(rng, depth=3):
    if not depth:
        return dim(rng.randrange(2))
    inner, n = subscript(rng, depth - 1), rng.randint(2, 4)
    other = subscript(rng, rng.randrange(depth))
    return rng.choice([inner + other, inner + other, inner * n, inner * -n, inner + n, inner // n, inner % n])


def subscripts():
    rng = random.Random(0)
    return [subscript(rng) for _ in range(200)]


def differences(expr, loop):
    def at(point, shift):
        return expr.evaluate([index + shift if d == loop else index for d, index in enumerate(point)])

    return {at(point, 1) - at(point, 0) for point in POINTS}


def test_even_steps_are_the_same_everywhere():
    even = [(expr, steps) for expr in subscripts() if (steps := even_steps(expr)) is not None]
    assert 30 < len(even) < 170
    for expr, steps in even:
        assert direct_steps(expr) == steps
        assert [differences(expr, loop) for loop in (0, 1)] == [{steps.get(loop, 0)} for loop in (0, 1)]


def test_a_divided_loop_does_no_harm_while_it_stands_still():
    expr = dim(0) // 4 + dim(1) * 3
    assert even_steps(expr) is None
    assert even_steps_while(expr, 2, still=[0]) == direct_steps(expr) == {1: 3}
    assert even_steps_while(expr, 2, still=[1]) is None


def test_what_never_falls_never_does():
    rising = list(filter(never_falls, subscripts()))
    assert 30 < len(rising) < 170
    for expr in rising:
        assert min(differences(expr, 0) | differences(expr, 1)) >= 0, expr


def test_a_form_steps_over_zero_exactly_if_no_integers_solve_it():
    for a, b, c in product(range(1, 5), range(-4, 5), range(-4, 5)):
        is_solved = any(a * i + b * j + c == 0 for i, j in product(range(-6, 7), repeat=2))
        assert steps_over_zero(Linear.of(dim(0) * a + dim(1) * b + c)) != is_solved
