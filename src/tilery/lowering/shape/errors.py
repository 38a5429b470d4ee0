"""Error values in compiled code.

Each op that can fail gets a code from a range of indices far below zero, which no size reaches. An error
size is that code, and an error shape has it as its only extent. So errors pass through loops, branches and
calls as ordinary values.
"""

from __future__ import annotations

from collections.abc import Iterable

from tilery import ir
from tilery.dialects import arith, cf, func, scf, shape
from tilery.dialects.arith import compare
from tilery.ir import INDEX, Block, Operation, Type, Value
from tilery.ir.symbols import unused_symbol_name
from tilery.lowering.shape import extents
from tilery.rewrite import Rewriter

_FIRST_CODE = 1 - 2**63
_CODES = 2**32


def is_set(rw: Rewriter, code: Value) -> Value:
    return compare(rw, "ne", code, 0)


def code_of(rw: Rewriter, value: Value) -> Value:
    """The code in a lowered size or shape; 0 if it is no error."""
    zero = arith.constant(rw, 0)
    if value.type is not INDEX:
        has_one = compare(rw, "eq", extents.rank_of(rw, value, zero), 1)
        sizes = value
        value = extents.choose(rw, has_one, INDEX, lambda rw: extents.at(rw, sizes, zero), lambda rw: zero)
    offset = rw.value(arith.SubI(value, arith.constant(rw, _FIRST_CODE)))
    return rw.value(arith.Select(compare(rw, "ult", offset, _CODES), value, zero))


def first_set(rw: Rewriter, codes: Iterable[Value]) -> Value | None:
    first = None
    for code in codes:
        first = code if first is None else rw.value(arith.Select(is_set(rw, first), first, code))
    return first


def error_value(rw: Rewriter, code: Value, type: Type) -> Value:
    return code if type is INDEX else extents.cast(rw, extents.from_elements(rw, [code]), type)


class Failures:
    """The codes of one module, and the function that stops the program with a code's message and place."""

    def __init__(self, module: Operation) -> None:
        self._module, self._count = module, 0
        self._body = Block([INDEX])
        self._body.insert(func.Return()).loc = module.loc
        self._name: str | None = None

    def code_unless(self, rw: Rewriter, valid: Value, op: shape.Computation) -> Value:
        code, self._count = _FIRST_CODE + self._count, self._count + 1
        report = Rewriter((), self._body, self._body.terminator, op.loc)
        report.insert(cf.Assert(compare(report, "ne", self._body.args[0], code), op.failure))
        return rw.value(arith.Select(valid, arith.constant(rw, 0), arith.constant(rw, code)))

    def stop_if_set(self, rw: Rewriter, code: Value) -> None:
        if self._name is None:
            self._name = unused_symbol_name(self._module, "report_shape_error")
            type = ir.FunctionType((INDEX,), ())
            function = func.Func(self._name, type, "private", body=self._body, no_inline=True)
            rw.at_end(self._module.regions[0].block).insert(function)
        call = func.Call(self._name, [code], outputs=())
        scf.branch(rw, is_set(rw, code), (), lambda rw: rw.insert(call).results)
