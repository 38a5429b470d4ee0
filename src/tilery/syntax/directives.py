"""Custom directives that several dialects share."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.ir import Index, Op, Value, join_mixed, split_mixed
from tilery.syntax.formats import directive
from tilery.syntax.parser import Parser
from tilery.syntax.printer import Printer


def parse_mixed_list(p: Parser, brackets: str = "[]") -> list[Index]:
    """`[%a, 4]`."""
    return p.delimited(brackets, p.index)


def mixed_list_text(out: Printer, indices: Sequence[Index], brackets: str = "[]") -> str:
    items = (out.value(index) if isinstance(index, Value) else str(index) for index in indices)
    return brackets[0] + ", ".join(items) + brackets[1]


def _print_mixed_list(out: Printer, op: Op, values: Sequence[Value], static: Sequence[int]) -> None:
    out.write(mixed_list_text(out, join_mixed(values, static)))


# custom<MixedList>($values, $static_values)
directive(
    "MixedList", lambda p: split_mixed(parse_mixed_list(p)), _print_mixed_list, lambda p: p.token == "["
)
