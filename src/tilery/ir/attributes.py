"""The builtin attributes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from weakref import WeakValueDictionary

from tilery.affine import AffineMap, IntegerSet
from tilery.ir.interning import Attribute, Show
from tilery.ir.types import F64, I1, I64, ComplexType, FloatType, IntegerType, ShapedType, Type

_BARE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_$.]*")
_NEEDS_ESCAPE = re.compile(r"[^ !#-\[\]-~]")
MOST_ELEMENTS_AS_TEXT = 100


def quoted(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        data = match[0].encode("utf-8", "surrogateescape")
        return "\\\\" if data == b"\\" else "".join(f"\\{byte:02X}" for byte in data)

    return f'"{_NEEDS_ESCAPE.sub(escape, text)}"'


def bare_or_quoted(name: str) -> str:
    return name if _BARE_NAME.fullmatch(name) else quoted(name)


def wrap_signed(value: int, bits: int) -> int:
    half = 1 << bits >> 1
    return (value + half) % (1 << bits) - half


def _integer_value(value: int, type: Type) -> int:
    if isinstance(type, IntegerType) and (type.signedness == "u" or type is I1):
        return int(value) % (1 << type.width)
    return wrap_signed(int(value), type.bits)


def _float_text(bits: int, type: FloatType) -> str:
    """As MLIR prints it: in six digits, or else in all that the type may need, or else as its bits."""
    value = type.format.decode(bits)
    if math.isfinite(value):
        short = f"{value:.5e}".replace("e", "0e")
        if type.format.encode(float(short)) == bits:
            return short
        text = _in_digits(value, min(17, 2 + (type.format.fraction_bits + 1) * 59 // 196))
        if "." in text and type.format.encode(float(text)) == bits:
            return text
    return f"0x{bits:0{(type.bits + 3) // 4}X}"


def _in_digits(value: float, digits: int) -> str:
    """With an exponent if that saves more than three zeros, or the digits would otherwise be too many."""
    mantissa, _, exponent = f"{value:.{digits - 1}e}".partition("e")
    mantissa, first = mantissa.rstrip("0"), int(exponent)
    last = first - len(mantissa.partition(".")[2])
    if -3 <= first < digits and last <= 3:
        return f"{value:.{max(0, -last)}f}"
    return f"{mantissa}E{first:+}"


def _number_text(bits: int, type: Type) -> str:
    if isinstance(type, FloatType):
        return _float_text(bits, type)
    if type is I1:
        return "true" if bits & 1 else "false"
    value = _integer_value(bits, type)
    return str(value) if type.bits <= 4096 else f"{value:#x}"  # Python won't print more digits


class TypedAttr(Attribute):
    """An attribute that can be the value of a constant."""

    @property
    def value_type(self) -> Type:
        type: Type = getattr(self, "type")  # noqa: B009 (each subclass declares it as its last field)
        return type


class IntegerAttr(TypedAttr):
    """`value` wraps into the type's range: signed, except for i1 (0 or 1) and unsigned types."""

    value: int
    type: Type = I64

    def normalize(self) -> None:
        self.value = _integer_value(self.value, self.type)

    @property
    def signed(self) -> int:
        return wrap_signed(self.value, self.type.bits)

    @property
    def unsigned(self) -> int:
        return self.value % (1 << self.type.bits)

    def text(self, show: Show) -> str:
        number = _number_text(self.value, self.type)
        return number if self.type is I1 else f"{number} : {show(self.type)}"


class FloatAttr(TypedAttr):
    """Held as a bit pattern, so that -0.0 and each NaN are values of their own. `number` builds one."""

    bits: int
    type: FloatType

    @property
    def value(self) -> float:
        return self.type.format.decode(self.bits)

    def text(self, show: Show) -> str:
        return f"{_float_text(self.bits, self.type)} : {show(self.type)}"


class StringAttr(Attribute):
    value: str
    type: Type | None = None

    def text(self, show: Show) -> str:
        return quoted(self.value) + (f" : {show(self.type)}" if self.type else "")


class UnitAttr(Attribute):
    def text(self, show: Show) -> str:
        return "unit"


class TypeAttr(Attribute):
    value: Type

    def text(self, show: Show) -> str:
        return show(self.value)


class SymbolRef(Attribute):
    path: tuple[str, ...]

    def text(self, show: Show) -> str:
        return "::".join(f"@{bare_or_quoted(name)}" for name in self.path)


class AffineMapAttr(Attribute):
    value: AffineMap

    def text(self, show: Show) -> str:
        return f"affine_map<{self.value}>"


class IntegerSetAttr(Attribute):
    value: IntegerSet

    def text(self, show: Show) -> str:
        return f"affine_set<{self.value}>"


class ArrayAttr(Attribute):
    items: tuple[Attribute, ...]

    def text(self, show: Show) -> str:
        def brief(item: Attribute) -> str:
            is_plain_double = isinstance(item, FloatAttr) and item.type is F64 and "." in show(item)
            is_plain = is_plain_double or (isinstance(item, IntegerAttr) and item.type is I64)
            return show(item).partition(" ")[0] if is_plain else show(item)

        return f"[{', '.join(map(brief, self.items))}]"


class DictAttr(Attribute):
    entries: tuple[tuple[str, Attribute], ...]

    def normalize(self) -> None:
        self.entries = tuple(sorted(self.entries, key=lambda entry: entry[0]))

    def text(self, show: Show) -> str:
        return dictionary_text(dict(self.entries), show)


def dictionary_text(entries: Mapping[str, Attribute], show: Show) -> str:
    pairs = ((bare_or_quoted(name), entries[name]) for name in sorted(entries))
    return (
        "{" + ", ".join(name if value is UNIT else f"{name} = {show(value)}" for name, value in pairs) + "}"
    )


