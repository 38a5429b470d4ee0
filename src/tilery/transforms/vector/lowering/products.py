"""Lowers contractions and outer products."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from tilery.affine import invert_permutation
from tilery.dialects import arith, vector
from tilery.dialects.vector import Extent, Position, positions
from tilery.ir import FloatType, IntegerType, Value, VectorType
from tilery.rewrite import Patterns, Rewriter
from tilery.transforms.vector.lowering.pieces import (
    Sliced,
    assemble,
    check_unrolling,
    inserted_parts,
    part,
    replace_with_assembled,
)

OUTER_PRODUCTS = Patterns()


def accumulate(rewriter: Rewriter, kind: str, term: Value, acc: Value, mask: Value | None) -> Value:
    """Lanes that are masked off keep the accumulator."""
    return _where(rewriter, mask, vector.combine(rewriter, kind, term, acc), acc)


def _where(rewriter: Rewriter, mask: Value | None, new: Value, old: Value) -> Value:
    return new if mask is None else rewriter.value(arith.Select(mask, new, old))


def _multiply_into(
    rewriter: Rewriter, kind: str, lhs: Value, rhs: Value, acc: Value, mask: Value | None
) -> Value:
    if kind == "add" and isinstance(acc.type, VectorType) and isinstance(acc.type.element, FloatType):
        return _where(rewriter, mask, rewriter.value(vector.FMA(lhs, rhs, acc)), acc)
    return accumulate(rewriter, kind, vector.combine(rewriter, "mul", lhs, rhs), acc, mask)


@OUTER_PRODUCTS.on(vector.OuterProduct)
def multiply_row_by_row(op: vector.OuterProduct, rewriter: Rewriter) -> None:
    type, depth, here = op.result.type, op.rhs.type.rank, rewriter.before(op.outer)
    check_unrolling(op, vector.extents(type)[:depth])
    known = {} if op.acc is None else inserted_parts(op.acc, depth)

    def row(at: Position) -> Value:
        lhs, rhs = (
            vector.broadcast(here, factor, vector.part_type(type, depth))
            for factor in (part(here, op.lhs, at), op.rhs)
        )
        if op.acc is None:
            return vector.combine(here, "mul", lhs, rhs)
        mask = op.region_mask and part(here, op.region_mask, at)
        return _multiply_into(here, op.kind, lhs, rhs, known.get(at) or part(here, op.acc, at), mask)

    replace_with_assembled(rewriter, op.outer, assemble(here, type, depth, row, on_zeros=True), depth)


class _Space(NamedTuple):
    """The dimensions of a contraction: those of each operand, and all their extents."""

    left: Sequence[int]
    right: Sequence[int]
    kept: Sequence[int]
    extents: Mapping[int, Extent]

    @property
    def reduced(self) -> list[int]:
        return [d for d in sorted(self.extents) if d not in self.kept]

    def is_outer_product(self, dims: Sequence[int]) -> bool:
        """Whether each of these is kept, and belongs to a factor of its own."""
        shares = [sum(d in factor for d in dims) for factor in (self.left, self.right)]
        return all(d in self.kept for d in dims) and max(shares) == 1 and sum(shares) == len(dims)

    def fixed_first(self, dims: Sequence[int]) -> list[int]:
        return sorted(dims, key=lambda d: self.extents[d][1])


def _dot_dims(space: _Space) -> list[int]:
    return space.fixed_first(space.reduced)[-1:]


def _outer_product_dims(space: _Space) -> list[int]:
    last = space.fixed_first(space.kept)[-2:]
    return last if space.is_outer_product(last) else last[-1:] or _dot_dims(space)


def _parallel_dims(space: _Space) -> list[int]:
    return list(space.kept)


_STEP_DIMS: dict[str, Callable[[_Space], list[int]]] = {
    "outerproduct": _outer_product_dims,
    "parallelarith": _parallel_dims,
    "dot": _dot_dims,
    "llvmintr": _dot_dims,  # as in MLIR 22, whose pattern set has no matrix intrinsic either
}
"""For each strategy, the dimensions that one vector op covers. The others are unrolled."""


def contraction_patterns(strategy: str) -> Patterns:
    patterns = Patterns()
    patterns.on(vector.Contraction)(lambda op, rewriter: _lower_contraction(rewriter, op, strategy))
    return patterns


def _widening(op: vector.Contraction) -> type[arith.Cast] | None:
    """The cast that brings the factors to the type of the accumulator, if they need one."""
    narrow, wide = op.lhs.type.element, op.result.type.element
    if narrow is wide:
        return None
    if isinstance(narrow, IntegerType) and isinstance(wide, FloatType):
        return arith.SIToFP
    if type(narrow) is not type(wide) or narrow.bits >= wide.bits:
        raise op.refusal(f"{narrow} can't be widened to {wide}")
    return arith.ExtF if isinstance(wide, FloatType) else arith.ExtSI


def _lower_contraction(rewriter: Rewriter, op: vector.Contraction, strategy: str) -> None:
    left, right, kept = (map.positions for map in op.indexing_maps)
    extents = dict(zip((*left, *right), vector.extents(op.lhs.type) + vector.extents(op.rhs.type)))
    space, element = _Space(left, right, kept, extents), op.result.type.element
    if len(extents) < len(op.iterator_types):
        return
    widening, inner = _widening(op), _STEP_DIMS[strategy](space)
    across, along = ([d for d in dims if d not in inner] for dims in (kept, space.reduced))
    check_unrolling(op, [extents[d] for d in across + along])

    here = rewriter.before(op.outer)
    lhs, rhs = (
        Sliced(here, x, dims, across + along, inner) for x, dims in zip((op.lhs, op.rhs), (left, right))
    )
    mask = op.region_mask and Sliced(here, op.region_mask, sorted(extents), across + along, inner)
    acc = Sliced(here, op.acc, kept, across, inner)
    is_outer_product = strategy == "outerproduct" and space.is_outer_product(inner)

    @cache
    def widened(x: Value) -> Value:
        return here.value(widening(x, result=x.type.with_element(element))) if widening else x

    def spread(x: Value, dims: Sequence[int]) -> Value:
        return vector.spread(here, x, [*map(inner.index, dims)], [extents[d] for d in inner]) if inner else x

    def step(point: Position, total: Value) -> Value:
        first, second = (rhs, lhs) if is_outer_product and inner[0] not in left else (lhs, rhs)
        a, b = map(widened, (first.at(point), second.at(point)))
        enabled = mask.at(point) if mask else None
        if is_outer_product:
            return vector.masked(here, vector.OuterProduct(a, b, total, op.kind), enabled).result
        factors = spread(a, first.dims), spread(b, second.dims)
        if acc.dims == inner:
            return _multiply_into(here, op.kind, *factors, total, enabled)
        reduction = vector.Reduction(op.kind, vector.combine(here, "mul", *factors), total)
        return vector.masked(here, reduction, enabled).result

    def piece(at: Position) -> Value:
        total = acc.at(at)
        for rest in positions([extents[d][0] for d in along]):
            total = step(at + rest, total)
        return total

    whole = assemble(here, acc.value.type, len(across), piece, on_zeros=True)
    order = invert_permutation([kept.index(d) for d in across + acc.dims])
    rewriter.replace(op.outer, vector.transpose(here, whole, order))
