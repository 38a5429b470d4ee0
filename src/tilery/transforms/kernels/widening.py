"""Accumulates 16-bit floats in f32. Rounding after each step would be slower, and less exact."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects import arith, linalg
from tilery.ir import BF16, F16, F32, Operation, Type, Value
from tilery.rewrite import Rewriter
from tilery.transforms.reductions import Accumulation


def widened_ops(found: Accumulation) -> list[Operation]:
    """What would work in f32: the accumulation, and the products that only it uses. Empty for other types."""
    if not all(isinstance(op, arith.FloatBinary) and op.result.type in (F16, BF16) for op in found.ops):
        return []
    terms = (value.defined_by(arith.MulF) for op in found.ops for value in op.operands if value.has_one_use)
    return list(
        dict.fromkeys([*(term for term in terms if term and term.parent is found.ops[0].parent), *found.ops])
    )


def widen_accumulators(op: linalg.StructuredOp, accumulations: Sequence[Accumulation]) -> None:
    """Afterwards the body no longer matches the op's outputs, so only a kernel may be built from it."""
    for argument, found in zip(op.init_args, accumulations):
        ops = widened_ops(found)
        for value in [argument, *(each.result for each in ops)] if ops else ():
            value.type = F32
        for each in ops:
            here = Rewriter().before(each)
            each.set_operands([converted(here, operand, F32) for operand in each.operands])


def converted(rewriter: Rewriter, value: Value, element: Type) -> Value:
    if value.type.element is element:
        return value
    cast = arith.ExtF if element is F32 else arith.TruncF
    return rewriter.value(cast(value, result=value.type.with_element(element)))
