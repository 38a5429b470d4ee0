"""Which values may be the dimensions and the symbols of an affine op."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import AffineMap
from tilery.ir import DYNAMIC, INDEX, Operation, Region, Trait, Value, constant_int, is_pure, plural

_LOOPS = ("affine.for", "affine.parallel")
_KEEP_DIMENSIONS = ("affine.apply", "affine.delinearize_index", "affine.linearize_index")
_SIZE_QUERIES = ("memref.dim", "tensor.dim")
_SIZE_FIELDS = {"memref.alloc": "dynamic_sizes", "memref.view": "sizes", "memref.subview": "sizes"}


def _is_top_level(value: Value) -> bool:
    holder = value.block.parent_op
    return holder is None or bool(holder.traits & Trait.AFFINE_SCOPE)


class Scope:
    """The rules for the ops of one block. A symbol is fixed while the enclosing affine scope runs."""

    def __init__(self, block_holder: Operation | None, region: Region | None) -> None:
        self._inner: set[Region | None] = set()  # the regions between the block and its scope
        self._in_loop = False
        while block_holder is not None and not block_holder.traits & Trait.AFFINE_SCOPE:
            self._inner.add(region)
            self._in_loop |= block_holder.name in _LOOPS
            region = block_holder.parent.parent if block_holder.parent else None
            block_holder = block_holder.parent_op
        self._symbols: dict[Value, bool] = {}

    @staticmethod
    def of(op: Operation) -> Scope:
        return Scope(op.parent_op, op.block.parent)

    def _symbol_needs(self, value: Value) -> Sequence[Value] | None:
        """The values that must be symbols for this to be one; None if it never is."""
        op = value.op
        if value.type is not INDEX:
            return None
        if value.block.parent not in self._inner:
            return ()
        if op is None:
            return None
        if op.name in _SIZE_QUERIES:
            return _size_needs(op)
        return (
            op.operands if is_pure(op) or (op.dialect == "affine" and op.traits & Trait.NO_EFFECT) else None
        )

    def is_symbol(self, value: Value, effort: int = -1) -> bool:
        """With a positive `effort`, the answer is no if it would take a look at more values than that."""
        known, stack, seen = self._symbols, [value], {value}
        while stack:
            current = stack.pop()
            needs = () if known.get(current) else self._symbol_needs(current)
            if needs is None or len(seen) > effort > 0:
                return False
            stack += (need for need in needs if need not in seen)
            seen.update(needs)
        known.update(dict.fromkeys(seen, True))
        return True

    def is_dim(self, value: Value) -> bool:
        stack, seen = [value], {value}
        while stack:
            current = stack.pop()
            op, holder = current.op, current.owner
            if op is not None and op.name in _KEEP_DIMENSIONS and current.block.parent in self._inner:
                stack += (operand for operand in op.operands if operand not in seen)
                seen.update(op.operands)
            elif op is None and holder is not None and holder.name in _LOOPS:
                if holder.name == "affine.for" and current.index and not self.is_symbol(current):
                    return False
            elif not self.is_symbol(current):
                return False
        return True

    def is_only_dim(self, value: Value) -> bool:
        """Whether the value depends on the induction variable of an affine loop, and is affine in it."""
        return self._in_loop and not self.is_symbol(value) and self.is_dim(value)


def _size_needs(query: Operation) -> Sequence[Value] | None:
    source, position = query.operands[0], constant_int(query.operands[1])
    if _is_top_level(source):
        return ()
    while source.op is not None and source.op.name == "memref.cast" and source.op.operands[0].type.has_rank:
        source = source.op.operands[0]
    if source.op is None or position is None or source.op.name not in _SIZE_FIELDS:
        return None
    shape = source.type.shape
    if not 0 <= position < len(shape):
        return None
    if shape[position] != DYNAMIC:
        return ()
    return [getattr(source.op, _SIZE_FIELDS[source.op.name])[shape[:position].count(DYNAMIC)]]


def check_operand_count(op: Operation, map: AffineMap, operands: Sequence[Value]) -> None:
    if len(operands) != map.num_inputs:
        raise op.error(
            f"gives {plural(len(operands), 'operand')} to a map of {plural(map.num_inputs, 'input')}"
        )


def check_map_operands(op: Operation, map: AffineMap, operands: Sequence[Value]) -> None:
    check_operand_count(op, map, operands)
    scope = Scope.of(op)
    for i, value in enumerate(operands):
        if value.type is not INDEX:
            raise op.error(f"needs the operands of its map to be indices, but one is {value.type}")
        if i < map.num_dims and not scope.is_dim(value):
            raise op.error(f"has as d{i} a value that is not affine in the enclosing loops and symbols")
        if i >= map.num_dims and not scope.is_symbol(value):
            raise op.error(f"has as s{i - map.num_dims} a value that can change within its affine scope")
