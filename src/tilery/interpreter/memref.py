"""The memref dialect."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

import tilery.interpreter.tensor  # noqa: F401  (dim and rank)
from tilery import ir
from tilery.arrays.constants import to_array
from tilery.arrays.dtypes import dtype_of
from tilery.arrays.vector_layout import padded_shape, why_not_in_bytes
from tilery.dialects import memref
from tilery.interpreter import memory, numbers, slices
from tilery.interpreter.machine import Fault, Machine, Unsupported, check_indices, check_shape, evaluates
from tilery.interpreter.memory import MemRef
from tilery.interpreter.overlap import assign
from tilery.interpreter.slices import Slice
from tilery.ir import Operation, join_mixed
from tilery.ir.layouts import row_major_strides, strided_layout

_PAGE_BYTES = 4096  # a shift by whole pages keeps every alignment


@evaluates(memref.Alloc, memref.Alloca)
def _allocate(op: Any, m: Machine) -> MemRef:
    type, on_stack = op.result.type, isinstance(op, memref.Alloca)
    shape, symbols = m.ints(op.mixed_sizes), m.ints(op.symbol_operands)
    result = memory.allocate(m, type, shape, "the stack" if on_stack else "the heap", symbols)
    if on_stack:
        m.stack.append(result.allocation)
    return result


@evaluates(memref.AllocaScope)
def _alloca_scope(op: Operation, m: Machine) -> list[Any]:
    return memory.run_in_scope(m, op.regions[0], [])


@evaluates(memref.Dealloc)
def _dealloc(op: Operation, m: Machine) -> None:
    m[op.operands[0]].free()


@evaluates(memref.Realloc)
def _realloc(op: Operation, m: Machine) -> MemRef:
    old, type = m[op.operands[0]], op.result.type
    new = memory.allocate(m, type, m.ints(join_mixed(op.operands[1:], type.shape)), "the heap")
    kept = min(old.shape[0], new.shape[0])
    new.array[:kept] = old.array[:kept]
    old.free()
    return new


@evaluates(memref.GetGlobal)
def _get_global(op: memref.GetGlobal, m: Machine) -> MemRef:
    def initialize(variable: memref.Global) -> MemRef:
        if variable.initial_value is None:
            raise Unsupported(f"the external global @{variable.sym_name} has no definition")
        storage = memory.allocate(m, op.result.type, op.result.type.shape, "a global")
        if variable.initial_value is not ir.UNIT:
            storage.array[...] = to_array(variable.initial_value)
        if variable.constant:
            storage.data.flags.writeable = False
        return storage

    return m.once(op.definition, initialize)


def load(source: MemRef, indices: list[Any]) -> Any:
    element = source.array[check_indices(indices, source.shape)]
    return element.copy() if source.lanes else element


def store(value: Any, target: MemRef, indices: list[Any]) -> None:
    target.writable[check_indices(indices, target.shape)] = value


@evaluates(memref.Load)
def _load(op: Operation, m: Machine) -> Any:
    source, *indices = m.all(op.operands)
    return load(source, indices)


@evaluates(memref.Store)
def _store(op: Operation, m: Machine) -> None:
    value, target, *indices = m.all(op.operands)
    store(value, target, indices)


def atomic_combiner(kind: str) -> str:
    return kind + "i" if kind in ("maxs", "maxu", "mins", "minu") else kind


def combine_atomically(m: Machine, kind: str, old: Any, value: Any, type: ir.Type) -> Any:
    return value if kind == "assign" else numbers.combine(m, atomic_combiner(kind), old, value, type)


@evaluates(memref.AtomicRMW)
def _atomic_update(op: memref.AtomicRMW, m: Machine) -> Any:
    value, target, *indices = m.all(op.operands)
    old = load(target, indices)
    store(combine_atomically(m, op.kind, old, value, op.result.type), target, indices)
    return old


@evaluates(memref.GenericAtomicRMW)
def _generic_atomic_update(op: Operation, m: Machine) -> Any:
    target, *indices = m.all(op.operands)
    old = load(target, indices)
    store(m.run(op.regions[0], [old])[0], target, indices)
    return old


@evaluates(memref.Copy)
def _copy(op: Operation, m: Machine) -> None:
    source, target = m.all(op.operands)
    check_shape(source.shape, target.shape, "a source")
    m.spend(math.prod(source.shape))
    assign(target.writable, source.array)


@evaluates(memref.Prefetch, "affine.prefetch")
def _prefetch(op: Operation, m: Machine) -> None:
    pass


@evaluates(memref.AssumeAlignment, memref.DistinctObjects, memref.MemorySpaceCast)
def _same_memory(op: Operation, m: Machine) -> list[Any]:
    return m.all(op.operands)


@evaluates(memref.Cast)
def _cast(op: Operation, m: Machine) -> Any:
    source, type = m[op.operands[0]], op.result.type
    slices.check_cast(op, source.shape)
    if isinstance(type, ir.MemRefType) and 0 not in source.shape and (layout := strided_layout(type)):
        wanted = row_major_strides(source.shape) if type.layout is None else layout.strides
        strides = [
            want if size == 1 else have for size, have, want in zip(source.shape, source.strides, wanted)
        ]
        if not ir.compatible_shapes([source.offset, *strides], [layout.offset, *wanted]):
            raise Fault(
                f"expected a {type}, but got strides {list(source.strides)} and offset {source.offset}"
            )
    return source


@evaluates(memref.SubView)
def _subview(op: memref.SubView, m: Machine) -> MemRef:
    source: MemRef = m[op.operands[0]]
    part = Slice.of(op, m, source.shape)
    offset = source.offset + sum(index * stride for index, stride in zip(part.offsets, source.strides))
    strides = [step * stride for step, stride in zip(part.strides, source.strides)]
    return source.viewed(offset, slices.without_dropped(op, part.sizes), slices.without_dropped(op, strides))


@evaluates(memref.ReinterpretCast)
def _reinterpret_cast(op: memref.ReinterpretCast, m: Machine) -> Any:
    (offset,) = m.ints(op.mixed_offsets)
    return m[op.operands[0]].viewed(offset, m.ints(op.mixed_sizes), m.ints(op.mixed_strides))


@evaluates(memref.Transpose)
def _transpose(op: memref.Transpose, m: Machine) -> MemRef:
    source: MemRef = m[op.operands[0]]
    order = op.permutation.positions
    return source.viewed(source.offset, [source.shape[i] for i in order], [source.strides[i] for i in order])


@evaluates(memref.CollapseShape)
def _collapse_shape(op: memref.CollapseShape, m: Machine) -> MemRef:
    source: MemRef = m[op.operands[0]]
    strides = []
    for group in op.reassociation:
        axes = [axis for axis in group if source.shape[axis] != 1] or [group[-1]]
        for outer, inner in pairwise(axes):
            is_contiguous = source.strides[outer] == source.strides[inner] * source.shape[inner]
            if not is_contiguous and 0 not in source.shape:
                raise Fault(
                    f"can't collapse dimensions {outer} and {inner}: the strides are {list(source.strides)}"
                )
        strides.append(source.strides[axes[-1]])
    return source.viewed(source.offset, slices.collapsed_shape(op, source.shape), strides)


@evaluates(memref.ExpandShape)
def _expand_shape(op: memref.ExpandShape, m: Machine) -> MemRef:
    source: MemRef = m[op.operands[0]]
    shape, strides = slices.expanded_shape(op, m, source.shape), []
    for group, stride in zip(op.reassociation, source.strides):
        strides += [stride * step for step in row_major_strides([shape[axis] for axis in group])]
    return source.viewed(source.offset, shape, strides or None)


@evaluates(memref.Reshape)
def _reshape(op: Operation, m: Machine) -> Any:
    source, extents = m.all(op.operands)
    return source.viewed(source.offset, slices.reshaped_shape(op, source.shape, extents.array))


@evaluates(memref.View)
def _view(op: memref.View, m: Machine) -> MemRef:
    source, type = m[op.operands[0]], op.result.type
    (shift,), shape = m.ints(op.operands[1:2]), m.ints(op.mixed_sizes)
    dtype = dtype_of(memory.scalar_type(type))
    lanes, room = type.element.shape, padded_shape(type.element)
    if dtype.hasobject:
        raise Unsupported(f"'{op.name}' of integers wider than 64 bits is not supported at run time")
    if reason := why_not_in_bytes(type.element):
        raise Unsupported(reason)
    end = shift + math.prod([*shape, *room]) * dtype.itemsize
    if not 0 <= shift <= end <= source.shape[0]:
        raise Fault(f"views bytes {shift} to {end}, out of bounds for {source.shape[0]} bytes")
    data = source.array[shift:end].view(dtype)
    return MemRef(source.allocation, data, 0, 0, (), (), lanes, room).viewed(0, shape)


@evaluates(memref.ExtractStridedMetadata)
def _extract_strided_metadata(op: Operation, m: Machine) -> list[Any]:
    source: MemRef = m[op.operands[0]]
    base = replace(source, offset=0, shape=(), strides=())
    return [base, *map(np.int64, (source.offset, *source.shape, *source.strides))]


@evaluates(memref.ExtractAlignedPointerAsIndex)
def _extract_pointer(op: Operation, m: Machine) -> np.int64:
    source: MemRef = m[op.operands[0]]
    scramble = _PAGE_BYTES * m.options.undefined  # addresses can be compared, but no result may depend on one
    return np.int64(source.data.ctypes.data + source.base * source.data.itemsize + scramble)
