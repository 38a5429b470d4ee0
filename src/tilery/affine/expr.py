"""Affine expressions. The operators tidy as they build, so that a map reads the same here as in MLIR."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from typing import Any

_INT64 = range(-(2**63), 2**63)
_NONE: frozenset[int] = frozenset()


class Kind(Enum):
    __hash__ = object.__hash__  # Enum's own is written in Python, and every interned node hashes a kind

    CONSTANT = "constant"
    DIM = "d"
    SYMBOL = "s"
    ADD = "+"
    MUL = "*"
    MOD = "mod"
    FLOORDIV = "floordiv"
    CEILDIV = "ceildiv"


class Expr:
    """A leaf, whose `value` is a constant or a position, or a binary node over `lhs` and `rhs`."""

    __slots__ = (
        "depth",
        "dim_positions",
        "has_dims",
        "kind",
        "lhs",
        "may_fault",
        "rhs",
        "size",
        "symbol_positions",
        "value",
    )
    kind: Kind
    value: int
    lhs: Expr
    rhs: Expr
    depth: int
    size: int  # the number of nodes
    has_dims: bool
    may_fault: bool  # whether some divisor isn't known to be positive
    dim_positions: frozenset[int]  # of those that it uses
    symbol_positions: frozenset[int]

    @property
    def is_constant(self) -> bool:
        return self.kind is Kind.CONSTANT

    @property
    def is_dim(self) -> bool:
        return self.kind is Kind.DIM

    @property
    def is_symbol(self) -> bool:
        return self.kind is Kind.SYMBOL

    def __add__(self, other: Expr | int) -> Expr:
        return _add(self, as_expr(other))

    def __radd__(self, other: int) -> Expr:
        return _add(const(other), self)

    def __mul__(self, other: Expr | int) -> Expr:
        return _multiply(self, as_expr(other))

    def __rmul__(self, other: int) -> Expr:
        return _multiply(const(other), self)

    def __neg__(self) -> Expr:
        return self * -1

    def __sub__(self, other: Expr | int) -> Expr:
        return self + -as_expr(other)

    def __rsub__(self, other: int) -> Expr:
        return const(other) - self

    def __floordiv__(self, other: Expr | int) -> Expr:
        return _divide(Kind.FLOORDIV, self, as_expr(other))

    def ceildiv(self, other: Expr | int) -> Expr:
        return _divide(Kind.CEILDIV, self, as_expr(other))

    def __mod__(self, other: Expr | int) -> Expr:
        return _modulo(self, as_expr(other))

    def walk(self) -> Iterator[Expr]:
        """Every node, parents first and left to right."""
        stack = [self]
        while stack:
            expr = stack.pop()
            yield expr
            if expr.depth:
                stack += (expr.rhs, expr.lhs)

    def used_dims(self) -> list[int]:
        return sorted(self.dim_positions)

    def used_symbols(self) -> list[int]:
        return sorted(self.symbol_positions)

    def replace(self, dims: Sequence[Expr | int] = (), symbols: Sequence[Expr | int] = ()) -> Expr:
        """Substitutes by position. Positions past the end of either list stay as they are."""
        if self.depth:
            return binary(self.kind, self.lhs.replace(dims, symbols), self.rhs.replace(dims, symbols))
        if self.is_constant:
            return self
        table = dims if self.is_dim else symbols
        return as_expr(table[self.value]) if 0 <= self.value < len(table) else self

    def evaluate(self, dims: Sequence[Any], symbols: Sequence[Any] = ()) -> Any:
        """The value at the given integers, or integer arrays. Python's integers never wrap."""
        if not self.depth:
            return self.value if self.is_constant else (dims if self.is_dim else symbols)[self.value]
        return _ARITHMETIC[self.kind](self.lhs.evaluate(dims, symbols), self.rhs.evaluate(dims, symbols))

    def evaluate_wrapping(self, dims: Sequence[int], symbols: Sequence[int] = ()) -> int | None:
        """The value in 64 bits, as at run time; None where it divides by zero or has a negative modulus."""
        if not self.depth:
            return int(self.evaluate(dims, symbols))
        lhs, rhs = self.lhs.evaluate_wrapping(dims, symbols), self.rhs.evaluate_wrapping(dims, symbols)
        if lhs is None or rhs is None or (self.is_division and not _is_divisor(self.kind, rhs)):
            return None
        return int(_ARITHMETIC[self.kind](lhs, rhs) + 2**63) % 2**64 - 2**63

    @property
    def is_division(self) -> bool:
        return self.kind in (Kind.MOD, Kind.FLOORDIV, Kind.CEILDIV)

    @property
    def is_affine(self) -> bool:
        """Whether MLIR can spell it: no divisor has dimensions, nor do both sides of a product."""
        return not any(
            node.rhs.has_dims and (node.is_division or (node.kind is Kind.MUL and node.lhs.has_dims))
            for node in self.walk()
            if node.depth
        )

    def known_divisor(self) -> int:
        """A number that always divides the value; 0 if the value is 0."""
        if not self.depth:
            return abs(self.value) if self.is_constant else 1
        left, right = self.lhs.known_divisor(), self.rhs.known_divisor()
        if self.kind is Kind.MUL:
            return left * right
        if self.kind in (Kind.ADD, Kind.MOD):
            return math.gcd(left, right)
        return left // right if self.rhs.is_constant and right and left % right == 0 else 1

    def text(self, name: Callable[[Expr], str] | None = None, *, nested: bool = False) -> str:
        """MLIR's spelling. `name` spells dimensions and symbols; `nested` adds parentheses."""
        if self.is_constant:
            return str(self.value)
        if not self.depth:
            return name(self) if name else f"{self.kind.value}{self.value}"
        lhs, rhs = self.lhs, self.rhs
        if self.kind is Kind.ADD:
            text = f"{lhs.text(name)} {_summand_text(rhs, name)}"
        elif self.kind is Kind.MUL and rhs is const(-1):
            text = f"-{lhs.text(name, nested=True)}"
        else:
            text = f"{lhs.text(name, nested=True)} {self.kind.value} {rhs.text(name, nested=True)}"
        return f"({text})" if nested else text

    def __repr__(self) -> str:
        return self.text()


