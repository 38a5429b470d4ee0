"""A condition that the prover gives must be enough: checked against every value of small unknowns."""

import itertools
import math
import random

import pytest

from tilery.analysis.bounds.polynomials import ONE, Case, Fact, Limit, Polynomial, Unknown
from tilery.analysis.bounds.prover import NOTHING_GIVEN, Junction, Prover


def value_of(form, point):
    return sum(weight * math.prod(point[u] for u in monomial) for monomial, weight in form.terms.items())


def holds(condition, point):
    if isinstance(condition, Junction):
        return (all if condition.needs_all else any)(holds(part, point) for part in condition.parts)
    return condition if isinstance(condition, bool) else value_of(condition, point) >= 0


def random_form(draw, unknowns):
    form = Polynomial.of(draw.randint(-3, 6))
    for _ in range(draw.randint(0, 3) if unknowns else 0):
        factors = draw.choices(unknowns, k=draw.choice([1, 1, 1, 2]))
        form += math.prod(map(Polynomial.of, factors), start=ONE * draw.choice([-2, -1, -1, 1, 1, 3]))
    return form


def random_premises(draw, unknowns):
    return (random_form(draw, unknowns),) if draw.random() < 0.3 else ()


def random_unknowns(draw):
    unknowns = []

    def limits(most, divisors):
        return [
            Limit(random_form(draw, unknowns), random_premises(draw, unknowns), ONE * draw.choice(divisors))
            for _ in range(draw.randint(0, most))
        ]

    for number in range(4):
        low = draw.randint(-2, 1)
        bounds = limits(1, [1, 1, 2, 3]), limits(2, [1, 1, 2, 3])
        cases = list(map(Case, limits(2, [1]))) if draw.random() < 0.2 else []
        unknowns.append(Unknown(number // 2, number, 1, (low, low + draw.randint(0, 4)), id, *bounds, cases))
    return unknowns


def is_possible(point, facts):
    def applies(item):
        return all(holds(premise, point) for premise in item.premises)

    def excess(unknown, limit):
        return point[unknown] * value_of(limit.divisor, point) - value_of(limit.form, point)

    return all(holds(fact.form, point) for fact in facts if applies(fact)) and all(
        all(excess(u, limit) >= 0 for limit in u.lows if applies(limit))
        and all(excess(u, limit) <= 0 for limit in u.highs if applies(limit))
        and (not u.cases or any(not applies(c.limit) or not excess(u, c.limit) for c in u.cases))
        for u in point
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_condition_is_enough(seed):
    draw, confirmed = random.Random(seed), 0
    for _ in range(100):
        unknowns = random_unknowns(draw)
        facts = tuple(Fact(random_form(draw, unknowns), random_premises(draw, unknowns)) for _ in range(2))
        ranges = (range(low, high + 1) for low, high in (u.interval for u in unknowns))
        points = [dict(zip(unknowns, values)) for values in itertools.product(*ranges)]
        points, prover = [point for point in points if is_possible(point, facts)], Prover()
        for depth in (NOTHING_GIVEN, 0) * 4:
            form = random_form(draw, unknowns)
            condition = prover.condition([form], facts, depth)
            for point in (point for point in points if holds(condition, point)):
                assert holds(form, point)
                confirmed += 1
    assert confirmed > 50


def test_a_slope_that_is_always_zero_proves_nothing():
    one, free = Unknown(0, 0, 1, (1, 1), id), Unknown(1, 1, 1, (-9, 9), id)
    form = Polynomial.of(free) * Polynomial.of(one) - Polynomial.of(free) - 1
    assert Prover().condition([form], (), NOTHING_GIVEN) is False
