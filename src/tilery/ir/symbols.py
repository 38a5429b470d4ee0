"""Named ops, and references to them."""

from __future__ import annotations

from collections.abc import Iterator

from tilery.ir.attributes import ArrayAttr, DictAttr, StringAttr, SymbolRef
from tilery.ir.operation import Operation, Trait


def symbol_name(op: Operation) -> str | None:
    name = op.attrs.get("sym_name")
    return name.value if isinstance(name, StringAttr) else None


def symbol_in(table: Operation, name: str) -> Operation | None:
    if not table.traits & Trait.SYMBOL_TABLE or not table.regions[0].blocks:
        return None
    block = table.regions[0].block
    found = None if block.symbols is None else block.symbols.get(name)
    if found is None or found.parent is not block or symbol_name(found) != name:
        block.symbols = {key: op for op in block if (key := symbol_name(op)) is not None}
        found = block.symbols.get(name)
    return found


def lookup_symbol(user: Operation, reference: str | SymbolRef) -> Operation | None:
    """Resolves a reference in the nearest symbol table that is `user` or holds it."""
    found = next((op for op in (user, *user.ancestors()) if op.traits & Trait.SYMBOL_TABLE), None)
    for name in (reference,) if isinstance(reference, str) else reference.path:
        found = None if found is None else symbol_in(found, name)
    return found


def symbol_references(op: Operation) -> Iterator[SymbolRef]:
    """The references in the op's own attributes, each once."""
    stack, seen = list(op.attrs.values()), set()
    while stack:
        attribute = stack.pop()
        if attribute in seen:
            continue
        seen.add(attribute)
        if isinstance(attribute, SymbolRef):
            yield attribute
        elif isinstance(attribute, ArrayAttr):
            stack += attribute.items
        elif isinstance(attribute, DictAttr):
            stack += (value for _, value in attribute.entries)


def unused_symbol_name(table: Operation, wanted: str) -> str:
    taken = {symbol_name(op) for op in table.regions[0].block}
    name, count = wanted, 0
    while name in taken:
        name, count = f"{wanted}_{count}", count + 1
    return name
