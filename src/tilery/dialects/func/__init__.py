"""The func dialect: functions and calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilery.dialects.builtin import Module
from tilery.dialects.checks import check_types
from tilery.dialects.functions import FunctionLike
from tilery.ir import (
    Attr,
    Block,
    FunctionType,
    Op,
    Operand,
    Operands,
    Operation,
    OptionalAttr,
    Result,
    Results,
    Trait,
    Type,
    Value,
    lookup_symbol,
    symbol_name,
    types_of,
    verify,
)
from tilery.ir.callers import location_outside
from tilery.ir.constraints import instance_of
from tilery.rewrite import Listener, Rewriter
from tilery.syntax import kinds

_FUNCTION = instance_of("a function", FunctionType)


class Func(FunctionLike, name="func.func"):
    """Defines a function, or declares an external one."""

    no_inline = Attr(kinds.UNIT, False)
    traits = FunctionLike.traits | Trait.AFFINE_SCOPE
    default_dialect = "func"

    def verify(self) -> None:
        super().verify()
        if self.is_external and self.is_public:
            raise self.error("has no body, so it must be private")


def _resolve(op: Op, name: str) -> Func:
    function = lookup_symbol(op, name)
    if not isinstance(function, Func):
        raise op.error(f"refers to @{name}, but there is no function of that name")
    return function


class Return(Op, name="func.return"):
    """Leaves the function with these results."""

    values = Operands()
    traits = Trait.PURE | Trait.TERMINATOR
    parents = ("func.func",)
    format = "attr-dict ($values^ `:` type($values))?"

    def verify(self) -> None:
        function = self.parent_op
        assert isinstance(function, Func)
        source = f"the result list of @{function.sym_name}"
        check_types(self, "operand", self.values, function.function_type.results, source)


class Call(Op, name="func.call"):
    """Calls a function by name."""

    callee = Attr(kinds.FLAT_SYMBOL_REF)
    arguments = Operands()
    arg_attrs = OptionalAttr(kinds.array_of(kinds.DICT))
    res_attrs = OptionalAttr(kinds.array_of(kinds.DICT))
    no_inline = Attr(kinds.UNIT, False)
    outputs = Results()
    format = "$callee `(` $arguments `)` attr-dict `:` functional-type($arguments, results)"

    @property
    def function(self) -> Func:
        return _resolve(self, self.callee)

    def verify(self) -> None:
        signature = self.function.function_type
        check_types(self, "operand", self.arguments, signature.inputs, f"@{self.callee}")
        check_types(self, "result", self.outputs, signature.results, f"@{self.callee}")


class CallIndirect(Op, name="func.call_indirect"):
    """Calls a function value."""

    callee = Operand(_FUNCTION)
    arguments = Operands(type=lambda op: op.callee.type.inputs)
    arg_attrs = OptionalAttr(kinds.array_of(kinds.DICT))
    res_attrs = OptionalAttr(kinds.array_of(kinds.DICT))
    outputs = Results(type=lambda op: op.callee.type.results)
    format = "$callee `(` $arguments `)` attr-dict `:` type($callee)"


class Constant(Op, name="func.constant"):
    """A function as a value."""

    value = Attr(kinds.FLAT_SYMBOL_REF)
    result = Result(_FUNCTION)
    traits = Trait.PURE | Trait.CONSTANT
    format = "attr-dict $value `:` type($result)"

    @property
    def function(self) -> Func:
        return _resolve(self, self.value)

    def result_name(self, result: Value) -> str:
        return "f"

    def verify(self) -> None:
        if self.function.function_type is not self.result.type:
            raise self.error(
                f"has the type {self.result.type}, but @{self.value} is {self.function.function_type}"
            )


class _PythonLocations(Listener):
    def inserted(self, op: Operation) -> None:
        here = location_outside("tilery")
        for each in op.walk():
            each.loc = each.loc or here


def define(
    module: Module,
    name: str,
    inputs: Sequence[Type],
    body: Callable[[Rewriter, list[Value]], Sequence[Value]],
) -> Func:
    """Adds a verified function that returns `body(rewriter, arguments)`, or leaves the module as it was.

    Each op gets the place in Python that inserted it.
    """
    block, rewriter = Block(inputs), Rewriter([_PythonLocations()])
    function = rewriter.at_end(module.body.block).insert(
        Func(name, FunctionType(tuple(inputs), ()), body=block)
    )
    try:
        if any(symbol_name(op) == name for op in module.body.block if op is not function):
            raise function.error(f"can't be named @{name}, as the module has that symbol already")
        results = body(rewriter.at_end(block), list(block.args))
        if not isinstance(results, Sequence) or not all(isinstance(result, Value) for result in results):
            raise function.error(f"needs its body to return a list of values, but got {results!r}")
        rewriter.at_end(block).insert(Return(results))
        function.function_type = FunctionType(tuple(inputs), types_of(results))
        verify(function)
    except BaseException:
        function.erase()
        raise
    return function
