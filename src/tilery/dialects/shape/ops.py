"""The ops of the shape dialect that have no regions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, Self

from tilery import ir
from tilery.dialects.shape.types import (
    SHAPE,
    SIZE,
    VALUE_SHAPE,
    WITNESS,
    can_be_error,
    extent_tensor,
    is_scalar,
)
from tilery.ir import (
    I1,
    INDEX,
    Attr,
    Effect,
    Op,
    Operand,
    Operands,
    OptionalAttr,
    Result,
    Trait,
    Value,
    constraints,
)
from tilery.ir.constraints import exactly
from tilery.syntax import Parser, Printer, kinds, limits

_EXTENTS = constraints.RANKED_TENSOR.of(INDEX).of_rank(1)
SHAPE_LIKE = exactly(SHAPE) | _EXTENTS
_SIZE_LIKE = exactly(SIZE) | constraints.INDEX
_SHAPE_OR_SIZE = exactly(SHAPE) | exactly(SIZE)
_HAS_SHAPE = constraints.SHAPED | exactly(VALUE_SHAPE)
_INDICES = kinds.instance_of("dense indices", ir.DenseElements).where(
    "dense indices", lambda a: a.type.element is INDEX
)
_SIGNATURE = "attr-dict `:` type(operands) `->` type($result)"


class Computation(Op):
    """Gives the first error among its operands, or else its own `failure` if the operands don't suit it.

    Where a result's type can't hold an error, the program stops with it.
    """

    traits = Trait.NO_EFFECT
    fails_with: ClassVar[str] = ""

    @property
    def failure(self) -> str:
        """The message of the op's own error; empty if it has none."""
        message = self.attrs.get("error")
        return message.value if self.fails_with and isinstance(message, ir.StringAttr) else self.fails_with

    @property
    def holds_errors(self) -> bool:
        return bool(self.results) and all(can_be_error(result.type) for result in self.results)

    def is_speculatable(self) -> bool:
        return self.holds_errors


class Propagating(Computation):
    def verify(self) -> None:
        for operand in self.operands:
            if can_be_error(operand.type) and not self.holds_errors:
                wanted = SIZE if is_scalar(self.result.type) else SHAPE
                raise self.error(
                    f"needs a {wanted} result, to pass on an error in its {operand.type} operand"
                )


class ConstShape(Op, name="shape.const_shape"):
    """A shape that is known when compiling."""

    shape = Attr(_INDICES)
    result = Result(SHAPE_LIKE)
    traits = Trait.PURE | Trait.CONSTANT

    def constant_value(self) -> ir.Attribute:
        return self.shape

    def verify(self) -> None:
        if self.shape.type.num_elements > limits.RANK:
            raise self.error(f"may have at most {limits.RANK} extents")
        exact = extent_tensor(self.shape.type.num_elements)
        if self.result.type not in (SHAPE, exact):
            raise self.error(f"needs its result to be {SHAPE} or {exact}, but it is {self.result.type}")

    @classmethod
    def parse(cls, p: Parser) -> Self:
        attrs, extents = p.attr_dict(), p.delimited("[]", p.integer)
        p.expect(":")
        return cls(extents_attribute(extents), result=p.type(), attrs=attrs)

    def print(self, out: Printer) -> None:
        extents = [extent.value for extent in self.shape.elements()]
        out.write(f"{out.attr_dict(self.extra_attrs)} {extents} : {out.show(self.result.type)}")


def extents_attribute(extents: Sequence[int]) -> ir.DenseElements:
    return ir.DenseElements.of(extents, extent_tensor(len(extents)))


class ConstSize(Op, name="shape.const_size"):
    """A size that is known when compiling."""

    value = Attr(kinds.INDEX)
    result = Result(SIZE)
    traits = Trait.PURE | Trait.CONSTANT
    format = "$value attr-dict"

    def result_name(self, result: Value) -> str:
        return f"c{self.value}"


class ConstWitness(Op, name="shape.const_witness"):
    """A constraint that is known to hold, or to fail."""

    passing = Attr(kinds.BOOL)
    result = Result(WITNESS)
    traits = Trait.PURE | Trait.CONSTANT
    format = "$passing attr-dict"

    def constant_value(self) -> ir.Attribute:
        return self.attrs["passing"]


class Arithmetic(Propagating):
    lhs = Operand(_SIZE_LIKE)
    rhs = Operand(_SIZE_LIKE)
    result = Result(_SIZE_LIKE)
    format = "$lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)"


class Add(Arithmetic, name="shape.add"):
    """Adds sizes."""

    traits = Arithmetic.traits | Trait.COMMUTATIVE


class Mul(Arithmetic, name="shape.mul"):
    """Multiplies sizes."""

    traits = Arithmetic.traits | Trait.COMMUTATIVE


