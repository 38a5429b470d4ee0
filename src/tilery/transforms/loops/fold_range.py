"""Moves into a loop's range the sums and products that are all that its counter is used for."""

from __future__ import annotations

from tilery.dialects import arith, bounds, scf
from tilery.ir import Value, constant_int
from tilery.rewrite import Rewriter


def fold_range(rewriter: Rewriter, loop: scf.For) -> None:
    """Only where the new bounds provably don't wrap around, and the step stays positive."""
    counter, here = loop.induction_var, rewriter.before(loop)
    while loop.is_plain and counter.has_one_use:
        (op,) = counter.users
        if not isinstance(op, arith.AddI | arith.MulI):
            return
        other = op.rhs if op.lhs is counter else op.lhs
        if other.is_defined_inside(loop):
            return
        is_product = isinstance(op, arith.MulI)
        if is_product and (constant_int(other) or 0) <= 0:
            raise op.refusal("the factor isn't a positive constant")
        sizes = [_magnitude(value) for value in (*loop.operands[:3], other)]
        if (max(sizes[:3]) * sizes[3] if is_product else max(sizes[:3]) + sizes[3]) >= 2**63:
            raise op.refusal("the new bounds of the loop could overflow")
        for i in range(3 if is_product else 2):
            rewriter.set_operand(loop, i, here.folded(type(op)(loop.operands[i], other)))
        rewriter.replace(op, counter)


def _magnitude(value: Value) -> int:
    facts = bounds.Facts()
    return max(abs(facts.least(facts.of(value))), abs(facts.greatest(facts.of(value))))
