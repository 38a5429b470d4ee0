"""Reads affine expressions, maps and sets."""

from __future__ import annotations

from collections.abc import Callable

from tilery.affine import AffineMap, Expr, IntegerSet, Kind, const, dim, symbol
from tilery.affine.expr import binary
from tilery.syntax import limits
from tilery.syntax.lexer import Lexer

_PRODUCTS = {kind.value: kind for kind in (Kind.MUL, Kind.MOD, Kind.FLOORDIV, Kind.CEILDIV)}


def parse_expr(p: Lexer, variable: Callable[[], Expr]) -> Expr:
    """`variable` reads a dimension or a symbol, however the context spells them."""
    expr = _product(p, variable)
    while p.token in ("+", "-"):
        expr = expr + _product(p, variable) if p.advance() == "+" else expr - _product(p, variable)
        _check_depth(p, expr)
    return expr


def _check_depth(p: Lexer, expr: Expr) -> None:
    if expr.depth > limits.AFFINE_DEPTH:
        raise p.error(f"this affine expression is more than {limits.AFFINE_DEPTH} operators deep")


def _product(p: Lexer, variable: Callable[[], Expr]) -> Expr:
    expr = _factor(p, variable)
    while p.token in _PRODUCTS:
        start, kind = p.start, _PRODUCTS[p.advance()]
        rhs = _factor(p, variable)
        if rhs.has_dims and (kind is not Kind.MUL or expr.has_dims):
            which = "one side" if kind is Kind.MUL else "the right side"
            raise p.error(f"this is not affine: {which} of '{kind.value}' must be free of dimensions", start)
        expr = binary(kind, expr, rhs)
        _check_depth(p, expr)
    return expr


def _factor(p: Lexer, variable: Callable[[], Expr]) -> Expr:
    if p.token not in ("(", "-"):
        return const(p.integer()) if p.at_integer else variable()
    if p.token == "-" and p.peek() == str(2**63):
        return const(p.integer())
    p.enter()
    if p.advance() == "-":
        expr = -_factor(p, variable)
    else:
        expr = parse_expr(p, variable)
        p.expect(")")
    p.depth -= 1
    return expr


class _Scope:
    """The `(d0, d1)[s0]` that opens a map or a set."""

    def __init__(self, p: Lexer) -> None:
        self.p = p
        self.names: dict[str, Expr] = {}
        self.num_dims = len(p.delimited("()", lambda: self._declare(dim(len(self.names)))))
        if p.token == "[":
            p.delimited("[]", lambda: self._declare(symbol(len(self.names) - self.num_dims)))

    def _declare(self, expr: Expr) -> None:
        if self.p.token in self.names:
            raise self.p.error(f"'{self.p.token}' is declared twice")
        self.names[self.p.keyword()] = expr

    def _variable(self) -> Expr:
        if self.p.token not in self.names:
            raise self.p.expected("a declared dimension or symbol, or a number")
        return self.names[self.p.advance()]

    def expr(self) -> Expr:
        return parse_expr(self.p, self._variable)

    def map(self, results: list[Expr]) -> AffineMap:
        return AffineMap(self.num_dims, len(self.names) - self.num_dims, results)


def parse_map(p: Lexer) -> AffineMap:
    scope = _Scope(p)
    p.expect("->")
    return scope.map(p.delimited("()", scope.expr))


def parse_set(p: Lexer) -> IntegerSet:
    def constraint() -> tuple[Expr, bool]:
        lhs = scope.expr()
        if p.token not in ("<", ">", "="):
            raise p.expected("'>=', '<=' or '=='")
        relation = p.advance()
        p.expect("=")
        rhs = scope.expr()
        return rhs - lhs if relation == "<" else lhs - rhs, relation == "="

    scope = _Scope(p)
    p.expect(":")
    constraints = p.delimited("()", constraint) or [(const(0), True)]
    return IntegerSet(scope.map([expr for expr, _ in constraints]), [equal for _, equal in constraints])
