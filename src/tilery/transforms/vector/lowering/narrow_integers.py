"""Converts vectors of i2 and i4 a byte at a time, with shifts, since no machine has such lanes."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.dialects import arith, vector
from tilery.ir import I8, IntegerType, Type, Value
from tilery.rewrite import Patterns, Rewriter

NARROW_INTEGERS = Patterns()


def _as_bytes(type: Type) -> Type | None:
    """The vector of bytes that a vector of i2 or i4 fills exactly."""
    *leading, (length, scalable) = vector.extents(type) or [(1, False)]
    if type.element not in (IntegerType(2), IntegerType(4)) or length * type.bits % 8:
        return None
    return vector.vector_of([*leading, (length * type.bits // 8, scalable)], I8)


def _shifted(rewriter: Rewriter, shift: type[arith.IntegerBinary], value: Value, amount: int) -> Value:
    return rewriter.value(shift(value, arith.constant(rewriter, amount, value.type))) if amount else value


def _interleaved(rewriter: Rewriter, parts: Sequence[Value]) -> Value:
    if len(parts) == 1:
        return parts[0]
    return rewriter.value(
        vector.Interleave(_interleaved(rewriter, parts[::2]), _interleaved(rewriter, parts[1::2]))
    )


@NARROW_INTEGERS.on(arith.ExtSI, arith.ExtUI, arith.SIToFP, arith.UIToFP)
def unpack_bytes(op: arith.Cast, rewriter: Rewriter) -> None:
    packed, width = _as_bytes(op.source.type), op.source.type.bits
    if packed is None or op.result.type.bits < 8:
        return
    down = arith.ShRSI if isinstance(op, arith.ExtSI | arith.SIToFP) else arith.ShRUI
    bytes = rewriter.value(vector.BitCast(op.source, result=packed))
    raised = [_shifted(rewriter, arith.ShLI, bytes, 8 - width - low) for low in range(0, 8, width)]
    wide = _interleaved(rewriter, [_shifted(rewriter, down, field, 8 - width) for field in raised])
    rewriter.replace(op, wide if wide.type is op.result.type else op.copy_with(source=wide))


@NARROW_INTEGERS.on(arith.TruncI)
def pack_bytes(op: arith.TruncI, rewriter: Rewriter) -> None:
    source, type = op.source, op.result.type
    if _as_bytes(type) is None or type.bits != 4 or source.type.bits < 8:
        return
    if source.type.bits > 8:
        source = rewriter.value(arith.TruncI(source, result=type.with_element(I8)))
    even, odd = rewriter.insert(vector.Deinterleave(source)).results
    low = rewriter.value(arith.AndI(even, arith.constant(rewriter, 15, even.type)))
    packed = rewriter.value(arith.OrI(low, _shifted(rewriter, arith.ShLI, odd, 4)))
    rewriter.replace(op, vector.BitCast(packed, result=type))
