"""Declarative formats: an op's `format` string, in the notation of MLIR's op definitions, gives its syntax.

Elements: `literal`, $field, type($field), type(operands), type(results), functional-type(a, b), attr-dict,
attr-dict-with-keyword, qualified($attribute), custom<Name>(arguments), (optional $anchor^)?,
(then $anchor^):(otherwise)? and oilist(`a` $x | `b` $y). Fields go by their Python names.

An op with irregular syntax defines the class method `parse(cls, p)` and `print(self, out)` instead.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tilery.ir import Op, Operation, Type, Value, plural
from tilery.ir.fields import AttrField, Segment, ValueField
from tilery.ir.verifier import UNFORESEEN, verify_inputs
from tilery.syntax import format_elements as elements
from tilery.syntax import kinds
from tilery.syntax.format_elements import Directive, Element, Parsed, Variable
from tilery.syntax.op_parser import OpParser
from tilery.syntax.op_printer import OpPrinter

DIRECTIVES: dict[str, Directive] = {}
_FORMAT_TOKEN = re.compile(r"`[^`]*`|\$?[\w-]+|\S")


def directive(
    name: str,
    parse: Callable[..., Sequence[Any]],
    print: Callable[..., None],
    starts: Callable[[OpParser], bool] | None = None,
) -> None:
    """Defines `custom<name>(...)`. See `Directive`."""
    assert name not in DIRECTIVES, f"custom<{name}> is defined twice"
    DIRECTIVES[name] = Directive(parse, print, starts)


class Syntax(NamedTuple):
    parse: Callable[[OpParser], Operation]
    print: Callable[[Any, OpPrinter], None]
    is_custom: bool = True


_syntaxes: dict[type[Op], Syntax] = {}


def syntax_of(op_class: type[Op]) -> Syntax:
    return _syntaxes.get(op_class) or _syntaxes.setdefault(op_class, _declared_syntax(op_class))


def _declared_syntax(op_class: type[Op]) -> Syntax:
    for base in op_class.__mro__:
        if "parse" in vars(base):
            own: Any = op_class
            return Syntax(own.parse, own.print)
        if vars(base).get("format") is not None:
            compiled = Format(op_class, vars(base)["format"])
            return Syntax(compiled.parse, compiled.print)

    def refuse(p: OpParser) -> Operation:
        raise p.error(f"'{op_class.name}' can be written only in generic form", p.op_start)

    return Syntax(refuse, lambda op, out: None, is_custom=False)


def assemble(p: OpParser, op_class: type[Op], fields: dict[str, Any], attrs: dict[str, Any]) -> Any:
    """Builds an op from parsed fields. If its result types can't be inferred, the error says why."""
    op = op_class.__new__(op_class)
    try:
        op.fill_in(fields, attrs)
    except UNFORESEEN as cause:
        op.loc = p.location(p.op_start)
        if error := p.undefined_operand(op.operands):
            raise error from None
        verify_inputs(op)
        if isinstance(cause, ValueError):  # a rule for a result's type gives its own reason
            raise op.error(f"can't have results for these operands: {cause}") from None
        raise
    return op


class Format:
    def __init__(self, op_class: type[Op], text: str) -> None:
        self.op_class = op_class
        reader = _FormatReader(op_class, text)
        self.elements, self.typed_operands = reader.read(), reader.typed_operands
        self.results = {field.name: field for field in op_class.schema.results}

    def print(self, op: Op, out: OpPrinter) -> None:
        for element in self.elements:
            element.print(op, out)

    def parse(self, p: OpParser) -> Operation:
        parsed = Parsed()
        for element in self.elements:
            element.parse(p, parsed)
        schema, fields = self.op_class.schema, parsed.fields
        if parsed.attrs:
            for attr in schema.attrs:
                if attr.key in parsed.attrs:
                    fields.pop(attr.name, None)  # given twice: as in MLIR, the dictionary's value counts
        for name in self.typed_operands:
            parsed.types.setdefault(name, ())
        for name, types in parsed.types.items():
            if (field := self.results.get(name)) is not None:
                if field.variadic or len(types) == 1:
                    fields[name] = types
                else:
                    self._distribute(p, [field], types, fields)
            elif name == "results":
                self._distribute(p, schema.results, types, fields)
            elif name == "operands":
                p.check_types([v for f in schema.operands for v in _as_list(fields.get(f.name))], types)
            else:
                p.check_types(_as_list(fields.get(name)), types)
        op: Operation = assemble(p, self.op_class, fields, parsed.attrs)
        return op

    def _distribute(
        self, p: OpParser, group: Sequence[ValueField], types: Sequence[Type], fields: dict[str, Any]
    ) -> None:
        """Shares the result types out. The first field of no fixed size takes what the others leave."""
        spare = len(types) - sum(not (field.variadic or field.optional) for field in group)
        first = 0
        for field in group:
            count = 1
            if field.variadic or field.optional:
                count = spare if field.variadic else min(spare, 1)
                spare -= count
            fields[field.name] = types[first : first + count]
            first += max(count, 0)
        if first != len(types):
            counts = f"{plural(first, 'result')}, but its signature lists {len(types)}"
            raise p.error(f"'{self.op_class.name}' op has {counts}", p.op_start)


def _as_list(values: Value | Sequence[Value] | None) -> Sequence[Value]:
    if values is None:
        return ()
    return (values,) if isinstance(values, Value) else values


