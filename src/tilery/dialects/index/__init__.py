"""The index dialect: arithmetic on indices, which have 64 bits here."""

from __future__ import annotations

from typing import ClassVar

from tilery import ir
from tilery.dialects import arith
from tilery.ir import I1, INDEX, Attr, Attribute, Op, Operand, Result, Trait, Value, constraints
from tilery.ir.interning import Show
from tilery.syntax import AttributeParser, kinds, register_syntax

_PREDICATES = arith.INTEGER_PREDICATES.split()


class Predicate(Attribute):
    value: str

    def text(self, show: Show) -> str:
        return f"#index<cmp_predicate {self.value}>"


def _parse_predicate(p: AttributeParser) -> Predicate:
    return Predicate(p.keyword(_PREDICATES))


def _parse_attribute(p: AttributeParser) -> Predicate:
    p.expect("<", "cmp_predicate")
    predicate = _parse_predicate(p)
    p.expect(">")
    return predicate


register_syntax("#index", _parse_attribute)
_PREDICATE = kinds.Kind[str](
    "an #index<cmp_predicate ...>", lambda a: isinstance(a, Predicate), lambda a: a.value, Predicate
).spelled(_parse_predicate, lambda a, show: a.value, lambda p: p.token in _PREDICATES)


class Constant(Op, name="index.constant"):
    """An index."""

    value = Attr(kinds.INDEX)
    result = Result(INDEX)
    traits = Trait.PURE | Trait.CONSTANT
    format = "attr-dict $value"

    def result_name(self, result: Value) -> str:
        return f"idx{self.value}"


class BoolConstant(Op, name="index.bool.constant"):
    """True or false."""

    value = Attr(kinds.BOOL)
    result = Result(I1)
    traits = Trait.PURE | Trait.CONSTANT
    format = "attr-dict $value"

    def result_name(self, result: Value) -> str:
        return "true" if self.value else "false"


class SizeOf(Op, name="index.sizeof"):
    """The number of bits in an index."""

    result = Result(INDEX)
    traits = Trait.PURE
    format = "attr-dict"


class Cmp(Op, name="index.cmp"):
    """Compares indices."""

    pred = Attr(_PREDICATE)
    lhs = Operand(INDEX)
    rhs = Operand(INDEX)
    result = Result(I1)
    traits = Trait.PURE
    format = "$pred `(` $lhs `,` $rhs `)` attr-dict"


class Cast(Op):
    source = Operand(constraints.INTEGER | constraints.INDEX)
    result = Result(constraints.INTEGER | constraints.INDEX)
    traits = Trait.PURE
    format = "$source attr-dict `:` type($source) `to` type($result)"

    def verify(self) -> None:
        arith.check_index_on_one_side(self)


class CastS(Cast, name="index.casts"):
    """Converts between index and an integer type, extending the sign or truncating."""


class CastU(Cast, name="index.castu"):
    """Converts between index and an integer type, filling with zeros or truncating."""


class Binary(Op):
    """`same_as` is the op of arith that computes the same."""

    lhs = Operand(INDEX)
    rhs = Operand(INDEX)
    result = Result(INDEX)
    traits = Trait.PURE
    format = "$lhs `,` $rhs attr-dict"
    same_as: ClassVar[type[arith.IntegerBinary]]


class Commutative(Binary):
    traits = Binary.traits | Trait.COMMUTATIVE


class Division(Binary):
    """Faults if the divisor is zero."""

    traits = Trait.NO_EFFECT

    def is_speculatable(self) -> bool:
        return ir.constant_int(self.rhs) not in (None, 0, -1)


class Add(Commutative, name="index.add"):
    """Adds indices."""

    same_as = arith.AddI


class Sub(Binary, name="index.sub"):
    """Subtracts indices."""

    same_as = arith.SubI


class Mul(Commutative, name="index.mul"):
    """Multiplies indices."""

    same_as = arith.MulI


class DivS(Division, name="index.divs"):
    """Divides signed indices, rounding toward zero."""

    same_as = arith.DivSI


class DivU(Division, name="index.divu"):
    """Divides unsigned indices, rounding down."""

    same_as = arith.DivUI


class CeilDivS(Division, name="index.ceildivs"):
    """Divides signed indices, rounding up."""

    same_as = arith.CeilDivSI


class CeilDivU(Division, name="index.ceildivu"):
    """Divides unsigned indices, rounding up."""

    same_as = arith.CeilDivUI


class FloorDivS(Division, name="index.floordivs"):
    """Divides signed indices, rounding down."""

    same_as = arith.FloorDivSI


class RemS(Division, name="index.rems"):
    """The remainder of `divs`, with the sign of the dividend."""

    same_as = arith.RemSI


class RemU(Division, name="index.remu"):
    """The remainder of `divu`."""

    same_as = arith.RemUI


class MaxS(Commutative, name="index.maxs"):
    """The greater of two signed indices."""

    same_as = arith.MaxSI


class MaxU(Commutative, name="index.maxu"):
    """The greater of two unsigned indices."""

    same_as = arith.MaxUI


class MinS(Commutative, name="index.mins"):
    """The lesser of two signed indices."""

    same_as = arith.MinSI


class MinU(Commutative, name="index.minu"):
    """The lesser of two unsigned indices."""

    same_as = arith.MinUI


class Shl(Binary, name="index.shl"):
    """Shifts left. A shift by the width or more is poison."""

    same_as = arith.ShLI


class ShrS(Binary, name="index.shrs"):
    """Shifts right, copying the sign bit."""

    same_as = arith.ShRSI


class ShrU(Binary, name="index.shru"):
    """Shifts right, filling with zeros."""

    same_as = arith.ShRUI


class And(Commutative, name="index.and"):
    """Bitwise and."""

    same_as = arith.AndI


class Or(Commutative, name="index.or"):
    """Bitwise or."""

    same_as = arith.OrI


class XOr(Commutative, name="index.xor"):
    """Bitwise exclusive or."""

    same_as = arith.XOrI
