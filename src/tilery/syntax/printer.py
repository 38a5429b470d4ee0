"""Writes IR as text, in the custom or the generic form."""

from __future__ import annotations

from collections import Counter

from tilery import ir
from tilery.ir import Op, Operation
from tilery.ir.attributes import dictionary_text, quoted
from tilery.syntax import formats, limits
from tilery.syntax.op_printer import Brevity, OpPrinter


@limits.deep_nesting
def print_ir(
    op: Operation,
    *,
    generic: bool = False,
    local_scope: bool = False,
    debug_info: bool = False,
    brevity: Brevity | None = None,
) -> str:
    """The op's text. With `local_scope`, maps and sets are written in place and get no aliases."""
    printer = Printer(
        op, generic=generic, local_scope=local_scope, debug_info=debug_info, brevity=brevity or Brevity()
    )
    printer.operation(op)
    return printer.finish()


class Printer(OpPrinter):
    def __init__(
        self, root: Operation, *, generic: bool, local_scope: bool, debug_info: bool, brevity: Brevity
    ) -> None:
        super().__init__(root, use_name_hints=not generic, local_scope=local_scope, brevity=brevity)
        self._generic, self._debug_info = generic, debug_info

    def operation(self, op: Operation) -> None:
        if op.results:
            names = self.value(op.results[0]) if len(op.results) == 1 else self._result_groups(op)
            self.write(f"{names} = ")
        assert isinstance(op, Op)
        syntax = formats.syntax_of(type(op))
        if self._generic or not syntax.is_custom:
            self._generic_form(op)
        else:
            dialect, _, short = op.name.partition(".")
            self.write(short if dialect == self._default_dialect and "." not in short else op.name)
            syntax.print(op, self)
        if self._debug_info:
            self.write(f" loc({_location_text(op.loc)})")

    def _result_groups(self, op: Operation) -> str:
        counts = Counter(self.value(result).partition("#")[0] for result in op.results)
        return ", ".join(name if count == 1 else f"{name}:{count}" for name, count in counts.items())

    def _generic_form(self, op: Op) -> None:
        self.write(f"{quoted(op.name)}({self.values(op.operands)})")
        if op.successors:
            self.write(f"[{', '.join(map(self.successor, op.successors))}]")
        inherent = op.schema.inherent
        if properties := {name: value for name, value in op.attrs.items() if name in inherent}:
            self.write(f" <{dictionary_text(properties, self.show)}>")
        elif isinstance(op, ir.UnregisteredOp) and op.properties is not None:
            self.write(f" <{self.show(op.properties)}>")
        for i, region in enumerate(op.regions):
            self.write(", " if i else " (")
            if len(region.blocks) == 1 and region.block.first is None and not region.block.args:
                self.write(f"{{{self._indent}^bb0:{self._indent}}}")
            else:
                self.region(region)
        self.write(")" if op.regions else "")
        self.write(f"{self.attr_dict(op.attrs, inherent)} : {self.function_type(op.operands, op.results)}")


def _location_text(location: ir.Location | None) -> str:
    if location is None:
        return "unknown"
    return location.written or f"{quoted(location.source.name)}:{location.line}:{location.column}"
