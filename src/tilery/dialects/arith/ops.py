"""The ops of the arith dialect."""

from __future__ import annotations

from typing import ClassVar, Self

from tilery import ir
from tilery.ir import I1, Attr, Op, Operand, OptionalAttr, Result, Trait, Type, Value, constraints, scalar_of
from tilery.ir.constraints import BOOL_LIKE, FLOAT_LIKE, INTEGER_LIKE, SIGNLESS_LIKE
from tilery.syntax import Parser, Printer, kinds

OVERFLOW = kinds.flags("arith.overflow", "nsw nuw")
FASTMATH = kinds.flags(
    "arith.fastmath", "reassoc nnan ninf nsz arcp contract afn", every="fast", separator=","
)
FASTMATH_FORMAT = "(`fastmath` `` $fastmath^)?"
NO_FLAGS: frozenset[str] = frozenset()
INTEGER_PREDICATES = "eq ne slt sle sgt sge ult ule ugt uge"

_OVERFLOW_FORMAT = "(`overflow` `` $overflow^)?"
_ROUNDING = kinds.int_enum("to_nearest_even downward upward toward_zero to_nearest_away", ir.I32)
_CAST_TYPES = "attr-dict `:` type($source) `to` type($result)"
_SCALING_TYPES = "attr-dict `:` type($source) `,` type($scale) `to` type($result)"


class Constant(Op, name="arith.constant"):
    """A number, or a vector or tensor of numbers."""

    value = Attr(kinds.TYPED)
    result = Result(type=lambda op: op.value.value_type)
    traits = Trait.PURE | Trait.CONSTANT
    format = "attr-dict $value"

    def verify(self) -> None:
        type = self.result.type
        if isinstance(type, ir.IntegerType) and type.signedness:
            raise self.error(f"needs a signless integer type, not {type}")
        if isinstance(type, ir.VectorType) and type.scalable and scalar_of(self.value) is None:
            raise self.error("of a scalable vector must be a splat")

    def result_name(self, result: Value) -> str:
        value = self.value
        if not isinstance(value, ir.IntegerAttr) or value.type.bits > 128:
            return "cst"
        if value.type is I1:
            return "true" if value.value else "false"
        return f"c{value.value}" if value.type is ir.INDEX else f"c{value.value}_{value.type}"


class Elementwise(Op):
    """An op on scalars that also applies to each lane of vectors or tensors of one shape."""

    traits = Trait.PURE | Trait.ELEMENTWISE

    def verify(self) -> None:
        first = self.results[0].type
        for value in (*self.operands, *self.results):
            if value.type is not first and not self._may_differ(value) and not _same_lanes(value.type, first):
                raise self.error(f"needs operands and results of one shape, but has {value.type} and {first}")

    def _may_differ(self, operand: Value) -> bool:
        return False

    def is_speculatable(self) -> bool:
        """Tensors whose dynamic sizes turn out to differ are a fault."""
        return all(value.type.is_static for value in self.operands) or len(set(self.operands)) == 1


def _same_lanes(a: Type, b: Type) -> bool:
    if (ir.is_tensor(a) and ir.is_tensor(b)) or (ir.is_memref(a) and ir.is_memref(b)):
        return not (a.has_rank and b.has_rank) or ir.compatible_shapes(a.shape, b.shape)
    return a.with_element(I1) is b.with_element(I1)


class Binary(Elementwise):
    lhs = Operand()
    rhs = Operand()


class IntegerBinary(Binary):
    lhs = Operand(INTEGER_LIKE)
    rhs = Operand(like="lhs")
    result = Result(like="lhs")
    format = "$lhs `,` $rhs attr-dict `:` type($result)"


class FloatBinary(Binary):
    lhs = Operand(FLOAT_LIKE)
    rhs = Operand(like="lhs")
    fastmath = Attr(FASTMATH, NO_FLAGS)
    result = Result(like="lhs")
    format = f"$lhs `,` $rhs {FASTMATH_FORMAT} attr-dict `:` type($result)"


class Commutative(Elementwise):
    traits = Elementwise.traits | Trait.COMMUTATIVE


