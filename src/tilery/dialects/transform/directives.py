"""The pieces of syntax that formats can't express."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tilery.dialects.transform.types import ParamOperandAttr
from tilery.ir import (
    DYNAMIC,
    ArrayAttr,
    Attribute,
    Index,
    Op,
    SymbolRef,
    Type,
    Value,
    join_mixed,
    split_mixed,
)
from tilery.ir.attributes import bare_or_quoted
from tilery.syntax import Parser, Printer, directive, mixed_list_text, parse_mixed_list

_FORALL_CLAUSES = ("num_threads", "tile_sizes")


def _parse_signature(p: Parser) -> tuple[Type, Sequence[Type]]:
    """`type`, or `(type) -> results`."""
    if not p.accept("("):
        return p.type(), ()
    operand = p.type()
    p.expect(")", "->")
    return operand, p.result_types()


def _print_signature(out: Printer, op: Op, operand: Type, results: object) -> None:
    out.write(out.function_type(op.operands, op.results) if op.results else out.show(operand))


def _parse_shared_result_type(p: Parser) -> tuple[Type, Sequence[Type]]:
    """`(type) -> type`, where the second is the type of every result."""
    p.expect("(")
    operand = p.type()
    p.expect(")", "->")
    parenthesized, result = p.accept("("), p.type()
    if parenthesized:
        p.expect(")")
    return operand, [result] * len(p.op_class.schema.results)


def _print_shared_result_type(out: Printer, op: Op, operand: Type, results: Sequence[Type]) -> None:
    out.write(f"({out.show(operand)}) -> {out.show(results[0])}")


def _parse_positions(p: Parser) -> tuple[list[int], bool, bool]:
    """`all`, `1, -1` or `except(1, -1)`."""
    if p.accept("all"):
        return [], False, True
    if p.accept("except"):
        return p.delimited("()", p.integer), True, False
    return p.separated(p.integer), False, False


def _print_positions(out: Printer, op: Op, positions: Sequence[int], inverted: bool, every: bool) -> None:
    listed = ", ".join(map(str, positions))
    if every:
        out.write("all")
    else:
        out.write(f"except({listed})" if inverted else listed)


def _parse_scalable_list(p: Parser) -> tuple[Any, ...]:
    """`[4, [8], %size]`."""

    def item() -> tuple[Index, bool]:
        scalable, size = p.accept("["), p.index()
        if scalable:
            p.expect("]")
        return size, scalable

    items = p.delimited("[]", item)
    return (*split_mixed(size for size, _ in items), [scalable for _, scalable in items])


def _print_scalable_list(
    out: Printer, op: Op, values: Sequence[Value], static: Sequence[int], scalable: Sequence[bool]
) -> None:
    sizes = [mixed_list_text(out, [size]) for size in join_mixed(values, static)]
    out.write(f"[{', '.join(s if any(scalable[i : i + 1]) else s[1:-1] for i, s in enumerate(sizes))}]")


def _parse_packed_list(p: Parser) -> tuple[Any, ...]:
    """`[4, %size]`, or `*(%sizes)` for one handle that holds them all."""
    if not p.accept("*"):
        return (None, *split_mixed(parse_mixed_list(p)))
    p.expect("(")
    packed = p.operand()
    p.expect(")")
    return packed, (), ()


def _parse_forall_sizes(p: Parser) -> tuple[Any, ...]:
    """`num_threads [...]` and `tile_sizes [...]`, each at most once, in either order."""
    lists: dict[str, tuple[Any, ...]] = {}
    while p.token in _FORALL_CLAUSES and p.token not in lists:
        keyword = p.advance()
        lists[keyword] = _parse_packed_list(p)
    return tuple(part for keyword in _FORALL_CLAUSES for part in lists.get(keyword, (None, (), None)))


def _print_forall_sizes(out: Printer, op: Op, *parts: Any) -> None:
    """An empty list is kept if it was written."""
    for keyword, (packed, values, static) in zip(_FORALL_CLAUSES, (parts[:3], parts[3:])):
        if packed is not None:
            out.write(f" {keyword} *({out.value(packed)})")
        elif f"static_{keyword}" in op.attrs:
            out.write(f" {keyword} {mixed_list_text(out, join_mixed(values, static))}")


def _parse_vector_sizes(p: Parser) -> tuple[Any, ...]:
    return _parse_scalable_list(p) if p.accept("vector_sizes") else ((), None, None)


def _print_vector_sizes(out: Printer, op: Op, *parts: Any) -> None:
    if "static_vector_sizes" in op.attrs:
        out.write(" vector_sizes ")
        _print_scalable_list(out, op, *parts)


def _parse_size(p: Parser) -> tuple[Value | None, int]:
    return (p.operand(), DYNAMIC) if p.at_operand else (None, p.integer())


def _print_size(out: Printer, op: Op, value: Value | None, static: int) -> None:
    out.write(out.value(value) if value else str(static))


def _parse_sequence_operands(p: Parser) -> tuple[Value | None, Sequence[Value]]:
    values = p.operands()
    if values:
        p.expect(":")
        p.check_types(values, p.delimited("()", p.type) if p.token == "(" else p.types())
    return next(iter(values), None), values[1:]


def _print_sequence_operands(out: Printer, op: Op, root: Value | None, extra: Sequence[Value]) -> None:
    if root is not None:
        types = out.types(op.operands)
        out.write(f" {out.values(op.operands)} : {f'({types})' if extra else types}")


def _parse_matcher_pairs(p: Parser) -> tuple[list[SymbolRef], list[SymbolRef]]:
    def pair() -> tuple[SymbolRef, SymbolRef]:
        matcher = SymbolRef((p.symbol(),))
        p.expect("->")
        return matcher, SymbolRef((p.symbol(),))

    pairs = p.separated(pair)
    return [matcher for matcher, _ in pairs], [action for _, action in pairs]


def _print_matcher_pairs(
    out: Printer, op: Op, matchers: Sequence[SymbolRef], actions: Sequence[SymbolRef]
) -> None:
    out.write(", ".join(f"{matcher} -> {action}" for matcher, action in zip(matchers, actions)))


def _parse_pass_options(p: Parser) -> tuple[dict[str, Attribute], list[Value]]:
    options: dict[str, Attribute] = {}
    operands: list[Value] = []

    def value(nested: bool = True) -> Attribute:
        if p.token == "[" and not nested:
            return ArrayAttr(tuple(p.delimited("[]", value)))
        if not p.at_operand:
            return p.attribute()
        operands.append(p.operand())
        return ParamOperandAttr(len(operands) - 1)

    def option() -> None:
        start, name = p.start, p.name()
        if name in options:
            raise p.error(f"the option '{name}' is given twice", start)
        p.expect("=")
        options[name] = value(nested=False)

    p.delimited("{}", option)
    return options, operands


def _print_pass_options(
    out: Printer, op: Op, options: Mapping[str, Attribute], operands: Sequence[Value]
) -> None:
    def text(value: Attribute) -> str:
        if isinstance(value, ArrayAttr):
            return f"[{', '.join(map(text, value.items))}]"
        return out.value(operands[value.index]) if isinstance(value, ParamOperandAttr) else out.show(value)

    # Operands are numbered as they are read, so the options that have them keep that order.
    def first_operand(name: str) -> list[int]:
        return [reference.index for reference in operand_references(options[name])]

    entries = (f"{bare_or_quoted(n)} = {text(options[n])}" for n in sorted(options, key=first_operand))
    out.write(f"{{{', '.join(entries)}}}")


def operand_references(option: Attribute) -> list[ParamOperandAttr]:
    items = option.items if isinstance(option, ArrayAttr) else (option,)
    return [item for item in items if isinstance(item, ParamOperandAttr)]


directive("HandleSignature", _parse_signature, _print_signature)
directive("SharedResultType", _parse_shared_result_type, _print_shared_result_type)
directive("Positions", _parse_positions, _print_positions)
directive("ScalableSizes", _parse_scalable_list, _print_scalable_list)
directive("ForallSizes", _parse_forall_sizes, _print_forall_sizes)
directive("VectorSizes", _parse_vector_sizes, _print_vector_sizes)
directive("SizeOrHandle", _parse_size, _print_size)
directive("Selection", lambda p: (p.operand(), None) if p.at_operand else (None, p.integer()), _print_size)
directive("SequenceOperands", _parse_sequence_operands, _print_sequence_operands)
directive("MatcherPairs", _parse_matcher_pairs, _print_matcher_pairs)
directive("PassOptions", _parse_pass_options, _print_pass_options)
