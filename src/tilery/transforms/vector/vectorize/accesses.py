"""Reads and writes of an operand whose indices advance by fixed steps along the loops."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tilery.affine import AffineMap, Expr, Kind, const, dim
from tilery.analysis.bounds.multiples import known_divisor
from tilery.analysis.linear_forms.subscripts import even_steps_while, has_constant_divisors
from tilery.dialects import affine, arith, bounds, linalg, vector
from tilery.dialects.vector import Extent
from tilery.ir import I1, Index, Op, Value
from tilery.transforms.vector.vectorize import gathers
from tilery.transforms.vector.vectorize.space import UNIT, Space


class Axis(NamedTuple):
    """An operand's dimension, indexed by `start + stride * loop + inner`, with `inner` below the stride."""

    loop: int | None = None
    stride: int = 1
    inner: int | None = None

    @property
    def loops(self) -> list[int]:
        return [loop for loop in (self.loop, self.inner) if loop is not None]


def loop_steps(expr: Expr, lanes: Sequence[Extent]) -> dict[int, int] | None:
    """How far the index moves with each loop of several lanes; None if it doesn't move evenly."""
    return even_steps_while(expr, len(lanes), [d for d, extent in enumerate(lanes) if extent == UNIT])


def axis_of(steps: dict[int, int] | None, lanes: Sequence[Extent]) -> Axis | None:
    if steps is None or len(steps) > 2 or any(step < 1 for step in steps.values()):
        return None
    if not steps:
        return Axis()
    loop, *inner = sorted(steps, key=lambda d: -steps[d])
    if steps[loop] > 1 and any(lanes[d][1] for d in steps):
        return None
    if inner and (steps[inner[0]] != 1 or lanes[inner[0]][0] > steps[loop] or steps[loop] == 1):
        return None
    return Axis(loop, steps[loop], *inner)


def distinct(axes: Sequence[Axis | None]) -> list[Axis] | None:
    """The axes, if there is one for each dimension and no loop runs along two."""
    found = [axis for axis in axes if axis is not None]
    loops = [loop for axis in found for loop in axis.loops]
    return found if len(found) == len(axes) and len(set(loops)) == len(loops) else None


def axes_of(map: AffineMap, lanes: Sequence[Extent]) -> list[Axis] | None:
    """None if only a gather can read through the map."""
    return distinct(
        [
            Axis(expr.value)
            if expr.is_dim and expr not in map.results[:i]
            else axis_of(loop_steps(expr, lanes), lanes)
            for i, expr in enumerate(map.results)
        ]
    )


def check_inputs(op: linalg.StructuredOp, lanes: Sequence[Extent], *, in_tiles: bool = False) -> None:
    """Refuses inputs that `Body.read` can't read in a space of those lanes."""
    for i, (operand, map) in enumerate(zip(op.inputs, op.input_maps)):
        if not op.reads(i):
            continue
        if not all(has_constant_divisors(expr) for expr in map.results):
            raise op.refusal(f"the map {map} divides by something other than a positive constant")
        if not in_tiles and not gathers.can_gather(operand) and axes_of(map, lanes) is None:
            raise op.refusal(f"the map {map} needs a gather, but {operand.type} is not row-major")


