"""The `ins(...) outs(...)` syntax."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.ir import Attribute, Value
from tilery.syntax import Parser, Printer


def parse_operand_lists(p: Parser, attrs: dict[str, Attribute]) -> tuple[list[Value], list[Value]]:
    """The inputs and the inits. Properties and attributes that come before them are added to `attrs`."""
    if p.accept("<"):
        attrs |= p.attr_dict()
        p.expect(">")
    attrs |= p.attr_dict()
    return _operand_list(p, "ins"), _operand_list(p, "outs")


def _operand_list(p: Parser, keyword: str) -> list[Value]:
    if not p.accept(keyword):
        return []
    p.expect("(")
    values = p.operands()
    p.expect(":")
    p.check_types(values, p.types())
    p.expect(")")
    return values


def operand_lists_text(out: Printer, inputs: Sequence[Value], inits: Sequence[Value]) -> str:
    lists = (("ins", inputs), ("outs", inits))
    return "".join(f" {keyword}({out.typed_values(values)})" for keyword, values in lists if values)
