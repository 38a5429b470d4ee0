"""Index arithmetic for code that builds IR. Each builder composes producers and folds what it can."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tilery.affine import AffineMap, Expr, Kind, dim, symbol
from tilery.dialects import arith
from tilery.dialects.affine.composition import composed
from tilery.dialects.affine.indices import Apply, Max, Min, MinMax
from tilery.dialects.affine.validity import Scope
from tilery.ir import Index, Value, constant_int
from tilery.rewrite import Rewriter

_ARITHMETIC: dict[Kind, type[arith.IntegerBinary]] = {
    Kind.ADD: arith.AddI,
    Kind.MUL: arith.MulI,
    Kind.FLOORDIV: arith.FloorDivSI,
    Kind.CEILDIV: arith.CeilDivSI,
}


def _scope(rewriter: Rewriter) -> Scope:
    assert rewriter.block is not None, "this rewriter has no insertion point"
    return Scope(rewriter.block.parent_op, rewriter.block.parent)


def _over(exprs: Iterable[Expr | int], count: int) -> AffineMap:
    """The map whose operand i is d_i. If that multiplies or divides by a dimension, all become symbols."""
    map = AffineMap(count, 0, exprs)
    if all(result.is_affine for result in map.results):
        return map
    return map.replace([symbol(i) for i in range(count)], (), 0, count)


def expand(rewriter: Rewriter, map: AffineMap, operands: Sequence[Value]) -> list[Value]:
    """Each result of the map, in arith ops alone. This builder neither composes nor folds."""

    def value_of(expr: Expr) -> Value:
        if expr.is_constant:
            return arith.constant(rewriter, expr.value)
        if not expr.depth:
            return operands[map.input_position(expr)]
        lhs, rhs = value_of(expr.lhs), value_of(expr.rhs)
        if expr.kind is not Kind.MOD:
            return rewriter.value(_ARITHMETIC[expr.kind](lhs, rhs))
        remainder = rewriter.value(arith.RemSI(lhs, rhs))
        is_negative = arith.compare(rewriter, "slt", remainder, 0)
        raised = rewriter.value(arith.AddI(remainder, rhs))
        return rewriter.value(arith.Select(is_negative, raised, remainder))

    return [value_of(result) for result in map.results]


def apply_map(rewriter: Rewriter, map: AffineMap, operands: Iterable[Index]) -> list[Index]:
    """Each result of the map."""
    given, scope = list(operands), _scope(rewriter)
    indices: list[Index] = []
    for result in map.results:
        single, values = composed(map.with_results([result]), given, scope)
        (expr,) = single.results
        if not expr.depth:
            indices.append(expr.value if expr.is_constant else values[0])
        elif any(scope.is_only_dim(value) for value in values[single.num_dims :]):
            indices += expand(rewriter, single, values)  # an affine loop's variable can't be a symbol
        else:
            indices.append(rewriter.value(Apply(single, values)))
    return indices


def apply(rewriter: Rewriter, expr: Expr | int, *operands: Index) -> Index:
    """The value of an expression in which d_i is operand i."""
    return apply_map(rewriter, _over([expr], len(operands)), operands)[0]


def extreme(rewriter: Rewriter, kind: type[MinMax], map: AffineMap, operands: Iterable[Index]) -> Index:
    """The least or the greatest result of the map."""
    map, values = composed(map, list(operands), _scope(rewriter))
    constants = [result.value for result in map.results if result.is_constant]
    best = (min if kind is Min else max)(constants, default=None)
    kept = dict.fromkeys(result for result in map.results if not result.is_constant or result.value == best)
    if len(kept) == 1:
        return apply_map(rewriter, map.with_results(kept), values)[0]
    return rewriter.value(kind(map.with_results(kept), values))


def minimum(rewriter: Rewriter, exprs: Iterable[Expr | int], *operands: Index) -> Index:
    return extreme(rewriter, Min, _over(exprs, len(operands)), operands)


def maximum(rewriter: Rewriter, exprs: Iterable[Expr | int], *operands: Index) -> Index:
    return extreme(rewriter, Max, _over(exprs, len(operands)), operands)


def add(rewriter: Rewriter, lhs: Index, rhs: Index) -> Index:
    return apply(rewriter, dim(0) + dim(1), lhs, rhs)


def sub(rewriter: Rewriter, lhs: Index, rhs: Index) -> Index:
    return apply(rewriter, dim(0) - dim(1), lhs, rhs)


def mul(rewriter: Rewriter, lhs: Index, rhs: Index) -> Index:
    if constant_int(lhs) is not None:
        lhs, rhs = rhs, lhs
    return _by_symbol(rewriter, dim(0) * symbol(0), lhs, rhs)


def floordiv(rewriter: Rewriter, lhs: Index, rhs: Index) -> Index:
    return _by_symbol(rewriter, dim(0) // symbol(0), lhs, rhs)


def ceildiv(rewriter: Rewriter, lhs: Index, rhs: Index) -> Index:
    return _by_symbol(rewriter, dim(0).ceildiv(symbol(0)), lhs, rhs)


def _by_symbol(rewriter: Rewriter, expr: Expr, lhs: Index, rhs: Index) -> Index:
    """`expr` is over d0 and s0."""
    return apply_map(rewriter, AffineMap(1, 1, [expr]), (lhs, rhs))[0]


def product(rewriter: Rewriter, factors: Iterable[Index]) -> Index:
    total: Index = 1
    for factor in factors:
        total = mul(rewriter, total, factor)
    return total


def digits(rewriter: Rewriter, index: Index, inner_sizes: Iterable[Index]) -> list[Index]:
    """The index in a mixed radix, outermost digit first. That one has no size."""
    found = []
    for size in reversed(list(inner_sizes)):
        quotient = floordiv(rewriter, index, size)
        found.append(_by_symbol(rewriter, dim(0) % symbol(0), index, size))
        index = quotient
    return [index, *reversed(found)]


def linear_index(rewriter: Rewriter, digits: Sequence[Index], inner_sizes: Iterable[Index]) -> Index:
    """The inverse of `digits`: the position in row-major order."""
    position = digits[0] if digits else 0
    for digit, size in zip(digits[1:], inner_sizes):
        position = add(rewriter, mul(rewriter, position, size), digit)
    return position
