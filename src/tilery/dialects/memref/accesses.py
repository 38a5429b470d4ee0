"""The ops that read and write the elements of a memref."""

from __future__ import annotations

from typing import Self

from tilery import ir
from tilery.dialects.checks import check_types
from tilery.dialects.memref.storage import ALIGNMENT
from tilery.dialects.shaped import CHECKED, check_indices, check_same_element
from tilery.ir import INDEX, Attr, Body, Effect, Op, Operand, Operands, OptionalAttr, Result, Trait, Value
from tilery.ir.constraints import FLOAT, MEMREF, RANKED_MEMREF, SIGNLESS
from tilery.syntax import Parser, Printer, directive, kinds

_UPDATES = (Effect.READ, Effect.WRITE)
_OF_NUMBERS = RANKED_MEMREF.of(SIGNLESS | FLOAT)
_ATOMIC_KINDS = (
    "addf addi andi assign maximumf maxnumf maxs maxu minimumf minnumf mins minu mulf muli ori xori"
)


class Access(Op):
    """An op on the element `memref[indices]`."""

    memref = Operand(RANKED_MEMREF)
    indices = Operands(INDEX)

    @property
    def is_checked(self) -> bool:
        """Whether indices that are out of bounds must raise an error at run time."""
        return CHECKED in self.attrs

    def verify(self) -> None:
        check_indices(self, self.memref, self.indices)


class _TakesValue(Op):
    value = Operand(type=lambda op: op.memref.type.element)


class Load(Access, name="memref.load"):
    """Reads one element."""

    memref = Operand(RANKED_MEMREF, effect=Effect.READ)
    nontemporal = Attr(kinds.BOOL, False)
    alignment = OptionalAttr(ALIGNMENT)
    result = Result(type=lambda op: op.memref.type.element)
    format = "$memref `[` $indices `]` attr-dict `:` type($memref)"


class Store(Access, _TakesValue, name="memref.store"):
    """Writes one element."""

    memref = Operand(RANKED_MEMREF, effect=Effect.WRITE)
    nontemporal = Attr(kinds.BOOL, False)
    alignment = OptionalAttr(ALIGNMENT)
    format = "$value `,` $memref `[` $indices `]` attr-dict `:` type($memref)"


class AtomicRMW(Access, _TakesValue, name="memref.atomic_rmw"):
    """Combines a value into one element, indivisibly, and gives the element as it was."""

    memref = Operand(_OF_NUMBERS, effect=_UPDATES)
    kind = Attr(kinds.int_enum(_ATOMIC_KINDS))
    result = Result(like="value")
    format = (
        "$kind $value `,` $memref `[` $indices `]` attr-dict `:` "
        "`(` type($value) `,` type($memref) `)` `->` type($result)"
    )

    def verify(self) -> None:
        super().verify()
        wanted = FLOAT if self.kind.endswith("f") else SIGNLESS
        if self.kind != "assign" and not wanted.accepts(self.value.type):
            raise self.error(f"of kind '{self.kind}' needs {wanted.description}, not {self.value.type}")


class AtomicYield(Op, name="memref.atomic_yield"):
    """Ends a memref.generic_atomic_rmw with the element's new value."""

    value = Operand(type=lambda op: op.parent_op.result.type if op.parent_op.results else op.value.type)
    traits = Trait.PURE | Trait.TERMINATOR
    parents = ("memref.generic_atomic_rmw",)
    format = "$value attr-dict `:` type($value)"


class GenericAtomicRMW(Access, name="memref.generic_atomic_rmw"):
    """Replaces one element, indivisibly, with what a region computes from it."""

    memref = Operand(_OF_NUMBERS, effect=_UPDATES)
    result = Result(type=lambda op: op.memref.type.element)
    body = Body(terminator=AtomicYield.name, implicit=False)

    @classmethod
    def parse(cls, p: Parser) -> Self:
        memref, indices = p.operand(), p.delimited("[]", p.operand)
        p.expect(":")
        p.check_types([memref], p.type())
        return cls(memref, indices, p.region(), attrs=p.attr_dict())

    def print(self, out: Printer) -> None:
        out.write(f" {_place_text(out, self.memref, self.indices)} : {out.show(self.memref.type)} ")
        out.region(self.body)
        out.write(out.attr_dict(self.attrs))

    def verify(self) -> None:
        check_types(self, "block argument", self.body.block.args, [self.result.type], "its result list")
        for op in self.body.block:
            if not ir.is_effect_free(op):
                raise op.error("has side effects, which the body of an atomic update can't have")


