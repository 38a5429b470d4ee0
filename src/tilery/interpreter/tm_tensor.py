"""The tm_tensor dialect."""

from __future__ import annotations

from functools import cmp_to_key, partial
from typing import Any

import numpy as np

from tilery import ir
from tilery.arrays.dtypes import Array
from tilery.dialects import tm_tensor
from tilery.dialects.tilery import Accumulate, Argsort, SortKeys
from tilery.interpreter.lanes import runs_on_lanes
from tilery.interpreter.machine import Fault, Machine, check_indices, evaluates


def _operands(op: tm_tensor.TensorOp, m: Machine) -> list[Array]:
    """The inputs, and copies of the inits."""
    arrays = m.all(op.operands)
    for (first, first_dim), (second, dim) in op.equal_axes():
        expected, actual = arrays[first].shape[first_dim], arrays[second].shape[dim]
        if expected != actual:
            raise Fault(f"expected dimension {dim} of operand #{second} to be {expected}, but got {actual}")
    return [*m.all(op.inputs), *(m.filled(m[init], init.type.element, m[init].shape) for init in op.inits)]


def _apply(op: ir.Operation, m: Machine, *args: Any) -> Any:
    return m.run(op.regions[0], list(args))[0]


@evaluates(tm_tensor.Scan)
def scan(op: tm_tensor.Scan, m: Machine) -> list[Array]:
    source, output, last = _operands(op, m)
    elements, totals = (np.moveaxis(array, op.dimension, 0) for array in (source, output))
    totals[:1] = elements[:1] if op.inclusive else last
    is_all_at_once = runs_on_lanes(op.body) and last.size > 0
    lanes = [()] if is_all_at_once else np.ndindex(last.shape)
    for lane in lanes:
        for i in range(1, len(totals)):
            element = elements[i if op.inclusive else i - 1, *lane]
            totals[i, *lane] = last[lane] = _apply(op, m, totals[i - 1, *lane], element)
    return [output, last]


def accumulate(op: Accumulate, m: Machine) -> Array:
    source, output = _operands(op, m)
    elements, totals = (np.moveaxis(array, op.dimension, 0) for array in (source, output))
    totals[:1] = elements[:1]
    for lane in [()] if runs_on_lanes(op.body) and source.size else np.ndindex(totals.shape[1:]):
        for i in range(1, len(totals)):
            totals[i, *lane] = _apply(op, m, totals[i - 1, *lane], elements[i, *lane])
    return output


@evaluates(tm_tensor.Sort)
def sort(op: tm_tensor.Sort, m: Machine) -> list[Array]:
    def in_order(rows: list[Array], i: int, j: int) -> int:
        return int(_apply(op, m, *(row[k] for row in rows for k in (i, j))))

    def compare(rows: list[Array], i: int, j: int) -> int:
        return in_order(rows, j, i) - in_order(rows, i, j)

    results = _operands(op, m)
    views = [np.moveaxis(array, op.dimension, -1) for array in results]
    for lane in np.ndindex(views[0].shape[:-1]):
        rows = [view[lane] for view in views]
        order = sorted(range(len(rows[0])), key=cmp_to_key(partial(compare, rows)))
        for row in rows:
            row[:] = row[order]
    return results


def argsort(op: Argsort, m: Machine) -> Array:
    source, positions = _operands(op, m)
    if positions.shape[1] > source.shape[1]:
        raise Fault("can't take more elements than a row has")
    if runs_on_lanes(op.body) and source.size:
        keys = np.broadcast_to(_apply(op, m, source), source.shape)
    else:
        keys = np.reshape([_apply(op, m, element) for element in source.flat], source.shape)
    ordered = np.sort(keys) if isinstance(op, SortKeys) else np.argsort(keys, kind="stable")
    positions[...] = ordered[:, : positions.shape[1]]
    return positions


@evaluates(tm_tensor.Topk)
def _topk(op: tm_tensor.Topk, m: Machine) -> list[Array]:
    arrays = _operands(op, m)
    values, *indices, best, best_indices = (np.moveaxis(array, op.dimension, -1) for array in arrays)
    for point in np.ndindex(values.shape):
        value, index = values[point], indices[0][point] if indices else point[-1]
        for place in ((*point[:-1], k) for k in range(best.shape[-1])):
            is_better, is_worse = _apply(op, m, value, best[place]), _apply(op, m, best[place], value)
            if is_better:
                value, best[place] = best[place], value
            if is_better or (not is_worse and index < best_indices[place]):
                index, best_indices[place] = best_indices[place], index
    return arrays[-2:]


@evaluates(tm_tensor.Scatter)
def _scatter(op: tm_tensor.Scatter, m: Machine) -> Array:
    updates, indices, result = _operands(op, m)
    for row, *inner in np.ndindex(updates.shape):
        place = [0] * op.unsliced_rank + inner
        for dim, start in zip(op.dimension_map, indices[row]):
            place[dim] += int(start)
        point = check_indices(place, result.shape)
        result[point] = _apply(op, m, updates[row, *inner], result[point])
    return result


@evaluates(tm_tensor.Attention)
def _attention(op: tm_tensor.Attention, m: Machine) -> Array:
    *inputs, result = _operands(op, m)
    query, key, value, *mask = (array.astype(np.float64) for array in inputs)
    scores = query @ key.swapaxes(-1, -2) / np.sqrt(query.shape[-1])
    if op.mask:
        scores += np.where(mask[0], 0, -np.inf) if op.mask.type.element is ir.I1 else mask[0]
    m.spend(scores.size * (query.shape[-1] + value.shape[-1]))
    top = scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - np.where(top == -np.inf, 0, top))
    total = weights.sum(-1, keepdims=True)
    result[...] = weights @ value / np.where(total == 0, 1, total)
    return m.rounded(result)  # type: ignore[no-any-return]