class Div(Arithmetic, name="shape.div"):
    """Divides sizes, rounding down."""

    fails_with = "a size is divided by zero"


class Extremum(Computation):
    lhs = Operand(_SHAPE_OR_SIZE)
    rhs = Operand(_SHAPE_OR_SIZE)
    result = Result(type=lambda op: op.lhs.type if op.lhs.type is op.rhs.type else SIZE)
    format = Arithmetic.format
    fails_with = "the operands of a minimum or maximum must be two sizes, or two shapes of one rank"


class Max(Extremum, name="shape.max"):
    """The greater of two sizes, or of each pair of extents."""


class Min(Extremum, name="shape.min"):
    """The lesser of two sizes, or of each pair of extents."""


class Meet(Computation, name="shape.meet"):
    """The size or shape that both operands are; an error if they differ."""

    arg0 = Operand(SHAPE_LIKE | _SIZE_LIKE)
    arg1 = Operand(SHAPE_LIKE | _SIZE_LIKE)
    message = OptionalAttr(kinds.STRING, key="error")
    result = Result(SHAPE_LIKE | _SIZE_LIKE)
    format = """$arg0 `,` $arg1 (`,` `error` `=` $message^)?
        attr-dict `:` type($arg0) `,` type($arg1) `->` type($result)"""
    fails_with = "the operands of a meet differ"

    def verify(self) -> None:
        types = a, b, _ = (self.arg0.type, self.arg1.type, self.result.type)
        if len(set(map(is_scalar, types))) > 1:
            raise self.error(f"needs all sizes or all shapes, but has {', '.join(map(str, types))}")
        compared = types if all(type.rank and type.is_static for type in (a, b)) else ()
        if len({type.shape for type in compared if type.rank and type.is_static}) > 1:
            raise self.error(f"needs shapes of one rank, but has {', '.join(map(str, types))}")


class Any(Computation, name="shape.any"):
    """One of several shapes that the program knows to be equal."""

    inputs = Operands(SHAPE_LIKE)
    result = Result(SHAPE_LIKE)
    format = f"$inputs {_SIGNATURE}"


class Broadcast(Propagating, name="shape.broadcast"):
    """The shape to which all the operands broadcast, as in NumPy."""

    shapes = Operands(SHAPE_LIKE)
    message = OptionalAttr(kinds.STRING, key="error")
    result = Result(SHAPE_LIKE)
    format = f"$shapes {_SIGNATURE}"
    fails_with = "the shapes can't be broadcast together"


class Concat(Computation, name="shape.concat"):
    """The extents of one shape, and then those of another."""

    lhs = Operand(SHAPE_LIKE)
    rhs = Operand(SHAPE_LIKE)
    result = Result(SHAPE_LIKE)
    format = Arithmetic.format


class SplitAt(Computation, name="shape.split_at"):
    """The extents before an index and those from it on. A negative index counts from the end."""

    operand = Operand(SHAPE_LIKE)
    index = Operand(_SIZE_LIKE)
    head = Result(SHAPE_LIKE)
    tail = Result(SHAPE_LIKE)
    fails_with = "a shape is split beyond its rank"

    def result_name(self, result: Value) -> str:
        return ("head", "tail")[result.index]


class FromExtents(Computation, name="shape.from_extents"):
    """The shape with these extents."""

    extents = Operands(_SIZE_LIKE)
    result = Result(SHAPE)
    format = "$extents attr-dict `:` type($extents)"


class FromExtentTensor(Computation, name="shape.from_extent_tensor"):
    """An extent tensor as a shape."""

    source = Operand(_EXTENTS)
    result = Result(SHAPE)
    format = "$source attr-dict `:` type($source)"


class ToExtentTensor(Computation, name="shape.to_extent_tensor"):
    """A shape as an extent tensor. An error stops the program."""

    source = Operand(SHAPE_LIKE)
    result = Result(constraints.TENSOR.of(INDEX))
    format = f"$source {_SIGNATURE}"


class IndexToSize(Computation, name="shape.index_to_size"):
    """An index as a size."""

    source = Operand(INDEX)
    result = Result(SIZE)
    format = "$source attr-dict"


class SizeToIndex(Computation, name="shape.size_to_index"):
    """A size as an index. An error stops the program."""

    source = Operand(_SIZE_LIKE)
    result = Result(INDEX)
    format = "$source attr-dict `:` type($source)"


class GetExtent(Propagating, name="shape.get_extent"):
    """One extent of a shape."""

    shape = Operand(SHAPE_LIKE)
    dim = Operand(_SIZE_LIKE)
    result = Result(_SIZE_LIKE)
    format = "$shape `,` $dim attr-dict `:` type($shape) `,` type($dim) `->` type($result)"
    fails_with = "the shape has no extent at that index"


