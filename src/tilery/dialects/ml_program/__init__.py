"""The globals of the ml_program dialect, in which front ends keep weights and state."""

from __future__ import annotations

from typing import Self

from tilery import ir
from tilery.ir import Attr, Effect, Op, Operand, OptionalAttr, Result, Trait, Value
from tilery.syntax import Parser, Printer, kinds
from tilery.syntax.attribute_parser import AttributeParser, register_syntax


def _parse_extern(p: AttributeParser) -> ir.Attribute:
    """The value of a global whose data lies outside the file."""
    body = p.bracketed_text() if p.token == "<" else ""
    return ir.OpaqueAttr(f"#ml_program.extern{body}" + (f" : {p.type()}" if p.accept(":") else ""))


register_syntax("#ml_program.extern", _parse_extern)


class Global(Op, name="ml_program.global"):
    """Defines a value that lasts from one call of the program to the next."""

    sym_name = Attr(kinds.SYMBOL_NAME)
    type = Attr(kinds.TYPE)
    is_mutable = Attr(kinds.UNIT, False)
    value = OptionalAttr(kinds.ANY)
    sym_visibility = OptionalAttr(kinds.STRING)
    traits = Trait.SYMBOL

    @classmethod
    def parse(cls, p: Parser) -> Self:
        visibility, is_mutable = p.keyword(("public", "private", "nested")), p.accept("mutable")
        name, value = p.symbol(), None
        if p.accept("("):
            value = p.attribute()
            p.expect(")")
        p.expect(":")
        return cls(name, p.type(), is_mutable, value, visibility, attrs=p.attr_dict())

    def print(self, out: Printer) -> None:
        out.write(f" {self.sym_visibility or 'public'}")
        if self.is_mutable:
            out.write(" mutable")
        out.write(f" @{ir.attributes.bare_or_quoted(self.sym_name)}")
        out.write("" if self.value is None else f"({out.show(self.value)})")
        out.write(f" : {out.show(self.type)}{out.attr_dict(self.extra_attrs)}")

    def verify(self) -> None:
        if self.value is None and not self.is_mutable:
            raise self.error("is not mutable, so it needs an initial value")

    def initial_value(self) -> ir.TypedAttr | None:
        """For running the program. None stands for undefined contents."""
        value, type = self.value, self.type
        if not type.is_static and (self.is_mutable or not type.has_rank):
            raise self.error(f"can't be used at run time, since {type} doesn't fix its sizes")
        if value is None:
            return None
        if not isinstance(value, ir.TypedAttr):
            raise self.error(
                f"can't be used at run time, since the data of @{self.sym_name} is not in the file"
            )
        given = value.value_type
        fits = ir.is_tensor(given) and ir.is_tensor(type) and ir.compatible_shapes(given.shape, type.shape)
        if given is not type and not (fits and given.element is type.element):
            raise self.error(f"has the type {type}, but an initial value of {given}")
        return value


class Access(Op):
    symbol = Attr(kinds.SYMBOL_REF, key="global")

    @property
    def definition(self) -> Global:
        for table in (op for op in self.ancestors() if op.traits & Trait.SYMBOL_TABLE):
            if isinstance(found := ir.lookup_symbol(table, self.symbol), Global):
                return found
        raise self.error(f"refers to {self.symbol}, but there is no ml_program.global of that name")

    def verify(self) -> None:
        (accessed,), expected = self.operands + self.results, self.definition.type
        if accessed.type is not expected:
            raise self.error(f"has the type {accessed.type}, but {self.symbol} is {expected}")


class Load(Access):
    result = Result()
    format = "$symbol `:` type($result) attr-dict"

    def result_name(self, result: Value) -> str:
        name = self.symbol.path[-1]
        return name if name.isascii() and name.isidentifier() else "global"


class GlobalLoad(Load, name="ml_program.global_load"):
    """The value that a global holds now."""

    def effects(self) -> list[tuple[Effect, Value | None]]:
        return [(Effect.READ, None)]


class GlobalLoadConst(Load, name="ml_program.global_load_const"):
    """The value of a global that never changes."""

    traits = Trait.PURE

    def verify(self) -> None:
        super().verify()
        if self.definition.is_mutable:
            raise self.error(f"needs a global that never changes, but {self.symbol} is mutable")


class GlobalStore(Access, name="ml_program.global_store"):
    """Gives a mutable global a new value."""

    value = Operand()
    format = "$symbol `=` $value `:` type($value) attr-dict"

    def effects(self) -> list[tuple[Effect, Value | None]]:
        return [(Effect.WRITE, None)]

    def verify(self) -> None:
        super().verify()
        if not self.definition.is_mutable:
            raise self.error(f"needs a mutable global, but {self.symbol} is not")
