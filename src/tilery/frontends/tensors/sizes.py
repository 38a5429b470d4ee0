"""Sizes that are known only at run time, as polynomials in a normal form: `==` tells what is provable."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeAlias

_serial_numbers = count()


@dataclass(frozen=True, order=True)
class Atom:
    """What a polynomial can't break down. Atoms compare by their text."""

    text: str
    kind: str = field(compare=False)  # "dim" or "scalar" of a tensor; "floordiv", "min" or "max" of sizes
    operands: tuple[Any, ...] = field(compare=False)
    may_be_negative: bool = field(compare=False)


Monomial: TypeAlias = tuple[Atom, ...]


class Symbolic:
    """A size, an offset or any other integer that isn't a constant. Arithmetic gives an int where it can."""

    __slots__ = ("terms",)

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = tuple(sorted(terms.items()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Symbolic) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(self.terms)

    def __repr__(self) -> str:
        products = ([str(weight), *(atom.text for atom in atoms)] for atoms, weight in self.terms)
        return " + ".join("*".join(each).removeprefix("1*") for each in products)

    def __add__(self, other: Size) -> Size:
        if not isinstance(other, int | Symbolic):
            return NotImplemented
        return _sum_of([*self.terms, *_terms(other)])

    def __mul__(self, other: Size) -> Size:
        if not isinstance(other, int | Symbolic):
            return NotImplemented
        return _sum_of((tuple(sorted(a + b)), m * n) for a, m in self.terms for b, n in _terms(other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: int) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return _floordiv(self, other)

    def __rfloordiv__(self, other: int) -> Size:
        return _floordiv(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: int) -> Size:
        return other - other // self * self


Size: TypeAlias = int | Symbolic
Shape: TypeAlias = tuple[Size, ...]


def _terms(size: Size) -> tuple[tuple[Monomial, int], ...]:
    return size.terms if isinstance(size, Symbolic) else (((), size),)


def _sum_of(terms: Iterable[tuple[Monomial, int]]) -> Size:
    weights: dict[Monomial, int] = {}
    for atoms, weight in terms:
        weights[atoms] = weights.get(atoms, 0) + weight
    kept = {atoms: weight for atoms, weight in weights.items() if weight}
    return Symbolic(kept) if any(kept) else kept.get((), 0)


def measured(kind: str, *operands: Any, may_be_negative: bool = False) -> Symbolic:
    """A new unknown: the "dim" of a tensor and an axis, or the value of a "scalar" tensor."""
    # Of one width, so that unknowns sort by age however many came before, and equal graphs give equal IR.
    name = f"s{next(_serial_numbers):09}"
    return Symbolic({(Atom(name, kind, operands, may_be_negative),): 1})


def _derived(kind: str, first: Size, second: Size, *, may_be_negative: bool) -> Size:
    return Symbolic({(Atom(f"{kind}({first}, {second})", kind, (first, second), may_be_negative),): 1})


def is_surely_not_negative(size: Size) -> bool:
    return all(
        weight >= 0 and not any(atom.may_be_negative for atom in atoms) for atoms, weight in _terms(size)
    )


def exact_quotient(dividend: Size, divisor: Size) -> Size | None:
    """None unless the forms show that there is no remainder."""
    if divisor == 0:
        return None
    quotient: Size = 0
    divisor_atoms, divisor_weight = max(_terms(divisor), key=_degree)
    while dividend != 0:
        atoms, weight = max(_terms(dividend), key=_degree)
        if weight % divisor_weight or not Counter(divisor_atoms) <= Counter(atoms):
            return None
        left = tuple(sorted((Counter(atoms) - Counter(divisor_atoms)).elements()))
        term = _sum_of([(left, weight // divisor_weight)])
        quotient, dividend = quotient + term, dividend - term * divisor
    return quotient


def _degree(term: tuple[Monomial, int]) -> tuple[int, Monomial]:
    return len(term[0]), term[0]


def _floordiv(dividend: Size, divisor: Size) -> Size:
    if (quotient := exact_quotient(dividend, divisor)) is not None:
        return quotient
    whole: Size = 0
    if isinstance(divisor, int) and divisor > 0:
        whole = _sum_of((atoms, weight // divisor) for atoms, weight in _terms(dividend) if not atoms)
        whole += _sum_of((a, n // divisor) for a, n in _terms(dividend) if a and n % divisor == 0)
        dividend -= whole * divisor
        if isinstance(dividend, int):
            return whole
    is_plain = is_surely_not_negative(dividend) and is_surely_not_negative(divisor)
    return whole + _derived("floordiv", dividend, divisor, may_be_negative=not is_plain)


def ceildiv(dividend: Size, divisor: Size) -> Size:
    """The divisor must be positive."""
    return (dividend + divisor - 1) // divisor


def min_size(first: Size, second: Size) -> Size:
    if is_surely_not_negative(second - first):
        return first
    if is_surely_not_negative(first - second):
        return second
    is_plain = is_surely_not_negative(first) and is_surely_not_negative(second)
    return _derived("min", *sorted((first, second), key=repr), may_be_negative=not is_plain)


def max_size(first: Size, second: Size) -> Size:
    if is_surely_not_negative(second - first):
        return second
    if is_surely_not_negative(first - second):
        return first
    is_plain = is_surely_not_negative(first) or is_surely_not_negative(second)
    return _derived("max", *sorted((first, second), key=repr), may_be_negative=not is_plain)


def volume(sizes: Iterable[Size]) -> Size:
    total: Size = 1
    for size in sizes:
        total *= size
    return total
