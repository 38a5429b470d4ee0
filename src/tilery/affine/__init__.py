"""Affine expressions, maps and sets. All are interned: compare them with `is`."""

from tilery.affine.expr import Expr, Kind, const, dim, dims, symbol, symbols
from tilery.affine.linear import Linear, simplify
from tilery.affine.maps import AffineMap, IntegerSet, invert_permutation, is_permutation

__all__ = [
    "AffineMap", "Expr", "IntegerSet", "Kind", "Linear", "const", "dim", "dims", "invert_permutation",
    "is_permutation", "simplify", "symbol", "symbols",
]  # fmt: skip
