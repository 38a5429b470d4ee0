"""Indices as expressions, so that those which are computed separately can be compared."""

from __future__ import annotations

from tilery.affine import Expr, const, simplify, symbol
from tilery.dialects import affine, tensor
from tilery.dialects.shaped import DimLike
from tilery.ir import Index, Operation, Value, as_static
from tilery.rewrite import Rewriter

_DEPTH = 16


class IndexForms:
    """Equal expressions mean equal indices. A symbol stands for whatever can't be looked into."""

    def __init__(self) -> None:
        self._symbols: dict[object, Expr] = {}
        self._sources: list[tuple[Value, ...]] = []  # what each symbol depends on
        self._known: dict[Value, Expr] = {}
        self._options: dict[tuple[type, Expr], frozenset[Expr]] = {}

    def of(self, index: Index, depth: int = _DEPTH) -> Expr:
        index = as_static(index)
        if isinstance(index, int):
            return const(index)
        if index not in self._known:
            self._known[index] = self._expanded(index, depth - 1) if depth else self._symbol(index, index)
        return self._known[index]

    def options(self, form: Expr, kind: type[affine.MinMax] = affine.Min) -> frozenset[Expr]:
        """What the form is the least (or the greatest) of."""
        return self._options.get((kind, form), frozenset([form]))

    def size(self, value: Value, position: int, before: Operation, depth: int = _DEPTH) -> Expr:
        """Of a dimension of a value that reaches the op `before`. The IR is left as it was."""
        rewriter, previous = Rewriter().before(before), before.prev
        size = tensor.dim(rewriter, value, position)
        asked = size.op if isinstance(size, Value) else None
        if isinstance(asked, DimLike) and asked.source is tensor.size_origin(value, position):
            form = self._symbol((asked.source, asked.position), asked.source)
        else:
            form = self.of(size, depth)
        while before.prev is not previous and before.prev is not None:
            before.prev.erase()
        return form

    def is_fixed_in(self, form: Expr, op: Operation) -> bool:
        """Whether the form depends only on values from outside the op."""
        return not any(v.is_defined_inside(op) for i in form.used_symbols() for v in self._sources[i])

    def _symbol(self, key: object, *sources: Value) -> Expr:
        if key not in self._symbols:
            self._symbols[key] = symbol(len(self._symbols))
            self._sources.append(sources)
        return self._symbols[key]

    def _expanded(self, index: Value, depth: int) -> Expr:
        op = index.op
        if isinstance(op, DimLike) and op.position is not None:
            return self.size(op.source, op.position, op, depth)
        if not isinstance(op, affine.Apply | affine.MinMax):
            return self._symbol(index, index)
        operands, count = [self.of(operand, depth) for operand in op.operands], op.map.num_dims
        results = frozenset(simplify(e.replace(operands[:count], operands[count:])) for e in op.map.results)
        if len(results) == 1:
            return next(iter(results))
        sources = {v: None for operand in operands for i in operand.used_symbols() for v in self._sources[i]}
        form = self._symbol((type(op), results), *sources)
        self._options[type(op), form] = results
        return form
