"""Computes in a wide float type what a target can't compute in narrow ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from tilery.dialects import arith
from tilery.ir import FloatType, Operation, Type, Value
from tilery.rewrite import Rewriter

_CONTRACT = frozenset({"contract"})  # lets a later pass drop the rounding between two such ops


def compute_in(wide: FloatType, ops: Iterable[Operation], is_narrow: Callable[[Type], bool]) -> None:
    """Each op gets its operands extended, and its results truncated."""
    rewriter = Rewriter()
    extended: dict[Value, Value] = {}

    def widened(type: Type) -> Type:
        return type.with_element(wide) if is_narrow(type.element) else type

    def extend(value: Value) -> Value:
        if value not in extended and is_narrow(value.type.element):
            cast = arith.ExtF(value, fastmath=_CONTRACT, result=widened(value.type))
            extended[value] = rewriter.after_value(value).value(cast)
        return extended.get(value, value)

    for op in ops:
        if any(is_narrow(value.type.element) for value in (*op.operands, *op.results)):
            operands, here = [extend(value) for value in op.operands], rewriter.before(op)
            new = here.insert(op.create(operands, [widened(r.type) for r in op.results], dict(op.attrs)))
            results = [
                value
                if value.type is old.type
                else here.value(arith.TruncF(value, _CONTRACT, result=old.type))
                for value, old in zip(new.results, op.results)
            ]
            rewriter.replace(op, results)