class Overflowing(IntegerBinary):
    """The result wraps around; with `nsw` or `nuw`, a result that would is poison."""

    overflow = Attr(OVERFLOW, NO_FLAGS, key="overflowFlags")
    format = f"$lhs `,` $rhs {_OVERFLOW_FORMAT} attr-dict `:` type($result)"


class MaybeExact(IntegerBinary):
    """With `exact`, a result that loses bits is poison."""

    exact = Attr(kinds.UNIT, False, key="isExact")
    format = "$lhs `,` $rhs (`exact` $exact^)? attr-dict `:` type($result)"


class Division(IntegerBinary):
    """Faults if the divisor is zero."""

    traits = Trait.NO_EFFECT | Trait.ELEMENTWISE
    signed: ClassVar[bool] = True

    def is_speculatable(self) -> bool:
        divisor = scalar_of(self.rhs.constant)
        return isinstance(divisor, ir.IntegerAttr) and divisor.signed not in (
            (0, -1) if self.signed else (0,)
        )


class AddI(Overflowing, Commutative, name="arith.addi"):
    """Adds integers."""


class SubI(Overflowing, name="arith.subi"):
    """Subtracts integers."""


class MulI(Overflowing, Commutative, name="arith.muli"):
    """Multiplies integers."""

    def result_name(self, result: Value) -> str | None:
        for scale, factor in (self.operands, reversed(self.operands)):
            if scale.op and scale.op.name == "vector.vscale" and (n := ir.constant_int(factor)) is not None:
                return f"c{n}_vscale"
        return None


class DivSI(Division, MaybeExact, name="arith.divsi"):
    """Divides signed integers, rounding toward zero."""


class DivUI(Division, MaybeExact, name="arith.divui"):
    """Divides unsigned integers, rounding down."""

    signed = False


class CeilDivSI(Division, name="arith.ceildivsi"):
    """Divides signed integers, rounding up."""


class CeilDivUI(Division, name="arith.ceildivui"):
    """Divides unsigned integers, rounding up."""

    signed = False


class FloorDivSI(Division, name="arith.floordivsi"):
    """Divides signed integers, rounding down."""


class RemSI(Division, name="arith.remsi"):
    """The remainder of `divsi`, with the sign of the dividend."""


class RemUI(Division, name="arith.remui"):
    """The remainder of `divui`."""

    signed = False


class AndI(IntegerBinary, Commutative, name="arith.andi"):
    """Bitwise and."""


class OrI(IntegerBinary, Commutative, name="arith.ori"):
    """Bitwise or."""


class XOrI(IntegerBinary, Commutative, name="arith.xori"):
    """Bitwise exclusive or."""


class ShLI(Overflowing, name="arith.shli"):
    """Shifts left. A shift by the width or more is poison."""


class ShRSI(MaybeExact, name="arith.shrsi"):
    """Shifts right, copying the sign bit."""


class ShRUI(MaybeExact, name="arith.shrui"):
    """Shifts right, filling with zeros."""


class MaxSI(IntegerBinary, Commutative, name="arith.maxsi"):
    """The greater of two signed integers."""


class MaxUI(IntegerBinary, Commutative, name="arith.maxui"):
    """The greater of two unsigned integers."""


class MinSI(IntegerBinary, Commutative, name="arith.minsi"):
    """The lesser of two signed integers."""


class MinUI(IntegerBinary, Commutative, name="arith.minui"):
    """The lesser of two unsigned integers."""


class AddUIExtended(Binary, Commutative, name="arith.addui_extended"):
    """Adds unsigned integers, and gives the carry too."""

    lhs = Operand(INTEGER_LIKE)
    rhs = Operand(like="lhs")
    sum = Result(like="lhs")
    overflow = Result(type=lambda op: op.lhs.type.with_element(I1))
    format = "$lhs `,` $rhs attr-dict `:` type($sum) `,` type($overflow)"

    def result_name(self, result: Value) -> str:
        return ("sum", "overflow")[result.index]


class MulExtended(Binary, Commutative):
    lhs = Operand(INTEGER_LIKE)
    rhs = Operand(like="lhs")
    low = Result(like="lhs")
    high = Result(like="lhs")
    format = "$lhs `,` $rhs attr-dict `:` type($lhs)"

    def result_name(self, result: Value) -> str:
        return ("low", "high")[result.index]


