"""The ops of the vector dialect that read and write tensors and memrefs."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tilery import ir
from tilery.affine import invert_permutation
from tilery.arrays.dtypes import Array
from tilery.arrays.vector_layout import has_gaps_between_rows, padded_shape, why_not_as_scalars
from tilery.dialects import vector
from tilery.interpreter import memory, numbers
from tilery.interpreter.lanes import grid
from tilery.interpreter.machine import Fault, Machine, Unsupported, check_indices, evaluates
from tilery.interpreter.memory import MemRef
from tilery.interpreter.overlap import assign
from tilery.ir import Operation


def enclosing_mask(op: Operation, m: Machine) -> Any:
    """The mask of the `vector.mask` around the op, or True."""
    parent = op.parent_op
    return m[parent.operands[0]] if parent is not None and parent.name == "vector.mask" else True


def _lanes(
    shape: Sequence[int], starts: Sequence[Any], extents: Sequence[int], mask: Any, clipped: Collection[int]
) -> tuple[Any, tuple[Any, ...]]:
    """The subscripts of the accessed lanes: in a box, and in the array, which `clipped` axes may leave."""
    spans = [slice(int(start), int(start) + extent) for start, extent in zip(starts, extents)]
    if (mask is True or mask.all()) and all(
        0 <= span.start <= span.stop <= n for span, n in zip(spans, shape)
    ):
        return ..., (*spans, ...)
    indices = [start + offsets for start, offsets in zip(starts, grid(extents))]
    active = np.broadcast_to(mask, extents)
    for axis in clipped:
        active = active & (indices[axis] >= 0) & (indices[axis] < shape[axis])
    subscript = check_indices([np.broadcast_to(index, extents)[active] for index in indices], shape)
    return active, subscript or (active,)


def _read(array: Array, starts: Sequence[Any], box: Array, mask: Any, clipped: Collection[int] = ()) -> Array:
    """Overwrites the active lanes of `box`, which has an axis for each of the array's."""
    active, subscript = _lanes(array.shape, starts, box.shape[: len(starts)], mask, clipped)
    box[active] = array[subscript]
    return box


def _write(array: Array, starts: Sequence[Any], box: Array, mask: Any, clipped: Collection[int] = ()) -> None:
    active, subscript = _lanes(array.shape, starts, box.shape[: len(starts)], mask, clipped)
    if active is ...:
        assign(array[subscript], box)
    else:
        array[subscript] = box[active]


def _box(target: MemRef, shape: Sequence[int]) -> tuple[int, ...]:
    """A vector's shape, with unit sizes for the leading axes of the memref."""
    spare = len(target.shape) + len(target.lanes) - len(shape)
    if math.prod(shape[: max(-spare, 0)]) != 1:
        raise Unsupported("a vector of a higher rank than its memref can't be loaded or stored")
    return (1,) * spare + tuple(shape[max(-spare, 0) :])


def load(source: MemRef, indices: Sequence[Any], shape: Sequence[int]) -> Array:
    return _read(source.array, indices, np.empty(_box(source, shape), source.data.dtype), True).reshape(shape)


def store(values: Array, target: MemRef, indices: Sequence[Any]) -> None:
    _write(target.writable, indices, values.reshape(_box(target, values.shape)), True)


@evaluates(vector.Load)
def _load(op: Operation, m: Machine) -> Array:
    source, *indices = m.all(op.operands)
    return load(source, indices, op.result.type.shape)


@evaluates(vector.Store)
def _store(op: Operation, m: Machine) -> None:
    values, target, *indices = m.all(op.operands)
    store(values, target, indices)


@evaluates(vector.MaskedLoad)
def _masked_load(op: Operation, m: Machine) -> Array:
    source, *indices, mask, fallback = m.all(op.operands)
    box = _box(source, mask.shape)
    return _read(source.array, indices, fallback.reshape(box).copy(), mask.reshape(box)).reshape(mask.shape)


@evaluates(vector.MaskedStore)
def _masked_store(op: Operation, m: Machine) -> None:
    target, *indices, mask, values = m.all(op.operands)
    box = _box(target, mask.shape)
    _write(target.writable, indices, values.reshape(box), mask.reshape(box))


@evaluates(vector.ExpandLoad)
def _expand_load(op: Operation, m: Machine) -> Array:
    source, *indices, mask, fallback = m.all(op.operands)
    result: Array = fallback.copy()
    for row in np.ndindex(mask.shape[:-1]):
        result[row][mask[row]] = load(source, _shifted(indices, row), [mask[row].sum()])
    return result


@evaluates(vector.CompressStore)
def _compress_store(op: Operation, m: Machine) -> None:
    target, *indices, mask, values = m.all(op.operands)
    for row in np.ndindex(mask.shape[:-1]):
        store(values[row][mask[row]], target, _shifted(indices, row))


