"""The ops of the vector dialect that read and write tensors and memrefs."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tilery import ir
from tilery.arrays.arguments import Array
from tilery.interpreter import memory
from tilery.interpreter.lanes import grid
from tilery.interpreter.machine import Fault, Machine, Unsupported, check_indices, evaluates
from tilery.interpreter.memory import MemRef
from tilery.ir import Operation


def enclosing_mask(op: Operation, m: Machine) -> Any:
    """The mask of the `vector.mask` around the op, or True."""
    parent = op.parent_op
    return m[parent.operands[0]] if parent is not None and parent.name == "vector.mask" else True


def _lanes(
    shape: Sequence[int],
    starts: Sequence[Any],
    extents: Sequence[int],
    mask: Any,
    clipped: Collection[int] = (),
) -> tuple[Array, tuple[Any, ...]]:
    """Which lanes of a box are accessed, and their subscript. On `clipped` axes, those outside are left out."""
    indices = [start + offsets for start, offsets in zip(starts, grid(extents))]
    active = np.broadcast_to(mask, extents)
    for axis in clipped:
        active = active & (indices[axis] >= 0) & (indices[axis] < shape[axis])
    return active, check_indices([np.broadcast_to(index, extents)[active] for index in indices], shape)


def _read(
    array: Array, starts: Sequence[Any], vector: Array, mask: Any, clipped: Collection[int] = ()
) -> Array:
    """Overwrites the active lanes of `vector`, which has an axis for each of the array's."""
    rank = len(starts)
    active, subscript = _lanes(array.shape, starts, vector.shape[:rank], mask, clipped)
    vector[active] = array[subscript]
    return vector


def _write(
    array: Array, starts: Sequence[Any], vector: Array, mask: Any, clipped: Collection[int] = ()
) -> None:
    active, subscript = _lanes(array.shape, starts, vector.shape[: len(starts)], mask, clipped)
    if active.any():
        array[subscript] = vector[active] if starts else vector


def _box(target: MemRef, shape: Sequence[int]) -> tuple[int, ...]:
    """A vector's shape, with unit sizes for the leading axes of the memref."""
    spare = len(target.shape) + len(target.lanes) - len(shape)
    if math.prod(shape[: max(-spare, 0)]) != 1:
        raise Unsupported("a vector of a higher rank than its memref can't be loaded or stored")
    return (1,) * spare + tuple(shape[max(-spare, 0) :])


def load(source: MemRef, indices: Sequence[Any], shape: Sequence[int]) -> Array:
    return _read(source.array, indices, np.empty(_box(source, shape), source.data.dtype), True).reshape(shape)


def store(vector: Array, target: MemRef, indices: Sequence[Any]) -> None:
    _write(target.writable, indices, vector.reshape(_box(target, vector.shape)), True)


@evaluates("vector.load")
def _load(op: Operation, m: Machine) -> Array:
    source, *indices = m.all(op.operands)
    return load(source, indices, op.result.type.shape)


@evaluates("vector.store")
def _store(op: Operation, m: Machine) -> None:
    vector, target, *indices = m.all(op.operands)
    store(vector, target, indices)


@evaluates("vector.maskedload")
def _masked_load(op: Operation, m: Machine) -> Array:
    source, *indices, mask, fallback = m.all(op.operands)
    box = _box(source, mask.shape)
    return _read(source.array, indices, fallback.reshape(box).copy(), mask.reshape(box)).reshape(mask.shape)


@evaluates("vector.maskedstore")
def _masked_store(op: Operation, m: Machine) -> None:
    target, *indices, mask, vector = m.all(op.operands)
    box = _box(target, mask.shape)
    _write(target.writable, indices, vector.reshape(box), mask.reshape(box))


@evaluates("vector.expandload")
def _expand_load(op: Operation, m: Machine) -> Array:
    source, *indices, mask, fallback = m.all(op.operands)
    result: Array = fallback.copy()
    for row in np.ndindex(mask.shape[:-1]):
        result[row][mask[row]] = load(source, _shifted(indices, row), [mask[row].sum()])
    return result


@evaluates("vector.compressstore")
def _compress_store(op: Operation, m: Machine) -> None:
    target, *indices, mask, vector = m.all(op.operands)
    for row in np.ndindex(mask.shape[:-1]):
        store(vector[row][mask[row]], target, _shifted(indices, row))


