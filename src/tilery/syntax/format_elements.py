"""The pieces of a declarative format. Each reads its part of an op, and writes it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tilery import ir
from tilery.ir import Attribute, Op, Type, types_of
from tilery.ir.fields import REQUIRED, AttrField, RegionField, Segment
from tilery.syntax import kinds
from tilery.syntax.op_parser import OpParser
from tilery.syntax.op_printer import OpPrinter


class Parsed:
    """What has been read of one op, by field name."""

    __slots__ = ("attrs", "fields", "types")

    def __init__(self) -> None:
        self.fields: dict[str, Any] = {}
        self.types: dict[str, Sequence[Type]] = {}
        self.attrs: dict[str, Attribute] = {}


class Element:
    """`space` is what the printer puts before the element."""

    space = ""

    def starts(self, p: OpParser) -> bool:
        """Whether the text at hand is this element; asked of the first in an optional group."""
        raise NotImplementedError

    def parse(self, p: OpParser, parsed: Parsed) -> None:
        """Consumes the element's text."""

    def print(self, op: Op, out: OpPrinter) -> None:
        raise NotImplementedError


class Variable(Element):
    """An element that stands for a part of the op, which a custom directive can get and set."""

    def get(self, op: Op) -> Any:
        raise NotImplementedError

    def set(self, parsed: Parsed, value: Any) -> None:
        raise NotImplementedError

    def recall(self, parsed: Parsed) -> Any:
        """What has been read of it, for `ref(...)`. Attributes and types have this."""
        raise NotImplementedError

    def is_present(self, op: Op) -> bool:
        return self.get(op) not in (None, ())


class Whitespace(Element):
    def __init__(self, text: str) -> None:
        self.text = text

    def print(self, op: Op, out: OpPrinter) -> None:
        if self.text == "\\n":
            out.newline()
        else:
            out.write(self.text)


class Literal(Element):
    def __init__(self, token: str) -> None:
        self.token = token

    def starts(self, p: OpParser) -> bool:
        return p.token == self.token

    def parse(self, p: OpParser, parsed: Parsed) -> None:
        if p.token != self.token:
            raise p.expected(f"'{self.token}'")
        p.advance()

    def print(self, op: Op, out: OpPrinter) -> None:
        out.write(self.space + self.token)


class SegmentVariable(Variable):
    def __init__(self, field: Segment) -> None:
        self.field, self.name = field, field.name

    def get(self, op: Op) -> Any:
        return getattr(op, self.name)

    def set(self, parsed: Parsed, value: Any) -> None:
        parsed.fields[self.name] = value


class OperandVariable(SegmentVariable):
    def starts(self, p: OpParser) -> bool:
        return p.at_operand

    def parse(self, p: OpParser, parsed: Parsed) -> None:
        if self.field.variadic:
            parsed.fields[self.name] = p.operands()
        elif not self.field.optional or p.at_operand:
            parsed.fields[self.name] = p.operand()

    def print(self, op: Op, out: OpPrinter) -> None:
        if values := self.field.items(op):
            out.write(self.space + (out.value(values[0]) if len(values) == 1 else out.values(values)))


class RegionVariable(SegmentVariable):
    field: RegionField

    def starts(self, p: OpParser) -> bool:
        return p.token == "{"

    def parse(self, p: OpParser, parsed: Parsed) -> None:
        def region() -> ir.Region:
            region = p.region(terminator=self.field.terminator if self.field.implicit else None)
            if not region.blocks and self.field.blocks == (1,):
                region.append(ir.Block())
            return region

        if not self.field.variadic:
            self.set(parsed, region())
        elif self.starts(p):
            self.set(parsed, p.separated(region))

    def is_present(self, op: Op) -> bool:
        return any(region.blocks for region in self.field.items(op))

    def print(self, op: Op, out: OpPrinter) -> None:
        for i, region in enumerate(self.field.items(op)):
            out.write(", " if i else self.space)
            out.region(region, terminator=not self.field.implicit)