class MulSIExtended(MulExtended, name="arith.mulsi_extended"):
    """Both halves of the full product of signed integers."""


class MulUIExtended(MulExtended, name="arith.mului_extended"):
    """Both halves of the full product of unsigned integers."""


class AddF(FloatBinary, Commutative, name="arith.addf"):
    """Adds floats."""


class SubF(FloatBinary, name="arith.subf"):
    """Subtracts floats."""


class MulF(FloatBinary, Commutative, name="arith.mulf"):
    """Multiplies floats."""


class DivF(FloatBinary, name="arith.divf"):
    """Divides floats."""


class RemF(FloatBinary, name="arith.remf"):
    """The remainder of a division that rounds toward zero."""


class MaximumF(FloatBinary, Commutative, name="arith.maximumf"):
    """The greater float; NaN if either is."""


class MinimumF(FloatBinary, Commutative, name="arith.minimumf"):
    """The lesser float; NaN if either is."""


class MaxNumF(FloatBinary, Commutative, name="arith.maxnumf"):
    """The greater float; the other one if one is NaN."""


class MinNumF(FloatBinary, Commutative, name="arith.minnumf"):
    """The lesser float; the other one if one is NaN."""


class NegF(Elementwise, name="arith.negf"):
    """Flips the sign of a float."""

    operand = Operand(FLOAT_LIKE)
    fastmath = Attr(FASTMATH, NO_FLAGS)
    result = Result(like="operand")
    format = f"$operand {FASTMATH_FORMAT} attr-dict `:` type($result)"


class CmpI(Elementwise, name="arith.cmpi"):
    """Compares integers."""

    predicate = Attr(kinds.int_enum(INTEGER_PREDICATES))
    lhs = Operand(INTEGER_LIKE)
    rhs = Operand(like="lhs")
    result = Result(type=lambda op: op.lhs.type.with_element(I1))
    format = "$predicate `,` $lhs `,` $rhs attr-dict `:` type($lhs)"


class CmpF(Elementwise, name="arith.cmpf"):
    """Compares floats. Against a NaN, the `o` predicates are false and the `u` ones true."""

    predicate = Attr(kinds.int_enum("false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"))
    lhs = Operand(FLOAT_LIKE)
    rhs = Operand(like="lhs")
    fastmath = Attr(FASTMATH, NO_FLAGS)
    result = Result(type=lambda op: op.lhs.type.with_element(I1))
    format = f"$predicate `,` $lhs `,` $rhs {FASTMATH_FORMAT} attr-dict `:` type($lhs)"


class Select(Elementwise, name="arith.select"):
    """One of two values, chosen as a whole or lane by lane."""

    condition = Operand(BOOL_LIKE)
    true_value = Operand()
    false_value = Operand(like="true_value")
    result = Result(like="true_value")

    @classmethod
    def parse(cls, p: Parser) -> Self:
        operands, attrs = p.operands(), p.attr_dict()
        p.expect(":")
        first = p.type()
        condition, type = (first, p.type()) if p.accept(",") else (I1, first)
        p.check_types(operands, [condition, type, type])
        return cls(*operands, attrs=attrs)

    def print(self, out: Printer) -> None:
        typed = [self.result] if self.condition.type is I1 else [self.condition, self.result]
        out.write(f" {out.values(self.operands)}{out.attr_dict(self.attrs)} : {out.types(typed)}")

    def _may_differ(self, operand: Value) -> bool:
        return operand is self.condition and operand.type is I1


class Cast(Elementwise):
    """`widens` says whether the result must have more bits than the source, or fewer, or neither."""

    source = Operand()
    result = Result()
    format = f"$source {_CAST_TYPES}"
    widens: ClassVar[bool | None] = None

    def verify(self) -> None:
        super().verify()
        source, result = self.source.type, self.result.type
        if ir.is_tensor(source) and source.with_element(I1) is not result.with_element(I1):
            raise self.error(f"can't change the shape, as from {source} to {result}")
        if self.widens is not None and (
            source.bits == result.bits or (source.bits < result.bits) != self.widens
        ):
            relation = "wider" if self.widens else "narrower"
            raise self.error(f"needs a result type that is {relation} than {source}, but has {result}")


