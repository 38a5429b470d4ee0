"""What TOSA's operators share: their syntax, and the check of their results' shapes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import ClassVar, Self

from tilery import ir
from tilery.dialects.quantized import storage_type
from tilery.ir import DYNAMIC, Attr, Attribute, Op, Result, Trait, Type, Value
from tilery.ir.attributes import dictionary_text
from tilery.ir.constraints import FLOAT, INTEGER, TENSOR, Constraint, instance_of
from tilery.ir.interning import Interned, Show
from tilery.syntax import AttributeParser, Parser, Printer, kinds, register_syntax

Shape = tuple[int, ...]

_ENUMS = {
    "nan_mode": ("tosa.nan_mode", "PROPAGATE IGNORE"),
    "mode": ("tosa.resize_mode", "NEAREST_NEIGHBOR BILINEAR"),
    "rounding_mode": ("tosa.rounding_mode", "SINGLE_ROUND INEXACT_ROUND DOUBLE_ROUND"),
}
NAN_MODE, RESIZE_MODE, ROUNDING_MODE = (kinds.enum(*each) for each in _ENUMS.values())


class ShapeType(Type):
    """A list of integers that is known at compile time."""

    length: int

    def text(self, show: Show) -> str:
        return f"!tosa.shape<{self.length}>"


def _parse_shape_type(p: AttributeParser) -> Type:
    p.expect("<")
    length = p.natural()
    p.expect(">")
    return ShapeType(length)


def _parse_as_spelled(name: str, p: AttributeParser) -> Attribute:
    return ir.OpaqueAttr(name + (p.bracketed_text() if p.token == "<" else ""))


register_syntax("!tosa.shape", _parse_shape_type)
for _name in "#tosa.target_env #tosa.prof #tosa.ext #tosa.level #tosa.specification_version".split():
    register_syntax(_name, partial(_parse_as_spelled, _name))


_NUMBER = Constraint("a number", lambda type: (INTEGER | FLOAT).accepts(storage_type(type)))
NUMBERS = TENSOR.of(_NUMBER)
BOOLS = TENSOR.of(ir.I1)
INTEGERS = TENSOR.of(Constraint("an integer", lambda type: INTEGER.accepts(storage_type(type))))
FLOATS = TENSOR.of(FLOAT)
SHAPE = instance_of("a !tosa.shape", ShapeType)


def ranked(rank: int, tensors: Constraint = NUMBERS) -> Constraint:
    """A tensor without a rank may turn out to have it."""
    description = f"{tensors.description}, of rank {rank}"
    return Constraint(description, lambda t: tensors.accepts(t) and (not t.has_rank or t.rank == rank))


ONE_NUMBER = Constraint(
    "a tensor of one number, of rank 1",
    lambda type: ranked(1).accepts(type) and (not type.has_rank or type.shape[0] in (1, DYNAMIC)),
)


def integer_list(length: int, least: int | None = None) -> Attr[tuple[int, ...]]:
    description = f"an array<i64: ...> of {length}" + ("" if least is None else f", each {least} or more")
    return Attr(
        kinds.I64_ARRAY.where(
            description, lambda values: len(values) == length and (least is None or min(values) >= least)
        )
    )


def sizes_of(value: Value, rank: int) -> Shape:
    return value.type.shape if value.type.has_rank else (DYNAMIC,) * rank


def computed(formula: Callable[..., int], *sizes: int) -> int:
    return DYNAMIC if DYNAMIC in sizes else formula(*sizes)


class Operator(Op):
    """`%operands {attributes} : (types) -> types`, in which an enum is a bare word."""

    output = Result(NUMBERS)
    traits = Trait.PURE
    alike: ClassVar[str] = ""  # the operands and results that must have one element type

    @classmethod
    def parse(cls, p: Parser) -> Self:
        operands = p.operands()
        attrs: dict[str, Attribute] = {}

        def entry() -> None:
            start, name = p.start, p.name()
            if name in attrs:
                raise p.error(f"the attribute '{name}' is given twice", start)
            if not p.accept("="):
                attrs[name] = ir.UNIT
            elif name in _ENUMS and name in cls.schema.inherent and not p.token.startswith("#"):
                enum, cases = _ENUMS[name]
                if p.token.strip('"') not in cases.split():
                    raise p.expected(f"one of {cases.replace(' ', ', ')}")
                attrs[name] = ir.EnumAttr(enum, p.advance().strip('"'))
            else:
                attrs[name] = p.attribute()

        if p.token == "{":
            p.delimited("{}", entry)
        p.expect(":")
        type = p.function_type()
        p.check_types(operands, type.inputs)
        return cls.create(operands, type.results, attrs)

    def print(self, out: Printer) -> None:
        enums = [self.attrs[name] for name in _ENUMS if name in self.attrs and name in self.schema.inherent]

        def show(attribute: Interned) -> str:
            return (
                attribute.value
                if isinstance(attribute, ir.EnumAttr) and attribute in enums
                else out.show(attribute)
            )

        attrs = {key: value for key, value in self.attrs.items() if value is not NAN_MODE.encode("PROPAGATE")}
        out.write(f" {out.values(self.operands)}" if self.operands else "")
        out.write(f" {dictionary_text(attrs, show)}" if attrs else "")
        out.write(f" : {out.function_type(self.operands, self.results)}")

    def inferred_shape(self) -> Sequence[int] | None:
        """Of the results, as far as the operands show it. It raises an error if they don't fit together."""
        return None

    def verify(self) -> None:
        named = [(name, v) for name in self.alike.split() for v in self.schema.fields[name].items(self)]  # type: ignore[attr-defined]
        for (first, a), (second, b) in pairwise(named):
            if storage_type(a.type.element) is not storage_type(b.type.element):
                types = f"{a.type.element} and {b.type.element}"
                raise self.error(
                    f"needs '{first}' and '{second}' to have one element type, but they have {types}"
                )
        shape = self.inferred_shape()
        if shape is None:
            return
        for result in self.results:
            if result.type.has_rank and not ir.compatible_shapes(shape, result.type.shape):
                inferred = ir.TensorType(tuple(shape), result.type.element)
                raise self.error(f"has the type {result.type}, but its operands give {inferred}")

    def agreed(self, what: str, *sizes: int) -> int:
        known = sorted(set(sizes) - {DYNAMIC})
        if len(known) > 1:
            raise self.error(f"needs one {what}, but has {known[0]} and {known[1]}")
        return known[0] if known else DYNAMIC

    def check_axis(self, axis: int, rank: int) -> None:
        if not 0 <= axis < rank:
            raise self.error(f"has the axis {axis}, which a tensor of rank {rank} lacks")

    def listed(self, shape: Value, length: int | None = None) -> Shape:
        """The integers of a `!tosa.shape`."""
        constant = shape.defined_by(ConstShape)
        if constant is None:
            raise self.error("needs each !tosa.shape to come from a tosa.const_shape")
        values = constant.integers
        if length is not None and len(values) != length:
            raise self.error(f"needs a !tosa.shape<{length}>, but has a {shape.type}")
        return values


