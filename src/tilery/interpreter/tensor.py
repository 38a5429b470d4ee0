"""The tensor dialect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilery import ir
from tilery.arrays.dtypes import Array, dtype_of
from tilery.dialects import tensor
from tilery.interpreter import numbers, slices
from tilery.interpreter.lanes import grid, runs_on_lanes
from tilery.interpreter.machine import Fault, Machine, check_indices, check_shape, evaluates
from tilery.interpreter.slices import Slice
from tilery.ir import Operation


@evaluates(tensor.Empty)
def _empty(op: tensor.Empty, m: Machine) -> Array:
    element = op.result.type.element
    return m.repeated(m.undefined(element), element, m.ints(op.mixed_sizes))


@evaluates(tensor.Splat)
def _splat(op: tensor.Splat, m: Machine) -> Array:
    return m.repeated(m[op.operands[0]], op.result.type.element, m.ints(op.mixed_sizes))


@evaluates(tensor.FromElements, "vector.from_elements")
def _from_elements(op: Operation, m: Machine) -> Array:
    return np.array(m.all(op.operands), dtype_of(op.result.type.element)).reshape(op.result.type.shape)


def _generate(m: Machine, body: ir.Region, result: Array, wanted: Array) -> None:
    """Sets the wanted elements to what the body yields for their indices."""
    if runs_on_lanes(body) and wanted.any():
        indices = [np.broadcast_to(axis, wanted.shape)[wanted] for axis in grid(wanted.shape)]
        (result[wanted],) = m.run(body, indices)
    else:
        for point in np.argwhere(wanted):
            (result[tuple(point)],) = m.run(body, list(point))


@evaluates(tensor.Generate)
def _generate_all(op: tensor.Generate, m: Machine) -> Array:
    result = m.filled(0, op.result.type.element, m.ints(op.mixed_sizes))
    _generate(m, op.body, result, np.ones(result.shape, bool))
    return result


@evaluates(tensor.Pad)
def _pad(op: tensor.Pad, m: Machine) -> Array:
    source = m[op.source]
    low, high = m.ints(op.mixed_low), m.ints(op.mixed_high)
    if min(low + high, default=0) < 0:
        raise Fault(f"has negative padding, in low {low} and high {high}")
    shape = [sum(parts) for parts in zip(low, source.shape, high)]
    slices.check_cast(op, shape)
    result, is_padding = m.filled(0, op.result.type.element, shape), np.ones(shape, bool)
    inside = tuple(slice(start, start + size) for start, size in zip(low, source.shape))
    result[inside], is_padding[inside] = source, False
    _generate(m, op.body, result, is_padding)
    return result


@evaluates(tensor.Dim, "memref.dim")
def _dim(op: Operation, m: Machine) -> np.int64:
    source, axis = m.all(op.operands)
    return slices.size_along(source.shape, axis)


@evaluates(tensor.Rank, "memref.rank")
def _rank(op: Operation, m: Machine) -> np.int64:
    return np.int64(len(m[op.operands[0]].shape))


@evaluates(tensor.Cast)
def _cast(op: tensor.Cast, m: Machine) -> Any:
    slices.check_cast(op, m[op.source].shape)
    return m[op.source]


@evaluates(tensor.Bitcast)
def _bitcast(op: tensor.Bitcast, m: Machine) -> Any:
    slices.check_cast(op, m[op.source].shape)
    return numbers.from_bits(numbers.to_bits(m[op.source], op.source.type.element), op.result.type.element)


@evaluates(tensor.Extract)
def _extract(op: tensor.Extract, m: Machine) -> Any:
    source, *indices = m.all(op.operands)
    return source[check_indices(indices, source.shape)]


@evaluates(tensor.Insert)
def _insert(op: tensor.Insert, m: Machine) -> Array:
    result = m.take(op, op.dest)
    result[check_indices(m.all(op.indices), result.shape)] = m[op.scalar]
    return result


@evaluates(tensor.ExtractSlice)
def _extract_slice(op: tensor.ExtractSlice, m: Machine) -> Any:
    part = Slice.of(op, m, m[op.source].shape)
    shape = slices.without_dropped(op, part.sizes)
    slices.check_cast(op, shape)
    if 0 in shape:
        return m.repeated(0, op.result.type.element, shape)
    return m[op.source][part.subscript].reshape(shape)


def _insert_into(op: Any, m: Machine, destination: Array) -> None:
    part, source = Slice.of(op, m, destination.shape), m[op.source]
    check_shape(source.shape, slices.without_dropped(op, part.sizes), "a source")
    if source.size:
        destination[part.subscript] = source.reshape(part.sizes)


@evaluates(tensor.InsertSlice)
def _insert_slice(op: tensor.InsertSlice, m: Machine) -> Array:
    result = m.take(op, op.dest)
    _insert_into(op, m, result)
    return result


@evaluates(tensor.ParallelInsertSlice)
def _parallel_insert_slice(op: tensor.ParallelInsertSlice, m: Machine) -> None:
    loop = op.dest.owner
    assert loop is not None
    _insert_into(op, m, m[loop.results[op.dest.index - len(op.dest.block.args)]])


@evaluates(tensor.CollapseShape)
def _collapse_shape(op: tensor.CollapseShape, m: Machine) -> Any:
    source = m[op.operands[0]]
    return source.reshape(slices.collapsed_shape(op, source.shape))


@evaluates(tensor.ExpandShape)
def _expand_shape(op: tensor.ExpandShape, m: Machine) -> Any:
    source = m[op.operands[0]]
    return source.reshape(slices.expanded_shape(op, m, source.shape))


@evaluates(tensor.Reshape)
def _reshape(op: tensor.Reshape, m: Machine) -> Any:
    source, extents = m.all(op.operands)
    return source.reshape(slices.reshaped_shape(op, source.shape, extents))


@evaluates(tensor.Concat)
def _concat(op: tensor.Concat, m: Machine) -> Array:
    parts = m.all(op.operands)
    expected = [ir.DYNAMIC if axis == op.dim else size for axis, size in enumerate(parts[0].shape)]
    for part in parts:
        check_shape(part.shape, expected, "an input")
    result = np.concatenate(parts, op.dim)
    slices.check_cast(op, result.shape)
    return result


def _points(whole: Sequence[int], dims: Sequence[int], coordinates: Array) -> tuple[Any, ...]:
    """The subscript of a gather or scatter: the coordinates' axes first, then one for each of `whole`."""
    check_shape(coordinates.shape[-1:], [len(dims)], "coordinates")
    indices = grid([1 if axis in dims else size for axis, size in enumerate(whole)])
    for position, axis in enumerate(dims):
        indices[axis] = coordinates[(..., position, *[None] * len(whole))].astype(np.int64)
    return check_indices(indices, whole)


