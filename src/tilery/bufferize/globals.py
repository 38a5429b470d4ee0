"""Constant tensors become constant globals, one for each distinct value."""

from __future__ import annotations

from tilery.bufferize.buffers import buffer_type
from tilery.dialects import arith, memref
from tilery.ir import Attribute, Operation, Trait, Value, symbol_name
from tilery.rewrite import Rewriter

_ALIGNMENT = 64  # bytes, as MLIR's own bufferization gives its constants


class Globals:
    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        self._names: dict[tuple[Operation, Attribute], str] = {}
        self._taken: dict[Operation, set[str | None]] = {}

    def buffer_for(self, constant: arith.Constant) -> Value:
        table = next((op for op in constant.ancestors() if op.traits & Trait.SYMBOL_TABLE), None)
        if table is None:
            raise constant.error("needs a module around it, to hold the global that it becomes")
        key, type = (table, constant.value), buffer_type(constant.result.type)
        if key not in self._names:
            name = self._names[key] = self._new_name(table, constant)
            definition = memref.Global(name, "private", type, constant.value, True, _ALIGNMENT)
            self._rewriter.before(constant).at_start(table.regions[0].block).insert(definition)
        return self._rewriter.before(constant).value(memref.GetGlobal(self._names[key], result=type))

    def _new_name(self, table: Operation, constant: arith.Constant) -> str:
        if table not in self._taken:
            self._taken[table] = set(map(symbol_name, table.regions[0].block))
        taken, type = self._taken[table], constant.result.type
        stem = f"__constant_{''.join(f'{size}x' for size in type.shape)}{type.element}"
        name, count = stem, len(self._names)
        while name in taken:
            name, count = f"{stem}_{count}", count + 1
        taken.add(name)
        return name