def _summand_text(term: Expr, name: Callable[[Expr], str] | None) -> str:
    base, factor = _scaled(term)
    if factor == -1:
        return f"- {base.text(name, nested=base.kind is Kind.ADD)}"
    if -(2**63) < factor < 0:
        return f"- {base.text(name, nested=True)} * {-factor}"
    if term.is_constant and -(2**63) < term.value < 0:
        return f"- {-term.value}"
    return f"+ {term.text(name, nested=term.kind is Kind.ADD)}"


_interned: dict[tuple[object, ...], Expr] = {}


def _leaf(kind: Kind, value: int) -> Expr:
    expr = _interned.get((kind, value))
    if expr is None:
        expr = Expr()
        expr.kind, expr.value, expr.depth, expr.has_dims = kind, int(value), 0, kind is Kind.DIM
        expr.size, expr.may_fault = 1, False
        expr.dim_positions = frozenset([expr.value]) if kind is Kind.DIM else _NONE
        expr.symbol_positions = frozenset([expr.value]) if kind is Kind.SYMBOL else _NONE
        expr = _interned.setdefault((kind, value), expr)
    return expr


def _union(first: frozenset[int], second: frozenset[int]) -> frozenset[int]:
    """Most nodes can share the set of a child."""
    if second <= first:
        return first
    return second if first <= second else first | second


def _node(kind: Kind, lhs: Expr, rhs: Expr) -> Expr:
    expr = _interned.get((kind, lhs, rhs))
    if expr is None:
        expr = Expr()
        expr.kind, expr.lhs, expr.rhs, expr.value = kind, lhs, rhs, 0
        expr.depth, expr.has_dims = 1 + max(lhs.depth, rhs.depth), lhs.has_dims or rhs.has_dims
        expr.size = 1 + lhs.size + rhs.size
        is_risky = expr.is_division and not (rhs.is_constant and rhs.value > 0)
        expr.may_fault = is_risky or lhs.may_fault or rhs.may_fault
        expr.dim_positions = _union(lhs.dim_positions, rhs.dim_positions)
        expr.symbol_positions = _union(lhs.symbol_positions, rhs.symbol_positions)
        expr = _interned.setdefault((kind, lhs, rhs), expr)
    return expr


def const(value: int) -> Expr:
    return _leaf(Kind.CONSTANT, value)


def dim(position: int) -> Expr:
    return _leaf(Kind.DIM, position)


def symbol(position: int) -> Expr:
    return _leaf(Kind.SYMBOL, position)


def dims(count: int) -> list[Expr]:
    return [dim(i) for i in range(count)]


def symbols(count: int) -> list[Expr]:
    return [symbol(i) for i in range(count)]


def as_expr(value: Expr | int) -> Expr:
    return value if isinstance(value, Expr) else const(value)


def binary(kind: Kind, lhs: Expr, rhs: Expr) -> Expr:
    if kind is Kind.ADD:
        return _add(lhs, rhs)
    if kind is Kind.MUL:
        return _multiply(lhs, rhs)
    return _modulo(lhs, rhs) if kind is Kind.MOD else _divide(kind, lhs, rhs)


