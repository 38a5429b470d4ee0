"""What can be proved about indices and sizes. A false answer means only that no proof was found.

An affine expression is taken not to overflow; an arith op is followed only where it provably doesn't wrap.
"""

from __future__ import annotations

from tilery.affine import Linear
from tilery.dialects.bounds.facts import Facts
from tilery.ir import Index, Value, constant_int

__all__ = ["Facts", "constant_bounds", "prove_equal", "prove_le", "prove_lt", "size_bounds"]

_TOO_WIDE = 2**48  # past this, a bound says little more than that an index has 64 bits


def _interval(facts: Facts, form: Linear) -> tuple[int | None, int | None]:
    low, high = facts.least(form), facts.greatest(form)
    if low == high:
        return low, high
    return low if low > -_TOO_WIDE else None, high if high < _TOO_WIDE else None


def constant_bounds(index: Index) -> tuple[int | None, int | None]:
    """The least and the greatest value, both included; None where there is no useful bound."""
    constant = constant_int(index)
    if constant is not None:
        return constant, constant
    facts = Facts()
    return _interval(facts, facts.of(index))


def size_bounds(value: Value, dim: int) -> tuple[int | None, int | None]:
    facts = Facts()
    low, high = _interval(facts, facts.size(value, dim))
    return max(low or 0, 0), high


def prove_le(a: Index, b: Index, offset: int = 0) -> bool:
    """Whether a <= b + offset."""
    facts = Facts()
    return facts.least(facts.of(b).minus(facts.of(a))) >= -offset


def prove_lt(a: Index, b: Index) -> bool:
    return prove_le(a, b, -1)


def prove_equal(a: Index, b: Index) -> bool:
    facts = Facts()
    return a is b or _interval(facts, facts.of(a).minus(facts.of(b))) == (0, 0)
