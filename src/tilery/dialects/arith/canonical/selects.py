"""Folds and canonical forms of select."""

from __future__ import annotations

from tilery import ir
from tilery.dialects import arith, ub
from tilery.dialects.arith.canonical.integers import complemented
from tilery.dialects.arith.canonical.lanes import fold_lanes, is_integer
from tilery.rewrite import IN_PLACE, Folded, Rewriter, canonicalizes, folds


@folds(arith.Select)
def choose_now(op: arith.Select) -> Folded:
    condition, a, b = op.operands
    if a is b or is_integer(condition, 1) or ub.is_poison(b):
        return a
    if is_integer(condition, 0) or ub.is_poison(a):
        return b
    if a.type is condition.type and is_integer(a, 1) and is_integer(b, 0):
        return condition
    return fold_lanes(op, lambda chosen, x, y: x if chosen.value else y)


@folds(arith.Select)
def choose_between_what_was_compared(op: arith.Select) -> Folded:
    """select(a == b, a, b) is b."""
    test = op.condition.defined_by(arith.CmpI)
    if test is None or {*test.operands} != {op.true_value, op.false_value}:
        return None
    return {"eq": op.false_value, "ne": op.true_value}.get(test.predicate)


@folds(arith.Select)
def ask_the_condition_once(op: arith.Select) -> Folded:
    for arm in (1, 2):
        inner = op.operands[arm].defined_by(arith.Select)
        if inner and inner.condition is op.condition:
            op.set_operand(arm, inner.operands[arm])
            return IN_PLACE
    return None


@folds(arith.Select)
def swap_rather_than_negate(op: arith.Select) -> Folded:
    positive = complemented(op.condition)
    if positive is None:
        return None
    op.set_operands((positive, op.false_value, op.true_value))
    return IN_PLACE


@canonicalizes(arith.Select)
def extend_the_condition(op: arith.Select, rewriter: Rewriter) -> None:
    """A choice between one and zero is the condition, or its opposite, as a number."""
    condition, a, b = op.operands
    if not isinstance(a.type.element, ir.IntegerType) or a.type.with_element(ir.I1) is not condition.type:
        return
    if a.type.bits and is_integer(a, 0) and is_integer(b, 1):
        condition = rewriter.value(arith.XOrI(condition, arith.constant(rewriter, 1, condition.type)))
    elif not (a.type.bits and is_integer(a, 1) and is_integer(b, 0)):
        return
    rewriter.replace(op, condition if a.type is condition.type else arith.ExtUI(condition, result=a.type))