class ConstShape(Operator, name="tosa.const_shape"):
    """A list of sizes or offsets."""

    values = Attr(kinds.instance_of("dense elements", ir.DenseElements))
    output = Result(SHAPE)

    @property
    def integers(self) -> Shape:
        self.verify()
        return tuple(int(each.value) for each in self.values.elements())

    def verify(self) -> None:
        assert isinstance(self.output.type, ShapeType)
        wanted = ir.TensorType((self.output.type.length,), ir.INDEX)
        if self.values.type is not wanted:
            raise self.error(f"needs values of type {wanted}, but has {self.values.type}")


class Const(Op, name="tosa.const"):
    """A constant tensor."""

    values = Attr(kinds.ELEMENTS)
    output = Result(NUMBERS)
    traits = Trait.PURE

    def verify(self) -> None:
        given, own = self.values.value_type, self.output.type
        elements = [storage_type(each.element) for each in (given, own)]
        is_stored_in = elements[1] is not own.element and INTEGER.accepts(elements[0])
        fits = elements[0] is elements[1] or (is_stored_in and elements[0].bits == elements[1].bits)
        if not (fits and own.has_rank and given.shape == own.shape):
            raise self.error(f"has the type {own}, but values of {given}")


class Custom(Operator, name="tosa.custom"):
    """An operator of some vendor's, which Tilery can only pass on."""

    inputs = ir.Operands(NUMBERS)
    operator_name = Attr(kinds.STRING)
    domain_name = Attr(kinds.STRING)
    implementation_attrs = Attr(kinds.STRING)
    output = ir.Results(NUMBERS)  # type: ignore[assignment]
    traits = Trait.UNKNOWN
