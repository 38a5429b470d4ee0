"""Memrefs: strided views of allocations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tilery import ir
from tilery.arrays.dtypes import Array
from tilery.arrays.vector_layout import padded_shape
from tilery.interpreter.machine import Fault, Machine, check_sizes
from tilery.ir import Type
from tilery.ir.layouts import row_major_strides, strided_layout

Owner = Literal["the heap", "the stack", "a global", "the caller"]
_LONGEST_STRIDE = 2**48  # a longer one is never stepped along, and would overflow NumPy's count of bytes


@dataclass(eq=False)
class Allocation:
    owner: Owner
    is_freed: bool = False


@dataclass(frozen=True, eq=False)
class MemRef:
    """`data` is flat and holds scalars. The offset and strides count elements, of `room` scalars each."""

    allocation: Allocation
    data: Array
    base: int  # the place in `data` from which the offset counts
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    lanes: tuple[int, ...] = ()
    room: tuple[int, ...] = ()  # `lanes` and their padding
    is_snapshot: bool = False  # whether `tilery.snapshot` made this copy

    @property
    def array(self) -> Array:
        if self.allocation.is_freed:
            raise Fault("uses memory that has been freed")
        return self._view

    @property
    def writable(self) -> Array:
        if not self.data.flags.writeable:
            raise Fault("writes to constant memory")
        return self.array

    @property
    def start(self) -> int:
        """The place in `data` of the first element."""
        return self.base + self.offset * math.prod(self.room)

    @property
    def addresses(self) -> range:
        """The bytes from the lowest element to the end of the highest."""
        origin, width = self.data.ctypes.data, self.data.itemsize
        return range(origin + self._places.start * width, origin + self._places.stop * width)

    @property
    def reaches_outside(self) -> bool:
        return bool(self._places) and (self._places.start < 0 or self._places.stop > len(self.data))

    @cached_property
    def _scalar_strides(self) -> list[int]:
        strides = [stride * math.prod(self.room) for stride in self.strides] + [*row_major_strides(self.room)]
        pairs = zip(self.shape + self.lanes, strides)
        return [stride if size > 1 or abs(stride) < _LONGEST_STRIDE else 0 for size, stride in pairs]

    @cached_property
    def _places(self) -> range:
        """Those in `data` from the lowest scalar to the highest."""
        if 0 in self.shape:
            return range(0)
        low, high = _reach(self.shape + self.lanes, self._scalar_strides)
        return range(self.start + low, self.start + high + 1)

    @cached_property
    def _view(self) -> Array:
        if self.reaches_outside:
            raise Fault("uses a memref that reaches outside its allocation")
        strides = [stride * self.data.itemsize for stride in self._scalar_strides]
        return as_strided(self.data[self.start :], self.shape + self.lanes, strides)

    def viewed(self, offset: int, shape: Sequence[int], strides: Sequence[int] | None = None) -> MemRef:
        check_sizes(shape)
        strides = row_major_strides(shape) if strides is None else strides
        return replace(self, offset=offset, shape=tuple(shape), strides=tuple(strides))

    def free(self) -> None:
        if self.allocation.owner != "the heap":
            raise Fault(f"frees memory that belongs to {self.allocation.owner}")
        if self.allocation.is_freed:
            raise Fault("frees memory that has been freed already")
        self.allocation.is_freed = True


def _reach(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """The least and greatest distance from the first element."""
    spans = [(size - 1) * stride for size, stride in zip(shape, strides) if size]
    return sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)


def scalar_type(type: Type) -> Type:
    """The element, or the element's element for a memref of vectors."""
    return type.element.element


def allocate(
    m: Machine, type: Type, shape: Sequence[int], owner: Owner, symbols: Sequence[int] = ()
) -> MemRef:
    """Memory with undefined contents, in the type's layout. `symbols` are those of the layout."""
    check_sizes(shape)
    offset, strides = _layout(type, shape, symbols)
    low, high = _reach(shape, strides)
    base = max(-offset - low, 0)
    room, element = padded_shape(type.element), scalar_type(type)
    count = 0 if 0 in shape else (base + offset + high + 1) * math.prod(room)
    data = m.filled(m.undefined(element), element, [count])
    return MemRef(
        Allocation(owner),
        data,
        base * math.prod(room),
        offset,
        tuple(shape),
        strides,
        type.element.shape,
        room,
    )


def _layout(type: Type, shape: Sequence[int], symbols: Sequence[int]) -> tuple[int, tuple[int, ...]]:
    dense = row_major_strides(shape)
    if not isinstance(type, ir.MemRefType) or type.layout is None or (layout := strided_layout(type)) is None:
        return 0, dense  # no op can tell where a layout without strides puts an element
    if symbols and isinstance(type.layout, ir.AffineMapAttr):
        points = [[int(i == axis) for i in range(type.rank)] for axis in range(-1, type.rank)]
        offset, *ends = (type.layout.value.evaluate([*point, *symbols])[0] for point in points)
        return offset, tuple(end - offset for end in ends)
    given = iter(symbols)
    pairs = zip((layout.offset, *layout.strides), (0, *_free_strides(shape, layout.strides)))
    offset, *strides = (next(given, free) if fixed == ir.DYNAMIC else fixed for fixed, free in pairs)
    return offset, tuple(strides)


def _free_strides(shape: Sequence[int], stated: Sequence[int]) -> Sequence[int]:
    """For the dynamic ones among those stated: row-major if that fits, and in any case without overlap."""
    dense = row_major_strides(shape)
    if all(stride in (ir.DYNAMIC, usual) for stride, usual in zip(stated, dense)):
        return dense
    span = 1 + sum(
        abs(stride) * max(size - 1, 0) for stride, size in zip(stated, shape) if stride != ir.DYNAMIC
    )
    sizes = [size if stride == ir.DYNAMIC else 1 for stride, size in zip(stated, shape)]
    return [span * stride for stride in row_major_strides(sizes)]


def copy_of(m: Machine, array: Any, type: Type) -> MemRef:
    memref = allocate(m, type, array.shape[: array.ndim - type.element.rank], "the heap")
    memref.array[...] = array
    return memref


def borrow(array: Array, type: Type, owner: Owner) -> MemRef:
    """A memref of the array's own memory."""
    offset, expected = _layout(type, array.shape, ())
    steps = zip(array.shape, array.strides, expected)
    strides = tuple(step // array.itemsize if size > 1 and array.size else free for size, step, free in steps)
    low, high = _reach(array.shape, strides)
    lowest = (
        np.flip(array, tuple(axis for axis, stride in enumerate(strides) if stride < 0)) if low else array
    )
    data = as_strided(lowest, [high - low + 1 if array.size else 0], [array.itemsize])
    return MemRef(Allocation(owner), data, -low - offset, offset, array.shape, strides)


def contents(value: Any) -> Any:
    """The array of a memref. A tensor or a number stands for itself."""
    return value.array if isinstance(value, MemRef) else value


def destination(m: Machine, op: ir.Operation, value: ir.Value) -> Array:
    """The array into which `op` writes: a memref's own, or the one that will be its tensor result."""
    return m[value].writable if ir.is_memref(value.type) else m.take(op, value)


def run_in_scope(m: Machine, region: ir.Region, args: list[Any]) -> list[Any]:
    """Runs a region, then frees what it put on the stack."""
    height = len(m.stack)
    results = m.run(region, args)
    while len(m.stack) > height:
        m.stack.pop().is_freed = True
    return results