class AttributeVariable(Variable):
    def __init__(self, field: AttrField, *, qualified: bool = False) -> None:
        assert isinstance(field.kind, kinds.Kind)
        self.field, self.kind, self.qualified = field, field.kind, qualified

    def get(self, op: Op) -> Any:
        return self.field.value(op)

    def set(self, parsed: Parsed, value: Any) -> None:
        if value is not None and value is not False:
            parsed.fields[self.field.name] = (
                value if isinstance(value, Attribute) else self.kind.encode(value)
            )
        elif value is False and self.kind is not kinds.UNIT:
            parsed.fields[self.field.name] = ir.FALSE

    def recall(self, parsed: Parsed) -> Any:
        attribute = parsed.fields.get(self.field.name, parsed.attrs.get(self.field.key))
        return self.field.default if attribute is None else self.kind.decode(attribute)

    def is_present(self, op: Op) -> bool:
        """An empty list that was written out stays so: MLIR tells it from none."""
        default = self.field.default
        return self.field.key in op.attrs and (default == () or self.get(op) != default)

    def starts(self, p: OpParser) -> bool:
        return self.kind.starts(p) or (self.kind is kinds.DICT and p.token == "{")

    def parse(self, p: OpParser, parsed: Parsed) -> None:
        if self.field.default is REQUIRED or self.starts(p) or p.token.startswith("#"):
            parsed.fields[self.field.name] = self.kind.parse(p)

    def print(self, op: Op, out: OpPrinter) -> None:
        attribute = op.attrs.get(self.field.key)
        if attribute is None and self.field.default is not None:
            attribute = self.kind.encode(self.field.default)
        if attribute is not None:
            out.write(
                self.space + (out.show(attribute) if self.qualified else self.kind.text(attribute, out.show))
            )


class Flag(AttributeVariable):
    """A unit attribute, which has no text of its own: it is set when its optional group is there."""

    def parse(self, p: OpParser, parsed: Parsed) -> None:
        parsed.fields[self.field.name] = ir.UNIT

    def print(self, op: Op, out: OpPrinter) -> None:
        pass


class TypesVariable(Variable):
    """The types of one field, or of all operands or all results."""

    def __init__(self, fields: Sequence[Segment]) -> None:
        self.fields = fields
        self.name = ""
        if fields:
            self.name = fields[0].name if len(fields) == 1 else fields[0].sort
        self.many = len(fields) != 1 or fields[0].variadic
        self.required = any(not (field.variadic or field.optional) for field in fields)

    def _values(self, op: Op) -> tuple[ir.Value, ...]:
        return self.fields[0].items(op) if len(self.fields) == 1 else getattr(op, self.name, ())

    def types(self, op: Op) -> tuple[Type, ...]:
        return types_of(self._values(op))

    def get(self, op: Op) -> Any:
        return self.types(op) if self.many else next(iter(self.types(op)), None)

    def set(self, parsed: Parsed, value: Any) -> None:
        if value is not None:
            parsed.types[self.name] = (value,) if isinstance(value, Type) else value

    def recall(self, parsed: Parsed) -> Any:
        types = parsed.types.get(self.name, ())
        return types if self.many else next(iter(types), None)

    def starts(self, p: OpParser) -> bool:
        return p.at_type

    def parse(self, p: OpParser, parsed: Parsed) -> None:
        if self.required or p.at_type:
            parsed.types[self.name] = p.types() if self.many else (p.type(),)

    def print(self, op: Op, out: OpPrinter) -> None:
        if values := self._values(op):
            out.write(self.space + (out.types(values) if self.many else out.show(values[0].type)))


