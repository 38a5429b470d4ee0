"""Erases the symbols that nothing can reach."""

from __future__ import annotations

from tilery.ir import Operation, StringAttr, SymbolRef, Trait, lookup_symbol, symbol_name
from tilery.ir.symbols import symbol_references
from tilery.rewrite import Rewriter


def eliminate_dead_symbols(root: Operation, rewriter: Rewriter | None = None) -> None:
    """Erases each symbol in `root` that is hidden from outside, unless something that stays refers to it."""
    live, stack = {root}, [root]
    while stack:
        op = stack.pop()
        nested = [child for region in op.regions for block in region.blocks for child in block]
        for reached in (*(child for child in nested if not _is_hidden(child, root)), *_referred(op)):
            if reached not in live:
                live.add(reached)
                stack.append(reached)
    for op in root.walk():
        if op not in live and op.parent is not None:
            (rewriter or Rewriter()).erase(op)


def _is_hidden(op: Operation, root: Operation) -> bool:
    if not op.has(Trait.SYMBOL) or symbol_name(op) is None or not op.is_unused:
        return False
    for holder in (op, *op.ancestors()):
        if holder is root:
            break
        if holder.attrs.get("sym_visibility") in (StringAttr("private"), *_closed_by(root)):
            return True
    return False


def _closed_by(root: Operation) -> list[StringAttr]:
    """The tables around a `nested` symbol can name it, so it is hidden only if `root` holds them all."""
    return [StringAttr("nested")] if root.parent is None else []


def _referred(op: Operation) -> list[Operation]:
    """What the op's references name, and the tables on the way. A table may refer inward or outward."""
    paths = [ref.path[: i + 1] for ref in symbol_references(op) for i in range(len(ref.path))]
    users = [op, op.parent_op] if op.has(Trait.SYMBOL_TABLE) else [op]
    found = (lookup_symbol(user, SymbolRef(path)) for user in users if user for path in paths)
    return [symbol for symbol in found if symbol is not None]