_ARITHMETIC: dict[Kind, Callable[[Any, Any], Any]] = {
    Kind.ADD: lambda a, b: a + b,
    Kind.MUL: lambda a, b: a * b,
    Kind.MOD: lambda a, b: a % b,
    Kind.FLOORDIV: lambda a, b: a // b,
    # Not -(-a // b): negating the least int64 overflows in an array.
    Kind.CEILDIV: lambda a, b: a // b + (a % b != 0),
}


def _is_divisor(kind: Kind, value: int) -> bool:
    return value > 0 or (value < 0 and kind is not Kind.MOD)


def _folded(kind: Kind, lhs: Expr, rhs: Expr) -> Expr:
    value = _ARITHMETIC[kind](lhs.value, rhs.value)
    return const(value) if value in _INT64 else _node(kind, lhs, rhs)


def _scaled(expr: Expr) -> tuple[Expr, int]:
    if expr.kind is Kind.MUL and expr.rhs.is_constant:
        return expr.lhs, expr.rhs.value
    return expr, 1


def _belongs_on_the_right(lhs: Expr, rhs: Expr) -> bool:
    if lhs.is_constant or (rhs.has_dims and not lhs.has_dims):
        return True
    return not lhs.depth and lhs.kind is rhs.kind and lhs.value > rhs.value


def _add(lhs: Expr, rhs: Expr) -> Expr:
    if lhs.is_constant and rhs.is_constant:
        return _folded(Kind.ADD, lhs, rhs)
    if _belongs_on_the_right(lhs, rhs):
        lhs, rhs = rhs, lhs
    ends_in_constant = lhs.kind is Kind.ADD and lhs.rhs.is_constant and not lhs.lhs.is_constant
    if rhs.is_constant:
        if rhs.value == 0:
            return lhs
        if ends_in_constant and lhs.rhs.value + rhs.value in _INT64:
            return lhs.lhs + (lhs.rhs.value + rhs.value)
        return _node(Kind.ADD, lhs, rhs)
    (left, left_factor), (right, right_factor) = _scaled(lhs), _scaled(rhs)
    if left is right and left_factor + right_factor in _INT64:
        return left * (left_factor + right_factor)
    if ends_in_constant:
        return lhs.lhs + rhs + lhs.rhs
    if right.kind is Kind.FLOORDIV and right.lhs is lhs and right_factor < 0:
        return lhs % right.rhs if right.rhs is const(-right_factor) else _node(Kind.ADD, lhs, rhs)
    return _node(Kind.ADD, lhs, rhs)


def _multiply(lhs: Expr, rhs: Expr) -> Expr:
    if lhs.is_constant and rhs.is_constant:
        return _folded(Kind.MUL, lhs, rhs)
    if _belongs_on_the_right(lhs, rhs):
        lhs, rhs = rhs, lhs
    base, factor = _scaled(lhs)
    if rhs.is_constant:
        if rhs.value in (0, 1):
            return lhs if rhs.value else rhs
        if factor != 1 and factor * rhs.value in _INT64:
            return base * (factor * rhs.value)
    elif factor != 1 and not base.is_constant:
        return base * rhs * factor
    return _node(Kind.MUL, lhs, rhs)


def _divide(kind: Kind, lhs: Expr, rhs: Expr) -> Expr:
    if not rhs.is_constant or rhs.value == 0:
        return _node(kind, lhs, rhs)
    if lhs.is_constant:
        return _folded(kind, lhs, rhs)
    if rhs.value == 1:
        return lhs
    base, factor = _scaled(lhs)
    if base is not lhs and factor % rhs.value == 0:
        return base * (factor // rhs.value)
    splits = kind is Kind.FLOORDIV and lhs.kind is Kind.ADD
    if splits and any(side.known_divisor() % rhs.value == 0 for side in (lhs.lhs, lhs.rhs)):
        return lhs.lhs // rhs + lhs.rhs // rhs
    return _node(kind, lhs, rhs)


def _modulo(lhs: Expr, rhs: Expr) -> Expr:
    if not rhs.is_constant or rhs.value < 1:
        return _node(Kind.MOD, lhs, rhs)
    if lhs.is_constant:
        return _folded(Kind.MOD, lhs, rhs)
    if lhs.known_divisor() % rhs.value == 0:
        return const(0)
    if lhs.kind is Kind.ADD:
        for multiple, rest in ((lhs.lhs, lhs.rhs), (lhs.rhs, lhs.lhs)):
            if multiple.known_divisor() % rhs.value == 0:
                return rest % rhs
    if lhs.kind is Kind.MOD and lhs.rhs.is_constant and lhs.rhs.value > 0 and lhs.rhs.value % rhs.value == 0:
        return lhs.lhs % rhs
    return _node(Kind.MOD, lhs, rhs)
