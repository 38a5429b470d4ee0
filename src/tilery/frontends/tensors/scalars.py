"""The arith and math ops that compute each elementwise operation, for each kind of dtype."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tilery import ir
from tilery.dialects import arith, math
from tilery.frontends.tensors.dtypes import BOOL, F32, F64, I32, I64, U64, DType, element_type, is_float
from tilery.frontends.tensors.dtypes import is_unsigned as is_unsigned_dtype
from tilery.ir import Operation, Value
from tilery.rewrite import Rewriter

Maker = Callable[..., Operation]


class _Ops(NamedTuple):
    float: Maker | None
    signed: Maker | None = None
    unsigned: Maker | None = None
    bool: Maker | None = None


def _integer(op: Maker) -> _Ops:
    return _Ops(None, op, op, op)


def _comparison(on_floats: str, signed: str, unsigned: str) -> _Ops:
    on_unsigned = partial(arith.CmpI, unsigned)
    return _Ops(partial(arith.CmpF, on_floats), partial(arith.CmpI, signed), on_unsigned, on_unsigned)


_FLOAT_FUNCTIONS = """acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log
log10 log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc atan2 copysign fma""".split()

PREDICATES = {
    "equal": _comparison("oeq", "eq", "eq"),
    "not_equal": _comparison("une", "ne", "ne"),
    "less": _comparison("olt", "slt", "ult"),
    "less_equal": _comparison("ole", "sle", "ule"),
    "greater": _comparison("ogt", "sgt", "ugt"),
    "greater_equal": _comparison("oge", "sge", "uge"),
}
_OPERATIONS = {
    "add": _Ops(arith.AddF, arith.AddI, arith.AddI, arith.OrI),
    "subtract": _Ops(arith.SubF, arith.SubI, arith.SubI, arith.XOrI),
    "multiply": _Ops(arith.MulF, arith.MulI, arith.MulI, arith.AndI),
    "divide": _Ops(arith.DivF, arith.DivSI, arith.DivUI),
    "floor_divide": _Ops(None, arith.FloorDivSI, arith.DivUI),
    "fmod": _Ops(arith.RemF, arith.RemSI, arith.RemUI),
    "power": _Ops(math.PowF, math.IPowI),
    "maximum": _Ops(arith.MaximumF, arith.MaxSI, arith.MaxUI, arith.OrI),
    "minimum": _Ops(arith.MinimumF, arith.MinSI, arith.MinUI, arith.AndI),
    "fmax": _Ops(arith.MaxNumF, arith.MaxSI, arith.MaxUI, arith.OrI),
    "fmin": _Ops(arith.MinNumF, arith.MinSI, arith.MinUI, arith.AndI),
    "negative": _Ops(arith.NegF),
    "absolute": _Ops(math.AbsF, math.AbsI),
    "and": _integer(arith.AndI),
    "or": _integer(arith.OrI),
    "xor": _integer(arith.XOrI),
    "shift_left": _integer(arith.ShLI),
    "shift_right": _Ops(None, arith.ShRSI, arith.ShRUI),
    "count_ones": _integer(math.CtPop),
    "count_leading_zeros": _integer(math.CountLeadingZeros),
    **{name: _Ops(getattr(math, name.capitalize(), None)) for name in _FLOAT_FUNCTIONS},
    "expm1": _Ops(math.ExpM1),
    "roundeven": _Ops(math.RoundEven),
    "copysign": _Ops(math.CopySign),
    **PREDICATES,
}


def op_for(operation: str, dtype: DType) -> Maker:
    ops = _OPERATIONS[operation]
    if is_float(dtype):
        maker = ops.float
    elif dtype == BOOL:
        maker = ops.bool
    else:
        maker = ops.unsigned if is_unsigned_dtype(dtype) else ops.signed
    if maker is None:
        raise ir.Error(f"'{operation}' is not defined for {dtype}")
    return maker


def converted(rewriter: Rewriter, value: Value, source: DType, target: DType) -> Value:
    """As C converts on x86-64: integers wrap, and a float that doesn't fit gives the least i32 or i64."""
    old, new = element_type(source), element_type(target)

    def to(kind: Maker) -> Value:
        return rewriter.value(kind(value, result=new))

    if old is new:
        return value
    if target == BOOL:
        return rewriter.value(op_for("not_equal", source)(value, arith.constant(rewriter, 0, old)))
    if is_float(source) and is_float(target):
        if old.bits == new.bits:
            return converted(rewriter, converted(rewriter, value, source, F32), F32, target)
        return to(arith.ExtF if old.bits < new.bits else arith.TruncF)
    if is_float(source):
        return _float_to_integer(rewriter, value, source, target)
    if is_float(target):
        return to(arith.UIToFP if is_unsigned_dtype(source) else arith.SIToFP)
    if old.bits > new.bits:
        return to(arith.TruncI)
    return to(arith.ExtUI if is_unsigned_dtype(source) else arith.ExtSI)


def _float_to_integer(rewriter: Rewriter, value: Value, source: DType, target: DType) -> Value:
    """The op is poison outside its range, so such a float is replaced first."""
    if source != F64:
        value = converted(rewriter, value, source, F32)
    through = I32 if target.itemsize < 4 or target == I32 else I64
    limit = 2.0 ** (8 * through.itemsize - 1)

    def number(x: float) -> Value:
        return arith.constant(rewriter, x, value.type)

    if target == U64:  # the upper half of its range has the bits of the negative integers
        is_high = rewriter.value(arith.CmpF("oge", value, number(limit)))
        lowered = rewriter.value(arith.SubF(value, number(2 * limit)))
        value = rewriter.value(arith.Select(is_high, lowered, value))
    fits = rewriter.value(arith.CmpF("olt", rewriter.value(math.AbsF(value)), number(limit)))
    safe = rewriter.value(arith.Select(fits, value, number(-limit)))
    whole = rewriter.value(arith.FPToSI(safe, result=element_type(through)))
    return converted(rewriter, whole, through, target)


def as_index(rewriter: Rewriter, value: Value, dtype: DType) -> Value:
    cast = value.defined_by(arith.IndexCast)
    if cast and value.type is ir.I64:
        return cast.source
    kind = arith.IndexCastUI if is_unsigned_dtype(dtype) else arith.IndexCast
    return rewriter.value(kind(value, result=ir.INDEX))