class Dim(Computation, name="shape.dim"):
    """One extent of a value's shape."""

    value = Operand(constraints.SHAPED)
    index = Operand(_SIZE_LIKE)
    result = Result(_SIZE_LIKE)
    format = "$value `,` $index attr-dict `:` type($value) `,` type($index) `->` type($result)"
    fails_with = GetExtent.fails_with


class Measure(Propagating):
    shape = Operand(SHAPE_LIKE)
    result = Result(_SIZE_LIKE)
    format = f"$shape {_SIGNATURE}"


class Rank(Measure, name="shape.rank"):
    """The number of extents of a shape."""


class NumElements(Measure, name="shape.num_elements"):
    """The product of the extents of a shape."""


class ShapeOf(Propagating, name="shape.shape_of"):
    """The shape of a value."""

    arg = Operand(_HAS_SHAPE)
    result = Result(SHAPE_LIKE)
    format = f"$arg {_SIGNATURE}"

    def verify(self) -> None:
        super().verify()
        source, result = self.arg.type, self.result.type
        if result is not SHAPE and source.has_rank and not ir.compatible_shapes(result.shape, [source.rank]):
            raise self.error(f"can't give the {ir.plural(source.rank, 'extent')} of {source} as a {result}")


class ValueAsShape(Computation, name="shape.value_as_shape"):
    """The shape whose extents are the elements of a tensor."""

    arg = Operand(
        constraints.RANKED_TENSOR.of(constraints.INTEGER | constraints.INDEX).of_rank(1)
        | exactly(VALUE_SHAPE)
    )
    result = Result(SHAPE_LIKE)
    format = f"$arg {_SIGNATURE}"
    fails_with = "the value is not a list of sizes"


class With(Computation, name="shape.with_shape"):
    """Pairs a value with its shape; an error if it has another."""

    operand = Operand(_HAS_SHAPE)
    shape = Operand(SHAPE_LIKE)
    result = Result(VALUE_SHAPE)
    format = "$operand `,` $shape attr-dict `:` type($operand) `,` type($shape)"
    fails_with = "the value does not have the shape that it is paired with"


class ValueOf(Computation, name="shape.value_of"):
    """The value of such a pair. An error stops the program."""

    arg = Operand(VALUE_SHAPE)
    result = Result(constraints.SHAPED)
    format = "$arg attr-dict `:` type($result)"


class DebugPrint(Op, name="shape.debug_print"):
    """Prints a size or a shape, and gives it back."""

    source = Operand(_SHAPE_OR_SIZE)
    result = Result(_SHAPE_OR_SIZE)


class Predicate(Op):
    shapes = Operands(SHAPE_LIKE)
    result = Result(I1)
    traits = Trait.PURE | Trait.COMMUTATIVE
    format = "$shapes attr-dict `:` type($shapes)"


class ShapeEq(Predicate, name="shape.shape_eq"):
    """Whether the shapes are equal. All errors equal each other."""


class IsBroadcastable(Predicate, name="shape.is_broadcastable"):
    """Whether broadcasting the shapes would give no error."""


class Constraint(Op):
    """Stops the program unless something holds. The witness orders other ops after the check."""

    result = Result(WITNESS)

    def effects(self) -> Sequence[tuple[Effect, Value | None]]:
        return [(Effect.WRITE, None)]


class ShapeConstraint(Constraint):
    shapes = Operands(SHAPE_LIKE)
    traits = Trait.COMMUTATIVE
    format = Predicate.format
    predicate: ClassVar[type[Predicate]]
    failure: ClassVar[str]


class CstrBroadcastable(ShapeConstraint, name="shape.cstr_broadcastable"):
    """Requires that shapes can be broadcast together."""

    predicate, failure = IsBroadcastable, "required broadcastable shapes"

    def verify(self) -> None:
        if len(self.shapes) < 2:
            raise self.error(f"needs at least two shapes, but has {len(self.shapes)}")


class CstrEq(ShapeConstraint, name="shape.cstr_eq"):
    """Requires that shapes are equal."""

    predicate, failure = ShapeEq, "required equal shapes"


class CstrRequire(Constraint, name="shape.cstr_require"):
    """Requires that a condition is true."""

    pred = Operand(I1)
    msg = Attr(kinds.STRING)
    format = "$pred `,` $msg attr-dict"


class AssumingAll(Op, name="shape.assuming_all"):
    """A witness that holds if all the operands do."""

    inputs = Operands(WITNESS)
    result = Result(WITNESS)
    traits = Trait.PURE | Trait.COMMUTATIVE
    format = "$inputs attr-dict"

    def verify(self) -> None:
        if not self.inputs:
            raise self.error("needs at least one witness")