def _keyword_flag(name: str, false: str, true: str) -> None:
    directive(
        name,
        lambda p: (p.keyword((false, true)) == true,),
        lambda out, op, flag: out.write(true if flag else false),
    )


_keyword_flag("ReadOrWrite", "read", "write")
_keyword_flag("InstrOrData", "instr", "data")


class Prefetch(Access, name="memref.prefetch"):
    """Hints that an element will soon be used."""

    memref = Operand(RANKED_MEMREF, effect=Effect.WRITE)
    is_write = Attr(kinds.BOOL, key="isWrite")
    locality_hint = Attr(kinds.I32.where("an i32 from 0 to 3", lambda n: 0 <= n <= 3), key="localityHint")
    is_data_cache = Attr(kinds.BOOL, key="isDataCache")
    format = (
        "$memref `[` $indices `]` `,` custom<ReadOrWrite>($is_write) `,` `locality` `<` $locality_hint `>` "
        "`,` custom<InstrOrData>($is_data_cache) attr-dict `:` type($memref)"
    )


class Copy(Op, name="memref.copy"):
    """Copies every element into a memref of the same shape and any layout."""

    source = Operand(MEMREF, effect=Effect.READ)
    target = Operand(MEMREF, effect=Effect.WRITE)
    format = "$source `,` $target attr-dict `:` type($source) `to` type($target)"

    def verify(self) -> None:
        source, target = self.source.type, self.target.type
        check_same_element(self, source, target)
        if source.has_rank and target.has_rank and not ir.compatible_shapes(source.shape, target.shape):
            raise self.error(f"needs memrefs of one shape, but has {source} and {target}")


def _place_text(out: Printer, memref: Value, indices: tuple[Value, ...]) -> str:
    return f"{out.value(memref)}[{out.values(indices)}]"


class DmaStart(Op, name="memref.dma_start"):
    """Starts a transfer between memrefs, which memref.dma_wait awaits."""

    values = Operands()

    @classmethod
    def parse(cls, p: Parser) -> Self:
        def place() -> list[Value]:
            return [p.operand(), *p.delimited("[]", p.operand)]

        def before_comma(values: list[Value]) -> list[Value]:
            p.expect(",")
            return values

        source, target = before_comma(place()), before_comma(place())
        (count,), tag = before_comma([p.operand()]), place()
        stride = p.separated(p.operand) if p.accept(",") else []
        attrs = p.attr_dict()
        p.expect(":")
        p.check_types([source[0], target[0], tag[0]], p.types())
        return cls([*source, *target, count, *tag, *stride], attrs=attrs)

    def _parts(self) -> list[tuple[Value, ...]]:
        """The source, the target, the count and the tag, and then any stride and elements per stride."""
        parts, rest = [], self.values
        for role in ("source", "target", "count", "tag"):
            if not rest or not (role == "count" or RANKED_MEMREF.accepts(rest[0].type)):
                raise self.error(
                    f"needs {'an index' if role == 'count' else 'a ranked memref'} as its {role}"
                )
            length = 1 + rest[0].type.rank
            if len(rest) < length or any(value.type is not INDEX for value in rest[role != "count" : length]):
                raise self.error(f"needs an index for each position in its {role}")
            parts.append(rest[:length])
            rest = rest[length:]
        if ir.types_of(rest) not in ((), (INDEX, INDEX)):
            raise self.error("can end only with two indices: a stride, and the elements per stride")
        return [*parts, *((value,) for value in rest)]

    def print(self, out: Printer) -> None:
        parts = self._parts()
        texts = (out.value(v) if v.type is INDEX else _place_text(out, v, tuple(rest)) for v, *rest in parts)
        memrefs = [parts[i][0] for i in (0, 1, 3)]
        out.write(f" {', '.join(texts)}{out.attr_dict(self.attrs)} : {out.types(memrefs)}")

    def verify(self) -> None:
        self._parts()


class DmaWait(Op, name="memref.dma_wait"):
    """Waits for the transfer that a tag stands for."""

    tag_mem_ref = Operand(RANKED_MEMREF)
    tag_indices = Operands(INDEX)
    num_elements = Operand(INDEX)
    format = "$tag_mem_ref `[` $tag_indices `]` `,` $num_elements attr-dict `:` type($tag_mem_ref)"

    def verify(self) -> None:
        check_indices(self, self.tag_mem_ref, self.tag_indices)
