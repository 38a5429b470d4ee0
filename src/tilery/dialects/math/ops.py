"""The ops of the math dialect."""

from __future__ import annotations

from tilery.dialects.arith import FASTMATH, FASTMATH_FORMAT, NO_FLAGS, Elementwise, FloatBinary, IntegerBinary
from tilery.ir import I1, Attr, IntegerAttr, Operand, Result, Trait, scalar_of
from tilery.ir.constraints import FLOAT_LIKE, INTEGER_LIKE


class FloatUnary(Elementwise):
    operand = Operand(FLOAT_LIKE)
    fastmath = Attr(FASTMATH, NO_FLAGS)
    result = Result(like="operand")
    format = f"$operand {FASTMATH_FORMAT} attr-dict `:` type($result)"


class IntegerUnary(Elementwise):
    operand = Operand(INTEGER_LIKE)
    result = Result(like="operand")
    format = "$operand attr-dict `:` type($result)"


class Classification(Elementwise):
    operand = Operand(FLOAT_LIKE)
    fastmath = Attr(FASTMATH, NO_FLAGS)
    result = Result(type=lambda op: op.operand.type.with_element(I1))
    format = "$operand attr-dict `:` type($operand)"


class AbsF(FloatUnary, name="math.absf"):
    """The magnitude of a float."""


class Acos(FloatUnary, name="math.acos"):
    """The arc cosine."""


class Acosh(FloatUnary, name="math.acosh"):
    """The inverse hyperbolic cosine."""


class Asin(FloatUnary, name="math.asin"):
    """The arc sine."""


class Asinh(FloatUnary, name="math.asinh"):
    """The inverse hyperbolic sine."""


class Atan(FloatUnary, name="math.atan"):
    """The arc tangent."""


class Atanh(FloatUnary, name="math.atanh"):
    """The inverse hyperbolic tangent."""


class Cbrt(FloatUnary, name="math.cbrt"):
    """The cube root."""


class Ceil(FloatUnary, name="math.ceil"):
    """Rounds up to a whole number."""


class Cos(FloatUnary, name="math.cos"):
    """The cosine."""


class Cosh(FloatUnary, name="math.cosh"):
    """The hyperbolic cosine."""


class Erf(FloatUnary, name="math.erf"):
    """The error function."""


class Erfc(FloatUnary, name="math.erfc"):
    """One minus the error function, accurate for large arguments."""


class Exp(FloatUnary, name="math.exp"):
    """e to the power of the operand."""


class Exp2(FloatUnary, name="math.exp2"):
    """Two to the power of the operand."""


class ExpM1(FloatUnary, name="math.expm1"):
    """The exponential minus one, accurate near zero."""


class Floor(FloatUnary, name="math.floor"):
    """Rounds down to a whole number."""


class Log(FloatUnary, name="math.log"):
    """The natural logarithm."""


class Log10(FloatUnary, name="math.log10"):
    """The logarithm to base ten."""


class Log1p(FloatUnary, name="math.log1p"):
    """The natural logarithm of one plus the operand, accurate near zero."""


class Log2(FloatUnary, name="math.log2"):
    """The logarithm to base two."""


class Round(FloatUnary, name="math.round"):
    """The nearest whole number, with ties away from zero."""


class RoundEven(FloatUnary, name="math.roundeven"):
    """The nearest whole number, with ties to even."""


class Rsqrt(FloatUnary, name="math.rsqrt"):
    """One over the square root."""


class Sin(FloatUnary, name="math.sin"):
    """The sine."""


class Sinh(FloatUnary, name="math.sinh"):
    """The hyperbolic sine."""


class Sqrt(FloatUnary, name="math.sqrt"):
    """The square root."""


class Tan(FloatUnary, name="math.tan"):
    """The tangent."""


class Tanh(FloatUnary, name="math.tanh"):
    """The hyperbolic tangent."""


class Trunc(FloatUnary, name="math.trunc"):
    """Rounds toward zero to a whole number."""


class Atan2(FloatBinary, name="math.atan2"):
    """The angle of the point whose y is `lhs` and whose x is `rhs`."""


class CopySign(FloatBinary, name="math.copysign"):
    """The magnitude of `lhs` with the sign of `rhs`."""


class PowF(FloatBinary, name="math.powf"):
    """A float to the power of another."""


class AbsI(IntegerUnary, name="math.absi"):
    """The magnitude of a signed integer. The least one is its own."""


class CountLeadingZeros(IntegerUnary, name="math.ctlz"):
    """The number of zero bits above the highest one."""


class CountTrailingZeros(IntegerUnary, name="math.cttz"):
    """The number of zero bits below the lowest one."""


class CtPop(IntegerUnary, name="math.ctpop"):
    """The number of bits that are one."""


class IsFinite(Classification, name="math.isfinite"):
    """Whether a float is neither infinite nor NaN."""


class IsInf(Classification, name="math.isinf"):
    """Whether a float is infinite."""


class IsNaN(Classification, name="math.isnan"):
    """Whether a float is NaN."""


class IsNormal(Classification, name="math.isnormal"):
    """Whether a float is finite, and neither zero nor subnormal."""


class IPowI(IntegerBinary, name="math.ipowi"):
    """A signed integer to the power of another. A negative power rounds toward zero."""

    traits = Trait.NO_EFFECT | Trait.ELEMENTWISE

    def is_speculatable(self) -> bool:
        """A negative power of zero is a division by zero."""
        base, power = (scalar_of(value.constant) for value in self.operands)
        return (isinstance(power, IntegerAttr) and power.signed >= 0) or (
            isinstance(base, IntegerAttr) and base.value != 0
        )


class FPowI(Elementwise, name="math.fpowi"):
    """A float to the power of a signed integer."""

    lhs = Operand(FLOAT_LIKE)
    rhs = Operand(INTEGER_LIKE)
    fastmath = Attr(FASTMATH, NO_FLAGS)
    result = Result(like="lhs")
    format = f"$lhs `,` $rhs {FASTMATH_FORMAT} attr-dict `:` type($lhs) `,` type($rhs)"


class Fma(Elementwise, name="math.fma"):
    """`a * b + c`, rounded once."""

    a = Operand(FLOAT_LIKE)
    b = Operand(like="a")
    c = Operand(like="a")
    fastmath = Attr(FASTMATH, NO_FLAGS)
    result = Result(like="a")
    format = f"$a `,` $b `,` $c {FASTMATH_FORMAT} attr-dict `:` type($result)"


class ClampF(Elementwise, name="math.clampf"):
    """The float between `min` and `max` that is nearest to `value`."""

    value = Operand(FLOAT_LIKE)
    min = Operand(like="value")
    max = Operand(like="value")
    fastmath = Attr(FASTMATH, NO_FLAGS)
    result = Result(like="value")
    format = f"$value `to` ` ` `[` $min `,` $max `]` {FASTMATH_FORMAT} attr-dict `:` type($result)"


class Sincos(Elementwise, name="math.sincos"):
    """The sine and the cosine."""

    operand = Operand(FLOAT_LIKE)
    fastmath = Attr(FASTMATH, NO_FLAGS)
    sin = Result(like="operand")
    cos = Result(like="operand")
    format = f"$operand {FASTMATH_FORMAT} attr-dict `:` type($operand)"
