"""Affine maps and integer sets."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, ClassVar

from tilery.affine.expr import Expr, as_expr, dim, symbol
from tilery.affine.linear import simplify


def is_permutation(positions: Sequence[int], size: int | None = None) -> bool:
    return sorted(positions) == list(range(len(positions) if size is None else size))


def invert_permutation(permutation: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))


def _header(num_dims: int, num_symbols: int) -> str:
    text = f"({', '.join(f'd{i}' for i in range(num_dims))})"
    return f"{text}[{', '.join(f's{i}' for i in range(num_symbols))}]" if num_symbols else text


class AffineMap:
    __slots__ = ("num_dims", "num_symbols", "results")
    _interned: ClassVar[dict[object, AffineMap]] = {}
    num_dims: int
    num_symbols: int
    results: tuple[Expr, ...]

    def __new__(cls, num_dims: int, num_symbols: int, results: Iterable[Expr | int]) -> AffineMap:
        key = (num_dims, num_symbols, tuple(map(as_expr, results)))
        self = cls._interned.get(key)
        if self is None:
            self = super().__new__(cls)
            self.num_dims, self.num_symbols, self.results = key
            self = cls._interned.setdefault(key, self)
        return self

    @staticmethod
    def projection(num_dims: int, positions: Iterable[int]) -> AffineMap:
        """The map whose results are the dimensions at `positions`."""
        return AffineMap(num_dims, 0, map(dim, positions))

    @staticmethod
    @cache
    def identity(rank: int) -> AffineMap:
        return AffineMap.projection(rank, range(rank))

    @staticmethod
    @cache
    def minor_identity(num_dims: int, num_results: int) -> AffineMap:
        return AffineMap.projection(num_dims, range(num_dims - num_results, num_dims))

    @property
    def num_inputs(self) -> int:
        return self.num_dims + self.num_symbols

    @property
    def is_identity(self) -> bool:
        return self.results == AffineMap.identity(self.num_dims).results

    @property
    def is_minor_identity(self) -> bool:
        count = len(self.results)
        return count <= self.num_dims and self is AffineMap.minor_identity(self.num_dims, count)

    @property
    def is_permutation(self) -> bool:
        return len(self.results) == self.num_dims and self.is_projected_permutation()

    def is_projected_permutation(self, *, allow_zeros: bool = False) -> bool:
        """Whether the results are distinct dimensions."""
        results = [r for r in self.results if not (allow_zeros and r.is_constant and r.value == 0)]
        return not self.num_symbols and all(r.is_dim for r in results) and len(set(results)) == len(results)

    @property
    def positions(self) -> tuple[int, ...]:
        """The dimension that each result is. Every result must be one."""
        assert all(result.is_dim for result in self.results), self
        return tuple(result.value for result in self.results)

    def used_dims(self) -> list[int]:
        return sorted({position for result in self.results for position in result.dim_positions})

    def used_symbols(self) -> list[int]:
        return sorted({position for result in self.results for position in result.symbol_positions})

    def input_position(self, leaf: Expr) -> int:
        """Where a dimension or a symbol is among the inputs: the dimensions, then the symbols."""
        return leaf.value + (self.num_dims if leaf.is_symbol else 0)

    def used_inputs(self, expr: Expr | None = None) -> list[int]:
        """The positions of the inputs that `expr` uses, or else that any result does."""
        user = self if expr is None else expr
        return [*user.used_dims(), *(self.num_dims + position for position in user.used_symbols())]

    def with_results(self, results: Iterable[Expr | int]) -> AffineMap:
        return AffineMap(self.num_dims, self.num_symbols, results)

    def replace(
        self, dims: Sequence[Expr | int], symbols: Sequence[Expr | int], num_dims: int, num_symbols: int
    ) -> AffineMap:
        return AffineMap(num_dims, num_symbols, (result.replace(dims, symbols) for result in self.results))

    def compose(self, inner: AffineMap) -> AffineMap:
        """The map x -> self(inner(x)). Its symbols are this map's, then those of `inner`."""
        shifted = [symbol(self.num_symbols + i) for i in range(inner.num_symbols)]
        dims = [result.replace((), shifted) for result in inner.results]
        return self.replace(dims, (), inner.num_dims, self.num_symbols + inner.num_symbols)

    def inverse(self) -> AffineMap | None:
        """Maps results back to dimensions, if every dimension is a result."""
        if not all(dim(i) in self.results for i in range(self.num_dims)):
            return None
        positions = [self.results.index(dim(i)) for i in range(self.num_dims)]
        return AffineMap.projection(len(self.results), positions)

    def simplified(self) -> AffineMap:
        return self.with_results(map(simplify, self.results))

    def evaluate(self, inputs: Sequence[Any]) -> list[Any]:
        """The results at `inputs`: the dimensions, then the symbols."""
        symbols = inputs[self.num_dims :]
        return [result.evaluate(inputs, symbols) for result in self.results]

    def __repr__(self) -> str:
        return f"{_header(self.num_dims, self.num_symbols)} -> ({', '.join(map(str, self.results))})"


class IntegerSet:
    """The points where each result of `map` is zero (where `equalities` says so) or not negative."""

    __slots__ = ("equalities", "map")
    _interned: ClassVar[dict[object, IntegerSet]] = {}
    map: AffineMap
    equalities: tuple[bool, ...]

    def __new__(cls, map: AffineMap, equalities: Iterable[bool]) -> IntegerSet:
        self = super().__new__(cls)
        self.map, self.equalities = map, tuple(equalities)
        return cls._interned.setdefault((map, self.equalities), self)

    def __repr__(self) -> str:
        pairs = zip(self.map.results, self.equalities)
        constraints = ", ".join(f"{expr} {'==' if equal else '>='} 0" for expr, equal in pairs)
        return f"{_header(self.map.num_dims, self.map.num_symbols)} : ({constraints})"
