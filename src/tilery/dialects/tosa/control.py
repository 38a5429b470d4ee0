"""TOSA's branches, loops and variables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from tilery import ir
from tilery.dialects.checks import check_type_list
from tilery.dialects.tosa.base import BOOLS, NUMBERS
from tilery.ir import (
    Attr,
    Body,
    Effect,
    Op,
    Operand,
    Operands,
    OptionalAttr,
    Result,
    Results,
    Trait,
    Type,
    Value,
    types_of,
)
from tilery.syntax import Parser, Printer, kinds


def _may_be_equal(a: Type, b: Type) -> bool:
    if not (ir.is_tensor(a) and ir.is_tensor(b) and a.element is b.element):
        return False
    return not (a.has_rank and b.has_rank) or ir.compatible_shapes(a.shape, b.shape)


def _check_fit(op: Op, what: str, given: Sequence[Value], wanted: Sequence[Value], source: str) -> None:
    check_type_list(op, what, types_of(given), types_of(wanted), source, _may_be_equal)


def _check_condition(op: Op, values: Sequence[Value]) -> None:
    types = types_of(values)
    if len(types) != 1 or not BOOLS.accepts(types[0]) or set(types[0].shape) - {1, ir.DYNAMIC}:
        raise op.error(f"needs a tensor of one i1 as its condition, but has ({', '.join(map(str, types))})")


class Yield(Op, name="tosa.yield"):
    """Ends a region with these values."""

    values = Operands(NUMBERS)
    traits = Trait.PURE | Trait.TERMINATOR
    parents = ("tosa.cond_if", "tosa.while_loop")
    format = "$values attr-dict `:` type($values)"


class CondIf(Op, name="tosa.cond_if"):
    """Runs one of two regions on its inputs."""

    condition = Operand(BOOLS)
    inputs = Operands(NUMBERS)
    outputs = Results(NUMBERS)
    then_graph = Body(terminator="tosa.yield", implicit=False)
    else_graph = Body(terminator="tosa.yield", implicit=False)
    traits = Trait.RECURSIVE_EFFECTS

    @classmethod
    def parse(cls, p: Parser) -> Self:
        condition, has_inputs = p.operand(), p.token == "("
        inputs = p.assignments()[1] if has_inputs else []
        p.check_types([condition], p.colon_type())
        type = p.function_type() if has_inputs else ir.FunctionType((), tuple(p.arrow_types()))
        p.check_types(inputs, type.inputs)
        first = p.region(terminator="tosa.yield")
        p.expect("else")
        second = p.region(terminator="tosa.yield")
        return cls(condition, inputs, first, second, outputs=type.results, attrs=p.attr_dict())

    def print(self, out: Printer) -> None:
        inputs = f" {out.assignments(self.then_graph.block.args, self.inputs)}" if self.inputs else ""
        types = f" ({out.types(self.inputs)})" if self.inputs else ""
        out.write(f" {out.value(self.condition)}{inputs} : {out.show(self.condition.type)}{types}")
        out.write(f" -> {out.result_types(types_of(self.results))} ")
        out.region(self.then_graph)
        out.write(" else ")
        out.region(self.else_graph)
        out.write(out.attr_dict(self.attrs))

    def verify(self) -> None:
        _check_condition(self, [self.condition])
        for region in self.regions:
            _check_fit(self, "region argument", region.block.args, self.inputs, "its list of inputs")
            _check_fit(
                self, "yielded value", region.block.terminator.operands, self.results, "its result list"
            )


class WhileLoop(Op, name="tosa.while_loop"):
    """Runs its body for as long as its first region yields true."""

    inputs = Operands(NUMBERS)
    outputs = Results(NUMBERS)
    cond_graph = Body(terminator="tosa.yield", implicit=False)
    body_graph = Body(terminator="tosa.yield", implicit=False)
    traits = Trait.RECURSIVE_EFFECTS

    @classmethod
    def parse(cls, p: Parser) -> Self:
        arguments, inputs = p.assignments() if p.token == "(" else ([], [])
        p.expect(":")
        type = p.function_type()
        p.check_types(inputs, type.inputs)
        for argument, own in zip(arguments, type.inputs):
            argument.type = own
        test = p.region(arguments)
        p.expect("do")
        return cls(inputs, test, p.region(), outputs=type.results, attrs=p.attr_dict("attributes"))

    def print(self, out: Printer) -> None:
        out.write(f" {out.assignments(self.cond_graph.block.args, self.inputs)}" if self.inputs else "")
        out.write(f" : {out.function_type(self.inputs, self.results)} ")
        out.region(self.cond_graph, arguments=False)
        out.write(" do ")
        out.region(self.body_graph)
        out.write(out.attr_dict(self.attrs, keyword="attributes"))

    def verify(self) -> None:
        test, body = self.cond_graph.block, self.body_graph.block
        _check_condition(self, test.terminator.operands)
        lists = [test.args, body.args, body.terminator.operands, self.results]
        for what, values in zip(("test argument", "body argument", "yielded value", "result"), lists):
            _check_fit(self, what, values, self.inputs, "its list of inputs")


class Variable(Op, name="tosa.variable"):
    """Defines a tensor that lasts from one call of the program to the next."""

    sym_name = Attr(kinds.SYMBOL_NAME)
    var_shape = Attr(kinds.instance_of("dense elements", ir.DenseElements))
    element = Attr(kinds.TYPE, key="type")
    initial_value = OptionalAttr(kinds.ELEMENTS)
    traits = Trait.SYMBOL

    @property
    def tensor_type(self) -> Type:
        sizes = (int(size.value) for size in self.var_shape.elements())
        return ir.TensorType(tuple(ir.DYNAMIC if size < 0 else size for size in sizes), self.element)

    @classmethod
    def parse(cls, p: Parser) -> Self:
        name, attrs, start = p.symbol(), p.attr_dict(), p.start
        value = p.attribute() if p.accept("=") else None
        type = p.colon_type() if value is None else getattr(value, "value_type", None)
        if not isinstance(type, ir.TensorType):
            raise p.error("expected a ranked tensor, or its type", start)
        sizes = ir.DenseElements.of(
            [max(size, -1) for size in type.shape], ir.TensorType((type.rank,), ir.INDEX)
        )
        return cls(name, sizes, type.element, value, attrs=attrs)

    def print(self, out: Printer) -> None:
        out.write(f" {out.symbol(self.sym_name)}{out.attr_dict(self.extra_attrs)}")
        value = self.initial_value
        out.write(f" : {out.show(self.tensor_type)}" if value is None else f" = {out.show(value)}")

    def verify(self) -> None:
        if self.var_shape.type.element is not ir.INDEX or self.var_shape.type.rank != 1:
            raise self.error("needs 'var_shape' to be a list of indices")
        if self.initial_value is not None and self.initial_value.value_type is not self.tensor_type:
            raise self.error(f"is a {self.tensor_type}, but starts as a {self.initial_value.value_type}")


class VariableAccess(Op):
    symbol = Attr(kinds.SYMBOL_NAME, key="name")

    @property
    def definition(self) -> Variable:
        found = ir.lookup_symbol(self, self.symbol)
        if not isinstance(found, Variable):
            raise self.error(f"refers to @{self.symbol}, but there is no tosa.variable of that name")
        return found

    def verify(self) -> None:
        (accessed,), own = self.operands + self.results, self.definition.tensor_type
        if not _may_be_equal(accessed.type, own):
            raise self.error(f"has the type {accessed.type}, but @{self.symbol} is {own}")


class VariableRead(VariableAccess, name="tosa.variable_read"):
    """The tensor that a variable holds now."""

    output = Result(NUMBERS)
    format = "$symbol attr-dict `:` type($output)"

    def effects(self) -> list[tuple[Effect, Value | None]]:
        return [(Effect.READ, None)]


class VariableWrite(VariableAccess, name="tosa.variable_write"):
    """Gives a variable a new tensor."""

    value = Operand(NUMBERS)
    format = "$symbol attr-dict `,` $value `:` type($value)"

    def effects(self) -> list[tuple[Effect, Value | None]]:
        return [(Effect.WRITE, None)]
