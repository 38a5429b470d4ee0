"""How an affine expression, such as a subscript of an operand, moves with the loops."""

from __future__ import annotations

import math
from collections.abc import Container

from tilery.affine import Expr, Kind, Linear, dim, symbol


def direct_steps(expr: Expr) -> dict[int, int]:
    """The weight of each loop that is a term of its own, and so is not divided."""
    return {atom.value: weight for atom, weight in Linear.of(expr).terms.items() if atom.is_dim}


def even_steps(expr: Expr) -> dict[int, int] | None:
    """How far the expression moves with a step of each loop; None unless that is the same everywhere."""
    terms = {atom: weight for atom, weight in Linear.of(expr).terms.items() if atom.has_dims}
    if not all(atom.is_dim for atom in terms):
        return None
    return {atom.value: weight for atom, weight in terms.items()}


def even_steps_while(expr: Expr, num_loops: int, still: Container[int]) -> dict[int, int] | None:
    """`even_steps` of the other loops, while these stand still."""
    return even_steps(expr.replace([symbol(d) if d in still else dim(d) for d in range(num_loops)]))


def never_falls(expr: Expr) -> bool:
    """Whether a greater index never gives a lesser value."""
    operators = (node for node in expr.walk() if node.depth and node.kind is not Kind.ADD)
    return all(node.kind is not Kind.MOD and _is_positive_constant(node.rhs) for node in operators)


def has_constant_divisors(expr: Expr) -> bool:
    """Whether the expression can be evaluated anywhere without a fault."""
    return all(_is_positive_constant(node.rhs) for node in expr.walk() if node.is_division)


def _is_positive_constant(expr: Expr) -> bool:
    return expr.is_constant and expr.value > 0


def steps_over_zero(form: Linear) -> bool:
    """Whether no integers make the form 0, as with `2 * i + 1`."""
    step = math.gcd(*form.terms.values())
    return step > 0 and form.constant % step != 0
