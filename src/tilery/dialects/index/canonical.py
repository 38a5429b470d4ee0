"""Folds and canonical forms of the index dialect.

The dialect promises to suit 32-bit targets too, so constants fold only where those would agree.
"""

from __future__ import annotations

from tilery.dialects import index
from tilery.dialects.arith.canonical.comparisons import compare_integers
from tilery.dialects.arith.canonical.constants import integer_result
from tilery.dialects.arith.canonical.integers import identity
from tilery.dialects.arith.canonical.lanes import integer_of, is_integer
from tilery.ir import I1, I32, INDEX, Attribute, IntegerAttr, IntegerType, Operation, Type
from tilery.rewrite import Folded, Rewriter, canonicalizes, folds, materializes


@materializes("index")
def build_constant(attribute: Attribute, type: Type) -> Operation | None:
    if not isinstance(attribute, IntegerAttr) or type not in (INDEX, I1):
        return None
    return index.Constant(attribute) if type is INDEX else index.BoolConstant(attribute)


def _narrow(constant: IntegerAttr) -> IntegerAttr:
    return IntegerAttr(constant.value, I32)


def _portable_result(op: index.Binary, a: IntegerAttr, b: IntegerAttr) -> IntegerAttr | None:
    wide, narrow = integer_result(op.same_as, a, b), integer_result(op.same_as, _narrow(a), _narrow(b))
    return None if wide is None or narrow is None or (wide - narrow) % 2**32 else IntegerAttr(wide, INDEX)


@folds(index.Binary)
def compute(op: index.Binary) -> Folded:
    a, b = integer_of(op.lhs), integer_of(op.rhs)
    if a and b:
        return _portable_result(op, a, b)
    return identity(op.same_as, op.lhs, op.rhs) if b is None or _narrow(b).value == b.value else None


@canonicalizes(index.Commutative)
def merge_constants(op: index.Binary, rewriter: Rewriter) -> None:
    """f(f(x, a), b) is f(x, f(a, b)): each commutative op here is associative too."""
    inner = op.lhs.defined_by(type(op))
    a, b = integer_of(inner.rhs) if inner else None, integer_of(op.rhs)
    if inner and a and b and (merged := _portable_result(op, a, b)):
        rewriter.replace(op, type(op)(inner.lhs, rewriter.value(index.Constant(merged))))


@folds(index.Cmp)
def decide(op: index.Cmp) -> Folded:
    a, b = (IntegerAttr(0, INDEX),) * 2 if op.lhs is op.rhs else (integer_of(op.lhs), integer_of(op.rhs))
    if a is None or b is None:
        return None
    outcome = compare_integers(op.pred, a, b)
    return IntegerAttr(outcome, I1) if outcome == compare_integers(op.pred, _narrow(a), _narrow(b)) else None


@canonicalizes(index.Cmp)
def compare_without_subtracting(op: index.Cmp, rewriter: Rewriter) -> None:
    """x - y == 0 is x == y. An ordering would differ where the subtraction wraps."""
    if op.pred not in ("eq", "ne"):
        return
    for a, b in (op.operands, op.operands[::-1]):
        if (difference := a.defined_by(index.Sub)) and is_integer(b, 0):
            rewriter.replace(op, index.Cmp(op.pred, difference.lhs, difference.rhs))
            return


@folds(index.Cast)
def cast_a_constant(op: index.Cast) -> Folded:
    source, type = integer_of(op.source), op.result.type
    if source is None or (isinstance(type, IntegerType) and type.signedness):
        return None

    def cast(constant: IntegerAttr) -> IntegerAttr:
        return IntegerAttr(constant.signed if isinstance(op, index.CastS) else constant.unsigned, type)

    return cast(source) if type is INDEX or cast(source) is cast(_narrow(source)) else None
