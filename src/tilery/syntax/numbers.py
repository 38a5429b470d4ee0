"""Reads numbers, dense arrays and dense elements."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tilery.ir import (
    I1,
    Attribute,
    ComplexType,
    DenseArray,
    DenseElements,
    FloatAttr,
    FloatType,
    IndexType,
    IntegerAttr,
    IntegerType,
    OpaqueElements,
    ShapedType,
    Type,
)
from tilery.ir.attributes import storage_bytes
from tilery.syntax.lexer import Lexer

_HEX_STRING = re.compile(r'"0x[0-9a-fA-F]*+"')
_NUMBER = r"-?\d{1,40}+(?:\.\d*+(?:[eE][-+]?\d++)?)?+"
_DECIMAL = re.compile(_NUMBER, re.ASCII)
_DECIMAL_ROW = re.compile(rf"\[\s*+{_NUMBER}(?:\s*+,\s*+{_NUMBER})*+\s*+\]", re.ASCII)


class Literal(NamedTuple):
    """A number as written; what it means depends on a type that comes later."""

    value: int | float
    kind: str  # integer, hex, float or bool
    start: int


def parse_literal(p: Lexer) -> Literal:
    start = p.start
    if p.token in ("true", "false"):
        return Literal(int(p.advance() == "true"), "bool", start)
    sign = -1 if p.accept("-") else 1
    if not p.token[:1].isdigit():
        raise p.expected("a number")
    if "." in p.token:
        return Literal(sign * float(p.advance()), "float", start)
    kind = "hex" if p.token.startswith("0x") else "integer"
    return Literal(sign * p.natural(), kind, start)


def literal_bits(p: Lexer, literal: Literal, type: Type) -> int:
    value, kind, start = literal
    if isinstance(type, FloatType):
        if kind == "float":
            return type.format.encode(value)
        if kind != "hex":
            raise p.error(f"a constant of type {type} needs a decimal point, or its bits in hex", start)
        if not 0 <= value < 1 << type.bits:
            raise p.error(f"these bits don't fit in {type}", start)
        return int(value)
    if not isinstance(type, IntegerType | IndexType):
        raise p.error(f"a number can't have the type {type}", start)
    if kind == "float" or (kind == "bool" and type.bits != 1):
        raise p.error(f"a {kind} can't have the type {type}", start)
    signedness = type.signedness if isinstance(type, IntegerType) else "s"
    half = 1 << type.bits >> 1
    if value and not (0 if signedness == "u" else -half) <= value < (half if signedness == "s" else 2 * half):
        raise p.error(f"this integer is out of range for {type}", start)
    return int(value) % (1 << type.bits)


def typed_number(p: Lexer, literal: Literal, type: Type) -> IntegerAttr | FloatAttr:
    bits = literal_bits(p, literal, type)
    return FloatAttr(bits, type) if isinstance(type, FloatType) else IntegerAttr(bits, type)


def dense_array(p: Lexer, literals: list[Literal], element: Type) -> DenseArray:
    if not isinstance(element, IntegerType | FloatType) or (element.bits % 8 and element is not I1):
        raise p.error(f"an array needs elements of i1 or of whole bytes, not {element}", p.previous_end)
    p.expand(element.bits // 8 * len(literals) if element.bits > 64 else 0, "wide constants", p.previous_end)
    numbers = (typed_number(p, literal, element) for literal in literals)
    return DenseArray(element, tuple(n.bits if isinstance(n, FloatAttr) else n.value for n in numbers))


def parse_elements_type(p: Lexer, parse_type: Callable[[], Type]) -> Type:
    start, type = p.start, parse_type()
    if not isinstance(type, ShapedType) or not type.is_static:
        raise p.error(f"constant elements need a shaped type with static sizes, not {type}", start)
    return type


class _DenseReader:
    def __init__(self, p: Lexer) -> None:
        self.p = p
        self._items: list[
            Literal | re.Match[str]
        ] = []  # a row of decimals stays text until the type is known
        self.counts = {"number": 0, "pair": 0, "string": 0}

    def nested(self) -> tuple[int, ...]:
        """Reads an element or a list, and returns its shape."""
        p = self.p
        if p.token != "[":
            self._element()
            return ()
        start = p.start
        if row := _DECIMAL_ROW.match(p.text, start):
            length = p.text.count(",", start, row.end()) + 1
            self._items.append(row)
            self.counts["number"] += length
            p.seek(row.end())
            return (length,)
        p.enter()
        shapes = p.delimited("[]", self.nested)
        p.depth -= 1
        if len(set(shapes)) > 1:
            raise p.error("the items of this list differ in shape", start)
        return (len(shapes), *shapes[0]) if shapes else (0,)

    def literals(self) -> Iterator[Literal]:
        for item in self._items:
            if isinstance(item, Literal):
                yield item
                continue
            for match in _DECIMAL.finditer(self.p.text, *item.span()):
                text, start = match[0], match.start()
                yield (
                    Literal(float(text), "float", start)
                    if "." in text
                    else Literal(int(text), "integer", start)
                )

    def _element(self) -> None:
        p = self.p
        if p.at_string:
            p.string()
            self.counts["string"] += 1
        elif p.accept("("):
            self._items.append(parse_literal(p))
            p.expect(",")
            self._items.append(parse_literal(p))
            p.expect(")")
            self.counts["pair"] += 1
        else:
            self._items.append(parse_literal(p))
            self.counts["number"] += 1


def parse_dense(p: Lexer, parse_type: Callable[[], Type]) -> Attribute:
    start = p.start
    p.expect("dense", "<")
    reader = _DenseReader(p)
    hexadecimal = p.match.span(1) if _HEX_STRING.fullmatch(p.token) else None  # not a copy: it may be huge
    if hexadecimal:
        p.advance()
    shape = None if hexadecimal or p.token == ">" else reader.nested()
    p.expect(">")
    end, type = p.previous_end, parse_elements_type(p, parse_type)
    if (shape and shape != type.shape) or (shape is None and not hexadecimal and type.num_elements):
        raise p.error(f"these elements have the shape {list(shape or [0])}, but the type is {type}", start)
    part = type.element.part if isinstance(type.element, ComplexType) else type.element
    is_numeric = isinstance(part, IntegerType | IndexType | FloatType)
    wanted = "string"
    if is_numeric:
        wanted = "number" if part is type.element else "pair"
    if any(count for kind, count in reader.counts.items() if kind != wanted):
        raise p.error(f"each element of {type} must be a {wanted}", start)
    if not is_numeric:
        return OpaqueElements(p.text[start:end], type)
    if hexadecimal:
        return DenseElements(_hex_data(p, p.text[hexadecimal[0] + 3 : hexadecimal[1] - 1], type, start), type)
    size, data = storage_bytes(part), bytearray()
    p.expand(size * sum(reader.counts.values()) if size > 8 else 0, "wide constants", start)
    for literal in reader.literals():
        data += literal_bits(p, literal, part).to_bytes(size, "little")
    return DenseElements(bytes(data), type)


def _hex_data(p: Lexer, digits: str, type: Type, start: int) -> bytes:
    if len(digits) % 2:
        raise p.error("hex data needs two digits for each byte", start)
    data, count, size = bytes.fromhex(digits), type.num_elements, storage_bytes(type.element)
    if type.element.bits == 1:
        if data in (b"\x00", b"\xff"):
            return bytes([data[0] & 1])
        if len(data) == (count + 7) // 8:
            return bytes(data[i // 8] >> i % 8 & 1 for i in range(count))
        if max(data, default=0) > 1:
            raise p.error(f"the hex data of {type} needs a bit for each element", start)
    if len(data) not in (size, size * count):
        raise p.error(f"the hex data has {len(data)} bytes, but {type} needs {size * count}", start)
    return data
