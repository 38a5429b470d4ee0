"""Chains of casts. A pair folds only where it loses no bits that the single cast keeps."""

from __future__ import annotations

from tilery.dialects import arith
from tilery.dialects.arith.canonical.lanes import integer_of
from tilery.ir import FloatType, Type, Value
from tilery.ir.float_formats import FloatFormat
from tilery.rewrite import IN_PLACE, Folded, Rewriter, canonicalizes, folds

Extension = arith.ExtSI | arith.ExtUI


def extension_of(value: Value) -> Extension | None:
    return value.op if isinstance(value.op, Extension) else None


@folds(arith.TruncI)
def undo_an_extension(op: arith.TruncI) -> Folded:
    """trunci(ext(x)) is x, or a truncation of x, for which the flags still hold."""
    extension = extension_of(op.source)
    if extension is None or extension.source.type.bits < op.result.type.bits:
        return None
    if extension.source.type.bits == op.result.type.bits:
        return extension.source
    op.source = extension.source
    return IN_PLACE


@canonicalizes(arith.TruncI)
def shorten_an_extension(op: arith.TruncI, rewriter: Rewriter) -> None:
    """trunci(ext(x)) is a shorter extension of x, if it keeps some of the new bits."""
    extension = extension_of(op.source)
    if extension and extension.source.type.bits < op.result.type.bits:
        rewriter.replace(op, type(extension)(extension.source, result=op.result.type))


@folds(arith.TruncI)
def truncate_once(op: arith.TruncI) -> Folded:
    """A flag speaks of the bits that its op drops, so it survives only if both ops have it."""
    inner = op.source.defined_by(arith.TruncI)
    if inner is None:
        return None
    op.source, op.overflow = inner.source, op.overflow & inner.overflow
    return IN_PLACE


@canonicalizes(arith.TruncI)
def shift_in_zeros(op: arith.TruncI, rewriter: Rewriter) -> None:
    """trunci(shrsi(x, c)) needs no copies of the sign if it keeps just the top bits of x."""
    shift = op.source.defined_by(arith.ShRSI)
    amount = integer_of(shift.rhs) if shift else None
    if shift and amount and amount.unsigned == op.source.type.bits - op.result.type.bits:
        shifted = rewriter.value(arith.ShRUI(shift.lhs, shift.rhs, exact=shift.exact))
        rewriter.replace(op, arith.TruncI(shifted, result=op.result.type))


@folds(arith.ExtSI, arith.ExtUI)
def extend_once(op: Extension) -> Folded:
    inner = op.source.defined_by(type(op))
    if inner is None:
        return None
    op.source = inner.source
    return IN_PLACE


@canonicalizes(arith.ExtSI)
def keep_filling_with_zeros(op: arith.ExtSI, rewriter: Rewriter) -> None:
    """The sign that extui leaves is zero."""
    if inner := op.source.defined_by(arith.ExtUI):
        rewriter.replace(op, arith.ExtUI(inner.source, result=op.result.type))


@canonicalizes(arith.AndI, arith.OrI, arith.XOrI)
def extend_after_bitwise_logic(op: arith.IntegerBinary, rewriter: Rewriter) -> None:
    if pair := extended_alike(op.lhs, op.rhs):
        narrow = rewriter.value(type(op)(*(extension.source for extension in pair)))
        rewriter.replace(op, type(pair[0])(narrow, result=op.result.type))


def extended_alike(first: Value, second: Value) -> tuple[Extension, Extension] | None:
    """The two extensions, if they are of one kind and start from one type."""
    a, b = extension_of(first), extension_of(second)
    return (a, b) if a and b and type(a) is type(b) and a.source.type is b.source.type else None


@folds(arith.IndexConversion)
def undo_an_index_cast(op: arith.IndexConversion) -> Folded:
    inner = op.source.defined_by(arith.IndexConversion)
    return inner.source if inner and op.source.type.bits >= op.result.type.bits else None


@folds(arith.IndexCast, arith.IndexCastUI)
def cast_without_extending(op: arith.IndexConversion) -> Folded:
    inner = extension_of(op.source)
    if inner is None or isinstance(inner, arith.ExtSI) != isinstance(op, arith.IndexCast):
        return None
    op.source = inner.source
    return IN_PLACE


@folds(arith.Bitcast)
def bitcast_once(op: arith.Bitcast) -> Folded:
    if op.source.type is op.result.type:
        return op.source
    inner = op.source.defined_by(arith.Bitcast)
    if inner is None:
        return None
    op.source = inner.source
    return IN_PLACE


def _format(type: Type) -> FloatFormat:
    assert isinstance(type.element, FloatType)
    return type.element.format


def _holds(wide: Type, narrow: Type) -> bool:
    """Whether every value of the narrow float type is one of the wide type."""
    a, b = _format(wide), _format(narrow)
    has_range = a.exponent_bits > b.exponent_bits or (a.exponent_bits == b.exponent_bits and b.nan == "ieee")
    return a.nan == "ieee" and has_range and a.fraction_bits >= b.fraction_bits


def _exact_extension(value: Value) -> arith.ExtF | None:
    inner = value.defined_by(arith.ExtF)
    return inner if inner and _holds(value.type, inner.source.type) else None


@folds(arith.ExtF, arith.TruncF)
def skip_an_exact_widening(op: arith.FloatResize) -> Folded:
    inner = _exact_extension(op.source)
    if inner is None:
        return None
    if inner.source.type is op.result.type:
        return inner.source
    if isinstance(op, arith.TruncF) and inner.source.type.bits <= op.result.type.bits:
        return None
    op.source = inner.source
    return IN_PLACE


@canonicalizes(arith.TruncF)
def widen_less(op: arith.TruncF, rewriter: Rewriter) -> None:
    inner = _exact_extension(op.source)
    if inner and inner.source.type.bits < op.result.type.bits and _holds(op.result.type, inner.source.type):
        rewriter.replace(op, arith.ExtF(inner.source, result=op.result.type))


@canonicalizes(arith.TruncF)
def convert_straight_to_the_narrow_float(op: arith.TruncF, rewriter: Rewriter) -> None:
    """Only if the first conversion is exact: rounding twice can differ from rounding once."""
    inner = op.source.defined_by(arith.IntegerToFloat)
    if inner and op.roundingmode is None and converts_exactly(inner):
        rewriter.replace(op, type(inner)(inner.source, result=op.result.type))


def converts_exactly(op: arith.IntegerToFloat) -> bool:
    format, bits = _format(op.result.type), op.source.type.bits
    magnitude = bits - 1 if isinstance(op, arith.SIToFP) else bits
    return format.nan == "ieee" and magnitude <= min(format.fraction_bits + 1, format.bias)
