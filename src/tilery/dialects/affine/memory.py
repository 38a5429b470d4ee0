"""The affine ops that touch memory, at subscripts that a map gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from tilery.affine import AffineMap
from tilery.dialects.affine import syntax
from tilery.dialects.affine.validity import Scope, check_map_operands
from tilery.ir import (
    INDEX,
    AffineMapAttr,
    Attr,
    Attribute,
    Effect,
    Op,
    Operand,
    Operands,
    Result,
    Type,
    Value,
    plural,
)
from tilery.ir.constraints import RANKED_MEMREF, VECTOR, Constraint
from tilery.syntax import Parser, Printer, kinds

_LANES = Constraint("a vector of rank 1 or more", lambda type: VECTOR.accepts(type) and type.rank > 0)


class Place(NamedTuple):
    """`%memref[subscripts]`."""

    memref: Value
    map: AffineMap
    indices: Sequence[Value]

    @staticmethod
    def parse(p: Parser) -> Place:
        return Place(p.operand(), *syntax.parse_subscripts(p))

    def text(self, out: Printer) -> str:
        return f"{out.value(self.memref)}[{syntax.inline_map_text(out, self.map, self.indices)}]"


def _parse_memref_type(p: Parser, memref: Value) -> Type:
    start, type = p.start, p.type()
    if not RANKED_MEMREF.accepts(type):
        raise p.error(f"expected a ranked memref type, but found {type}", start)
    p.check_types([memref], type)
    return type


class Access(Op):
    """Touches `memref` at the results of `map` for `indices`."""

    is_vector: ClassVar[bool] = False

    if TYPE_CHECKING:
        memref: Any
        indices: Any
        map: Any

    @property
    def place(self) -> Place:
        return Place(self.memref, self.map, self.indices)

    @classmethod
    def _parse_types(cls, p: Parser, place: Place) -> Type:
        """Returns the type of the value that is moved."""
        p.expect(":")
        element = _parse_memref_type(p, place.memref).element
        if not cls.is_vector:
            return element
        p.expect(",")
        return p.type()

    def _print_from_place(self, out: Printer, moved: Value) -> None:
        types = out.types([self.memref, moved] if self.is_vector else [self.memref])
        out.write(f" {self.place.text(out)}{out.attr_dict(self.extra_attrs)} : {types}")

    def _check_element(self, moved: Value) -> None:
        if (moved.type.element if self.is_vector else moved.type) is not self.memref.type.element:
            raise self.error(f"moves {moved.type}, which doesn't match the element of {self.memref.type}")

    def verify(self) -> None:
        if len(self.map.results) != self.memref.type.rank:
            raise self.error(f"has {plural(len(self.map.results), 'subscript')} for {self.memref.type}")
        check_map_operands(self, self.map, self.indices)


class Read(Access):
    memref = Operand(RANKED_MEMREF, effect=Effect.READ)
    map = Attr(kinds.MAP)
    indices = Operands(INDEX)
    result = Result(infer=lambda op: op.memref.type.element)

    @classmethod
    def parse(cls, p: Parser) -> Self:
        place, attrs = Place.parse(p), p.attr_dict()
        return cls(*place, result=cls._parse_types(p, place), attrs=attrs)

    def print(self, out: Printer) -> None:
        self._print_from_place(out, self.result)

    def verify(self) -> None:
        super().verify()
        self._check_element(self.result)


class Write(Access):
    value = Operand()
    memref = Operand(RANKED_MEMREF, effect=Effect.WRITE)
    map = Attr(kinds.MAP)
    indices = Operands(INDEX)

    @classmethod
    def parse(cls, p: Parser) -> Self:
        value = p.operand()
        p.expect(",")
        place, attrs = Place.parse(p), p.attr_dict()
        p.check_types([value], cls._parse_types(p, place))
        return cls(value, *place, attrs=attrs)

    def print(self, out: Printer) -> None:
        out.write(f" {out.value(self.value)},")
        self._print_from_place(out, self.value)

    def verify(self) -> None:
        super().verify()
        self._check_element(self.value)


class Load(Read, name="affine.load"):
    """Reads an element of a memref."""


class Store(Write, name="affine.store"):
    """Writes an element of a memref."""


class VectorLoad(Read, name="affine.vector_load"):
    """Reads a vector from consecutive elements of a memref."""

    result = Result(_LANES)
    is_vector = True


class VectorStore(Write, name="affine.vector_store"):
    """Writes a vector to consecutive elements of a memref."""

    value = Operand(_LANES)
    is_vector = True


class Prefetch(Access, name="affine.prefetch"):
    """Hints that an element of a memref will be needed soon."""

    memref = Operand(RANKED_MEMREF)
    map = Attr(kinds.MAP)
    indices = Operands(INDEX)
    is_write = Attr(kinds.BOOL, key="isWrite")
    locality_hint = Attr(kinds.I32.where("from 0 to 3", lambda hint: 0 <= hint <= 3), key="localityHint")
    is_data_cache = Attr(kinds.BOOL, key="isDataCache")

    @classmethod
    def parse(cls, p: Parser) -> Self:
        place = Place.parse(p)
        p.expect(",")
        is_write = p.keyword(("read", "write")) == "write"
        p.expect(",", "locality", "<")
        hint = p.integer()
        p.expect(">", ",")
        is_data, attrs = p.keyword(("data", "instr")) == "data", p.attr_dict()
        cls._parse_types(p, place)
        return cls(*place, is_write, hint, is_data, attrs=attrs)

    def print(self, out: Printer) -> None:
        mode, cache = "write" if self.is_write else "read", "data" if self.is_data_cache else "instr"
        out.write(f" {self.place.text(out)}, {mode}, locality<{self.locality_hint}>, {cache}")
        out.write(f"{out.attr_dict(self.extra_attrs)} : {out.show(self.memref.type)}")


class Dma(Op):
    """The operands are each place's memref and indices, and then the counts.

    The maps are plain attributes, since MLIR takes no properties for these ops.
    """

    values = Operands()
    map_keys: ClassVar[tuple[str, ...]]
    count_choices: ClassVar[tuple[int, ...]]

    @property
    def places(self) -> list[Place]:
        places, start = [], 0
        for key in self.map_keys:
            attribute = self.attrs.get(key)
            if not isinstance(attribute, AffineMapAttr) or start >= len(self.operands):
                raise self.error(f"needs an affine map '{key}', and a memref for it")
            end = start + 1 + attribute.value.num_inputs
            places.append(Place(self.operands[start], attribute.value, self.operands[start + 1 : end]))
            start = end
        return places

    @property
    def counts(self) -> tuple[Value, ...]:
        """The number of elements, and perhaps a stride and the number of elements between strides."""
        return self.operands[sum(1 + place.map.num_inputs for place in self.places) :]

    @classmethod
    def parse(cls, p: Parser) -> Self:
        places = []
        for _ in cls.map_keys:
            places.append(Place.parse(p))
            p.expect(",")
        counts = p.operands()
        p.check_types(counts, INDEX)
        p.expect(":")
        p.check_types([place.memref for place in places], p.types())
        attrs: dict[str, Attribute] = {k: AffineMapAttr(place.map) for k, place in zip(cls.map_keys, places)}
        return cls(
            [value for place in places for value in (place.memref, *place.indices)] + counts, attrs=attrs
        )

    def print(self, out: Printer) -> None:
        places = ", ".join(place.text(out) for place in self.places)
        out.write(
            f" {places}, {out.values(self.counts)} : {out.types(place.memref for place in self.places)}"
        )

    def verify(self) -> None:
        if len(self.counts) not in self.count_choices:
            wanted = " or ".join(map(str, self.count_choices))
            raise self.error(f"has {plural(len(self.counts), 'operand')} after its tag, but needs {wanted}")
        scope = Scope.of(self)
        for place in self.places:
            if not RANKED_MEMREF.accepts(place.memref.type):
                raise self.error(f"needs ranked memrefs, but has {place.memref.type}")
            if not all(map(scope.is_dim, place.indices)):
                raise self.error("has an index that is neither a valid dimension nor a valid symbol")


class DmaStart(Dma, name="affine.dma_start"):
    """Starts a transfer from one memref to another, whose end a tag signals."""

    map_keys, count_choices = ("src_map", "dst_map", "tag_map"), (1, 3)


class DmaWait(Dma, name="affine.dma_wait"):
    """Waits for the transfer with a tag to end."""

    map_keys, count_choices = ("tag_map",), (1,)
