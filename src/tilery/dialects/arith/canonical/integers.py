"""Identities of integer arithmetic, which hold at every width."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tilery.dialects import arith
from tilery.dialects.arith.canonical.lanes import integer_of, is_integer, least_signed
from tilery.ir import IntegerAttr, IntegerType, Operation, Value, number
from tilery.rewrite import Folded, Rewriter, canonicalizes, folds

_OfWidth = Callable[[int], int]


def _greatest(bits: int) -> int:
    return ~least_signed(bits)


def _always(value: int) -> _OfWidth:
    return lambda bits: value


# The right operand that leaves the left one as it is, and the one that decides the result alone.
_NEUTRAL: dict[type, _OfWidth] = {
    **dict.fromkeys((arith.AddI, arith.SubI, arith.OrI, arith.XOrI, arith.MaxUI), _always(0)),
    **dict.fromkeys((arith.ShLI, arith.ShRSI, arith.ShRUI), _always(0)),
    **dict.fromkeys((arith.MulI, arith.DivUI, arith.CeilDivUI), _always(1)),
    **dict.fromkeys((arith.DivSI, arith.CeilDivSI, arith.FloorDivSI), _always(1)),
    **dict.fromkeys((arith.AndI, arith.MinUI), _always(-1)),
    arith.MaxSI: least_signed,
    arith.MinSI: _greatest,
}
_ABSORBING: dict[type, _OfWidth] = {
    **dict.fromkeys((arith.MulI, arith.AndI, arith.MinUI), _always(0)),
    **dict.fromkeys((arith.OrI, arith.MaxUI), _always(-1)),
    arith.MaxSI: _greatest,
    arith.MinSI: least_signed,
}
_IDEMPOTENT = (arith.AndI, arith.OrI, arith.MaxSI, arith.MaxUI, arith.MinSI, arith.MinUI)


def identity(kind: type, lhs: Value, rhs: Value) -> Folded:
    """What a binary op of arith gives when one operand, or their being the same, decides it."""
    if lhs is rhs:
        if kind in _IDEMPOTENT:
            return lhs
        return number(0, lhs.type) if kind in (arith.SubI, arith.XOrI) else None
    bits = lhs.type.bits
    if rhs.constant is None or (bits == 1 and issubclass(kind, arith.Division) and kind.signed):
        return None  # a signed i1 has no 1 to divide by
    if kind in _NEUTRAL and is_integer(rhs, _NEUTRAL[kind](bits)):
        return lhs
    if kind in _ABSORBING and is_integer(rhs, _ABSORBING[kind](bits)):
        return rhs
    return number(0, lhs.type) if kind in (arith.RemSI, arith.RemUI) and is_integer(rhs, 1) else None


@folds(*_NEUTRAL, arith.RemSI, arith.RemUI)
def apply_an_identity(op: arith.IntegerBinary) -> Folded:
    return identity(type(op), op.lhs, op.rhs)


def _both_ways(op: Operation) -> tuple[tuple[Value, ...], ...]:
    return op.operands, op.operands[::-1]


def _other_operand(op: Operation | None, known: Value) -> Value | None:
    return next((a for a, b in _both_ways(op) if b is known), None) if op else None


@folds(arith.AddI)
def add_back_what_was_subtracted(op: arith.AddI) -> Folded:
    for a, b in _both_ways(op):
        if (difference := a.defined_by(arith.SubI)) and difference.rhs is b:
            return difference.lhs
    return None


@folds(arith.SubI)
def subtract_what_was_added(op: arith.SubI) -> Folded:
    """(a + b) - b is a, and a - (a - b) is b."""
    if (difference := op.rhs.defined_by(arith.SubI)) and difference.lhs is op.lhs:
        return difference.rhs
    return _other_operand(op.lhs.defined_by(arith.AddI), op.rhs)


@folds(arith.XOrI)
def xor_twice(op: arith.XOrI) -> Folded:
    return next(filter(None, (_other_operand(a.defined_by(arith.XOrI), b) for a, b in _both_ways(op))), None)


@folds(*_IDEMPOTENT)
def ignore_a_repeated_operand(op: arith.IntegerBinary) -> Folded:
    """f(f(a, b), b) is f(a, b)."""
    return next((a for a, b in _both_ways(op) if _other_operand(a.defined_by(type(op)), b)), None)


def complemented(value: Value) -> Value | None:
    """x, if the value is x with every bit flipped."""
    flip = value.defined_by(arith.XOrI)
    return flip.lhs if flip and is_integer(flip.rhs, -1) else None


@folds(arith.AndI, arith.OrI)
def meet_the_complement(op: arith.IntegerBinary) -> Folded:
    if any(complemented(a) is b for a, b in _both_ways(op)):
        return number(0 if isinstance(op, arith.AndI) else -1, op.result.type)
    return None


class _Term(NamedTuple):
    """`sign * value + constant_sign * constant`."""

    sign: int
    value: Value
    constant_sign: int
    constant: IntegerAttr
    flags: frozenset[str]


def _term(op: Operation | None) -> _Term | None:
    if not isinstance(op, arith.AddI | arith.SubI):
        return None
    sign = 1 if isinstance(op, arith.AddI) else -1
    if constant := integer_of(op.rhs):
        return _Term(1, op.lhs, sign, constant, op.overflow)
    constant = integer_of(op.lhs)
    return _Term(sign, op.rhs, 1, constant, op.overflow) if constant else None


def _merge_constants(
    rewriter: Rewriter, op: Operation, flags: frozenset[str], signed: int, unsigned: int
) -> tuple[Value, frozenset[str]]:
    """The merged constant, given exactly under both readings, and the flags under which it didn't wrap."""
    wrapped = IntegerAttr(signed, op.result.type.element)
    holds = {"nsw": wrapped.signed == signed, "nuw": wrapped.unsigned == unsigned}
    return arith.constant(rewriter, signed, op.result.type), frozenset(filter(holds.get, flags))


