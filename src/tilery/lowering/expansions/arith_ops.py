"""Expands the arith ops that LLVM has no instruction for."""

from __future__ import annotations

from tilery.dialects.arith import (
    AddI,
    AndI,
    Bitcast,
    CeilDivSI,
    CeilDivUI,
    DivSI,
    DivUI,
    ExtF,
    ExtUI,
    FloorDivSI,
    MaximumF,
    MaxNumF,
    MaxSI,
    MaxUI,
    MinimumF,
    MinNumF,
    MinSI,
    MinUI,
    MulI,
    OrI,
    ShLI,
    ShRUI,
    SubI,
    TruncF,
    TruncI,
    XOrI,
)
from tilery.ir import BF16, F32, I1, I16, I32
from tilery.lowering.expansions.formulas import Formula
from tilery.rewrite import Patterns, Rewriter

EXPANSIONS = Patterns()
BF16_CASTS = Patterns()

_PREDICATES = {MaxSI: "sgt", MaxUI: "ugt", MinSI: "slt", MinUI: "ult"}


@EXPANSIONS.on(CeilDivSI, FloorDivSI, CeilDivUI)
def correct_a_truncated_quotient(op: CeilDivSI | FloorDivSI | CeilDivUI, rewriter: Rewriter) -> None:
    f, a, b = Formula(rewriter, op), op.lhs, op.rhs
    if a.type.element is I1:
        rewriter.replace(op, f(DivUI if isinstance(op, CeilDivUI) else DivSI, a, b))
        return
    quotient = f(DivUI if isinstance(op, CeilDivUI) else DivSI, a, b)
    is_off = f.test(f(MulI, quotient, b), "ne", a)
    if not isinstance(op, CeilDivUI):
        is_off = f(AndI, is_off, f.test(f(XOrI, a, b), "slt" if isinstance(op, FloorDivSI) else "sge", 0))
    moved = f(SubI if isinstance(op, FloorDivSI) else AddI, quotient, 1)
    rewriter.replace(op, f.select(is_off, moved, quotient))


@EXPANSIONS.on(*_PREDICATES)
def select_an_integer(op: MaxSI | MaxUI | MinSI | MinUI, rewriter: Rewriter) -> None:
    f = Formula(rewriter, op)
    rewriter.replace(op, f.select(f.test(op.lhs, _PREDICATES[type(op)], op.rhs), op.lhs, op.rhs))


@EXPANSIONS.on(MaximumF, MinimumF, MaxNumF, MinNumF)
def select_a_float(op: MaximumF | MinimumF | MaxNumF | MinNumF, rewriter: Rewriter) -> None:
    f, a, b = Formula(rewriter, op), op.lhs, op.rhs
    is_max = isinstance(op, MaximumF | MaxNumF)
    result = f.select(f.test(a, "ogt" if is_max else "olt", b), a, b)
    if "nsz" not in op.fastmath:  # equal numbers have equal bits, but for the sign of a zero
        merged = f.cast(Bitcast, f(AndI if is_max else OrI, f.bits(a), f.bits(b)), a.type.element)
        result = f.select(f.test(a, "oeq", b), merged, result)
    if "nnan" not in op.fastmath:  # so far, a NaN on either side gives b
        tested = a if isinstance(op, MaximumF | MinimumF) else b
        result = f.select(f.test(tested, "uno", tested), a, result)
    rewriter.replace(op, result)


@BF16_CASTS.on(ExtF)
def shift_into_the_upper_half(op: ExtF, rewriter: Rewriter) -> None:
    if op.source.type.element is BF16 and op.result.type.element is F32:
        f = Formula(rewriter, op)
        rewriter.replace(op, f.cast(Bitcast, f(ShLI, f.cast(ExtUI, f.bits(op.source), I32), 16), F32))


@BF16_CASTS.on(TruncF)
def round_to_the_upper_half(op: TruncF, rewriter: Rewriter) -> None:
    """To nearest, and in a tie to even."""
    if op.source.type.element is F32 and op.result.type.element is BF16 and op.roundingmode is None:
        f = Formula(rewriter, op)
        bits = f.bits(op.source)
        bias = f(AddI, f(AndI, f(ShRUI, bits, 16), 1), 0x7FFF)
        rounded = f.cast(TruncI, f(ShRUI, f(AddI, bits, bias), 16), I16)
        rewriter.replace(
            op, f.cast(Bitcast, f.select(f.test(op.source, "uno", op.source), 0x7FC0, rounded), BF16)
        )
