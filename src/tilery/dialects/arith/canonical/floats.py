"""Identities of float arithmetic that hold for zeros of both signs, infinities and NaNs."""

from __future__ import annotations

import math

from tilery.dialects import arith
from tilery.dialects.arith.canonical.lanes import float_of
from tilery.rewrite import IN_PLACE, Folded, folds

_NEUTRAL: dict[type, float] = {
    arith.AddF: -0.0,
    arith.SubF: 0.0,
    arith.MulF: 1.0,
    arith.DivF: 1.0,
    arith.MaximumF: -math.inf,
    arith.MinimumF: math.inf,
    arith.MaxNumF: math.nan,
    arith.MinNumF: math.nan,
}


@folds(*_NEUTRAL)
def drop_a_neutral_operand(op: arith.FloatBinary) -> Folded:
    value = float_of(op.rhs)
    return op.lhs if value is not None and value.hex() == _NEUTRAL[type(op)].hex() else None


@folds(arith.MaximumF, arith.MinimumF, arith.MaxNumF, arith.MinNumF)
def choose_between_equals(op: arith.FloatBinary) -> Folded:
    return op.lhs if op.lhs is op.rhs else None


@folds(arith.NegF)
def negate_twice(op: arith.NegF) -> Folded:
    inner = op.operand.defined_by(arith.NegF)
    return inner.operand if inner else None


@folds(arith.MulF, arith.DivF)
def cancel_two_negations(op: arith.FloatBinary) -> Folded:
    a, b = op.lhs.defined_by(arith.NegF), op.rhs.defined_by(arith.NegF)
    if a is None or b is None:
        return None
    op.set_operands((a.operand, b.operand))
    return IN_PLACE
