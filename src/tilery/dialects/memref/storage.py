"""The ops that provide memory and give it back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from tilery import ir
from tilery.dialects.memref.layouts import has_identity_layout, memory_space_of, ranked
from tilery.dialects.regions import check_no_arguments, check_yields
from tilery.dialects.shaped import Named, Sized, check_same_element
from tilery.ir import (
    DYNAMIC,
    INDEX,
    Attr,
    Attribute,
    Body,
    Effect,
    Op,
    Operand,
    Operands,
    OptionalAttr,
    OptionalOperand,
    Result,
    Results,
    Trait,
    Type,
    Value,
    plural,
)
from tilery.ir.constraints import MEMREF, RANKED_MEMREF
from tilery.syntax import Parser, Printer, directive, kinds, numbers

ALIGNMENT = kinds.I64.where("an i64 that is a power of two", lambda n: n > 0 and n & (n - 1) == 0)

_STACK_SCOPES = (
    "func.func memref.alloca_scope scf.for scf.forall scf.parallel affine.for affine.parallel".split()
)


class Allocation(Named, Sized):
    dynamic_sizes = Operands(INDEX)
    symbol_operands = Operands(INDEX)
    alignment = OptionalAttr(ALIGNMENT)
    result = Result(RANKED_MEMREF, effect=Effect.ALLOCATE)
    format = "`(` $dynamic_sizes `)` (`` `[` $symbol_operands^ `]`)? attr-dict `:` type($result)"

    @property
    def size_operands(self) -> Sequence[Value]:
        return self.dynamic_sizes

    def verify(self) -> None:
        super().verify()
        layout, symbols = ranked(self.result.type).layout, 0
        if isinstance(layout, ir.AffineMapAttr):
            symbols = layout.value.num_symbols
        elif isinstance(layout, ir.StridedLayout):
            symbols = (layout.offset, *layout.strides).count(DYNAMIC)
        if len(self.symbol_operands) != symbols:
            raise self.error(
                f"needs {plural(symbols, 'symbol')} for its layout, but has {len(self.symbol_operands)}"
            )


class Alloc(Allocation, name="memref.alloc"):
    """A new buffer on the heap, with undefined contents."""


class Alloca(Allocation, name="memref.alloca"):
    """A new buffer on the stack, which lasts until the enclosing scope ends."""

    def verify(self) -> None:
        if not any(op.name in _STACK_SCOPES for op in self.ancestors()):
            raise self.error("needs a function, a loop or a memref.alloca_scope around it")
        super().verify()


class Realloc(Op, name="memref.realloc"):
    """Frees a buffer, and gives one of another length that starts with the same elements."""

    source = Operand(RANKED_MEMREF.of_rank(1), effect=(Effect.READ, Effect.FREE))
    dynamic_result_size = OptionalOperand(INDEX)
    alignment = OptionalAttr(ALIGNMENT)
    result = Result(RANKED_MEMREF.of_rank(1), effect=Effect.ALLOCATE)
    format = "$source (`(` $dynamic_result_size^ `)`)? attr-dict `:` type($source) `to` type($result)"

    def verify(self) -> None:
        source, result = self.source.type, self.result.type
        if not (has_identity_layout(source) and has_identity_layout(result)):
            raise self.error(f"needs memrefs without a layout, but has {source} and {result}")
        if memory_space_of(source) is not memory_space_of(result):
            raise self.error(f"needs one memory space, but has {source} and {result}")
        check_same_element(self, source, result)
        if result.is_static != (self.dynamic_result_size is None):
            raise self.error(f"needs {plural(result.num_dynamic, 'dynamic size')} for {result}")


class Dealloc(Op, name="memref.dealloc"):
    """Frees a buffer."""

    memref = Operand(MEMREF, effect=Effect.FREE)
    format = "$memref attr-dict `:` type($memref)"


class AllocaScopeReturn(Op, name="memref.alloca_scope.return"):
    """Ends a memref.alloca_scope with these results."""

    values = Operands()
    traits = Trait.PURE | Trait.TERMINATOR
    parents = ("memref.alloca_scope",)
    format = "attr-dict ($values^ `:` type($values))?"


class AllocaScope(Op, name="memref.alloca_scope"):
    """Runs its region once, and then frees what that put on the stack."""

    outputs = Results()
    body = Body(terminator=AllocaScopeReturn.name)
    traits = Trait.RECURSIVE_EFFECTS

    @classmethod
    def parse(cls, p: Parser) -> Self:
        types = p.arrow_types()
        return cls(p.region(terminator=AllocaScopeReturn.name), outputs=types, attrs=p.attr_dict())

    def print(self, out: Printer) -> None:
        out.write(f" -> ({out.types(self.results)}) " if self.results else "  ")
        out.region(self.body, terminator=False)
        out.write(out.attr_dict(self.attrs))

    def verify(self) -> None:
        check_no_arguments(self)
        check_yields(self, AllocaScopeReturn.name)


def _parse_untyped_elements(p: Parser, type: Type) -> Attribute:
    if p.token == "dense":
        return numbers.parse_dense(p, lambda: type)
    if p.accept("dense_resource"):
        p.expect("<")
        name = p.name()
        p.expect(">")
        return ir.DenseResource(p.resource(name), type)
    if p.token == "sparse":
        return ir.OpaqueElements(p.advance() + p.bracketed_text(), type)
    return p.attribute()


def _parse_contents(p: Parser) -> tuple[Attribute, Attribute | None]:
    start, type = p.start, p.type()
    if not isinstance(type, ir.MemRefType) or not type.is_static:
        raise p.error(f"a global needs a memref type of static shape, not {type}", start)
    if not p.accept("="):
        return ir.TypeAttr(type), None
    if p.accept("uninitialized"):
        return ir.TypeAttr(type), ir.UNIT
    return ir.TypeAttr(type), _parse_untyped_elements(p, ir.TensorType(type.shape, type.element))


def _print_contents(out: Printer, op: Op, type: Type, initial: Attribute | None) -> None:
    out.write(out.show(type))
    if isinstance(initial, ir.TypedAttr):
        out.write(" = " + out.show(initial).removesuffix(f" : {out.show(initial.value_type)}"))
    elif initial is not None:
        out.write(" = uninitialized")


directive("GlobalContents", _parse_contents, _print_contents)


class Global(Op, name="memref.global"):
    """Defines or declares a buffer that lasts as long as the program."""

    sym_name = Attr(kinds.SYMBOL_NAME)
    sym_visibility = OptionalAttr(kinds.STRING)
    type = Attr(kinds.TYPE.where("a ranked memref type", RANKED_MEMREF.accepts))
    initial_value = OptionalAttr(kinds.ANY)
    constant = Attr(kinds.UNIT, False)
    alignment = OptionalAttr(ALIGNMENT)
    traits = Trait.SYMBOL
    format = (
        "($sym_visibility^)? (`constant` $constant^)? $sym_name `:` "
        "custom<GlobalContents>($type, $initial_value) attr-dict"
    )

    def verify(self) -> None:
        initial = self.initial_value
        if not self.type.is_static:
            raise self.error(f"needs a memref type of static shape, not {self.type}")
        if initial is None or initial is ir.UNIT:
            return
        if not isinstance(initial, ir.TypedAttr) or not kinds.ELEMENTS.accepts(initial):
            raise self.error(f"needs elements or a unit attribute as its initial value, not {initial}")
        given = initial.value_type
        if given.element is not self.type.element or given.shape != self.type.shape:
            raise self.error(f"has the type {self.type}, but an initial value of {given}")


class GetGlobal(Op, name="memref.get_global"):
    """The buffer of a memref.global."""

    symbol = Attr(kinds.FLAT_SYMBOL_REF, key="name")
    result = Result(RANKED_MEMREF)
    traits = Trait.PURE
    format = "$symbol `:` type($result) attr-dict"

    @property
    def definition(self) -> Global:
        found = ir.lookup_symbol(self, self.symbol)
        if not isinstance(found, Global):
            raise self.error(f"refers to @{self.symbol}, but there is no memref.global of that name")
        return found

    def verify(self) -> None:
        if self.definition.type is not self.result.type:
            raise self.error(f"has the type {self.result.type}, but @{self.symbol} is {self.definition.type}")
