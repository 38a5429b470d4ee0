"""Index arithmetic lane by lane, and reads at the indices that it gives."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product

from tilery.affine import Expr, Kind
from tilery.dialects import arith, memref, tensor, vector
from tilery.dialects.shaped import ALONG_ROW
from tilery.ir import I1, INDEX, UNIT, MemRefType, Value, VectorType, constant_int
from tilery.transforms.vector.vectorize.space import Space

_ARITHMETIC = {
    Kind.ADD: arith.AddI,
    Kind.MUL: arith.MulI,
    Kind.FLOORDIV: arith.FloorDivSI,
    Kind.CEILDIV: arith.CeilDivSI,
}


def evaluate(space: Space, expr: Expr, dims: Sequence[Value], symbols: Sequence[Value] = ()) -> Value:
    """The expression on each lane. Its inputs are vectors over the space, or scalars."""
    rewriter = space.rewriter
    if expr.is_constant:
        return arith.constant(rewriter, expr.value, space.type(INDEX))
    if not expr.depth:
        return space.splat((dims if expr.is_dim else symbols)[expr.value])
    lhs, rhs = (evaluate(space, side, dims, symbols) for side in (expr.lhs, expr.rhs))
    if expr.kind is not Kind.MOD:
        return rewriter.value(_ARITHMETIC[expr.kind](lhs, rhs))
    whole = rewriter.value(arith.MulI(rewriter.value(arith.FloorDivSI(lhs, rhs)), rhs))
    return rewriter.value(arith.SubI(lhs, whole))


def in_bounds(space: Space, base: Value, indices: Sequence[Value]) -> Value:
    """The lanes where every index is within its dimension."""
    rewriter = space.rewriter
    sizes = arith.as_values(rewriter, tensor.sizes(rewriter, base))
    tests = [arith.compare(rewriter, "ult", *map(space.splat, pair)) for pair in zip(indices, sizes)]
    inside = arith.all_of(rewriter, tests)
    assert inside is not None
    return inside


def can_gather(base: Value) -> bool:
    while _is_tile(base):
        assert base.op is not None
        base = base.op.operands[0]
    return not _has_layout(base)


def _has_layout(base: Value) -> bool:
    return isinstance(base.type, MemRefType) and base.type.layout is not None


def _is_tile(base: Value) -> bool:
    """Whether it is a box in another memref, and not row-major itself."""
    view = base.defined_by(memref.SubView)
    if view is None or not _has_layout(base):
        return False
    return view.source.type.rank == base.type.rank and all(constant_int(n) == 1 for n in view.mixed_strides)


def gather(
    space: Space,
    base: Value,
    indices: Sequence[Value],
    *,
    mask: Value | None = None,
    padding: Value | None = None,
    checked: bool = False,
) -> Value:
    """The element at each lane's indices.

    With `checked`, an index outside its own dimension is a fault even if the offset falls inside the whole.
    """
    rewriter = space.rewriter
    if not can_gather(base):
        return _read_one_by_one(space, base, indices, mask or space.lanes_in_use(), padding)
    inside = in_bounds(space, base, indices) if checked and (len(indices) > 1 or _is_tile(base)) else None
    while _is_tile(base):
        assert isinstance(base.op, memref.SubView)
        origin = map(space.splat, arith.as_values(rewriter, base.op.mixed_offsets))
        indices = [rewriter.value(arith.AddI(space.splat(i), first)) for i, first in zip(indices, origin)]
        base = base.op.source
    offsets = space.splat(indices[0])
    for d, index in enumerate(indices[1:], 1):
        size = space.splat(arith.as_value(rewriter, tensor.dim(rewriter, base, d)))
        offsets = rewriter.value(arith.AddI(rewriter.value(arith.MulI(offsets, size)), space.splat(index)))
    if inside is not None:
        outside = arith.constant(rewriter, -1, offsets.type)
        offsets = rewriter.value(arith.Select(inside, offsets, outside))
    others = space.splat(padding) if padding else arith.constant(rewriter, 0, space.type(base.type.element))
    start = [arith.constant(rewriter, 0)] * len(indices)
    return rewriter.value(vector.Gather(base, start, offsets, mask or space.lanes_in_use(), others))


def gather_along_rows(
    space: Space, base: Value, indices: Sequence[Value], across: Sequence[int], padding: Value | None
) -> Value:
    """For a space in which only the last index moves along the last loop, and the others along `across`."""
    rewriter, last, (*outer, columns) = space.rewriter, space.dims[-1], indices
    type = space.type(base.type.element, [last])
    columns = vector.extract(rewriter, columns, [0] * last)
    if (mask := space.mask([last])) is not None:
        first = vector.broadcast(rewriter, vector.extract(rewriter, columns, [0]), columns.type)
        columns = rewriter.value(arith.Select(mask, columns, first))
    every, others = (
        arith.constant(rewriter, 1, type.with_element(I1)),
        padding or arith.constant(rewriter, 0, type.element),
    )
    rows, others = (
        vector.broadcast(rewriter, others, space.type(type.element, d)) for d in ([*across, last], [last])
    )
    for place in product(*(range(space.lanes[d][0]) for d in across)):
        lane = [place[across.index(d)] if d in across else 0 for d in space.dims]
        start = [*(vector.extract(rewriter, index, lane) for index in outer), arith.constant(rewriter, 0)]
        row = rewriter.insert(vector.Gather(base, start, columns, every, others))
        row.attrs[ALONG_ROW] = UNIT
        rows = vector.insert(rewriter, row.result, rows, place) if across else row.result
    return vector.spread(rewriter, rows, [*across, last], space.lanes)


def _read_one_by_one(
    space: Space, base: Value, indices: Sequence[Value], mask: Value, padding: Value | None
) -> Value:
    """A gather's offsets can't follow a layout."""
    rewriter, element, vectors = space.rewriter, base.type.element, [*map(space.splat, indices), mask]
    padding, elements = padding or arith.constant(rewriter, 0, element), []
    for lane in product(*(range(count) for count, _ in space.lanes)):
        *place, is_enabled = (vector.extract(rewriter, each, lane) for each in vectors)
        enabled = vector.broadcast(rewriter, is_enabled, VectorType((1,), I1))
        read = vector.transfer_read(
            rewriter, base, VectorType((1,), element), place, padding=padding, mask=enabled
        )
        elements.append(vector.extract(rewriter, read, [0]))
    return rewriter.value(vector.FromElements(elements, result=space.type(element)))