def _shifted(indices: Sequence[Any], row: Sequence[int]) -> list[Any]:
    return [index + shift for index, shift in zip(indices, [0] * (len(indices) - len(row) - 1) + [*row, 0])]


def _scattered(shape: Sequence[int], starts: Sequence[Any], offsets: Array) -> tuple[Any, ...]:
    """The offsets count elements in row-major order, so they may carry over into outer axes."""
    flat = 0
    for start, size in zip(starts, shape):
        flat = flat * size + int(start)
    positions = offsets.astype(np.int64) + ir.wrap_signed(flat, 64)
    outside = positions[(positions < 0) | (positions >= math.prod(shape))]
    if outside.size:
        raise Fault(f"accesses element {outside[0]}, out of bounds for the shape {list(shape)}")
    return np.unravel_index(positions, shape) if shape and positions.size else (positions,) * len(shape)


@evaluates("vector.gather")
def _gather(op: Operation, m: Machine) -> Array:
    base, *starts, offsets, mask, fallback = m.all(op.operands)
    array, mask = memory.contents(base), mask & enclosing_mask(op, m)
    result: Array = fallback.copy()
    result[mask] = array[_scattered(array.shape, starts, offsets[mask])]
    return result


@evaluates("vector.scatter")
def _scatter(op: Operation, m: Machine) -> Array:
    *starts, offsets, mask, vector = m.all(op.operands[1:])
    array = memory.destination(m, op, op.operands[0])
    array[_scattered(array.shape, starts, offsets[mask])] = vector[mask]
    return array


class _Transfer:
    """A transfer's vector as a box with the axes of its tensor or memref, whose elements may be vectors."""

    def __init__(self, op: Any, m: Machine, shape: Sequence[int]) -> None:
        results, rank = op.permutation_map.results, len(op.indices)
        self.starts = m.all(op.indices)
        along = {result.value: lane for lane, result in enumerate(results) if result.is_dim}
        self.clipped = [axis for axis, lane in along.items() if not op.in_bounds[lane]]
        extents = [shape[along[axis]] if axis in along else 1 for axis in range(rank)]
        self.box = (*extents, *shape[len(results) :])
        self.order = [along[axis] for axis in sorted(along)]  # the vector's axes, in the order of the box
        self.order += [lane for lane in range(len(shape)) if lane not in self.order and lane < len(results)]
        self.order += range(len(results), len(shape))
        self.unbroadcast = [
            1 if i < len(results) and not results[i].is_dim else n for i, n in enumerate(shape)
        ]
        mask = enclosing_mask(op, m) & (True if op.mask is None else m[op.mask])
        self.mask = np.reshape(mask, extents) if np.size(mask) > 1 else np.all(mask)


@evaluates("vector.transfer_read")
def _transfer_read(op: Any, m: Machine) -> Array:
    type, array = op.result.type, memory.contents(m[op.operands[0]])
    transfer = _Transfer(op, m, _in_elements(op.operands[0].type, type))
    padding = m.filled(m[op.padding], type.element, transfer.box)
    box = _read(array, transfer.starts, padding, transfer.mask, transfer.clipped)
    in_box_order = box.reshape([transfer.unbroadcast[lane] for lane in transfer.order])
    return np.broadcast_to(in_box_order.transpose(np.argsort(transfer.order)), type.shape)


@evaluates("vector.transfer_write")
def _transfer_write(op: Any, m: Machine) -> Array:
    vector, base = op.operands[:2]
    transfer, array = _Transfer(op, m, _in_elements(base.type, vector.type)), memory.destination(m, op, base)
    box = m[vector].transpose(transfer.order).reshape(transfer.box)
    _write(array, transfer.starts, box, transfer.mask, transfer.clipped)
    return array


def _in_elements(base: ir.Type, vector: ir.Type) -> tuple[int, ...]:
    lanes = base.element.shape
    if memory.scalar_type(base) is not vector.element or (lanes and vector.shape[-len(lanes) :] != lanes):
        raise Unsupported(f"a transfer between {base} and {vector} is not supported at run time")
    return vector.shape


@evaluates("vector.type_cast")
def _type_cast(op: Operation, m: Machine) -> MemRef:
    source: MemRef = m[op.operands[0]]
    type = op.result.type
    return replace(source, base=source.start, lanes=type.element.shape).viewed(0, type.shape)
