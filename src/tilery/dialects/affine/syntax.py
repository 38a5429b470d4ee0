"""How the affine ops spell a map together with its operands."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import AffineMap, Expr, dim, symbol
from tilery.ir import INDEX, AffineMapAttr, Value, plural
from tilery.syntax import Parser, Printer
from tilery.syntax.affine_parser import parse_expr


def parse_map_operands(p: Parser, map: AffineMap) -> list[Value]:
    """`(%dimension)[%symbol]`."""
    start, dims = p.start, p.delimited("()", p.operand)
    symbols = p.delimited("[]", p.operand) if p.token == "[" else []
    if (len(dims), len(symbols)) != (map.num_dims, map.num_symbols):
        wanted = f"{plural(map.num_dims, 'dimension')} and {plural(map.num_symbols, 'symbol')}"
        raise p.error(f"the map takes {wanted}, but is given {len(dims)} and {len(symbols)}", start)
    p.check_types(dims + symbols, INDEX)
    return dims + symbols


def map_operands_text(out: Printer, map: AffineMap, operands: Sequence[Value]) -> str:
    dims, symbols = operands[: map.num_dims], operands[map.num_dims :]
    return f"({out.values(dims)})" + (f"[{out.values(symbols)}]" if symbols else "")


def parse_applied_map(p: Parser) -> tuple[AffineMap, list[Value]]:
    start, attribute = p.start, p.attribute()
    if not isinstance(attribute, AffineMapAttr):
        raise p.error("expected an affine map", start)
    return attribute.value, parse_map_operands(p, attribute.value)


def applied_map_text(out: Printer, map: AffineMap, operands: Sequence[Value]) -> str:
    return out.show(AffineMapAttr(map)) + map_operands_text(out, map, operands)


class InlineMap:
    """Reads expressions over values, such as `%i + symbol(%n)`, and collects their operands."""

    def __init__(self, p: Parser) -> None:
        self.p = p
        self.dims: list[Value] = []
        self.symbols: list[Value] = []
        self.roles: dict[Value, Expr] = {}  # the first mention says whether a value is a symbol

    def _variable(self) -> Expr:
        p = self.p
        is_symbol = p.accept("symbol")
        if is_symbol:
            p.expect("(")
        value = p.operand()
        p.check_types([value], INDEX)
        if is_symbol:
            p.expect(")")
        if value not in self.roles:
            group, leaf = (self.symbols, symbol) if is_symbol else (self.dims, dim)
            if value not in group:
                group.append(value)
            self.roles[value] = leaf(group.index(value))
        return self.roles[value]

    def expr(self) -> Expr:
        return parse_expr(self.p, self._variable)

    def applied(self, results: Sequence[Expr]) -> tuple[AffineMap, list[Value]]:
        return AffineMap(len(self.dims), len(self.symbols), results), self.dims + self.symbols


def parse_subscripts(p: Parser) -> tuple[AffineMap, list[Value]]:
    """`[%i + 1, symbol(%n)]`."""
    reader = InlineMap(p)
    return reader.applied(p.delimited("[]", reader.expr))


def inline_map_text(out: Printer, map: AffineMap, operands: Sequence[Value]) -> str:
    def name(leaf: Expr) -> str:
        text = out.value(operands[map.input_position(leaf)])
        return text if leaf.is_dim else f"symbol({text})"

    return ", ".join(result.text(name) for result in map.results)
