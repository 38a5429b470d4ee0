"""Reads and writes at positions that other tensors hold. A position out of bounds is a fault."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilery import ir
from tilery.affine import AffineMap
from tilery.dialects import arith, linalg, scf, tensor
from tilery.frontends.tensors.creation import arange, iota
from tilery.frontends.tensors.dtypes import I64, is_unsigned
from tilery.frontends.tensors.elementwise import where
from tilery.frontends.tensors.emission import Emitter
from tilery.frontends.tensors.nodes import View
from tilery.frontends.tensors.scalars import as_index
from tilery.frontends.tensors.sizes import Shape, Size, volume
from tilery.frontends.tensors.tensor import (
    Tensor,
    alike,
    broadcast_shapes,
    opaque,
    pointwise,
    spec_of,
    trace_scalars,
)
from tilery.frontends.tensors.views import broadcast_to, expand_dims, normalized_axis, reindex
from tilery.ir import Index, Value
from tilery.rewrite import Rewriter

Combine = Callable[[Tensor, Tensor], Tensor]
"""Takes the old element and the new one."""

_FEW = 4  # for a table this many times as large as what is read, scattered reads beat transposing it


def wrap_negative(positions: Tensor, size: Size) -> Tensor:
    """As int64. Negative ones count from the end."""
    wide = positions.cast(I64)
    return wide if is_unsigned(positions.dtype) else where(wide < 0, wide + size, wide)


def gather(x: Tensor, positions: Sequence[Tensor]) -> Tensor:
    """`x[p0, p1, ...]`, with a tensor of positions for each axis. They broadcast to the result's shape."""
    if not positions:
        return x
    if (source := _transposed_source(x, positions)) is not None:
        return gather(*source)

    def compute(rewriter: Rewriter, *values: Value) -> Value:
        *elements, table = values
        indices = [as_index(rewriter, value, each.dtype) for value, each in zip(elements, positions)]
        return rewriter.value(tensor.Extract(table, indices))

    return pointwise("gather", positions, x.dtype, compute, [x])


def _transposed_source(x: Tensor, positions: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]] | None:
    """What `x` is a transposition of, and the positions in that; None if a transposed copy pays."""
    view = x.node
    if not isinstance(view, View) or not isinstance(view.source, Tensor) or view.source.rank != x.rank:
        return None
    order = [each.value for each in view.subscripts if each.is_dim]
    if sorted(order) != list(range(x.rank)) or view.source.shape != tuple(x.shape[axis] for axis in order):
        return None
    read, whole = volume(broadcast_shapes(*(each.shape for each in positions))), volume(x.shape)
    if order[-1] != x.rank - 1 and isinstance(read, int) and isinstance(whole, int) and read * _FEW > whole:
        return None
    return view.source, [positions[axis] for axis in order]


def _positions_for_all_axes(x: Tensor, positions: Sequence[Tensor | None]) -> tuple[list[Tensor], Shape]:
    """And the shape that they select."""
    given = [*positions, *[None] * (x.rank - len(positions))]
    indexed = [axis for axis, each in enumerate(given) if each is not None]
    batch = broadcast_shapes(*(each.shape for each in given if each is not None))
    are_neighbours = bool(indexed) and indexed[-1] - indexed[0] == len(indexed) - 1
    place = indexed[0] if are_neighbours else 0
    whole = [axis for axis in range(x.rank) if axis not in indexed]
    shape = (*(x.shape[axis] for axis in whole[:place]), *batch, *(x.shape[axis] for axis in whole[place:]))
    after = len(whole) - place

    def along(axis: int) -> Tensor:
        number = whole.index(axis)
        trailing = len(whole) - number - 1 + (len(batch) if number < place else 0)
        return expand_dims(arange(x.shape[axis]), *range(-trailing, 0))

    every = [
        along(i) if each is None else expand_dims(each, *range(-after, 0)) for i, each in enumerate(given)
    ]
    return every, shape


def index(x: Tensor, positions: Sequence[Tensor | None]) -> Tensor:
    """NumPy's indexing by arrays of integers. None, or no entry, takes a whole axis."""
    return gather(x, _positions_for_all_axes(x, positions)[0])


def take(x: Tensor, positions: Tensor, axis: int) -> Tensor:
    return index(x, [*[None] * normalized_axis(axis, x.rank), positions])


def positions_along(positions: Tensor, axis: int) -> list[Tensor]:
    """For `gather` and `scatter`: these along the axis, and each element's own along the others."""
    axis = normalized_axis(axis, positions.rank)
    return [positions if i == axis else iota(positions.shape, i) for i in range(positions.rank)]


