"""Builds computations on extent tensors out of arith, scf and tensor ops. Nothing here checks or folds.

The ops come in the order in which MLIR's conversions emit them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

from tilery import ir
from tilery.dialects import arith, memref, scf, shape, tensor
from tilery.dialects.arith import compare
from tilery.ir import DYNAMIC, I1, INDEX, Block, Type, Value
from tilery.rewrite import Rewriter

Build = Callable[[Rewriter], Value]


def at(rw: Rewriter, extents: Value, index: Value) -> Value:
    return rw.value(tensor.Extract(extents, [index]))


def rank_of(rw: Rewriter, extents: Value, zero: Value | None = None) -> Value:
    return rw.value(tensor.Dim(extents, zero or arith.constant(rw, 0)))


def cast(rw: Rewriter, value: Value, type: Type) -> Value:
    return value if value.type is type else rw.value(tensor.Cast(value, result=type))


def from_elements(rw: Rewriter, extents: Sequence[Value]) -> Value:
    return rw.value(tensor.FromElements(extents, result=shape.extent_tensor(len(extents))))


def generate(rw: Rewriter, rank: Value, extent: Callable[[Rewriter, Value], Value]) -> Value:
    block = Block([INDEX])
    op = rw.insert(tensor.Generate([rank], block, result=shape.extent_tensor()))
    inside = rw.at_end(block)
    inside.insert(tensor.Yield(extent(inside, block.args[0])))
    return op.result


def choose(rw: Rewriter, condition: Value, type: Type, then: Build, otherwise: Build) -> Value:
    return scf.branch(rw, condition, [type], lambda rw: [then(rw)], lambda rw: [otherwise(rw)])[0]


def accumulate(
    rw: Rewriter,
    bounds: tuple[ir.Index, ir.Index, ir.Index],
    initial: Value,
    step: Callable[[Rewriter, Value, Value], Value],
) -> Value:
    """A loop whose accumulator becomes `step(rw, index, accumulator)`."""
    return scf.loop(rw, bounds, [initial], lambda rw, index, carried: [step(rw, index, carried[0])])[0]


def shape_of(rw: Rewriter, value: Value) -> Value:
    dialect = memref if ir.is_memref(value.type) else tensor

    def dim(rw: Rewriter, index: Value) -> Value:
        return rw.value(dialect.Dim(value, index))

    if not value.type.has_rank:
        return generate(rw, rw.value(dialect.Rank(value)), dim)
    sizes = enumerate(value.type.shape)
    return from_elements(
        rw, [dim(rw, arith.constant(rw, i)) if n == DYNAMIC else arith.constant(rw, n) for i, n in sizes]
    )


class _Aligned:
    """Shapes lined up at their last extents."""

    def __init__(self, rw: Rewriter, shapes: Sequence[Value], zero: Value) -> None:
        ranks = [rank_of(rw, extents, zero) for extents in shapes]
        self.rank = reduce(lambda most, rank: rw.value(arith.MaxUI(rank, most)), ranks or [zero])
        self.shapes = [
            (extents, rw.value(arith.SubI(self.rank, rank))) for extents, rank in zip(shapes, ranks)
        ]

    def fold(
        self, rw: Rewriter, index: Value, result: Value, step: Callable[[Rewriter, Value, Value], Value]
    ) -> Value:
        """Updates the result by `step(rw, result, extent)` for each shape that reaches this far left."""
        for extents, missing in self.shapes:
            result = self._step(rw, index, extents, missing, result, step)
        return result

    @staticmethod
    def _step(
        rw: Rewriter,
        index: Value,
        extents: Value,
        missing: Value,
        result: Value,
        step: Callable[[Rewriter, Value, Value], Value],
    ) -> Value:
        def update(rw: Rewriter) -> Value:
            return step(rw, result, at(rw, extents, rw.value(arith.SubI(index, missing))))

        return choose(rw, compare(rw, "ult", index, missing), result.type, lambda rw: result, update)

    def extent(self, rw: Rewriter, index: Value) -> Value:
        one = arith.constant(rw, 1)

        def unless_one(rw: Rewriter, so_far: Value, extent: Value) -> Value:
            return rw.value(arith.Select(compare(rw, "eq", extent, one), so_far, extent))

        return self.fold(rw, index, one, unless_one)


def broadcast(rw: Rewriter, shapes: Sequence[Value]) -> Value:
    aligned = _Aligned(rw, shapes, arith.constant(rw, 0))
    return generate(rw, aligned.rank, aligned.extent)


def is_broadcastable(rw: Rewriter, shapes: Sequence[Value]) -> Value:
    zero, one = arith.constant(rw, 0), arith.constant(rw, 1)
    aligned = _Aligned(rw, shapes, zero)

    def fits(wanted: Value, rw: Rewriter, so_far: Value, extent: Value) -> Value:
        either = arith.OrI(compare(rw, "eq", extent, one), compare(rw, "eq", extent, wanted))
        return rw.value(arith.AndI(so_far, rw.value(either)))

    def column_fits(rw: Rewriter, index: Value, so_far: Value) -> Value:
        return aligned.fold(rw, index, so_far, partial(fits, aligned.extent(rw, index)))

    return accumulate(rw, (zero, aligned.rank, one), arith.constant(rw, 1, I1), column_fits)


def all_equal(rw: Rewriter, shapes: Sequence[Value]) -> Value:
    if len(shapes) < 2:
        return arith.constant(rw, 1, I1)
    first, zero = shapes[0], arith.constant(rw, 0)
    rank = rank_of(rw, first, zero)

    def equals_first(other: Value) -> Value:
        def same_extent(rw: Rewriter, index: Value, so_far: Value) -> Value:
            return rw.value(arith.AndI(so_far, compare(rw, "eq", at(rw, first, index), at(rw, other, index))))

        def same_extents(rw: Rewriter) -> Value:
            return accumulate(rw, (zero, rank, arith.constant(rw, 1)), arith.constant(rw, 1, I1), same_extent)

        same_rank = compare(rw, "eq", rank, rank_of(rw, other, zero))
        return choose(rw, same_rank, I1, same_extents, lambda rw: arith.constant(rw, 0, I1))

    return reduce(lambda a, b: rw.value(arith.AndI(a, b)), map(equals_first, shapes[1:]))


def split_at(rw: Rewriter, extents: Value, index: Value) -> list[Value]:
    zero = arith.constant(rw, 0)
    rank = rank_of(rw, extents, zero)
    from_the_end = rw.value(arith.AddI(index, rank))
    middle = rw.value(arith.Select(compare(rw, "slt", index, zero), from_the_end, index))
    one = arith.constant(rw, 1)

    def part(start: Value, size: Value) -> Value:
        dynamic = dict.fromkeys(("static_offsets", "static_sizes", "static_strides"), (DYNAMIC,))
        fields = {"offsets": [start], "sizes": [size], "strides": [one], **dynamic}
        return rw.value(tensor.ExtractSlice(extents, result=shape.extent_tensor(), **fields))  # type: ignore[arg-type]

    return [part(zero, middle), part(middle, rw.value(arith.SubI(rank, middle)))]


def reduction_loop(rw: Rewriter, op: shape.Reduce) -> Sequence[Value]:
    """Moves the body of the op into a loop."""

    def body(rw: Rewriter, index: Value, carried: list[Value]) -> list[Value]:
        return rw.inline_body(op.body.block, [index, at(rw, op.shape, index), *carried])

    zero, one = arith.constant(rw, 0), arith.constant(rw, 1)
    return scf.loop(rw, (zero, rank_of(rw, op.shape, zero), one), op.init_vals, body)


PREDICATES: dict[type, Callable[[Rewriter, Sequence[Value]], Value]] = {
    shape.ShapeEq: all_equal,
    shape.IsBroadcastable: is_broadcastable,
}
