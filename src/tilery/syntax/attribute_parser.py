"""Reads types, attributes and locations, and the aliases that name them."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from tilery import ir
from tilery.ir import DYNAMIC, Attribute, Source, Type
from tilery.ir.attributes import Resource
from tilery.ir.float_formats import FLOAT_FORMATS
from tilery.ir.interning import Interned
from tilery.ir.registry import load_dialect
from tilery.support import extensions
from tilery.syntax import affine_parser, limits, numbers
from tilery.syntax.lexer import Lexer
from tilery.syntax.locations import skip_location

# By full name, such as "!transform.op" or "#vector.kind": what reads the text that follows the name.
_DIALECT_SYMBOLS: dict[str, Callable[[AttributeParser], Interned]] = {}

# MLIR's other dialects. Their attributes and types mark ops of ours, and are kept as text.
_FOREIGN_DIALECTS = re.compile(
    "acc|amdgpu|amx|arm_sme|async|complex|dlti|emitc|gpu|llvm|nvgpu|nvvm|omp|ptr|quant|rocdl|shard"
    "|sparse_tensor|spirv|xegpu"
)
_INTEGER_TYPE = re.compile(r"([su]?)i(\d+)")
_PLAIN_TYPE = re.compile(
    r"(?:tensor|vector|memref)<[\w?*]{1,200}(?:, strided<\[[\d?, ]{0,200}\](?:, offset: [\d?]+)?>)?>"
)
_PLAIN_MAP = re.compile(r"affine_map<[\w,()\[\] ]{2,200}->[\w,() +*-]{2,200}>")
_DIMENSION = re.compile(r"\s*(?:(\d++|\?)|\[\s*(\d++)\s*\])\s*x", re.ASCII)
_ALIAS_USE = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[#!][\w$\-]++(?![.<])')
_known_types: dict[str, Type] = {"index": ir.INDEX, "none": ir.NoneType()}
_known_types |= {name: ir.FloatType(name) for name in FLOAT_FORMATS}


def register_syntax(name: str, parse: Callable[[AttributeParser], Interned]) -> None:
    """Teaches the parser a dialect's type ("!shape.size") or attribute ("#vector.kind")."""
    extensions.note_rule(name)
    _DIALECT_SYMBOLS[name] = parse


class _Alias(NamedTuple):
    value: Interned
    length: int  # of its text, with the aliases in it expanded
    depth: int


