"""The affine dialect."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from tilery import ir
from tilery.affine import AffineMap, Expr, Kind
from tilery.dialects import affine
from tilery.interpreter import memref, numbers, transfers
from tilery.interpreter.machine import Fault, Machine, evaluates
from tilery.interpreter.scf import iterate, points, stepping
from tilery.ir import Value


def _evaluate(m: Machine, affine_map: AffineMap, operands: Sequence[Value]) -> list[Any]:
    """Each result, computed in 64 bits. Operands may be arrays of indices."""
    inputs = m.all(operands)
    return [_value(result, inputs, inputs[affine_map.num_dims :]) for result in affine_map.results]


def _value(expr: Expr, dims: Sequence[Any], symbols: Sequence[Any]) -> Any:
    if expr.is_constant:
        return np.int64(expr.value)
    if not expr.depth:
        return dims[expr.value] if expr.is_dim else symbols[expr.value]
    a, b = _value(expr.lhs, dims, symbols), _value(expr.rhs, dims, symbols)
    if not expr.is_division:
        return a + b if expr.kind is Kind.ADD else a * b
    if np.count_nonzero(b == 0):
        raise Fault("divides by zero")
    if expr.kind is not Kind.MOD:
        return a // b + (a % b != 0) if expr.kind is Kind.CEILDIV else a // b
    if np.count_nonzero(b < 0):
        raise Fault(f"has the modulus {np.min(b)}, which is negative")
    return a % b


@evaluates(affine.Apply, affine.Min, affine.Max)
def _apply(op: affine.MapOp, m: Machine) -> Any:
    return reduce(np.maximum if isinstance(op, affine.Max) else np.minimum, _evaluate(m, op.map, op.operands))


def _positive_basis(op: affine.MixedRadix, m: Machine) -> list[int]:
    basis = m.ints(op.inner_basis)
    if min(basis, default=1) <= 0:
        raise Fault(f"has the basis {basis}, whose sizes must be positive")
    return basis


@evaluates(affine.DelinearizeIndex)
def _delinearize(op: affine.DelinearizeIndex, m: Machine) -> list[Any]:
    rest, digits = m[op.linear_index], []
    for size in reversed(_positive_basis(op, m)):
        rest, digit = divmod(rest, size)
        digits.append(digit)
    bound = m.ints(op.basis)[0] if len(op.basis) == len(op.results) else None
    is_outside = bound is not None and not 0 <= rest < bound
    return [m.undefined_where(is_outside, digit, ir.INDEX) for digit in (rest, *reversed(digits))]


@evaluates(affine.LinearizeIndex)
def _linearize(op: affine.LinearizeIndex, m: Machine) -> Any:
    total, *digits = m.all(op.multi_index) or [np.int64(0)]
    for digit, size in zip(digits, m.ints(op.inner_basis)):
        total = total * size + digit
    bounded = zip(reversed(m.all(op.multi_index)), reversed(m.ints(op.basis)))
    return m.undefined_where(op.disjoint and any(not 0 <= d < size for d, size in bounded), total, ir.INDEX)


@evaluates(affine.For)
def _for(op: affine.For, m: Machine) -> list[Any]:
    lower = max(_evaluate(m, op.lower_bound_map, op.lower_bound_operands))
    upper = min(_evaluate(m, op.upper_bound_map, op.upper_bound_operands))
    return iterate(op, m, map(np.int64, stepping(lower, upper, op.step)), op.inits)


@evaluates(affine.If)
def _if(op: affine.If, m: Machine) -> list[Any]:
    results = _evaluate(m, op.condition.map, op.operands)
    holds = all(x == 0 if is_equality else x >= 0 for x, is_equality in zip(results, op.condition.equalities))
    region = op.regions[0 if holds else 1]
    return m.run(region, []) if region.blocks else []


@evaluates(affine.Parallel)
def _parallel(op: affine.Parallel, m: Machine) -> list[Any]:
    lowers = [max(_evaluate(m, bound, op.lower_bound_operands)) for bound in op.lower_bound_maps]
    uppers = [min(_evaluate(m, bound, op.upper_bound_operands)) for bound in op.upper_bound_maps]
    kinds = [(kind, result.type) for kind, result in zip(op.reductions, op.results)]
    totals = [numbers.identity(memref.atomic_combiner(kind), type) for kind, type in kinds]
    for point in points(list(map(stepping, lowers, uppers, op.steps))):
        triples = zip(kinds, totals, m.run(op.body, point))
        totals = [
            memref.combine_atomically(m, kind, total, term, type) for (kind, type), total, term in triples
        ]
    return totals


@evaluates(affine.Load, affine.VectorLoad)
def _load(op: affine.Load | affine.VectorLoad, m: Machine) -> Any:
    indices = _evaluate(m, op.map, op.indices)
    if isinstance(op, affine.VectorLoad):
        return transfers.load(m[op.memref], indices, op.result.type.shape)
    return memref.load(m[op.memref], indices)


@evaluates(affine.Store, affine.VectorStore)
def _store(op: affine.Store | affine.VectorStore, m: Machine) -> None:
    store = transfers.store if isinstance(op, affine.VectorStore) else memref.store
    store(m[op.value], m[op.memref], _evaluate(m, op.map, op.indices))
