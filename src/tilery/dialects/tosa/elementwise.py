"""TOSA's operators that work on each element alone, and its reductions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tilery import ir
from tilery.dialects.quantized import storage_type
from tilery.dialects.tosa.base import (
    BOOLS,
    FLOATS,
    INTEGERS,
    NAN_MODE,
    NUMBERS,
    ONE_NUMBER,
    ROUNDING_MODE,
    Operator,
    ranked,
    sizes_of,
)
from tilery.ir import Attr, Operand, Result
from tilery.ir.constraints import SIGNLESS_LIKE
from tilery.syntax import kinds

_BOUND: kinds.Kind[Any] = kinds.instance_of("a number", ir.IntegerAttr, ir.FloatAttr)


class Elementwise(Operator):
    """Its first `arity` operands have one rank, and their sizes of 1 stretch."""

    arity = 1

    def inferred_shape(self) -> Sequence[int] | None:
        types = [value.type for value in self.operands[: self.arity]]
        shapes = [type.shape for type in types if type.has_rank]
        self.agreed("rank for its operands", *map(len, shapes))
        if len(shapes) < len(types):
            return None
        return [
            self.agreed(f"size along axis {axis}", *(set(sizes) - {1} or {1}))
            for axis, sizes in enumerate(zip(*shapes))
        ]


class Unary(Elementwise):
    input = Operand(NUMBERS)
    alike = "input output"


class OnFloats(Unary):
    input = Operand(FLOATS)


class OnIntegers(Unary):
    input = Operand(INTEGERS)


class Binary(Elementwise):
    lhs = Operand(NUMBERS)
    rhs = Operand(NUMBERS)
    alike = "lhs rhs output"
    arity = 2


class Bitwise(Binary):
    lhs = Operand(INTEGERS)


class Logical(Binary):
    lhs = Operand(BOOLS)


class Extremum(Binary):
    nan_mode = Attr(NAN_MODE, "PROPAGATE")


class Comparison(Binary):
    output = Result(BOOLS)
    alike = "lhs rhs"


class Abs(Unary, name="tosa.abs"):
    """The absolute value."""


class Identity(Unary, name="tosa.identity"):
    """The same tensor."""


class Ceil(OnFloats, name="tosa.ceil"):
    """Rounds up."""


class Floor(OnFloats, name="tosa.floor"):
    """Rounds down."""


class Cos(OnFloats, name="tosa.cos"):
    """The cosine."""


class Sin(OnFloats, name="tosa.sin"):
    """The sine."""


class Erf(OnFloats, name="tosa.erf"):
    """The error function."""


class Exp(OnFloats, name="tosa.exp"):
    """The exponential."""


class Log(OnFloats, name="tosa.log"):
    """The natural logarithm."""


class Reciprocal(OnFloats, name="tosa.reciprocal"):
    """1 / x."""


class Rsqrt(OnFloats, name="tosa.rsqrt"):
    """1 / sqrt(x)."""


class Sigmoid(OnFloats, name="tosa.sigmoid"):
    """1 / (1 + exp(-x))."""


class Tanh(OnFloats, name="tosa.tanh"):
    """The hyperbolic tangent."""


class BitwiseNot(OnIntegers, name="tosa.bitwise_not"):
    """Flips each bit."""


class Clz(OnIntegers, name="tosa.clz"):
    """Counts the leading zeros."""


class LogicalNot(Unary, name="tosa.logical_not"):
    """Negates a condition."""

    input = Operand(BOOLS)


class Add(Binary, name="tosa.add"):
    """Adds."""


class Sub(Binary, name="tosa.sub"):
    """Subtracts."""


class Pow(Binary, name="tosa.pow"):
    """Raises to a power."""

    lhs = Operand(FLOATS)


class BitwiseAnd(Bitwise, name="tosa.bitwise_and"):
    """And, bit by bit."""


class BitwiseOr(Bitwise, name="tosa.bitwise_or"):
    """Or, bit by bit."""


class BitwiseXor(Bitwise, name="tosa.bitwise_xor"):
    """Exclusive or, bit by bit."""


class Intdiv(Bitwise, name="tosa.intdiv"):
    """Divides, rounding toward zero."""


class LogicalLeftShift(Bitwise, name="tosa.logical_left_shift"):
    """Shifts left."""


class LogicalRightShift(Bitwise, name="tosa.logical_right_shift"):
    """Shifts right, bringing in zeros."""


class ArithmeticRightShift(Bitwise, name="tosa.arithmetic_right_shift"):
    """Shifts right, keeping the sign. It may round to the nearest."""

    round = Attr(kinds.BOOL)


class LogicalAnd(Logical, name="tosa.logical_and"):
    """Whether both hold."""


class LogicalOr(Logical, name="tosa.logical_or"):
    """Whether either holds."""


class LogicalXor(Logical, name="tosa.logical_xor"):
    """Whether just one holds."""


class Maximum(Extremum, name="tosa.maximum"):
    """The greater of two."""


class Minimum(Extremum, name="tosa.minimum"):
    """The lesser of two."""


class Equal(Comparison, name="tosa.equal"):
    """Whether two are equal."""


class Greater(Comparison, name="tosa.greater"):
    """Whether the first is greater."""


class GreaterEqual(Comparison, name="tosa.greater_equal"):
    """Whether the first is greater or equal."""


class Mul(Binary, name="tosa.mul"):
    """Multiplies. A product of integers may be wider than they are, or be shifted right with rounding."""

    shift = Operand(ONE_NUMBER.of(ir.I8))
    alike = "lhs rhs"

    def verify(self) -> None:
        super().verify()
        given, result = (storage_type(value.type.element) for value in (self.lhs, self.output))
        are_integers = isinstance(given, ir.IntegerType) and isinstance(result, ir.IntegerType)
        if given is not result and not (are_integers and given.bits <= result.bits):
            raise self.error(f"can't give {result} as the product of {given}")


class Select(Elementwise, name="tosa.select"):
    """Chooses between two by a condition."""

    condition = Operand(BOOLS)
    if_true = Operand(NUMBERS)
    if_false = Operand(NUMBERS)
    alike = "if_true if_false output"
    arity = 3


class Negate(Unary, name="tosa.negate"):
    """Changes the sign, around zero points."""

    input_zp = Operand(ONE_NUMBER)
    output_zp = Operand(ONE_NUMBER)
    alike = "input input_zp output_zp output"


class Clamp(Unary, name="tosa.clamp"):
    """Limits to a range."""

    min_val = Attr(_BOUND)
    max_val = Attr(_BOUND)
    nan_mode = Attr(NAN_MODE, "PROPAGATE")

    def verify(self) -> None:
        super().verify()
        element = storage_type(self.input.type.element)
        if not self.min_val.type is self.max_val.type is element:
            raise self.error(f"needs 'min_val' and 'max_val' to have the type {element}")
        if not self.min_val.value <= self.max_val.value:
            raise self.error(f"can't limit to the range from {self.min_val.value} to {self.max_val.value}")


class Cast(Unary, name="tosa.cast"):
    """Converts. A float becomes the nearest integer that the type has, and an integer wraps."""

    alike = ""


class Table(OnIntegers, name="tosa.table"):
    """Looks an i8 up in 256 entries, or interpolates an i16 between 513."""

    table = Operand(ranked(1, INTEGERS))
    alike = "input table"

    def verify(self) -> None:
        super().verify()
        widths = tuple(storage_type(value.type.element).bits for value in (self.input, self.output))
        if widths not in ((8, 8), (16, 32)):
            raise self.error("needs to take i8 to i8, or i16 to i32")
        self.agreed("size for its table", *sizes_of(self.table, 1), 256 if widths[0] == 8 else 513)


class Rescale(OnIntegers, name="tosa.rescale"):
    """Takes quantized integers to another scale and zero point, with a multiplier and a shift."""

    multiplier = Operand(ranked(1, INTEGERS))
    shift = Operand(ranked(1).of(ir.I8))
    input_zp = Operand(ONE_NUMBER)
    output_zp = Operand(ONE_NUMBER)
    scale32 = Attr(kinds.BOOL)
    rounding_mode = Attr(ROUNDING_MODE)
    per_channel = Attr(kinds.BOOL)
    input_unsigned = Attr(kinds.BOOL)
    output_unsigned = Attr(kinds.BOOL)
    output = Result(INTEGERS)
    alike = ""

    def verify(self) -> None:
        super().verify()
        for data, zero in ((self.input, self.input_zp), (self.output, self.output_zp)):
            own, zeros = (storage_type(value.type.element) for value in (data, zero))
            if not isinstance(zeros, ir.IntegerType) or own.bits != zeros.bits:
                raise self.error(f"has a zero point of type {zeros} for {own}")
        if self.multiplier.type.element is not (wanted := ir.I32 if self.scale32 else ir.I16):
            raise self.error(f"needs multipliers of type {wanted}, as 'scale32' says")
        channels = sizes_of(self.input, 1)[-1:] if self.per_channel else (1,)
        if not channels:
            raise self.error("has no channels, since its input has rank 0")
        self.agreed("number of scales", *channels, *sizes_of(self.multiplier, 1), *sizes_of(self.shift, 1))


class ApplyScale(Elementwise, name="tosa.apply_scale"):
    """`value * multiplier >> shift`, rounded."""

    value = Operand(SIGNLESS_LIKE)
    multiplier = Operand(SIGNLESS_LIKE)
    shift = Operand(SIGNLESS_LIKE)
    rounding_mode = Attr(ROUNDING_MODE)
    output = Result(SIGNLESS_LIKE)
    arity = 3

    def verify(self) -> None:
        if len({type(value.type) for value in (*self.operands, self.output)}) > 1:
            raise self.error("needs its operands and result to be all scalars, all vectors or all tensors")
        super().verify()


class Reduction(Operator):
    """The axis stays, with a size of 1."""

    input = Operand(NUMBERS)
    axis = Attr(kinds.I32)
    alike = "input output"
    remains: tuple[int, ...] = (1,)

    def inferred_shape(self) -> Sequence[int] | None:
        if not self.input.type.has_rank:
            return None
        shape = self.input.type.shape
        self.check_axis(self.axis, len(shape))
        return (*shape[: self.axis], *self.remains, *shape[self.axis + 1 :])


class LogicalReduction(Reduction):
    input = Operand(BOOLS)


class OrderedReduction(Reduction):
    nan_mode = Attr(NAN_MODE, "PROPAGATE")


class ReduceAll(LogicalReduction, name="tosa.reduce_all"):
    """Whether all along an axis hold."""


class ReduceAny(LogicalReduction, name="tosa.reduce_any"):
    """Whether any along an axis holds."""


class ReduceSum(Reduction, name="tosa.reduce_sum"):
    """The sum along an axis."""


class ReduceProduct(Reduction, name="tosa.reduce_product"):
    """The product along an axis."""


class ReduceMax(OrderedReduction, name="tosa.reduce_max"):
    """The greatest along an axis."""


class ReduceMin(OrderedReduction, name="tosa.reduce_min"):
    """The least along an axis."""


class Argmax(OrderedReduction, name="tosa.argmax"):
    """The position of the first of the greatest along an axis, which goes."""

    output = Result(INTEGERS)
    alike = ""
    remains = ()