class AttributeParser(Lexer):
    def __init__(self, source: Source, *, allow_unregistered: bool = False) -> None:
        super().__init__(source)
        self.allow_unregistered = allow_unregistered
        self.aliases: dict[str, _Alias] = {}
        self.resources: dict[str, Resource] = {}
        self._maps: dict[str, Attribute] = {}

    def define_alias(self) -> None:
        start, name = self.start, self.advance()
        if name in self.aliases:
            raise self.error(f"redefinition of alias '{name}'", start)
        if "." in name:
            raise self.error("names with a '.' belong to dialects, and can't be aliases", start)
        self.expect("=")
        expanded, self.deepest = self.expanded, 0
        value = self.type() if name[0] == "!" else self.attribute()
        self.aliases[name] = _Alias(value, self.previous_end - start + self.expanded - expanded, self.deepest)

    def _use_alias(self, name: str, offset: int) -> Interned:
        if name not in self.aliases:
            raise self.error(f"undefined alias '{name}'", offset)
        value, length, depth = self.aliases[name]
        self.expand(length, "aliases", offset)
        self.enter(depth - 1)  # the use itself is the first level
        self.depth -= depth - 1
        return value

    def _with_aliases_expanded(self, text: str, offset: int) -> str:
        def expand(match: re.Match[str]) -> str:
            return str(self._use_alias(match[0], offset)) if match[0] in self.aliases else match[0]

        return _ALIAS_USE.sub(expand, text)

    def _alias_or_dialect_symbol(self) -> Interned:
        start, name = self.start, self.advance()
        has_body = self.token == "<" and self.start == self.previous_end
        if "." not in name and not has_body:
            return self._use_alias(name, start)
        dialect = name[1:].partition(".")[0]
        is_ours = load_dialect(dialect)
        if name in _DIALECT_SYMBOLS:
            return _DIALECT_SYMBOLS[name](self)
        if is_ours and "." in name:
            raise self.error(f"the {dialect} dialect has no {name}", start)
        if not (is_ours or self.allow_unregistered or _FOREIGN_DIALECTS.fullmatch(dialect)):
            raise self.unregistered(dialect, name, start)
        spelling = name + (self._with_aliases_expanded(self.bracketed_text(), start) if has_body else "")
        return ir.OpaqueType(spelling) if name[0] == "!" else ir.OpaqueAttr(spelling)

    def unregistered(self, dialect: str, name: str, offset: int) -> ir.Error:
        message = f"'{name}' is of the dialect '{dialect}', which Tilery doesn't have"
        return self.error(
            f"{message}; --allow-unregistered-dialect passes it through in generic form", offset
        )

    @property
    def at_type(self) -> bool:
        token = self.token
        if token in _known_types or token in ("(", "tensor", "vector", "memref", "complex", "tuple"):
            return True
        return token.startswith("!") or _INTEGER_TYPE.fullmatch(token) is not None

    def type(self) -> Type:
        type = _known_types.get(self.token)
        if type is not None:
            self.advance()
            return type
        plain = _PLAIN_TYPE.match(self.text, self.match.start(1))
        if plain and (type := _known_types.get(plain[0])) is not None:
            self.seek(plain.end())
            return type
        self.enter()
        type = self._new_type()
        self.depth -= 1
        if plain:
            _known_types[plain[0]] = type
        return type

    def colon_type(self) -> Type:
        self.expect(":")
        return self.type()

    def types(self) -> list[Type]:
        """One or more types with commas between."""
        return self.separated(self.type)

    def result_types(self) -> list[Type]:
        """What follows an arrow: a type, or a list in parentheses."""
        return self.delimited("()", self.type) if self.token == "(" else [self.type()]

    def arrow_types(self) -> list[Type]:
        """`-> types`, if there is an arrow."""
        return self.result_types() if self.accept("->") else []

    def function_type(self) -> ir.FunctionType:
        inputs = self.delimited("()", self.type)
        self.expect("->")
        return ir.FunctionType(tuple(inputs), tuple(self.result_types()))

    def _new_type(self) -> Type:
        token, start = self.token, self.start
        if token == "(":
            return self.function_type()
        if token.startswith("!") and len(token) > 1:
            type = self._alias_or_dialect_symbol()
            assert isinstance(type, Type)
            return type
        if integer := _INTEGER_TYPE.fullmatch(token):
            if len(integer[2]) > 10 or int(integer[2]) > limits.INTEGER_WIDTH:
                raise self.error(f"an integer type may have at most {limits.INTEGER_WIDTH} bits")
            return _known_types.setdefault(self.advance(), ir.IntegerType(int(integer[2]), integer[1]))
        if self.accept("tuple"):
            return ir.TupleType(tuple(self.delimited("<>", self.type)))
        if token not in ("tensor", "vector", "memref", "complex"):
            raise self.expected("a type")
        self.expect(token, "<")
        type = ir.ComplexType(self._element(token)) if token == "complex" else self._shaped(token, start)
        self.expect(">")
        return type

    def _element(self, container: str) -> Type:
        start, type = self.start, self.type()
        if not _may_hold(container, type):
            raise self.error(f"a {container} can't have elements of type {type}", start)
        return type

    def _shaped(self, container: str, start: int) -> Type:
        if container != "vector" and self.accept("*"):
            if not self.token.startswith("x"):
                raise self.expected("'x'")
            self.seek(self.start + 1)
            element = self._element(container)
            if container == "tensor":
                return ir.UnrankedTensorType(element)
            return ir.UnrankedMemRefType(
                element, _memory_space(self.attribute()) if self.accept(",") else None
            )
        shape, scalable = self._dimensions()
        element = self._element(container)
        if container == "vector":
            if any(size < 1 for size in shape):
                raise self.error("a vector's sizes must be positive constants", start)
            return ir.VectorType(shape, element, scalable)
        if any(scalable):
            raise self.error("only a vector has scalable sizes", start)
        if container == "tensor":
            return ir.TensorType(shape, element, self.attribute() if self.accept(",") else None)
        return self._memref(shape, element, start)

    def _dimensions(self) -> tuple[tuple[int, ...], tuple[bool, ...]]:
        shape, scalable = [], []
        offset = self.start
        while match := _DIMENSION.match(self.text, offset):
            shape.append(DYNAMIC if match[1] == "?" else int((match[1] or match[2])[:40]))
            scalable.append(match[2] is not None)
            if len(shape) > limits.RANK:
                raise self.error(f"a type may have at most {limits.RANK} dimensions", offset)
            if shape[-1] >= 2**63:
                raise self.error("this size doesn't fit in 64 bits", offset)
            offset = match.end()
        self.seek(offset)
        return tuple(shape), tuple(scalable)

    def _memref(self, shape: tuple[int, ...], element: Type, start: int) -> Type:
        layout, space = None, self.attribute() if self.accept(",") else None
        if isinstance(space, ir.StridedLayout | ir.AffineMapAttr):
            rank = len(space.strides) if isinstance(space, ir.StridedLayout) else space.value.num_dims
            if rank != len(shape):
                raise self.error(f"this memref has rank {len(shape)}, but its layout has rank {rank}", start)
            layout = None if isinstance(space, ir.AffineMapAttr) and space.value.is_identity else space
            space = self.attribute() if self.accept(",") else None
        if isinstance(space, ir.StridedLayout | ir.AffineMapAttr | ir.TypeAttr | ir.FloatAttr | ir.ArrayAttr):
            raise self.error(f"{space} can't be a memory space", start)
        return ir.MemRefType(shape, element, layout, _memory_space(space))

    @property
    def at_attribute(self) -> bool:
        token = self.token
        return token[:1] in ("[", "#", "@", '"', "{") or token in _KEYWORDS or self.at_integer or self.at_type

    def attribute(self) -> Attribute:
        self.enter()
        attribute = self._attribute()
        self.depth -= 1
        return attribute

    def _attribute(self) -> Attribute:
        token = self.token
        if self.at_integer:
            literal = numbers.parse_literal(self)
            default = ir.F64 if literal.kind == "float" else ir.I64
            type = self.type() if self.accept(":") else default
            return numbers.typed_number(self, literal, type)
        if token in _KEYWORDS:
            return _KEYWORDS[token](self)
        if self.at_string:
            return ir.StringAttr(self.string(), self.type() if self.accept(":") else None)
        if token == "[":
            return ir.ArrayAttr(tuple(self.delimited("[]", self.attribute)))
        if token == "{":
            return ir.DictAttr(tuple(self.attr_dict().items()))
        if token.startswith("@"):
            return self.symbol_ref()
        if token.startswith("#") and len(token) > 1:
            is_alias, attribute = token in self.aliases, self._alias_or_dialect_symbol()
            if isinstance(attribute, ir.OpaqueAttr) and not is_alias and self.accept(":"):
                return ir.OpaqueAttr(attribute.spelling, self.type())
            assert isinstance(attribute, Attribute)
            return attribute
        if not self.at_type:
            raise self.expected("an attribute")
        return ir.TypeAttr(self.type())

    def symbol_ref(self) -> ir.SymbolRef:
        path = [self.symbol()]
        while self.text.startswith("::", self.start):
            self.expect(":", ":")
            path.append(self.symbol())
        return ir.SymbolRef(tuple(path))

    def attr_dict(self, keyword: str | None = None) -> dict[str, Attribute]:
        """`{name = value, ...}`, after `keyword` if one is given. Empty if there is none here."""
        entries: dict[str, Attribute] = {}

        def entry() -> None:
            if not (self.at_keyword or self.at_string) or self.token == '""':
                raise self.expected("an attribute name")
            start, name = self.start, self.name()
            if name in entries:
                raise self.error(f"the attribute '{name}' is given twice", start)
            entries[name] = self.attribute() if self.accept("=") else ir.UNIT

        if self.accept(keyword) if keyword else self.token == "{":
            self.delimited("{}", entry)
        return entries

    def size(self) -> int:
        """An integer, or `?` for DYNAMIC."""
        return DYNAMIC if self.accept("?") else self.integer()

    def location_text(self) -> str:
        """Reads `loc(...)` and returns what is inside. Its aliases may be defined further down."""
        self.expect("loc", "(")
        start = self.start
        skip_location(self, self.attribute)
        self.expect(")")
        return self.text[start : self.previous_end - 1]

    def resource(self, name: str) -> Resource:
        return self.resources.setdefault(name, Resource(name))

    def _keyword_constant(self) -> Attribute:
        return {"true": ir.TRUE, "false": ir.FALSE, "unit": ir.UNIT}[self.advance()]

    def _affine(self) -> Attribute:
        plain = _PLAIN_MAP.match(self.text, self.start)
        if plain and plain[0] in self._maps:
            self.seek(plain.end())
            return self._maps[plain[0]]
        is_map = self.advance() == "affine_map"
        self.expect("<")
        attribute = (
            ir.AffineMapAttr(affine_parser.parse_map(self))
            if is_map
            else ir.IntegerSetAttr(affine_parser.parse_set(self))
        )
        self.expect(">")
        if plain:
            self._maps[plain[0]] = attribute
        return attribute

    def _strided(self) -> Attribute:
        self.expect("strided", "<")
        strides, offset = self.delimited("[]", self.size), 0
        if self.accept(","):
            self.expect("offset", ":")
            offset = self.size()
        self.expect(">")
        return ir.StridedLayout(tuple(strides), offset)

    def _array(self) -> Attribute:
        self.expect("array", "<")
        element = self.type()
        literals = self.separated(lambda: numbers.parse_literal(self)) if self.accept(":") else []
        self.expect(">")
        return numbers.dense_array(self, literals, element)

    def _dense_resource(self) -> Attribute:
        self.expect("dense_resource", "<")
        resource = self.resource(self.name())
        self.expect(">")
        return ir.DenseResource(resource, numbers.parse_elements_type(self, self.colon_type))

    def _sparse(self) -> Attribute:
        spelling = self.advance() + self.bracketed_text()
        return ir.OpaqueElements(spelling, numbers.parse_elements_type(self, self.colon_type))

    def _distinct(self) -> Attribute:
        start, spelling = self.start, self.advance() + self.bracketed_text() + self.bracketed_text()
        return ir.OpaqueAttr(self._with_aliases_expanded(spelling, start))

    def _location(self) -> Attribute:
        start, text = self.start, self.location_text()
        return ir.OpaqueAttr(f"loc({self.resolved_location(text, start)})")

    def resolved_location(self, text: str, offset: int) -> str:
        """A location's text, with its aliases replaced by what they stand for."""

        def expand(match: re.Match[str]) -> str:
            if match[0].startswith('"'):
                return match[0]
            value = str(self._use_alias(match[0], offset))
            return value[4:-1] if value.startswith("loc(") else value

        return _ALIAS_USE.sub(expand, text)


_KEYWORDS: dict[str, Callable[[AttributeParser], Attribute]] = {
    "true": AttributeParser._keyword_constant,
    "false": AttributeParser._keyword_constant,
    "unit": AttributeParser._keyword_constant,
    "affine_map": AttributeParser._affine,
    "affine_set": AttributeParser._affine,
    "strided": AttributeParser._strided,
    "array": AttributeParser._array,
    "dense": lambda p: numbers.parse_dense(p, p.colon_type),
    "dense_resource": AttributeParser._dense_resource,
    "sparse": AttributeParser._sparse,
    "distinct": AttributeParser._distinct,
    "loc": AttributeParser._location,
}


def _memory_space(attribute: Attribute | None) -> Attribute | None:
    return None if isinstance(attribute, ir.IntegerAttr) and attribute.value == 0 else attribute


def _may_hold(container: str, element: Type) -> bool:
    if isinstance(element, ir.IntegerType | ir.FloatType):
        return True
    if container == "complex" or isinstance(element, ir.IndexType | ir.OpaqueType):
        return container != "complex"
    if container == "vector":
        return False
    if isinstance(element, ir.ComplexType | ir.VectorType):
        return True
    return ir.is_memref(element) if container == "memref" else str(element).startswith("!")
