"""Derives the polynomials in codegen/vector_math/coefficients.py. It needs mpmath."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from tilery.cli.files import write_atomically
from tilery.codegen.vector_math import builder
from tilery.codegen.vector_math.builder import FORMATS
from tilery.codegen.vector_math.functions import ERF_LIMIT

mp = importlib.import_module("mpmath")
_GRID_POINTS = 400
_EXCHANGES = 8


class Problem(NamedTuple):
    function: Callable[[Any], Any]
    weight: Callable[[Any], Any]  # turns the polynomial's error into the result's relative error
    low: float
    high: float
    terms: int
    stored_as: str


def problems() -> dict[tuple[str, str], Problem]:
    def exp2m1(r: Any) -> Any:
        return (2**r - 1) / r

    def erf(a: Any) -> Any:
        return mp.log(mp.erfc(a), 2) / a

    def erf_weight(a: Any) -> Any:
        return a * mp.ln2 * mp.erfc(a) / mp.erf(a)

    def log(z: Any) -> Any:
        return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z

    def sin(z: Any) -> Any:
        return (mp.sinc(mp.sqrt(z)) - 1) / z

    half_ln2, log_end = 0.3468, 0.0295  # log_end is ((sqrt(2) - 1) / (sqrt(2) + 1))^2
    found = {}
    for element, terms, sine_end in (("float", (5, 6, 9, 3, 5), 3.1), ("double", (11, 11, 26, 7, 8), 2.47)):
        rows: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any], float, float]] = {
            # A weight that vanished inside the interval would break the exchange.
            "exp": (lambda r: mp.expm1(r) / r, lambda r: (abs(r) + 0.02) / mp.exp(r), -half_ln2, half_ln2),
            "exp2m1": (exp2m1, lambda r: 1 / exp2m1(r), -0.5, 0.5),
            "erf": (erf, erf_weight, 0, ERF_LIMIT[element]),
            "log": (log, lambda z: z / 2, 0, log_end),
            "sin": (sin, lambda z: z / mp.sinc(mp.sqrt(z)), 0, sine_end),
        }
        for (name, row), count in zip(rows.items(), terms, strict=True):
            found[name, element] = Problem(*row, count, element)
    found["pow_log", "float"] = found["log", "double"]._replace(terms=4)
    found["pow_exp2m1", "float"] = found["exp2m1", "double"]._replace(terms=7)
    found["pow_log", "double"] = Problem(
        lambda z: (log(z) - mp.mpf(2) / 3) / z, lambda z: z * z / 2, 0, log_end, 7, "double"
    )
    return found


def fit(problem: Problem) -> tuple[tuple[float, ...], float]:
    """The rounded coefficients, and the error that they leave."""
    with mp.workdps(70):
        middle, radius = mp.mpf(problem.low + problem.high) / 2, mp.mpf(problem.high - problem.low) / 2
        grid = [
            middle - radius * mp.cospi(mp.mpf(2 * i + 1) / (2 * _GRID_POINTS)) for i in range(_GRID_POINTS)
        ]
        values, weights = [problem.function(x) for x in grid], [problem.weight(x) for x in grid]
        to_stored = FORMATS[problem.stored_as].round
        coefficients = [to_stored(float(exact)) for exact in _remez(grid, values, weights, problem.terms)]
        if problem.stored_as == "float" and problem.low >= 0:
            # Rounding to so few bits outweighs the fit's own error, so the later terms make up for it.
            rest, scales = values, weights
            for k in range(1, problem.terms):
                rest = [(value - coefficients[k - 1]) / x for value, x in zip(rest, grid)]
                scales = [scale * x for scale, x in zip(scales, grid)]
                coefficients[k] = to_stored(float(_remez(grid, rest, scales, problem.terms - k)[0]))
        return tuple(coefficients), float(max(map(abs, _errors(coefficients, grid, values, weights))))


def _errors(coefficients: Sequence[Any], grid: list[Any], values: list[Any], weights: list[Any]) -> list[Any]:
    errors = []
    for x, value, weight in zip(grid, values, weights):
        total = 0
        for coefficient in reversed(coefficients):
            total = total * x + coefficient
        errors.append((total - value) * weight)
    return errors


def _remez(grid: list[Any], values: list[Any], weights: list[Any], terms: int) -> list[Any]:
    """The polynomial with the least weighted error on the grid."""
    points = [(2 * i + 1) * len(grid) // (2 * terms + 2) for i in range(terms + 1)]
    for _ in range(_EXCHANGES):
        rows = [[*(grid[p] ** k for k in range(terms)), (-1) ** i / weights[p]] for i, p in enumerate(points)]
        solution = list(mp.lu_solve(rows, [values[p] for p in points]))[:terms]
        errors = _errors(solution, grid, values, weights)
        sizes = [abs(error) for error in errors]
        runs = groupby(range(len(grid)), [error > 0 for error in errors].__getitem__)
        points = [max(run, key=sizes.__getitem__) for _, run in runs]
        if len(points) <= terms:
            raise ArithmeticError("the error does not alternate often enough")
        while len(points) > terms + 1:
            points.pop(0 if sizes[points[0]] < sizes[points[-1]] else -1)
    return solution


def main() -> None:
    lines = ['"""Written by tools/coefficients.py. The constant term comes first."""', ""]
    lines.append("COEFFICIENTS: dict[tuple[str, str], tuple[float, ...]] = {")
    for (name, element), problem in problems().items():
        coefficients, error = fit(problem)
        lines += [f"    # relative error {error:.1e}", f'    ("{name}", "{element}"): (']
        lines += [*(f"        {coefficient!r}," for coefficient in coefficients), "    ),"]
    write_atomically(Path(builder.__file__).with_name("coefficients.py"), "\n".join([*lines, "}", ""]))


if __name__ == "__main__":
    main()
