"""What one iteration of a structured op costs, in the time of one vector addition."""

from __future__ import annotations

from collections.abc import Iterable

from tilery.dialects import arith, linalg
from tilery.ir import BF16, F16, Operation, Trait
from tilery.target.costs import OpCosts

_LEAST_BODY_COST = 0.5  # a copy computes nothing, but isn't free


def body_cost(op: linalg.StructuredOp, costs: OpCosts) -> float:
    return max(cost_of(op.body.block.without_terminator(), costs), _LEAST_BODY_COST)


def conversion_cost(ops: Iterable[Operation], costs: OpCosts) -> float:
    """Of ops whose results are counted once for each element, and not for each of its uses."""
    return sum(max(cost_of([op], costs), costs.convert) for op in ops if not op.has(Trait.CONSTANT))


def cost_of(ops: Iterable[Operation], costs: OpCosts) -> float:
    total = 0.0
    for nested in ops:
        total += _op_cost(nested, costs)
        if any(result.type in (F16, BF16) for result in nested.results):
            total += costs.round_to_half
    return total


def _op_cost(op: Operation, costs: OpCosts) -> float:
    if isinstance(op, arith.MulF) and _is_only_added(op):
        return 0  # it becomes part of an FMA
    if isinstance(op, arith.ExtF | arith.ExtSI | arith.ExtUI) and op.source.op is None:
        return costs.widen
    if isinstance(op, arith.Division):
        return costs.integer_divide
    match op.name:
        case "arith.maximumf" | "arith.minimumf" | "arith.maxnumf" | "arith.minnumf":
            return costs.float_min_max
        case "arith.divf":
            return costs.float_divide
        case "math.sqrt":
            return costs.square_root
        case "math.rsqrt":
            return costs.reciprocal_square_root
        case "math.powf":
            return costs.power
        case "math.fma" | "math.absf":
            return 1
    return costs.math_function if op.dialect == "math" else 1


def _is_only_added(product: arith.MulF) -> bool:
    return all(isinstance(user, arith.AddF | arith.SubF) for user in product.result.users)
