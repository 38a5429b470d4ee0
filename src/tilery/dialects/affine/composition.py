"""Brings a map and its operands to one form: producers composed, constants inside, nothing unused."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import AffineMap, Expr, const, dim, simplify, symbol
from tilery.dialects.affine.indices import Apply
from tilery.dialects.affine.validity import Scope
from tilery.ir import Index, Value, constant_int

Applied = tuple[AffineMap, list[Value]]

_MOST_NODES = 80  # a chain of applies can double in size with each link
_PROMOTION_EFFORT = 16


def partly_folded(map: AffineMap, operands: Sequence[Index]) -> AffineMap:
    """Replaces each result that constant operands decide. No dimension or symbol moves."""
    values = [constant_int(operand) for operand in operands]
    inputs = [value or 0 for value in values]

    def folded(expr: Expr) -> Expr:
        if any(values[position] is None for position in map.used_inputs(expr)):
            return expr
        value = expr.evaluate_wrapping(inputs, inputs[map.num_dims :])
        return expr if value is None else const(value)

    return map.with_results(folded(result) for result in map.results)


class Inputs:
    """Gives each value a dimension or a symbol, in the order in which they are asked for."""

    def __init__(self) -> None:
        self.dims: dict[Value, int] = {}
        self.symbols: dict[Value, int] = {}

    def leaf(self, index: Index, *, is_symbol: bool) -> Expr:
        constant = constant_int(index)
        if constant is not None:
            return const(constant)
        assert isinstance(index, Value)
        group, leaf = (self.symbols, symbol) if is_symbol else (self.dims, dim)
        return leaf(group.setdefault(index, len(group)))

    def results(self, map: AffineMap, operands: Sequence[Index]) -> list[Expr]:
        leaves = [self.leaf(operand, is_symbol=i >= map.num_dims) for i, operand in enumerate(operands)]
        return _substituted(map, leaves)

    def applied(self, results: Sequence[Expr]) -> Applied:
        return AffineMap(len(self.dims), len(self.symbols), results), [*self.dims, *self.symbols]


def _substituted(map: AffineMap, leaves: Sequence[Expr]) -> list[Expr]:
    dims, symbols = leaves[: map.num_dims], leaves[map.num_dims :]
    return [result.replace(dims, symbols) for result in map.results]


def _with_producer(map: AffineMap, operands: Sequence[Value], position: int) -> Applied | None:
    producer = operands[position].op
    if not isinstance(producer, Apply):
        return None
    leaf = dim(position) if position < map.num_dims else symbol(position - map.num_dims)
    growth = producer.map.results[0].size - 1
    if any(r.size + growth * sum(node is leaf for node in r.walk()) > _MOST_NODES for r in map.results):
        return None
    inputs = Inputs()
    leaves = [
        const(0) if i == position else inputs.leaf(operand, is_symbol=i >= map.num_dims)
        for i, operand in enumerate(operands)
    ]
    inner = producer.map
    if position >= map.num_dims:  # what stands in for a symbol must be made of symbols
        moved = [symbol(i) for i in range(inner.num_inputs)]
        inner = AffineMap(0, inner.num_inputs, _substituted(inner, moved))
    (leaves[position],) = inputs.results(partly_folded(inner, producer.operands), producer.operands)
    return inputs.applied(_substituted(map, leaves))


def _tidied(map: AffineMap, operands: Sequence[Index], scope: Scope | None) -> Applied:
    """Drops unused operands, and with a scope makes each operand the sort of input that it can be."""
    map = partly_folded(map, operands)
    used = set(map.used_inputs())
    inputs = Inputs()
    leaves = [const(0)] * len(operands)
    for i in (*range(map.num_dims, len(operands)), *range(map.num_dims)):
        operand, is_symbol = operands[i], i >= map.num_dims
        if i in used:
            if scope and isinstance(operand, Value):
                is_symbol = scope.is_symbol(operand, _PROMOTION_EFFORT) or (
                    is_symbol and not scope.is_only_dim(operand)
                )
            leaves[i] = inputs.leaf(operand, is_symbol=is_symbol or operand in inputs.symbols)
    return inputs.applied(_substituted(map, leaves))


def composed(map: AffineMap, operands: Sequence[Index], scope: Scope) -> Applied:
    """An equal map and operands. Those that are fixed in the scope become symbols."""
    map, values = _tidied(map, operands, None)
    position = 0
    while position < len(values):
        merged = _with_producer(map, values, position)
        if merged is None:
            position += 1
        else:
            (map, values), position = _tidied(merged[0].simplified(), merged[1], None), 0
    promoted, operands = _tidied(map, values, scope)
    if not all(result.is_affine for result in promoted.results):
        promoted, operands = map, values
    return _tidied(promoted.with_results(simplify(result) for result in promoted.results), operands, None)
