"""Gather and scatter. A window that reaches outside is moved inside, filled or dropped, as its mode says."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from tilery.frontends import tensors as t
from tilery.frontends.jax.shapes import clamped_start, offsets
from tilery.frontends.jax.table import ROWS, evaluate, integers, lowers
from tilery.frontends.tensors import Tensor
from tilery.frontends.tensors.nodes import Literal, Opaque

Combine = Callable[[Tensor, Tensor], Tensor]


def _spread(x: Tensor, axes: Sequence[int], rank: int, last: int | None = None) -> Tensor:
    """With its axes at these places among `rank`. `last` picks along one more, which comes last."""
    shape = [x.shape[axes.index(axis)] if axis in axes else 1 for axis in range(rank)]
    return t.reindex(x, shape, lambda *at: [*(at[axis] for axis in axes), *([] if last is None else [last])])


def _positions(
    x: Tensor,
    indices: Tensor,
    indexed: Sequence[int],
    batching: Mapping[int, int],
    windows: Mapping[int, tuple[int, t.Size]],
    rank: int,
) -> tuple[list[Tensor], Tensor | None]:
    """Along each axis of `x`, and whether the window was inside. They broadcast to an array of `rank`.

    `windows` has, for some axes of `x`, the place in that array and the size. The indices' axes take the
    other places. `batching` maps axes of `x` to those of the indices.
    """
    batch = [axis for axis in range(rank) if axis not in [place for place, _ in windows.values()]]
    positions, checks = [], []
    for axis, whole in enumerate(x.shape):
        place, size = windows.get(axis, (None, 1))
        terms = [] if place is None else [_spread(t.arange(size), [place], rank)]
        if axis in batching:
            terms.append(_spread(t.arange(whole), [batch[batching[axis]]], rank))
        if axis in indexed:
            start = _spread(indices, batch, rank, indexed.index(axis))
            terms.append(clamped_start(start, whole - size))
            checks.append(t.equal(terms[-1], start.cast(t.I64)))
        positions.append(reduce(operator.add, terms) if terms else t.full([1] * rank, 0, t.I64))
    return positions, reduce(operator.and_, checks) if checks else None


@lowers("gather")
def gather(
    x: Tensor,
    indices: Tensor,
    *,
    dimension_numbers: Any,
    slice_sizes: Any,
    mode: Any,
    fill_value: Any,
    out: Any,
    **_: Any,
) -> Tensor:
    places, collapsed, indexed, own_batch, their_batch = map(integers, dimension_numbers)
    kept = [axis for axis in range(x.rank) if axis not in (*collapsed, *own_batch)]
    windows = {axis: (place, int(slice_sizes[axis])) for axis, place in zip(kept, places)}
    batching = dict(zip(own_batch, their_batch))
    positions, is_inside = _positions(x, indices, indexed, batching, windows, len(out.shape))
    filler = t.as_tensor(np.asarray(0 if fill_value is None else fill_value, x.dtype).item(), x.dtype)
    if 0 in x.shape:
        return filler
    result = t.gather(x, positions)
    return (
        result
        if is_inside is None or mode.name in ("CLIP", "PROMISE_IN_BOUNDS")
        else t.where(is_inside, result, filler)
    )


def _scatter(
    combine: Combine | None,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    dimension_numbers: Any,
    mode: Any,
    update_jaxpr: Any,
    **_: Any,
) -> Tensor:
    if is_custom := combine is None and update_jaxpr is not None:  # it then takes only scalars
        combine = partial(_applied, update_jaxpr)
    places, inserted, indexed, own_batch, their_batch = map(integers, dimension_numbers)
    if 0 in (*x.shape, *updates.shape):
        return x
    if x.rank == 0:
        return t.squeeze(
            t.scatter(t.expand_dims(x, 0), [t.full(updates.shape, 0, t.I64)], updates, combine), 0
        )
    kept = [axis for axis in range(x.rank) if axis not in (*inserted, *own_batch)]
    updates = t.transpose(updates, [*(axis for axis in range(updates.rank) if axis not in places), *places])
    windows = {axis: (place, updates.shape[place]) for place, axis in enumerate(kept, indices.rank - 1)}
    if indices.rank == 1 and not is_custom:
        sizes = [windows[axis][1] if axis in windows else 1 for axis in range(x.rank)]
        return _one_window(x, indices, indexed, t.reshape(updates, sizes), combine, mode.name == "CLIP")
    count = x.rank  # of the axes that need positions; whole rows along the others are updated at once
    while (
        count > 1 and count - 1 not in indexed and windows.get(count - 1, (0, None))[1] == x.shape[count - 1]
    ):
        count -= 1
        del windows[count]
    batching, rank = dict(zip(own_batch, their_batch)), updates.rank - (x.rank - count)
    positions, is_inside = _positions(x, indices, indexed, batching, windows, rank)
    spread = [t.broadcast_to(each, updates.shape[:rank]) for each in positions[:count]]
    return t.scatter(x, spread, updates, combine, None if mode.name == "CLIP" else is_inside)


def _applied(jaxpr: Any, old: Tensor, new: Tensor) -> Tensor:
    return evaluate(jaxpr, [old, new])[0]


def _component(vector: Tensor, position: int) -> Tensor:
    """JAX joins the constants of `x.at[1:-1, 1:-1]` into a vector, and this finds them again."""
    node = vector.node
    if isinstance(node, Opaque) and node.operation == "concatenate" and len(node.operands) == vector.shape[0]:
        part = node.operands[position]
        assert isinstance(part, Tensor)
        return t.squeeze(part, 0)
    return _spread(vector, [], 0, position)


def _one_window(
    x: Tensor, indices: Tensor, indexed: Sequence[int], new: Tensor, combine: Combine | None, clips: bool
) -> Tensor:
    zero = t.as_tensor(0, indices.dtype)
    starts = [_component(indices, indexed.index(i)) if i in indexed else zero for i in range(x.rank)]
    corner = offsets(x, starts, new.shape)
    old = t.extract_slice(x, corner, new.shape)
    new = combine(old, new) if combine else new
    if not clips and [t.as_size(each) for each in starts if isinstance(each.node, Literal)] != corner:
        fits = (t.equal(start.cast(t.I64), offset) for start, offset in zip(starts, corner))
        new = t.where(reduce(operator.and_, fits), new, old)
    return t.insert_slice(x, new, corner)


_COMBINERS: dict[str, Combine | None] = {
    "scatter": None,
    "scatter-add": operator.add,
    "scatter-sub": operator.sub,
    "scatter-mul": operator.mul,
    "scatter-min": t.minimum,
    "scatter-max": t.maximum,
}
ROWS.update({name: partial(_scatter, combine) for name, combine in _COMBINERS.items()})
