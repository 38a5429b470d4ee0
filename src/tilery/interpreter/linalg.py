"""The linalg dialect.

A structured op means its loop nest, run in order. Loops whose iterations can't affect each other run at
once instead, as the lanes of arrays. So do the terms of a plain reduction, which are then folded in order.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilery import ir
from tilery.affine import AffineMap, dim, invert_permutation
from tilery.arrays.dtypes import Array
from tilery.dialects import linalg
from tilery.interpreter import memory, numbers, winograd  # noqa: F401 (its rules are this dialect's)
from tilery.interpreter.lanes import grid, runs_on_lanes
from tilery.interpreter.machine import Fault, Machine, check_indices, check_shape, evaluates
from tilery.interpreter.overlap import repeats_addresses
from tilery.interpreter.scf import points
from tilery.ir import Operation

_POINTS_AT_ONCE = 2**18


@evaluates(*(name for name, kind in ir.registry.OPS.items() if issubclass(kind, linalg.StructuredOp)))
def _structured(op: linalg.StructuredOp, m: Machine) -> list[Any]:
    inputs = [memory.contents(m[value]) for value in op.inputs]
    outputs = [memory.destination(m, op, value) for value in op.inits]
    space = _IterationSpace(op, m, inputs, outputs)
    if 0 not in space.sizes:
        m.spend(math.prod(space.sizes))
        space.run()
    return [array for array, value in zip(outputs, op.inits) if ir.is_tensor(value.type)]


@evaluates(linalg.Index)
def _index(op: linalg.Index, m: Machine) -> Any:
    assert op.parent_op is not None
    return m.points[op.parent_op][op.dim]


class _IterationSpace:
    def __init__(self, op: linalg.StructuredOp, m: Machine, inputs: list[Any], outputs: list[Array]) -> None:
        self.op, self.m = op, m
        self.arrays, self.outputs = inputs + outputs, outputs
        self.maps: Sequence[AffineMap] = op.indexing_maps
        self.output_maps = self.maps[len(inputs) :]
        self.body = op.regions[0]
        self.sizes = self._loop_sizes()

    def _loop_sizes(self) -> list[int]:
        found: dict[int, tuple[int, str]] = {}
        for position, (array, map) in enumerate(zip(self.arrays, self.maps)):
            for axis, result in enumerate(map.results):
                if result.is_dim:
                    size, place = array.shape[axis], f"dimension {axis} of operand #{position}"
                    expected, source = found.setdefault(result.value, (size, place))
                    if size != expected:
                        raise Fault(f"expected {place} to be {expected}, as {source} is, but got {size}")
        return [found[loop][0] for loop in range(len(found))]

    def run(self) -> None:
        loops = range(len(self.sizes))
        on_lanes = runs_on_lanes(self.body) and not self._has_aliases()
        lanes = [i for i in loops if on_lanes and all(dim(i) in map.results for map in self.output_maps)]
        others = [i for i in loops if i not in lanes]
        combiners = self._combiners(others) if on_lanes and others else None
        if combiners:
            self._reduce(lanes, others, combiners)
            return
        point: list[Any] = [None] * len(loops)
        _assign(point, lanes, grid([self.sizes[i] for i in lanes]))
        for indices in points([range(self.sizes[i]) for i in others]):
            _assign(point, others, indices)
            self._store(point, self.m.run(self.body, self._arguments(point)))

    def _has_aliases(self) -> bool:
        """Whether an iteration might write what another reads or writes under another name."""
        if not self.op.on_buffers:
            return False
        for output, written in zip(self.outputs, self.output_maps):
            if repeats_addresses(output):
                return True
            for array, map in zip(self.arrays, self.maps):
                if array is not output or map is not written:
                    if np.may_share_memory(array, output):
                        return True
                elif sum(other is output for other in self.arrays) > 1 and not map.is_permutation:
                    return True
        return False

    def _subscript(self, array: Any, map: AffineMap, point: list[Any]) -> tuple[Any, ...]:
        indices = tuple(map.evaluate(point))
        return (
            indices if all(result.is_dim for result in map.results) else check_indices(indices, array.shape)
        )

    def _arguments(self, point: list[Any], count: int | None = None) -> list[Any]:
        self.m.points[self.op] = point
        values = []
        for array, map, argument in zip(self.arrays[:count], self.maps, self.body.block.args):
            subscript = self._subscript(array, map, point)
            is_read = argument.users and isinstance(array, np.ndarray)
            value = array[subscript] if is_read else array
            values.append(value.copy() if is_read and argument.type.shape else value)
        return values

    def _store(self, point: list[Any], values: list[Any]) -> None:
        for output, map, value in zip(self.outputs, self.output_maps, values):
            output[self._subscript(output, map, point)] = value

    def _combiners(self, reduced: list[int]) -> list[Operation] | None:
        """For each output, the op that joins a term to it, if the body does nothing else with outputs."""
        block = self.body.block
        combiners = []
        for total, value in zip(block.args[-len(self.outputs) :], block.terminator.operands):
            op = value.op
            if op is None or not (total.has_one_use and value.has_one_use and total in op.operands):
                return None
            if op.name.removeprefix("arith.") not in numbers.COMBINERS or "overflowFlags" in op.attrs:
                return None
            combiners.append(op)
        is_fixed = all(loop not in reduced for map in self.output_maps for loop in map.used_dims())
        return combiners if is_fixed and len(block.args) == len(self.arrays) else None

    def _reduce(self, lanes: list[int], reduced: list[int], combiners: list[Operation]) -> None:
        m, block, shape = self.m, self.body.block, [self.sizes[i] for i in lanes]
        point: list[Any] = [0] * len(self.sizes)
        _assign(point, lanes, grid(shape))
        totals = self._arguments(point)[-len(combiners) :]
        extents = [self.sizes[i] for i in reduced]
        count = math.prod(extents)
        batch = max(_POINTS_AT_ONCE // math.prod(shape), 1)
        for start in range(0, count, batch):
            flat = np.arange(start, min(start + batch, count))
            _assign(
                point, reduced, [i.reshape(-1, *[1] * len(lanes)) for i in np.unravel_index(flat, extents)]
            )
            inputs = self._arguments(point, len(self.arrays) - len(combiners))
            m.run_without(block, inputs, [*combiners, block.terminator])
            for i, (op, total) in enumerate(zip(combiners, block.args[-len(combiners) :])):
                type = op.result.type
                first, second = op.operands
                terms = m.repeated(m[second if first is total else first], type, (len(flat), *shape))
                totals[i] = numbers.fold(m, op.name.removeprefix("arith."), totals[i], terms, type)
        self._store(point, totals)


def _assign(point: list[Any], loops: Sequence[int], indices: Sequence[Any]) -> None:
    for loop, index in zip(loops, indices):
        point[loop] = index


def _tiling(
    op: linalg.Pack | linalg.UnPack, m: Machine, packed: Sequence[int]
) -> tuple[list[int], list[int]]:
    """The packed axes (outer, then inner) of each unpacked one in turn, and the sizes that they cover."""
    tiles = m.ints(op.mixed_tiles)
    if min(tiles, default=1) <= 0:
        raise Fault(f"has the tile sizes {tiles}, which must be positive")
    rank = len(packed) - len(tiles)
    check_shape(packed, [ir.DYNAMIC] * rank + tiles, "a packed tensor")
    groups = [[outer] for outer in invert_permutation(op.outer_order)]
    for inner, axis in enumerate(op.inner_dims_pos, rank):
        groups[axis].append(inner)
    return [i for group in groups for i in group], [math.prod(packed[i] for i in group) for group in groups]


def _check_covers(
    op: linalg.Pack | linalg.UnPack, m: Machine, covered: list[int], shape: Sequence[int], exactly: bool
) -> None:
    for axis, (available, size) in enumerate(zip(covered, shape)):
        if available < size or (available != size and (exactly or axis not in op.inner_dims_pos)):
            raise Fault(f"expected dimension {axis} to be {available}, which the tiles cover, but got {size}")
    for axis, tile in zip(op.inner_dims_pos, m.ints(op.mixed_tiles)):
        if covered[axis] - shape[axis] >= tile:
            raise Fault(f"has a whole tile of padding in dimension {axis}")


@evaluates(linalg.Pack)
def _pack(op: linalg.Pack, m: Machine) -> Any:
    source, packed = m[op.source], m[op.dest].shape
    order, covered = _tiling(op, m, packed)
    _check_covers(op, m, covered, source.shape, exactly=op.padding_value is None)
    padded = m.filled(m[op.padding_value] if op.padding_value else 0, op.source.type.element, covered)
    padded[tuple(map(slice, source.shape))] = source
    return padded.reshape([packed[i] for i in order]).transpose(invert_permutation(order))


@evaluates(linalg.UnPack)
def _unpack(op: linalg.UnPack, m: Machine) -> Any:
    source, shape = m[op.source], m[op.dest].shape
    order, covered = _tiling(op, m, source.shape)
    _check_covers(op, m, covered, shape, exactly=False)
    return source.transpose(order).reshape(covered)[tuple(map(slice, shape))]


@evaluates(linalg.Softmax)
def _softmax(op: linalg.Softmax, m: Machine) -> Any:
    x = memory.contents(m[op.input])
    output = memory.destination(m, op, op.output)
    type = op.input.type.element
    check_shape(output.shape, x.shape, "an output")
    if x.size:
        rows = np.moveaxis(x, op.dimension, 0)
        shifted = rows - numbers.fold(m, "maxnumf", rows[0], rows[1:], type)
        powers = m.rounded(numbers.to_float(np.exp(shifted.astype(np.float64)), type))
        quotients = m.rounded(powers / numbers.fold(m, "addf", powers[0], powers[1:], type))
        output[...] = np.moveaxis(quotients, 0, op.dimension)
    return output