class DenseArray(Attribute):
    """`array<i64: 1, 2>`. Floats are held as bit patterns."""

    element: Type
    values: tuple[int, ...]

    def text(self, show: Show) -> str:
        values = ", ".join(_number_text(value, self.element) for value in self.values)
        return f"array<{show(self.element)}: {values}>" if values else f"array<{show(self.element)}>"


def storage_bytes(element: Type) -> int:
    """The bytes that one element takes in dense data."""
    if isinstance(element, ComplexType):
        return 2 * storage_bytes(element.part)
    return max(1, (element.bits + 7) // 8)


class DenseElements(TypedAttr):
    """Little-endian elements of `storage_bytes` each, in row-major order. A splat holds just one."""

    _instances = WeakValueDictionary()  # weights must not outlive their module
    data: bytes
    type: Type

    def normalize(self) -> None:
        size = storage_bytes(self.type.element)
        if self.type.num_elements == 0:
            self.data = b""
        elif size and self.data.startswith(memoryview(self.data)[size:]):
            self.data = self.data[:size]

    @staticmethod
    def of(values: Iterable[float | IntegerAttr | FloatAttr], type: Type) -> DenseElements:
        """From every element, or from one for a splat."""
        size = storage_bytes(type.element)
        return DenseElements(b"".join(_bits(v, type.element).to_bytes(size, "little") for v in values), type)

    @property
    def is_splat(self) -> bool:
        return len(self.data) == storage_bytes(self.type.element)

    def _words(self, size: int) -> Iterator[int]:
        return (
            int.from_bytes(self.data[i : i + size], "little") for i in range(0, len(self.data), size or 1)
        )

    def stored(self) -> list[IntegerAttr | FloatAttr]:
        """The elements that are held: one for a splat. They must not be complex."""
        element = self.type.element
        words = self._words(storage_bytes(element))
        if isinstance(element, FloatType):
            return [FloatAttr(word, element) for word in words]
        return [IntegerAttr(word, element) for word in words]

    def elements(self) -> list[IntegerAttr | FloatAttr]:
        """Every element. This expands a splat, so look at the size first."""
        return self.stored() * self.type.num_elements if self.is_splat else self.stored()

    def text(self, show: Show, hex_above: int = MOST_ELEMENTS_AS_TEXT) -> str:
        """With a negative `hex_above`, the elements are always spelled out."""
        element = self.type.element
        if not self.is_splat and 0 <= hex_above < self.type.num_elements and element.bits != 1:
            return f'dense<"0x{self.data.hex().upper()}"> : {show(self.type)}'
        part = element.part if isinstance(element, ComplexType) else element
        items = [_number_text(word, part) for word in self._words(storage_bytes(part))]
        if part is not element:
            items = [f"({real},{imaginary})" for real, imaginary in zip(items[::2], items[1::2])]
        if items and not self.is_splat:
            for size in reversed(self.type.shape):
                items = [f"[{', '.join(items[i : i + size])}]" for i in range(0, len(items), size)]
        return f"dense<{''.join(items)}> : {show(self.type)}"


class Resource:
    """A named blob from the end of a file. `data` is None if the file left it out."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.alignment = 1
        self.data: bytes | memoryview | None = None


class DenseResource(TypedAttr):
    _instances = WeakValueDictionary()
    resource: Resource
    type: Type

    def text(self, show: Show) -> str:
        return f"dense_resource<{bare_or_quoted(self.resource.name)}> : {show(self.type)}"


class OpaqueElements(TypedAttr):
    """Sparse data or strings, kept as spelled."""

    spelling: str
    type: Type

    def text(self, show: Show) -> str:
        return f"{self.spelling} : {show(self.type)}"


class EnumAttr(Attribute):
    """`#dialect.name<value>`. A set of flags has them joined by commas."""

    name: str
    value: str

    def text(self, show: Show) -> str:
        return f"#{self.name}<{self.value}>"


class OpaqueAttr(Attribute):
    """An attribute that Tilery only passes on, kept as it was spelled."""

    spelling: str
    type: Type | None = None

    def text(self, show: Show) -> str:
        return self.spelling + (f" : {show(self.type)}" if self.type else "")


UNIT = UnitAttr()
TRUE, FALSE = IntegerAttr(1, I1), IntegerAttr(0, I1)


def _bits(value: float | IntegerAttr | FloatAttr, type: Type) -> int:
    if isinstance(value, Attribute):
        return value.bits if isinstance(value, FloatAttr) else value.unsigned
    if not isinstance(type, FloatType):
        return int(value) % (1 << type.bits)
    return type.format.encode(value)


def number(value: float, type: Type) -> IntegerAttr | FloatAttr | DenseElements:
    """`value` as a constant of `type`: rounded or wrapped, and repeated if the type is shaped."""
    if isinstance(type, ShapedType):
        return DenseElements.of([value], type)
    return (
        FloatAttr(_bits(value, type), type) if isinstance(type, FloatType) else IntegerAttr(int(value), type)
    )


def scalar_of(attribute: Attribute | None) -> IntegerAttr | FloatAttr | None:
    """A number itself, or the one that a splat repeats."""
    if isinstance(attribute, DenseElements):
        is_number = attribute.is_splat and not isinstance(attribute.type.element, ComplexType)
        return attribute.stored()[0] if is_number else None
    return attribute if isinstance(attribute, IntegerAttr | FloatAttr) else None


def int_array(values: Sequence[int], element: Type = I64) -> DenseArray:
    return DenseArray(element, tuple(map(int, values)))