class FunctionalType(Element):
    def __init__(self, inputs: TypesVariable, results: TypesVariable) -> None:
        self.inputs, self.results = inputs, results

    def parse(self, p: OpParser, parsed: Parsed) -> None:
        start = p.start
        signature = p.function_type() if p.token == "(" else p.type()
        if not isinstance(signature, ir.FunctionType):
            raise p.error(f"expected a function type, but found {signature}", start)
        for variable, types in ((self.inputs, signature.inputs), (self.results, signature.results)):
            if types and not variable.fields:
                raise p.error(f"this op has nothing that could be of type {types[0]}", start)
            variable.set(parsed, types)

    def print(self, op: Op, out: OpPrinter) -> None:
        out.write(
            f"{self.space}({out.types(self.inputs.types(op))}) -> {out.result_types(self.results.types(op))}"
        )


class AttrDict(Element):
    def __init__(self, keyword: str, omit: set[str]) -> None:
        self.keyword, self.omit = keyword, omit

    def parse(self, p: OpParser, parsed: Parsed) -> None:
        if p.token == (self.keyword or "{"):
            parsed.attrs.update(p.attr_dict(self.keyword))

    def print(self, op: Op, out: OpPrinter) -> None:
        if op.attrs:
            out.write(out.attr_dict(op.attrs, self.omit, self.keyword))


class Directive(NamedTuple):
    """Hand-written syntax inside a format: `custom<Name>($a, type($b), ref($c))`.

    `parse(p, *referenced)` returns a tuple with a value for each argument outside `ref(...)`, and
    `print(out, op, *arguments)` writes them. An attribute is its Python value. `starts` is needed if the
    directive opens an optional group.
    """

    parse: Callable[..., Sequence[Any]]
    print: Callable[..., None]
    starts: Callable[[OpParser], bool] | None = None


class Custom(Element):
    def __init__(self, directive: Directive, arguments: list[tuple[Variable, bool]]) -> None:
        self.directive = directive
        self.arguments = [variable for variable, _ in arguments]
        self.references = [variable for variable, is_reference in arguments if is_reference]
        self.outputs = [variable for variable, is_reference in arguments if not is_reference]

    def starts(self, p: OpParser) -> bool:
        assert self.directive.starts is not None
        return self.directive.starts(p)

    def is_present(self, op: Op) -> bool:
        return any(variable.is_present(op) for variable in self.outputs)

    def parse(self, p: OpParser, parsed: Parsed) -> None:
        values = self.directive.parse(p, *(variable.recall(parsed) for variable in self.references))
        for variable, value in zip(self.outputs, values, strict=True):
            variable.set(parsed, value)

    def print(self, op: Op, out: OpPrinter) -> None:
        out.write(self.space)
        self.directive.print(out, op, *(variable.get(op) for variable in self.arguments))


class Group(Element):
    """`(...)?` or `(...):(...)?`: printed if one of its anchors is present, read if its first element is."""

    def __init__(
        self, then: list[Element], otherwise: list[Element], anchors: list[Variable | Custom]
    ) -> None:
        self.then, self.otherwise, self.anchors = then, otherwise, anchors
        self.first = next(element for element in then if not isinstance(element, Whitespace | Flag))

    def parse(self, p: OpParser, parsed: Parsed) -> None:
        for element in self.then if self.first.starts(p) else self.otherwise:
            element.parse(p, parsed)

    def print(self, op: Op, out: OpPrinter) -> None:
        chosen = self.otherwise
        for anchor in self.anchors:
            if anchor.is_present(op):
                chosen = self.then
        for element in chosen:
            element.print(op, out)


class AnyOrder(Element):
    """`oilist(...)`: clauses that each may come once, in any order."""

    def __init__(self, clauses: list[Group]) -> None:
        self.clauses = clauses

    def parse(self, p: OpParser, parsed: Parsed) -> None:
        remaining = list(self.clauses)
        while clause := next((clause for clause in self.clauses if clause.first.starts(p)), None):
            if clause not in remaining:
                raise p.error(f"'{p.token}' may be given only once")
            remaining.remove(clause)
            clause.parse(p, parsed)

    def print(self, op: Op, out: OpPrinter) -> None:
        for clause in self.clauses:
            clause.print(op, out)