@canonicalizes(arith.AddI, arith.SubI)
def merge_added_constants(op: arith.Overflowing, rewriter: Rewriter) -> None:
    """Two additions or subtractions of constants are one."""
    outer = _term(op)
    inner = _term(outer.value.op) if outer else None
    if outer is None or inner is None:
        return
    sign, first, second = outer.sign * inner.sign, outer.sign * inner.constant_sign, outer.constant_sign
    subtracts = sign > 0 and first < 0 and second < 0
    first, second = (1, 1) if subtracts else (first, second)
    signed = first * inner.constant.signed + second * outer.constant.signed
    unsigned = first * inner.constant.unsigned + second * outer.constant.unsigned
    constant, flags = _merge_constants(rewriter, op, outer.flags & inner.flags, signed, unsigned)
    operands = (inner.value, constant) if sign > 0 else (constant, inner.value)
    rewriter.replace(op, (arith.SubI if subtracts or sign < 0 else arith.AddI)(*operands, overflow=flags))


@canonicalizes(arith.MulI)
def merge_constant_factors(op: arith.MulI, rewriter: Rewriter) -> None:
    inner = op.lhs.defined_by(arith.MulI)
    if inner and (a := integer_of(inner.rhs)) and (b := integer_of(op.rhs)):
        flags = op.overflow & inner.overflow
        factor, flags = _merge_constants(rewriter, op, flags, a.signed * b.signed, a.unsigned * b.unsigned)
        rewriter.replace(op, arith.MulI(inner.lhs, factor, overflow=flags))


@canonicalizes(arith.AddI)
def subtract_rather_than_add_a_negation(op: arith.AddI, rewriter: Rewriter) -> None:
    for a, b in _both_ways(op):
        if (product := b.defined_by(arith.MulI)) and is_integer(product.rhs, -1):
            rewriter.replace(op, arith.SubI(a, product.lhs))
            return


@canonicalizes(arith.SubI)
def negate_what_is_left(op: arith.SubI, rewriter: Rewriter) -> None:
    """(a - b) - a is 0 - b."""
    inner, type = op.lhs.defined_by(arith.SubI), op.result.type
    if inner and inner.lhs is op.rhs and type.is_static:
        zero = arith.constant(rewriter, 0, type)
        rewriter.replace(op, arith.SubI(zero, inner.rhs, overflow=op.overflow & inner.overflow))


@folds(arith.AddUIExtended, arith.MulExtended)
def extend_with_a_zero_or_a_one(op: arith.Binary) -> Folded:
    nothing = number(0, op.results[1].type)
    if is_integer(op.rhs, 0):
        return [op.lhs if isinstance(op, arith.AddUIExtended) else op.rhs, nothing]
    return [op.lhs, nothing] if isinstance(op, arith.MulUIExtended) and is_integer(op.rhs, 1) else None


@canonicalizes(arith.AddUIExtended, arith.MulExtended)
def drop_an_unused_high_half(op: arith.Binary, rewriter: Rewriter) -> None:
    if not op.results[1].users:
        kind = arith.AddI if isinstance(op, arith.AddUIExtended) else arith.MulI
        rewriter.replace_uses(op.results[0], rewriter.value(kind(op.lhs, op.rhs)))
        rewriter.erase(op)


@canonicalizes(arith.MulSIExtended)
def spread_the_sign_of_a_product_with_one(op: arith.MulSIExtended, rewriter: Rewriter) -> None:
    type = op.lhs.type
    if isinstance(type.element, IntegerType) and type.bits > 1 and is_integer(op.rhs, 1):
        is_negative = rewriter.value(arith.CmpI("slt", op.lhs, arith.constant(rewriter, 0, type)))
        rewriter.replace(op, [op.lhs, rewriter.value(arith.ExtSI(is_negative, result=type))])
