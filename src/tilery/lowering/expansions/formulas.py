"""A short notation for building elementwise arithmetic."""

from __future__ import annotations

from tilery.dialects import arith
from tilery.ir import FloatType, IntegerType, Operation, Type, Value
from tilery.rewrite import Rewriter

Term = Value | float


class Formula:
    """A number among the operands becomes a constant of the type of the values beside it."""

    def __init__(self, rewriter: Rewriter, op: Operation) -> None:
        if not all(value.type.is_static for value in op.results):
            raise op.refusal("a tensor of dynamic size can't be a constant: convert the op to linalg first")
        self.rewriter = rewriter

    def _values(self, *terms: Term) -> list[Value]:
        type = next(term.type for term in terms if isinstance(term, Value))
        return [t if isinstance(t, Value) else arith.constant(self.rewriter, t, type) for t in terms]

    def __call__(self, kind: type[arith.Elementwise], *terms: Term) -> Value:
        return self.rewriter.value(kind(*self._values(*terms)))

    def test(self, lhs: Value, predicate: str, rhs: Term) -> Value:
        kind = arith.CmpF if isinstance(lhs.type.element, FloatType) else arith.CmpI
        return self.rewriter.value(kind(predicate, *self._values(lhs, rhs)))

    def select(self, condition: Value, if_true: Term, if_false: Term) -> Value:
        return self.rewriter.value(arith.Select(condition, *self._values(if_true, if_false)))

    def cast(self, kind: type[arith.Cast], value: Value, element: Type) -> Value:
        return self.rewriter.value(kind(value, result=value.type.with_element(element)))

    def bits(self, value: Value) -> Value:
        return self.cast(arith.Bitcast, value, IntegerType(value.type.bits))