def _gathered_shape(whole: Sequence[int], dims: Sequence[int], coordinates: Array, rank: int) -> list[int]:
    kept = [size for axis, size in enumerate(whole) if axis not in dims]
    units = [1 if axis in dims else size for axis, size in enumerate(whole)]
    return [*coordinates.shape[:-1], *(kept if rank == coordinates.ndim - 1 + len(kept) else units)]


@evaluates(tensor.Gather)
def _gather(op: tensor.Gather, m: Machine) -> Any:
    source, coordinates = m.all(op.operands)
    shape = _gathered_shape(source.shape, op.gather_dims, coordinates, op.result.type.rank)
    return source[_points(source.shape, op.gather_dims, coordinates)].reshape(shape)


@evaluates(tensor.Scatter)
def _scatter(op: tensor.Scatter, m: Machine) -> Array:
    source, coordinates, result = m[op.source], m[op.indices], m.take(op, op.dest)
    shape = _gathered_shape(result.shape, op.scatter_dims, coordinates, source.ndim)
    check_shape(source.shape, shape, "a source")
    points = _points(result.shape, op.scatter_dims, coordinates)
    result[points] = source.reshape(result[points].shape)
    writes = np.zeros(result.shape, np.int64)
    np.add.at(writes, points, 1)
    return m.undefined_where(writes > 1, result, op.result.type.element)  # type: ignore[no-any-return]