class IntegerResize(Cast):
    source = Operand(SIGNLESS_LIKE)
    result = Result(SIGNLESS_LIKE)


class ExtSI(IntegerResize, name="arith.extsi"):
    """Widens an integer, copying the sign bit."""

    widens = True


class ExtUI(IntegerResize, name="arith.extui"):
    """Widens an integer, filling with zeros."""

    widens = True


class TruncI(IntegerResize, name="arith.trunci"):
    """Drops the high bits of an integer."""

    overflow = Attr(OVERFLOW, NO_FLAGS, key="overflowFlags")
    format = f"$source {_OVERFLOW_FORMAT} {_CAST_TYPES}"
    widens = False


class FloatResize(Cast):
    source = Operand(FLOAT_LIKE)
    fastmath = OptionalAttr(FASTMATH)
    result = Result(FLOAT_LIKE)


class ExtF(FloatResize, name="arith.extf"):
    """Widens a float."""

    format = f"$source {FASTMATH_FORMAT} {_CAST_TYPES}"
    widens = True


class TruncF(FloatResize, name="arith.truncf"):
    """Rounds a float to a narrower type."""

    roundingmode = OptionalAttr(_ROUNDING)
    format = f"$source ($roundingmode^)? {FASTMATH_FORMAT} {_CAST_TYPES}"
    widens = False


class ScalingExtF(FloatResize, name="arith.scaling_extf"):
    """Widens a float and multiplies it by a power of two."""

    scale = Operand(FLOAT_LIKE)
    format = f"$source `,` $scale {FASTMATH_FORMAT} {_SCALING_TYPES}"
    widens = True


class ScalingTruncF(FloatResize, name="arith.scaling_truncf"):
    """Divides a float by a power of two and narrows it."""

    scale = Operand(FLOAT_LIKE)
    roundingmode = OptionalAttr(_ROUNDING)
    format = f"$source `,` $scale ($roundingmode^)? {FASTMATH_FORMAT} {_SCALING_TYPES}"
    widens = False


class IntegerToFloat(Cast):
    source = Operand(SIGNLESS_LIKE)
    result = Result(FLOAT_LIKE)


class SIToFP(IntegerToFloat, name="arith.sitofp"):
    """The float nearest to a signed integer."""


class UIToFP(IntegerToFloat, name="arith.uitofp"):
    """The float nearest to an unsigned integer."""


class FloatToInteger(Cast):
    source = Operand(FLOAT_LIKE)
    result = Result(SIGNLESS_LIKE)


class FPToSI(FloatToInteger, name="arith.fptosi"):
    """Rounds a float toward zero, to a signed integer. One that doesn't fit is poison."""


class FPToUI(FloatToInteger, name="arith.fptoui"):
    """Rounds a float toward zero, to an unsigned integer. One that doesn't fit is poison."""


class IndexConversion(Cast):
    _CASTABLE = INTEGER_LIKE | constraints.RANKED_MEMREF.of(constraints.SIGNLESS | constraints.INDEX)
    source = Operand(_CASTABLE)
    result = Result(_CASTABLE)

    def verify(self) -> None:
        super().verify()
        check_index_on_one_side(self)


def check_index_on_one_side(cast: Op) -> None:
    source, result = cast.operands[0].type, cast.result.type
    if (source.element is ir.INDEX) == (result.element is ir.INDEX):
        raise cast.error(f"needs index on just one side, but has {source} and {result}")


class IndexCast(IndexConversion, name="arith.index_cast"):
    """Converts between index and an integer type, extending the sign or truncating."""


class IndexCastUI(IndexConversion, name="arith.index_castui"):
    """Converts between index and an integer type, filling with zeros or truncating."""


class Bitcast(Cast, name="arith.bitcast"):
    """The same bits as another type."""

    _NUMBER = constraints.SIGNLESS | constraints.FLOAT
    _CASTABLE = _NUMBER.elementwise() | constraints.RANKED_MEMREF.of(_NUMBER)
    source = Operand(_CASTABLE)
    result = Result(_CASTABLE)

    def verify(self) -> None:
        super().verify()
        if self.source.type.bits != self.result.type.bits:
            raise self.error(f"needs types of one width, but has {self.source.type} and {self.result.type}")
