"""The ops of the vector dialect that work on values. Those that touch memory are in `transfers`."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

import tilery.interpreter.math  # fma
import tilery.interpreter.tensor  # noqa: F401  (from_elements)
from tilery import ir
from tilery.affine import invert_permutation
from tilery.arrays.dtypes import Array
from tilery.arrays.printing import vector_print_text
from tilery.dialects import vector
from tilery.interpreter import numbers
from tilery.interpreter.lanes import grid
from tilery.interpreter.machine import Machine, Unsupported, evaluates
from tilery.interpreter.transfers import enclosing_mask, mask_of_lanes
from tilery.ir import Operation, Type


@evaluates(vector.Broadcast)
def _broadcast(op: Operation, m: Machine) -> Array:
    return m.repeated(m[op.operands[0]], op.result.type.element, op.result.type.shape)


@evaluates(vector.ShapeCast)
def _shape_cast(op: Operation, m: Machine) -> Any:
    return m[op.operands[0]].reshape(op.result.type.shape)


@evaluates(vector.Transpose)
def _transpose(op: vector.Transpose, m: Machine) -> Any:
    return m[op.operands[0]].transpose(op.permutation)


@evaluates(vector.BitCast)
def _bit_cast(op: Operation, m: Machine) -> Any:
    source, target = op.operands[0].type.element, op.result.type.element
    words = np.ravel(numbers.to_bits(m[op.operands[0]], source)).tolist()
    bits = "".join(f"{word:0{source.bits}b}"[::-1] for word in words)  # the lowest bit first
    parts = [int(bits[i : i + target.bits][::-1], 2) for i in range(0, len(bits), target.bits)]
    return numbers.from_bits(np.array(parts, object), target).reshape(op.result.type.shape)


@evaluates(vector.Step)
def _step(op: Operation, m: Machine) -> Array:
    return np.arange(op.result.type.shape[0], dtype=np.int64)


@evaluates(vector.CreateMask, vector.ConstantMask)
def _mask(op: Operation, m: Machine) -> Array:
    sizes = op.mask_dim_sizes if isinstance(op, vector.ConstantMask) else m.ints(op.operands)
    mask = m.filled(False, ir.I1, op.result.type.shape or (1,))
    mask[tuple(slice(max(size, 0)) for size in sizes)] = True
    return mask.reshape(op.result.type.shape)


def _position(op: vector.Extract | vector.Insert, m: Machine, shape: Sequence[int]) -> tuple[int, ...] | None:
    """None if it is out of bounds, which makes the result poison."""
    position = m.ints(op.position)
    return tuple(position) if all(0 <= index < size for index, size in zip(position, shape)) else None


@evaluates(vector.Extract)
def _extract(op: vector.Extract, m: Machine) -> Any:
    source, type = m[op.operands[0]], op.result.type
    position = _position(op, m, source.shape)
    found = m.undefined(type.element) if position is None else np.reshape(source[position], type.shape)
    result = m.repeated(found, type.element, type.shape)
    return result if isinstance(type, ir.VectorType) else result[()]


@evaluates(vector.Insert)
def _insert(op: vector.Insert, m: Machine) -> Array:
    value, result = m[op.operands[0]], m.take(op, op.operands[1])
    position = _position(op, m, result.shape)
    if position is None:
        result[...] = m.undefined(op.result.type.element)
    else:
        result[position] = value
    return result


@evaluates(vector.ExtractStridedSlice)
def _extract_strided_slice(op: vector.ExtractStridedSlice, m: Machine) -> Any:
    return m[op.operands[0]][tuple(slice(start, start + size) for start, size in zip(op.offsets, op.sizes))]


@evaluates(vector.InsertStridedSlice)
def _insert_strided_slice(op: vector.InsertStridedSlice, m: Machine) -> Array:
    value, result = m[op.operands[0]], m.take(op, op.operands[1])
    sizes = (1,) * (result.ndim - value.ndim) + value.shape
    result[tuple(slice(start, start + size) for start, size in zip(op.offsets, sizes))] = value
    return result


@evaluates(vector.ToElements)
def _to_elements(op: Operation, m: Machine) -> list[Any]:
    return list(np.ravel(m[op.operands[0]]))


@evaluates(vector.Shuffle)
def _shuffle(op: vector.Shuffle, m: Machine) -> Any:
    both = np.concatenate([np.atleast_1d(x) for x in m.all(op.operands)])
    choices = np.array(op.mask)
    is_poison = (choices < 0).reshape(-1, *[1] * (both.ndim - 1))
    return m.undefined_where(is_poison, both[choices], op.result.type.element)


@evaluates(vector.Interleave)
def _interleave(op: Operation, m: Machine) -> Array:
    return np.stack(m.all(op.operands), -1).reshape(op.result.type.shape)


@evaluates(vector.Deinterleave)
def _deinterleave(op: Operation, m: Machine) -> list[Any]:
    source = m[op.operands[0]]
    return [source[..., 0::2], source[..., 1::2]]


@evaluates(vector.Print)
def _print(op: Operation, m: Machine) -> None:
    sys.stdout.write(vector_print_text(op, m[op.operands[0]] if op.operands else None))


@evaluates(vector.Mask)
def _masked(op: vector.Mask, m: Machine) -> list[Any]:
    results = m.run(op.body, [])
    if op.passthru is None or not isinstance(op.passthru.type, ir.VectorType):
        return results
    return [np.where(mask_of_lanes(op, m), results[0], m[op.passthru])]


def _combiner(kind: str, type: Type) -> str:
    """The name in arith of a combining kind."""
    if kind in numbers.COMBINERS:
        return kind
    name = kind + ("f" if isinstance(type, ir.FloatType) else "i")
    if name not in numbers.COMBINERS:
        raise Unsupported(f"values of type {type} can't be combined with '{kind}'")
    return name


def _reduce(op: Any, m: Machine, start: Any, terms: Any, axes: Sequence[int]) -> Any:
    """Folds `terms` along `axes` into `start`, leaving out those that an enclosing mask turns off."""
    type, mask = op.result.type, enclosing_mask(op, m)
    name = _combiner(op.kind, type.element)
    m.spend(terms.size)

    def in_rows(array: Any) -> Any:
        moved = array.transpose([*axes, *(axis for axis in range(terms.ndim) if axis not in axes)])
        return moved.reshape(-1, *moved.shape[len(axes) :])

    if mask is True or mask.all():
        return numbers.fold(m, name, start, in_rows(terms), type.element)
    for term, active in zip(in_rows(terms), in_rows(mask.reshape(terms.shape))):
        if active.any():
            start = np.where(active, numbers.combine(m, name, start, term, type.element), start)[()]
    return start


@evaluates(vector.MultiDimReduction)
def _multi_reduction(op: vector.MultiDimReduction, m: Machine) -> Any:
    source, start = m.all(op.operands)
    return _reduce(op, m, start, source, sorted(op.reduction_dims))


@evaluates(vector.Reduction)
def _reduction(op: vector.Reduction, m: Machine) -> Any:
    source, *start = m.all(op.operands)
    terms, type = np.ravel(source), op.result.type
    name = _combiner(op.kind, type)
    return _reduce(op, m, start[0] if start else numbers.identity(name, type), terms, [0])


def _promoted(x: Any, source: Type, target: Type) -> Any:
    if isinstance(target, ir.FloatType):
        return numbers.to_float(numbers.signed(x, source), target)
    return numbers.wrap(numbers.signed(x, source), target)


@evaluates(vector.Contraction)
def _contract(op: vector.Contraction, m: Machine) -> Any:
    *factors, start = m.all(op.operands[:3])
    maps, type = op.indexing_maps, op.result.type.element
    sizes = {loop: size for map, x in zip(maps, factors) for loop, size in zip(map.positions, x.shape)}
    shape = [sizes[loop] for loop in range(len(sizes))]
    m.spend(math.prod(shape))
    point = grid(shape)
    lhs, rhs = (
        _promoted(x, value.type.element, type)[tuple(map.evaluate(point))]
        for x, value, map in zip(factors, op.operands, maps)
    )
    products = numbers.combine(m, _combiner("mul", type), lhs, rhs, type)
    kept = maps[2].positions
    reduced, order = [loop for loop in range(len(shape)) if loop not in kept], invert_permutation(kept)
    total = _reduce(op, m, np.transpose(start, order) if kept else start, products, reduced)
    return total.transpose(invert_permutation(order)) if kept else total


@evaluates(vector.OuterProduct)
def _outer_product(op: vector.OuterProduct, m: Machine) -> Any:
    lhs, rhs, *start = m.all(op.operands)
    type = op.result.type.element
    lhs = lhs[:, None] if op.result.type.rank == 2 else lhs
    product = numbers.combine(m, _combiner("mul", type), lhs, rhs, type)
    if not start:
        return m.undefined_where(np.logical_not(enclosing_mask(op, m)), product, type)
    return _reduce(op, m, start[0], product, [])


@evaluates(vector.Scan)
def _scan(op: vector.Scan, m: Machine) -> list[Any]:
    source, start = m.all(op.operands)
    type, rows = op.results[0].type.element, np.moveaxis(source, op.reduction_dim, 0)
    totals = [rows[0] if op.inclusive else start[()]]
    terms = rows[1:] if op.inclusive else rows[:-1]
    for row in terms:
        totals.append(numbers.combine(m, _combiner(op.kind, type), totals[-1], row, type))
    scanned = np.array(totals, source.dtype)
    return [np.moveaxis(scanned, 0, op.reduction_dim), scanned[-1, ...]]
