"""The kinds of attribute that ops declare: what each accepts, its Python value, and its spelling."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from tilery import ir
from tilery.affine import AffineMap, IntegerSet
from tilery.ir import Attribute, Type
from tilery.ir.fields import AttrKind
from tilery.ir.interning import Show
from tilery.syntax import numbers
from tilery.syntax.attribute_parser import AttributeParser, register_syntax

if TYPE_CHECKING:
    from typing import Self

T = TypeVar("T")


class Kind(AttrKind[T]):
    """Spelled as any attribute is, unless `spelled` gives it a shorter form."""

    parse: Callable[[AttributeParser], Attribute] = staticmethod(lambda p: p.attribute())
    text: Callable[[Any, Show], str] = staticmethod(lambda attribute, show: show(attribute))
    starts: Callable[[AttributeParser], bool] = staticmethod(lambda p: p.at_attribute and p.token != "{")

    def spelled(
        self,
        parse: Callable[[AttributeParser], Attribute],
        text: Callable[[Any, Show], str],
        starts: Callable[[AttributeParser], bool],
    ) -> Self:
        self.parse, self.text, self.starts = parse, text, starts
        return self

    def where(self, description: str, holds: Callable[[T], bool]) -> Kind[T]:
        """The same kind, for the values that meet a condition."""

        def accepts(attribute: Attribute) -> bool:
            return self.accepts(attribute) and holds(self.decode(attribute))

        narrowed = Kind(description, accepts, self.decode, self.encode)
        return narrowed.spelled(self.parse, self.text, self.starts)


def instance_of(description: str, *classes: type[T]) -> Kind[T]:
    """A kind whose Python value is the attribute itself."""
    return Kind(description, lambda a: isinstance(a, classes), lambda a: a, lambda a: a)


def _wrapper(description: str, wrapper: Any) -> Kind[Any]:
    return Kind(description, lambda a: isinstance(a, wrapper), lambda a: a.value, wrapper)


def integer(type: Type) -> Kind[int]:
    def parse(p: AttributeParser) -> Attribute:
        return numbers.typed_number(p, numbers.parse_literal(p), type) if p.at_integer else p.attribute()

    return Kind[int](
        f"an integer of type {type}",
        lambda a: isinstance(a, ir.IntegerAttr) and a.type is type,
        lambda a: a.value,
        lambda value: ir.IntegerAttr(value, type),
    ).spelled(parse, lambda a, show: str(a.value), lambda p: p.at_integer)


def _dense_array(element: Type, decode: Callable[[Any], tuple[T, ...]]) -> Kind[tuple[T, ...]]:
    def parse(p: AttributeParser) -> Attribute:
        if p.token != "[":
            return p.attribute()
        return numbers.dense_array(p, p.delimited("[]", lambda: numbers.parse_literal(p)), element)

    return Kind(
        f"an array<{element}: ...>",
        lambda a: isinstance(a, ir.DenseArray) and a.element is element,
        decode,
        lambda values: ir.int_array(values, element),
    ).spelled(parse, lambda a, show: str(list(decode(a))).lower(), lambda p: p.token == "[")


def array_of(item: Kind[T]) -> Kind[tuple[T, ...]]:
    """An attribute in square brackets, as opposed to a dense `array<...>`."""

    def decode(attribute: ir.ArrayAttr) -> tuple[T, ...]:
        return tuple([item.decode(element) for element in attribute.items])

    return Kind(
        f"a list in which each item is {item.description}",
        lambda a: isinstance(a, ir.ArrayAttr) and all(map(item.accepts, a.items)),
        decode if item is DICT else cache(decode),  # a dictionary can't be shared
        lambda values: ir.ArrayAttr(tuple(v if isinstance(v, Attribute) else item.encode(v) for v in values)),
    ).spelled(Kind.parse, Kind.text, lambda p: p.token == "[" or p.token.startswith("#"))


def int_enum(cases: str | Mapping[str, int], type: Type = ir.I64) -> Kind[str]:
    """A keyword that is stored as an integer: `cases` in order from 0, or with their numbers."""
    codes = {case: i for i, case in enumerate(cases.split())} if isinstance(cases, str) else dict(cases)
    names = {code: case for case, code in codes.items()}

    def parse(p: AttributeParser) -> Attribute:
        case = p.token.strip('"')
        if case not in codes:
            raise p.expected(f"one of {', '.join(codes)}")
        p.advance()
        return ir.IntegerAttr(codes[case], type)

    return Kind[str](
        f"the {type} number of one of {', '.join(codes)}",
        lambda a: isinstance(a, ir.IntegerAttr) and a.type is type and a.value in names,
        lambda a: names[a.value],
        lambda case: ir.IntegerAttr(codes[case], type),
    ).spelled(parse, lambda a, show: names[a.value], lambda p: p.token.strip('"') in codes)


def _dialect_enum(
    name: str,
    read: Callable[[AttributeParser], str],
    decode: Callable[[str], T],
    encode: Callable[[Any], str],
) -> Kind[T]:
    def body(p: AttributeParser) -> Attribute:
        p.expect("<")
        attribute = ir.EnumAttr(name, read(p))
        p.expect(">")
        return attribute

    register_syntax(f"#{name}", body)
    return Kind(
        f"a #{name}<...>",
        lambda a: isinstance(a, ir.EnumAttr) and a.name == name,
        cache(lambda a: decode(a.value)),
        lambda value: ir.EnumAttr(name, encode(value)),
    ).spelled(
        lambda p: body(p) if p.token == "<" else p.attribute(),
        lambda a, show: f"<{a.value}>",
        lambda p: p.token in ("<", f"#{name}"),
    )


def enum(name: str, cases: str) -> Kind[str]:
    """`#name<case>`, which a format spells `<case>`."""
    choices = cases.split()
    return _dialect_enum(name, lambda p: p.keyword(choices), str, str)


def flags(name: str, cases: str, *, every: str = "", separator: str = ", ") -> Kind[frozenset[str]]:
    """`#name<a, b>`: a set of cases. `none` spells the empty set, and `every` the full one."""
    members = cases.split()
    choices: Sequence[str] = ["none", *members, *every.split()]

    def decode(text: str) -> frozenset[str]:
        words = text.replace(",", " ").split()
        return frozenset(members if every in words else words) - {"none"}

    def encode(chosen: frozenset[str]) -> str:
        ordered = [member for member in members if member in chosen]
        return every if every and ordered == members else separator.join(ordered) or "none"

    def read(p: AttributeParser) -> str:
        return encode(decode(" ".join(p.separated(lambda: p.keyword(choices)))))

    return _dialect_enum(name, read, decode, encode)


ANY: Kind[Attribute] = instance_of("an attribute", Attribute)
TYPED: Kind[ir.TypedAttr] = instance_of("an attribute with a type", ir.TypedAttr)
ELEMENTS: Kind[ir.TypedAttr] = instance_of("elements", ir.DenseElements, ir.DenseResource, ir.OpaqueElements)
UNIT: Kind[bool] = Kind("a unit attribute", lambda a: a is ir.UNIT, lambda a: True, lambda value: ir.UNIT)
BOOL: Kind[bool] = Kind(
    "true or false",
    lambda a: a in (ir.TRUE, ir.FALSE),
    lambda a: a is ir.TRUE,
    lambda v: ir.IntegerAttr(v, ir.I1),
)
I16, I32, I64, INDEX = integer(ir.I16), integer(ir.I32), integer(ir.I64), integer(ir.INDEX)
I64_ARRAY: Kind[tuple[int, ...]] = _dense_array(ir.I64, lambda a: a.values)
I32_ARRAY: Kind[tuple[int, ...]] = _dense_array(ir.I32, lambda a: a.values)
BOOL_ARRAY: Kind[tuple[bool, ...]] = _dense_array(ir.I1, lambda a: tuple(map(bool, a.values)))
STRING: Kind[str] = _wrapper("a string", ir.StringAttr).spelled(
    lambda p: ir.StringAttr(p.string()) if p.at_string else p.attribute(), Kind.text, lambda p: p.at_string
)
TYPE: Kind[Type] = _wrapper("a type", ir.TypeAttr)
FUNCTION_TYPE: Kind[ir.FunctionType] = _wrapper("", ir.TypeAttr).where(
    "a function type", lambda type: isinstance(type, ir.FunctionType)
)
MAP: Kind[AffineMap] = _wrapper("an affine map", ir.AffineMapAttr)
SET: Kind[IntegerSet] = _wrapper("an integer set", ir.IntegerSetAttr)
DICT: Kind[dict[str, Attribute]] = Kind(
    "a dictionary",
    lambda a: isinstance(a, ir.DictAttr),
    lambda a: dict(a.entries),
    lambda entries: ir.DictAttr(tuple(entries.items())),
)
ARRAY = array_of(ANY)
SYMBOL_NAME: Kind[str] = _wrapper("a string", ir.StringAttr).spelled(
    lambda p: ir.StringAttr(p.symbol()),
    lambda a, show: show(ir.SymbolRef((a.value,))),
    lambda p: p.token.startswith("@"),
)
SYMBOL_REF: Kind[ir.SymbolRef] = instance_of("a symbol reference", ir.SymbolRef).spelled(
    Kind.parse, Kind.text, SYMBOL_NAME.starts
)
FLAT_SYMBOL_REF: Kind[str] = Kind[str](
    "a reference to a symbol of the same table",
    lambda a: isinstance(a, ir.SymbolRef) and len(a.path) == 1,
    lambda a: a.path[0],
    lambda name: ir.SymbolRef((name,)),
).spelled(Kind.parse, Kind.text, SYMBOL_NAME.starts)
