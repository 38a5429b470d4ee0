"""Whether linear equations and inequalities can all hold for integers, by eliminating unknowns."""

from __future__ import annotations

import math
from collections.abc import Iterable

from tilery.affine.expr import Expr
from tilery.affine.linear import Linear

_MOST_INEQUALITIES = 500  # each elimination can square their number


def may_have_a_solution(zeros: Iterable[Linear], naturals: Iterable[Linear]) -> bool:
    """False only if no integers make all of `zeros` 0 and none of `naturals` negative."""
    equations, rows = list(zeros), list(naturals)
    while equations:
        equation = equations.pop()
        common = math.gcd(*equation.terms.values())
        if equation.constant % common if common else equation.constant:
            return False
        equation = _tightened(equation)
        unknown = next((atom for atom, weight in equation.terms.items() if abs(weight) == 1), None)
        if unknown is None:
            rows += (equation, equation.times(-1))
        else:
            equations = [_substituted(each, unknown, equation) for each in equations]
            rows = [_substituted(each, unknown, equation) for each in rows]
    return _may_hold(rows)


def _substituted(form: Linear, unknown: Expr, equation: Linear) -> Linear:
    return form.minus(equation.times(form.terms.get(unknown, 0) * equation.terms[unknown]))


def _tightened(row: Linear) -> Linear:
    common = math.gcd(*row.terms.values()) or 1
    return Linear({atom: weight // common for atom, weight in row.terms.items()}, row.constant // common)


def _may_hold(rows: list[Linear]) -> bool:
    while True:
        tightest: dict[object, Linear] = {}
        for row in map(_tightened, rows):
            key = frozenset(row.terms.items())
            if not row.terms and row.constant < 0:
                return False
            if row.terms and (key not in tightest or row.constant < tightest[key].constant):
                tightest[key] = row
        if not tightest or len(tightest) > _MOST_INEQUALITIES:
            return True
        rows = _without_an_unknown(list(tightest.values()))


def _without_an_unknown(rows: list[Linear]) -> list[Linear]:
    """Combines each lower bound with each upper bound, of the unknown that has the fewest such pairs."""
    limits: dict[Expr, tuple[list[Linear], list[Linear]]] = {}
    for row in rows:
        for atom, weight in row.terms.items():
            limits.setdefault(atom, ([], []))[0 if weight > 0 else 1].append(row)
    unknown, (lows, highs) = min(limits.items(), key=lambda item: len(item[1][0]) * len(item[1][1]))
    combined = (
        low.times(-high.terms[unknown]).plus(high.times(low.terms[unknown])) for low in lows for high in highs
    )
    return [*(row for row in rows if unknown not in row.terms), *combined]