def _shifted(indices: Sequence[Any], row: Sequence[int]) -> list[Any]:
    return [index + shift for index, shift in zip(indices, [0] * (len(indices) - len(row) - 1) + [*row, 0])]


def _scattered(op: Any, shape: Sequence[int], starts: Sequence[Any], offsets: Array) -> tuple[Any, ...]:
    """The offsets count elements in row-major order, so they may carry over into outer axes."""
    flat = 0
    for start, size in zip(starts, shape):
        flat = flat * size + int(start)
    positions = numbers.wrap(numbers.signed(offsets, op.indices.type.element), ir.INDEX)
    positions += ir.wrap_signed(flat, 64)
    outside = positions[(positions < 0) | (positions >= math.prod(shape))]
    if outside.size:
        raise Fault(f"accesses element {outside[0]}, out of bounds for the shape {list(shape)}")
    return np.unravel_index(positions, shape) if shape and positions.size else (positions,) * len(shape)


@evaluates(vector.Gather)
def _gather(op: Operation, m: Machine) -> Array:
    base, *starts, offsets, mask, fallback = m.all(op.operands)
    array, mask = memory.contents(base), mask & enclosing_mask(op, m)
    result: Array = fallback.copy()
    result[mask] = array[_scattered(op, array.shape, starts, offsets[mask])]
    return result


@evaluates(vector.Scatter)
def _scatter(op: Operation, m: Machine) -> Array:
    *starts, offsets, mask, values = m.all(op.operands[1:])
    array = memory.destination(m, op, op.operands[0])
    array[_scattered(op, array.shape, starts, offsets[mask])] = values[mask]
    return array


class _Box:
    """A transfer's vector, laid along the axes of its tensor or memref, whose elements may be vectors."""

    def __init__(self, op: vector.Transfer) -> None:
        results, type, lanes = op.permutation_map.results, op.vector_type, op.base.type.element.shape
        along = {result.value: lane for lane, result in enumerate(results) if result.is_dim}
        broadcast = [lane for lane, result in enumerate(results) if not result.is_dim]
        self.indices, self.own_mask = op.indices, op.mask
        self.clipped = [axis for axis, lane in along.items() if not op.in_bounds[lane]]
        self.extents = [type.shape[along[axis]] if axis in along else 1 for axis in range(len(op.indices))]
        self.shape = (*self.extents, *lanes)
        # The vector's axes in the order of the box, and their sizes before any is broadcast.
        self.order = [*(along[axis] for axis in sorted(along)), *broadcast, *range(len(results), type.rank)]
        self.sizes = [1 if lane in broadcast else type.shape[lane] for lane in self.order]

    def mask(self, op: Operation, m: Machine) -> Any:
        mask = enclosing_mask(op, m) & (True if self.own_mask is None else m[self.own_mask])
        return mask if mask is True else mask.reshape(self.extents)

    def as_vector(self, box: Array) -> Array:
        """The lanes of a box in the vector's order, with size 1 where it is broadcast."""
        return box.reshape(self.sizes).transpose(invert_permutation(self.order))


def mask_of_lanes(op: vector.Mask, m: Machine) -> Any:
    """The op's mask with the axes of its result; those of a transfer's mask are in its base's order."""
    read = op.masked_op
    return m.once(read, _Box).as_vector(m[op.mask]) if isinstance(read, vector.TransferRead) else m[op.mask]


@evaluates(vector.TransferRead)
def _transfer_read(op: vector.TransferRead, m: Machine) -> Array:
    type, array, box = op.result.type, memory.contents(m[op.base]), m.once(op, _Box)
    padding = m.filled(m[op.padding], type.element, box.shape)
    values = box.as_vector(_read(array, m.all(box.indices), padding, box.mask(op, m), box.clipped))
    return values if values.shape == type.shape else np.broadcast_to(values, type.shape)


@evaluates(vector.TransferWrite)
def _transfer_write(op: vector.TransferWrite, m: Machine) -> Array:
    box, array = m.once(op, _Box), memory.destination(m, op, op.base)
    values = m[op.value_to_store].transpose(box.order).reshape(box.shape)
    _write(array, m.all(box.indices), values, box.mask(op, m), box.clipped)
    return array


@evaluates(vector.TypeCast)
def _type_cast(op: Operation, m: Machine) -> MemRef:
    source: MemRef = m[op.operands[0]]
    old, new = op.operands[0].type, op.result.type
    is_padded = source.room != source.lanes and has_gaps_between_rows(old)
    if is_padded and not has_gaps_between_rows(new):
        raise Unsupported(why_not_as_scalars(old))
    room = padded_shape(new.element) if is_padded else new.element.shape
    return replace(source, base=source.start, lanes=new.element.shape, room=room).viewed(0, new.shape)
