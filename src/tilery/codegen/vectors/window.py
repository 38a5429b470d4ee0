"""Loads and stores of vectors, with masks and bounds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tilery.codegen import lanes, offsets
from tilery.codegen.lanes import byte_size, container, llvm_type
from tilery.codegen.offsets import ONE, ZERO, Offset, Point, moved, register
from tilery.codegen.vectors.recipe import (
    CONTIGUOUS,
    FEW_PIECES,
    SCATTERED,
    UNIFORM,
    Groups,
    Vec,
    lane_axis,
    most_unrolled,
    pieces,
    uniform,
)
from tilery.codegen.writer import Code
from tilery.ir import I1, I32, Type

_WIDEST_RUN = 1024  # bytes
_MOST_SINGLE_STORES = 512  # in unrolled code


def address(code: Code, base: str, element: Type, offset: Offset) -> str:
    """One step for each term, outermost first, so that the invariant steps can leave a loop."""
    type = llvm_type(container(element))
    for term in offset.terms:
        base = code.pure(f"getelementptr {type}, ptr {base}, i64 {register(code, Offset(0, (term,)))}")
    return code.pure(f"getelementptr {type}, ptr {base}, i64 {offset.constant}") if offset.constant else base


def leading_lanes(code: Code, remaining: Offset, count: int) -> str:
    """The mask of the first `remaining` of `count` lanes."""
    if remaining.static is not None or count == 1:
        return lanes.pack(code, I1, [offsets.less(code, Offset(i), remaining) for i in range(count)])
    clamped = offsets.minimum(code, offsets.maximum(code, remaining, ZERO), Offset(count))
    # A window on a table of signs. LLVM would redo a comparison in every iteration of a loop.
    signs = ", ".join(["i32 -1"] * count + ["i32 0"] * count)
    code.unit.define(f"@leading{count} = private constant [{2 * count} x i32] [{signs}], align 64")
    start = address(code, f"@leading{count}", I32, Offset(count).minus(clamped))
    row = code.pure(f"load <{count} x i32>, ptr {start}, align 4")
    return code.pure(f"icmp slt <{count} x i32> {row}, zeroinitializer")


def box_mask(code: Code, shape: Sequence[int], bounds: Sequence[Offset]) -> Vec:
    """The mask that is true below `bounds` on every axis."""
    limits = [None if b.static is not None and b.static >= size else b for b, size in zip(bounds, shape)]

    def compute(code: Code, at: Point, axis: int, count: int) -> str:
        inside, remaining = _coverage(code, limits, at, axis, count)
        if remaining is None:
            return lanes.splat(code, I1, inside, count)
        return leading_lanes(code, offsets.choose(code, inside, remaining, ZERO), count)

    costs = [UNIFORM if limit is None else CONTIGUOUS for limit in limits]
    mask = Vec(shape, I1, costs, compute, is_view=True)
    mask.bounds = tuple(bounds)
    return mask


def _coverage(
    code: Code, limits: Sequence[Offset | None], at: Point, axis: int, count: int
) -> tuple[str, Offset | None]:
    """Whether a run is within the limits on the other axes, and how far it is on its own (None: wholly)."""
    inside, remaining = "true", None
    for i, limit in enumerate(limits):
        if limit is not None and (i != axis or count == 1):
            inside = code.both(inside, offsets.less(code, at[i], limit))
        elif limit is not None:
            remaining = (offsets.maximum(code, limit, ZERO) if at[i] != ZERO else limit).minus(at[i])
    if remaining is not None and remaining.static is not None:
        if remaining.static <= 0:
            inside = "false"
        if remaining.static >= count:
            remaining = None
    return inside, remaining


@dataclass(frozen=True)
class Window:
    """A part of memory with the shape of a vector. Only lanes below `limits` and in `mask` are touched."""

    base: str
    element: Type
    shape: tuple[int, ...]
    strides: Point
    limits: tuple[Offset | None, ...] = ()
    mask: Vec | None = None
    width: int | None = None  # of the runs in which to write, where it isn't the element's usual one

    @staticmethod
    def dense(code: Code, base: str, element: Type, shape: Sequence[int]) -> Window:
        return Window(base, element, tuple(shape), offsets.row_major(code, list(map(Offset, shape))))

    def masked(self, code: Code, mask: Vec | None) -> Window:
        if mask is None or mask.bounds is None:
            return Window(self.base, self.element, self.shape, self.strides, self.limits, mask)
        limits = []
        for i, (size, bound) in enumerate(zip(self.shape, mask.bounds)):
            limit = self.limits[i] if self.limits else None
            if bound.static is None or bound.static < size:
                limit = bound if limit is None else offsets.minimum(code, limit, bound)
            limits.append(limit)
        return Window(self.base, self.element, self.shape, self.strides, tuple(limits))

    @property
    def dense_axis(self) -> int | None:
        """The axis along which elements lie side by side."""
        axes = (axis for axis, stride in enumerate(self.strides) if stride == ONE and self.shape[axis] > 1)
        return max(axes, default=None)

    def _address(self, code: Code, at: Point) -> str:
        return address(code, self.base, self.element, offsets.dot(code, at, self.strides))

    def _enabled(self, code: Code, at: Point, axis: int, count: int) -> tuple[str, Offset | None, str | None]:
        """`_coverage`, and the mask for the run unless that says it all."""
        inside, remaining = _coverage(code, self.limits, at, axis, count)
        if self.mask is not None and (count == 1 or not self.mask.costs[axis]):
            inside = code.both(inside, self.mask.fetch(code, at))
        elif self.mask is not None:
            bound = offsets.choose(code, inside, remaining or Offset(count), ZERO)
            mask = self.mask.fetch(code, at, axis, count)
            if bound != Offset(count):
                mask = code.pure(f"and <{count} x i1> {mask}, {leading_lanes(code, bound, count)}")
            return inside, None, mask
        if remaining is None:
            return inside, None, None
        remaining = offsets.choose(code, inside, remaining, ZERO)
        return inside, remaining, leading_lanes(code, remaining, count)

    def read(self, padding: Vec | None = None, *, private: bool = False) -> Vec:
        """The vector that lies here. It is `private` if nothing will write over it."""
        element, dense_axis = self.element, self.dense_axis
        filler = padding or uniform(self.shape, element, lanes.constant(0, element))

        def compute(code: Code, at: Point, axis: int, count: int) -> str:
            if count > 1 and axis != dense_axis:
                return vector.fetch_across(code, at, axis, count, dense_axis)
            if count * byte_size(element) > _WIDEST_RUN:
                return vector.fetch_in_parts(code, at, axis, count)
            inside, _, mask = self._enabled(code, at, axis, count)
            if inside == "false":
                return filler.fetch(code, at, axis, count)
            pointer = self._address(code, at)
            if mask is not None:
                return _masked_load(code, element, count, pointer, mask, filler.fetch(code, at, axis, count))
            if inside == "true":
                return lanes.load(code, element, count, pointer)
            code.unit.define(f"@nowhere = private constant [{_WIDEST_RUN} x i8] zeroinitializer, align 64")
            loaded = lanes.load(code, element, count, code.select(inside, "ptr", pointer, "@nowhere"))
            other = filler.fetch(code, at, axis, count)
            if other == lanes.constant(0, element, count):
                return loaded
            return code.select(inside, llvm_type(element, count), loaded, other)

        def compute_groups(code: Code, at: Point, groups: Groups) -> str | None:
            is_one_run = groups.inner == dense_axis and self.strides[groups.axis] == Offset(groups.size)
            if not is_one_run or self._has_gaps:
                return None
            return lanes.load(code, element, groups.lanes, self._address(code, at))

        costs = [CONTIGUOUS if axis == dense_axis else SCATTERED for axis in range(len(self.shape))]
        sources = [source for source in (padding, self.mask) if source is not None]
        vector = Vec(self.shape, element, costs, compute, sources, is_view=private, reads_memory=not private)
        vector.compute_groups = compute_groups
        return vector

    @property
    def _has_gaps(self) -> bool:
        return self.mask is not None or any(limit is not None for limit in self.limits)

    def with_longer_rows(self, code: Code, vector: Vec) -> tuple[Window, Vec]:
        """Rows of just 32 bits that follow each other are merged, here and in the vector to be written."""
        if len(self.shape) < 2 or self._has_gaps:
            return self, vector
        *outer, rows, size = self.shape
        if size == 1 or size * self.element.bits != 32 or self.strides[-2:] != (Offset(size), ONE):
            return self, vector
        if self.element.bits not in (8, 16):
            return self, vector

        def compute(code: Code, at: Point, axis: int, count: int) -> str:
            row, lane = offsets.divide(code, at[-1], size)
            if count == 1:
                return vector.fetch(code, (*at[:-1], row, lane))
            if axis != len(outer) or lane != ZERO or count % size:
                return merged.fetch_by_lane(code, at, axis, count)
            return vector.fetch_groups(
                code, (*at[:-1], row, ZERO), Groups(axis, count // size, axis + 1, size)
            )

        shape, width = (*outer, rows * size), lanes.native_count(code, I32) * size
        merged = Vec(shape, self.element, [*vector.costs[:-2], CONTIGUOUS], compute, [vector])
        return Window(self.base, self.element, shape, (*self.strides[:-2], ONE), width=width), merged

    def runs(self, code: Code) -> tuple[int, int]:
        """The axis and the width in which to write."""
        axis = lane_axis(self.shape) if self.dense_axis is None else self.dense_axis
        return axis, self.width or lanes.native_count(code, self.element)

    def most_unrolled(self, code: Code, vector: Vec) -> int:
        """The limit to give `pieces`, for writing the vector here."""
        if self.dense_axis is None and math.prod(self.shape) > _MOST_SINGLE_STORES:
            return FEW_PIECES
        return most_unrolled(code, vector, *self.runs(code))

    def write(self, code: Code, vector: Vec, most: int | None = None) -> None:
        """Stores piece by piece, so the vector must not be read from memory that this overwrites."""
        axis, width = self.runs(code)
        most = most or self.most_unrolled(code, vector)
        for at, count in pieces(code, self.shape, axis, width, most):
            self.store(code, vector.fetch(code, at, axis, count), at, axis, count)

    def store(self, code: Code, value: str, at: Point, axis: int, count: int) -> None:
        element = self.element
        if count > 1 and axis != self.dense_axis:
            for lane in range(count):
                self.store(
                    code, lanes.part(code, element, value, count, lane, 1), moved(at, axis, lane), axis, 1
                )
            return
        inside, remaining, mask = self._enabled(code, at, axis, count)
        pointer = self._address(code, at)
        if remaining is not None and remaining.static is not None:
            if remaining.static > 0:
                head = lanes.part(code, element, value, count, 0, remaining.static)
                lanes.store(code, element, remaining.static, head, pointer)
            return
        # A masked store is slow on some processors, so a full run goes around it.
        is_full = inside if mask is None else "false"
        if remaining is not None:
            is_full = offsets.less(code, Offset(count - 1), remaining)
        for full in code.arms(is_full):
            if full:
                lanes.store(code, element, count, value, pointer)
            elif mask is not None:
                stored = container(element)
                callee = f"llvm.masked.store.{lanes.suffix(stored, count)}.p0"
                data = (llvm_type(stored, count), lanes.to_memory(code, element, count, value))
                code.do(code.call("void", callee, data, ("ptr", pointer), (f"<{count} x i1>", mask)))


def _masked_load(code: Code, element: Type, count: int, pointer: str, mask: str, padding: str) -> str:
    stored = container(element)
    type, callee = llvm_type(stored, count), f"llvm.masked.load.{lanes.suffix(stored, count)}.p0"
    other = (type, lanes.to_memory(code, element, count, padding))
    loaded = code.emit(code.call(type, callee, ("ptr", pointer), (f"<{count} x i1>", mask), other))
    return lanes.from_memory(code, element, count, loaded)