def flip(x: Tensor, axes: Sequence[int]) -> Tensor:
    flipped = {normalized_axis(axis, x.rank) for axis in axes}
    lasts = [x.shape[axis] - 1 if axis in flipped else None for axis in range(x.rank)]
    if all(last is None or isinstance(last, int) for last in lasts):
        return reindex(x, x.shape, lambda *at: [i if n is None else n - i for n, i in zip(lasts, at)])
    return gather(x, [iota(x.shape, i) if n is None else n - iota(x.shape, i) for i, n in enumerate(lasts)])


def scatter(
    whole: Tensor,
    positions: Sequence[Tensor | None],
    updates: Tensor,
    combine: Combine | None = None,
    enabled: Tensor | None = None,
) -> Tensor:
    """`whole[positions] = updates`, with positions as in `index`, in the row-major order of the updates.

    Updates broadcast. One is skipped where `enabled`, which broadcasts like the positions, is false.
    """
    alike(whole, updates)
    if whole.rank == 0:
        new = combine(whole, updates) if combine else updates
        return new if enabled is None else where(enabled, new, whole)
    every, shape = _positions_for_all_axes(whole, positions)
    last = max((axis for axis, each in enumerate(positions) if each is not None), default=-1)
    row = whole.shape[last + 1 :]
    batch = shape[: len(shape) - len(row)]
    lists = [reindex(each, each.shape[: each.rank - len(row)], lambda *at: [*at, *[0] * len(row)])
             for each in every[: last + 1]]  # fmt: skip
    if enabled is not None:
        lists.append(broadcast_to(enabled, batch))
    source = broadcast_to(updates, shape)
    body = combine and trace_scalars(lambda old, new: [combine(old, new)], [whole.dtype] * 2)
    lists = [broadcast_to(each, batch) for each in lists]
    stored = [_behind_view(each) for each in lists]
    stored_source = source if row else _behind_view(source)

    def build(emitter: Emitter) -> list[Value]:
        tables = [emitter.tensor(each) for each in stored]
        rows, row_sizes = emitter.tensor(stored_source), emitter.sizes(row)
        merge = emitter.scalar_function(body) if body else None

        def step(rewriter: Rewriter, point: list[Value], carried: list[Value]) -> Sequence[Value]:
            read = [_element(rewriter, *each, point) for each in zip(lists, tables)]
            place = [as_index(rewriter, value, each.dtype) for value, each in zip(read[: last + 1], lists)]

            def write(here: Rewriter) -> list[Value]:
                new = rows if row else _element(here, source, rows, point)
                return [_updated(here, carried[0], place, new, point, row_sizes, merge)]

            if enabled is None:
                return write(rewriter)
            return scf.branch(rewriter, read[-1], [carried[0].type], write, lambda _: carried)

        return list(scf.loop_nest(emitter.rewriter, emitter.sizes(batch), [emitter.tensor(whole)], step))

    operands = [whole, stored_source, *stored, *(body.captured if body else ())]
    return opaque("scatter", operands, [spec_of(whole)], build)[0]


def _is_plain_view(x: Tensor) -> bool:
    return isinstance(x.node, View) and all(each.is_dim or each.is_constant for each in x.node.subscripts)


def _behind_view(x: Tensor) -> Tensor:
    """So that a broadcast is never stored."""
    source = x.node.source if isinstance(x.node, View) and _is_plain_view(x) else x
    assert isinstance(source, Tensor)
    return source


def _element(rewriter: Rewriter, x: Tensor, stored: Value, point: Sequence[Value]) -> Value:
    indices: Sequence[Index] = point
    if isinstance(x.node, View) and _is_plain_view(x):
        indices = [point[each.value] if each.is_dim else each.value for each in x.node.subscripts]
    return rewriter.value(tensor.Extract(stored, arith.as_values(rewriter, indices)))


def _updated(
    rewriter: Rewriter,
    whole: Value,
    place: Sequence[Value],
    rows: Value,
    point: Sequence[Value],
    row: Sequence[Index],
    merge: Callable[..., list[Value]] | None,
) -> Value:
    """`rows` are all the updates, or just this one if it is a scalar."""
    if not row:
        new = rows
        if merge:
            (new,) = merge(rewriter, rewriter.value(tensor.Extract(whole, place)), new)
        return rewriter.value(tensor.Insert(new, whole, place))

    def box(start: Sequence[Value]) -> tuple[list[Index], list[Index]]:
        return [*start, *[0] * len(row)], [*[1] * len(start), *row]

    type = whole.type.with_shape(ir.split_mixed(row)[1])
    new = tensor.extract_slice(rewriter, rows, *box(point), type=type)
    old = tensor.extract_slice(rewriter, whole, *box(place), type=type)
    merged = linalg.generic(
        rewriter,
        [new],
        [old],
        [AffineMap.identity(len(row))] * 2,
        ["parallel"] * len(row),
        lambda inside, args: merge(inside, args[1], args[0]) if merge else args[:1],
    )
    return tensor.insert_slice(rewriter, merged.result, whole, *box(place))
