"""Index arithmetic that stays symbolic until it is needed, so that constants fold as code is emitted."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tilery.codegen.writer import Code
from tilery.ir import wrap_signed

_MOST_TERMS = 12  # more than an index into a tiled loop nest has


class Offset(NamedTuple):
    """`constant` plus a weighted sum of i64 registers."""

    constant: int
    terms: tuple[tuple[str, int], ...] = ()

    @staticmethod
    def of(operand: str) -> Offset:
        return Offset(0, ((operand, 1),)) if operand[0] == "%" else Offset(int(operand))

    @property
    def static(self) -> int | None:
        return None if self.terms else self.constant

    @property
    def divisor(self) -> int:
        """A number that divides the offset; 0 if the offset is 0."""
        return math.gcd(self.constant, *(weight for _, weight in self.terms))

    def plus(self, other: Offset | int) -> Offset:
        if isinstance(other, int):
            return Offset(wrap_signed(self.constant + other, 64), self.terms) if other else self
        terms = self.terms or other.terms
        if self.terms and other.terms:
            weights = dict(self.terms)
            for name, weight in other.terms:
                weights[name] = wrap_signed(weights.get(name, 0) + weight, 64)
            terms = tuple(term for term in weights.items() if term[1])
        return Offset(wrap_signed(self.constant + other.constant, 64), terms)

    def minus(self, other: Offset) -> Offset:
        return self.plus(other.times(-1))

    def times(self, factor: int) -> Offset:
        if factor in (0, 1):
            return self if factor else ZERO
        terms = tuple((name, wrap_signed(weight * factor, 64)) for name, weight in self.terms)
        return Offset(wrap_signed(self.constant * factor, 64), terms)


ZERO, ONE = Offset(0), Offset(1)
Point = tuple[Offset, ...]


def moved(point: Point, axis: int, distance: int) -> Point:
    return (*point[:axis], point[axis].plus(distance), *point[axis + 1 :]) if distance else point


def replaced(point: Point, axis: int, position: Offset) -> Point:
    return (*point[:axis], position, *point[axis + 1 :])


def register(code: Code, offset: Offset) -> str:
    """The offset as an LLVM operand."""
    total = None
    for name, weight in offset.terms:
        term = name if weight == 1 else code.pure(f"mul i64 {name}, {weight}")
        total = term if total is None else code.pure(f"add i64 {total}, {term}")
    if total is None:
        return str(offset.constant)
    return code.pure(f"add i64 {total}, {offset.constant}") if offset.constant else total


def shortened(code: Code, offset: Offset) -> Offset:
    """Sums up many terms now. Otherwise each link of a chain would add up those of all before it again."""
    if len(offset.terms) <= _MOST_TERMS:
        return offset
    return Offset.of(register(code, offset))


def multiply(code: Code, a: Offset, b: Offset) -> Offset:
    if not (a.terms and b.terms):
        return a.times(b.constant) if a.terms else b.times(a.constant)
    # The constant part stays apart, so that neighbouring rows share one product.
    varying = code.pure(f"mul i64 {register(code, Offset(0, a.terms))}, {register(code, b)}")
    return Offset.of(varying).plus(b.times(a.constant))


def product(code: Code, factors: Iterable[Offset]) -> Offset:
    total = ONE
    for factor in factors:
        total = multiply(code, total, factor)
    return total


def multiply_with_overflow(code: Code, a: str, b: str, *, signed: bool) -> tuple[str, str]:
    """The low bits of the product, and the i1 for whether they aren't all of it."""
    callee = f"llvm.{'s' if signed else 'u'}mul.with.overflow.i64"
    pair = code.pure(code.call("{i64, i1}", callee, ("i64", a), ("i64", b)))
    low, overflows = (code.pure(f"extractvalue {{i64, i1}} {pair}, {i}") for i in (0, 1))
    return low, overflows


def checked_product(code: Code, factors: Sequence[Offset]) -> Offset:
    """Of unsigned factors. It is negative if it doesn't fit in an index."""
    static = math.prod(factor.constant % 2**64 for factor in factors if not factor.terms)
    total = str(static if static < 2**63 else -1)
    for value in (register(code, factor) for factor in factors if factor.terms and static):
        if total == "1":
            total = value
        else:
            low, overflows = multiply_with_overflow(code, total, value, signed=False)
            total = code.select(overflows, "i64", "-1", low)
    return Offset.of(total)


def dot(code: Code, positions: Sequence[Offset], strides: Sequence[Offset]) -> Offset:
    total = ZERO
    for position, stride in zip(positions, strides, strict=True):
        total = total.plus(multiply(code, position, stride))
    return total


def row_major(code: Code, sizes: Sequence[Offset]) -> Point:
    strides = [ONE] * len(sizes)
    for i in range(len(sizes) - 1, 0, -1):
        strides[i - 1] = multiply(code, strides[i], sizes[i])
    return tuple(strides)


def divide(code: Code, offset: Offset, divisor: int) -> tuple[Offset, Offset]:
    """The quotient and remainder of an offset that, like each of its terms, isn't negative."""
    whole = Offset(0, tuple((name, w // divisor) for name, w in offset.terms if w % divisor == 0))
    rest = offset.minus(whole.times(divisor))
    if not rest.terms:
        return whole.plus(rest.constant // divisor), Offset(rest.constant % divisor)
    common = math.gcd(rest.divisor, divisor)
    reduced = register(code, Offset(rest.constant // common, tuple((n, w // common) for n, w in rest.terms)))
    quotient, remainder = (code.pure(f"{op} i64 {reduced}, {divisor // common}") for op in ("udiv", "urem"))
    return whole.plus(Offset.of(quotient)), Offset.of(remainder).times(common)


def delinearize(code: Code, linear: Offset, inner_sizes: Sequence[Offset]) -> list[Offset]:
    """The row-major indices of a position, given every size but the first. None of them may be zero."""
    rest, positions = register(code, linear), []
    for size in reversed(inner_sizes):
        divisor = register(code, size)
        positions.append(code.pure(f"urem i64 {rest}, {divisor}"))
        rest = code.pure(f"udiv i64 {rest}, {divisor}")
    return list(map(Offset.of, [rest, *reversed(positions)]))


def less(code: Code, a: Offset, b: Offset) -> str:
    """The i1 for a < b, as signed numbers."""
    if not a.terms and not b.terms:
        return "true" if a.constant < b.constant else "false"
    return code.pure(f"icmp slt i64 {register(code, a)}, {register(code, b)}")


def minimum(code: Code, a: Offset, b: Offset) -> Offset:
    return choose(code, less(code, a, b), a, b)


def maximum(code: Code, a: Offset, b: Offset) -> Offset:
    return choose(code, less(code, a, b), b, a)


def choose(code: Code, condition: str, a: Offset, b: Offset) -> Offset:
    if condition in ("true", "false") or a == b:
        return a if condition == "true" else b
    return Offset.of(code.select(condition, "i64", register(code, a), register(code, b)))


@contextmanager
def counted_loop(code: Code, start: Offset, stop: Offset, step: int = 1) -> Iterator[Offset]:
    """Yields the counter while the body is written. The counter must not overflow."""
    first, last = register(code, start), register(code, stop)

    def advance(counter: str, following: str) -> str:
        code.do(f"{following} = add nsw i64 {counter}, {step}")
        return code.emit(f"icmp slt i64 {following}, {last}")

    with code.loop("i64", first, less(code, start, stop), advance) as counter:
        yield Offset.of(counter)