class Access:
    """One operand as a space sees it. Unless it is `safe`, `start` means nothing where the space is empty."""

    def __init__(
        self, space: Space, base: Value, axes: Sequence[Axis], start: Sequence[Index], *, safe: bool = False
    ) -> None:
        self.space, self.base, self.axes, self.start, self.safe = space, base, axes, start, safe
        self.loops = [loop for axis in axes for loop in axis.loops]  # in the order of the operand

    @staticmethod
    def through(space: Space, base: Value, map: AffineMap) -> Access | None:
        axes = axes_of(map, space.lanes)
        if axes is None:
            return Access._within_panels(space, base, map)
        start = affine.apply_map(space.rewriter, map, space.origin)
        return Access(space, base, axes, start, safe=map.is_projected_permutation())

    @staticmethod
    def _within_panels(space: Space, base: Value, map: AffineMap) -> Access | None:
        """For a map that ends in `d mod width`, where the lanes of loop d all lie in one such period."""
        last = map.results[-1]
        if last.kind is not Kind.MOD or not last.lhs.is_dim or not last.rhs.is_constant:
            return None
        loop, width = last.lhs.value, last.rhs.value
        if math.gcd(known_divisor(space.origin[loop]), width) < space.lanes[loop][0] or space.lanes[loop][1]:
            return None
        others = [const(0) if expr is last.lhs // width else expr for expr in map.results[:-1]]
        axes = axes_of(map.with_results([*others, last.lhs]), space.lanes)
        if axes is None:
            return None
        start = affine.apply_map(space.rewriter, map, space.origin)
        if base.type.shape[-1] >= width and space.partial[loop] and space.has_points is None:
            space = space.with_all_lanes(loop)  # they are all in bounds, and a masked read can be slow
        return Access(space, base, axes, start)

    @staticmethod
    def following(space: Space, base: Value, map: AffineMap) -> Access:
        """For a map that is known to need no gather."""
        access = Access.through(space, base, map)
        assert access is not None, map
        return access

    def read(self, loops: Sequence[int] | None = None, padding: Value | None = None) -> Value:
        """A vector over `loops`, which by default are all, and which repeats along those it doesn't use."""
        if any(axis.stride > 1 for axis in self.axes):
            assert loops is None
            return vector.spread(self.space.rewriter, self._read_strided(), self.loops, self.space.lanes)
        loops = self.space.dims if loops is None else loops
        type, mask = self.space.type(self.base.type.element, loops), self._mask()
        return vector.transfer_read(
            self.space.rewriter, self.base, type, self.start, map=self._map(loops), mask=mask, padding=padding
        )

    def read_accumulator(self) -> Value:
        """A vector over the operand's loops, in ascending order, or a scalar if there are none."""
        value = self.read(sorted(self.loops))
        return value if self.loops else vector.extract(self.space.rewriter, value, [])

    def own_lanes(self, lanes: Value) -> Value:
        """A vector over all loops, without those that the operand doesn't use, which have one lane."""
        type = self.space.type(lanes.type.element, sorted(self.loops))
        return vector.shape_cast(self.space.rewriter, lanes, type)

    def write(self, value: Value) -> Op:
        """Writes a value of the type that `read_accumulator` gives."""
        loops = sorted(self.loops)
        value = vector.broadcast(self.space.rewriter, value, self.space.type(value.type.element, loops))
        map, mask = self._map(loops), self._mask()
        return vector.transfer_write(self.space.rewriter, value, self.base, self.start, map=map, mask=mask)

    def _map(self, loops: Sequence[int]) -> AffineMap:
        along = {axis.loop: dim(d) for d, axis in enumerate(self.axes)}
        return AffineMap(len(self.axes), 0, [along.get(loop, 0) for loop in loops])

    def _mask(self) -> Value | None:
        space = self.space
        if self.safe or space.has_points is None:
            return space.mask(self.loops)
        return self._guarded_mask([space.sizes[d] for d in self.loops], [space.lanes[d] for d in self.loops])

    def _guarded_mask(self, sizes: Sequence[Index], lanes: Sequence[Extent]) -> Value:
        rewriter, has_points = self.space.rewriter, self.space.has_points
        first, *others = sizes or [1]
        if has_points is not None:
            first = rewriter.value(arith.Select(has_points, *arith.as_values(rewriter, [first, 0])))
        return vector.create_mask(rewriter, [first, *others], vector.vector_of(lanes or [UNIT], I1))

    def _read_strided(self) -> Value:
        """Reads whole periods, gives each a dimension, and keeps the first lanes of that."""
        space, rewriter, element = self.space, self.space.rewriter, self.base.type.element
        dims = []  # of the operand, along which the lanes run
        wide, needed = [], []  # for each, the lanes of all periods, and how many of them are in use
        split, kept = [], []  # the shape with a dimension for each period, and the part that is wanted
        is_inside = not any(space.partial)
        for d, (loop, stride, inner) in enumerate(self.axes):
            if loop is None:
                continue
            (count, scalable), start = space.lanes[loop], self.start[d]
            last = 1 if inner is None else space.sizes[inner]
            dims.append(d)
            wide.append((count * stride, scalable))
            needed.append(affine.apply(rewriter, (dim(0) - 1) * stride + dim(1), space.sizes[loop], last))
            split.append((count, scalable))
            kept.append(count)
            if stride > 1:
                split.append((stride, False))
                kept.append(1 if inner is None else space.lanes[inner][0])
                is_inside &= bounds.prove_le(start, bounds.size_bounds(self.base, d)[0] or 0, -count * stride)
        periods = vector.transfer_read(
            rewriter,
            self.base,
            vector.vector_of(wide, element),
            self.start,
            map=AffineMap.projection(len(self.axes), dims),
            mask=None if is_inside else self._guarded_mask(needed, wide),
        )
        periods = vector.shape_cast(rewriter, periods, vector.vector_of(split, element))
        window = vector.ExtractStridedSlice(periods, [0] * len(kept), kept, [1] * len(kept))
        return vector.shape_cast(rewriter, rewriter.folded(window), space.type(element, self.loops))