class _FormatReader:
    def __init__(self, op_class: type[Op], text: str) -> None:
        self.name, self.schema = op_class.name, op_class.schema
        self.tokens = [*_FORMAT_TOKEN.findall(text), ""][::-1]
        self.spelled = {group[0].sizes_attribute for group in self.schema.sized}
        self.wants_space, self.after_punctuation = True, False
        self.typed_operands: list[str] = []  # fields that need their types written, if they are there

    def read(self) -> list[Element]:
        return self._sequence(("",))[0]

    def _accept(self, token: str) -> bool:
        return self.tokens[-1] == token and self.tokens.pop() == token

    def _expect(self, token: str) -> None:
        found = self.tokens.pop()
        assert found == token, f"the format of {self.name} has {found!r} where {token!r} belongs"

    def _sequence(self, ends: tuple[str, ...]) -> tuple[list[Element], list[Any]]:
        sequence, anchors = [], []
        while self.tokens[-1] not in ends:
            sequence.append(self._spaced(self._element()))
            if self._accept("^"):
                anchors.append(sequence[-1])
        return sequence, anchors

    def _spaced(self, element: Element) -> Element:
        """Puts spaces where MLIR does."""
        if isinstance(element, elements.Literal):
            token = element.token
            tight = ">)}]," if self.after_punctuation else "<>(){}[],"
            element.space = " " if self.wants_space and (len(token) > 1 or token not in tight) else ""
            self.wants_space, self.after_punctuation = token not in "<({[", not token.isidentifier()
        elif isinstance(element, elements.Whitespace):
            self.wants_space, self.after_punctuation = False, True
        elif isinstance(element, elements.AttrDict):
            self.after_punctuation = False
        elif not isinstance(element, elements.Group | elements.AnyOrder | elements.Flag):
            element.space = " " if self.wants_space or not self.after_punctuation else ""
            self.wants_space, self.after_punctuation = True, False
        return element

    def _element(self) -> Element:
        token = self.tokens[-1]
        if token.startswith("`"):
            text = self.tokens.pop()[1:-1]
            return elements.Whitespace(text) if text in ("", " ", "\\n") else elements.Literal(text)
        if self._accept("attr-dict") or self._accept("attr-dict-with-keyword"):
            return elements.AttrDict("attributes" if token.endswith("keyword") else "", self.spelled)
        if self._accept("("):
            return self._group()
        if self._accept("oilist"):
            return self._any_order()
        if self._accept("custom"):
            return self._custom()
        if self._accept("functional-type"):
            self._expect("(")
            inputs = self._types()
            self._expect(",")
            element = elements.FunctionalType(inputs, self._types())
            self._expect(")")
            return element
        variable = self._variable()
        if isinstance(variable, elements.TypesVariable):
            fields = self.schema.operands
            self.typed_operands += [
                f.name for f in fields if f.name == variable.name and (f.optional or f.variadic)
            ]
        return variable

    def _group(self) -> Element:
        then, anchors = self._sequence((")",))
        otherwise: list[Element] = []
        self._expect(")")
        if self._accept(":"):
            self._expect("(")
            otherwise = self._sequence((")",))[0]
            self._expect(")")
        self._expect("?")
        assert anchors, f"an optional group of {self.name} has no anchor"
        return elements.Group(then, otherwise, anchors)

    def _any_order(self) -> Element:
        self._expect("(")
        clauses: list[elements.Group] = []
        while not clauses or self._accept("|"):
            self.wants_space, self.after_punctuation = True, False
            clause = self._sequence(("|", ")"))[0]
            anchors = [element for element in clause if isinstance(element, Variable | elements.Custom)]
            clauses.append(elements.Group(clause, [], anchors))
        self._expect(")")
        return elements.AnyOrder(clauses)

    def _custom(self) -> Element:
        self._expect("<")
        name = self.tokens.pop()
        self._expect(">")
        self._expect("(")
        arguments: list[tuple[Variable, bool]] = []
        while not self._accept(")"):
            is_reference = self._accept("ref") and self._accept("(")
            arguments.append((self._variable(), is_reference))
            if is_reference:
                self._expect(")")
            self._accept(",")
        return elements.Custom(DIRECTIVES[name], arguments)

    def _types(self) -> elements.TypesVariable:
        token = self.tokens.pop()
        if token in ("operands", "results"):
            return elements.TypesVariable(getattr(self.schema, token))
        field = self.schema.fields[token[1:]]
        assert isinstance(field, Segment)
        return elements.TypesVariable([field])

    def _variable(self) -> Variable:
        token = self.tokens.pop()
        if token in ("type", "qualified"):
            self._expect("(")
            variable = self._types() if token == "type" else self._variable()
            self._expect(")")
            if isinstance(variable, elements.AttributeVariable):
                variable.qualified = True
            return variable
        field = self.schema.fields.get(token[1:])
        if isinstance(field, AttrField):
            self.spelled.add(field.key)
            return elements.Flag(field) if field.kind is kinds.UNIT else elements.AttributeVariable(field)
        assert isinstance(field, Segment), f"the format of {self.name} has {token!r}, which is no field"
        return _SEGMENT_VARIABLES[field.sort](field)


_SEGMENT_VARIABLES: dict[str, Callable[[Segment], Variable]] = {
    "operands": elements.OperandVariable,
    "regions": elements.RegionVariable,
    "successors": elements.SegmentVariable,  # only as the argument of a custom directive
}
