"""Reductions of vectors. A contraction is the reduction of a product, and becomes FMAs on whole registers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import islice

from tilery.codegen import lanes
from tilery.codegen.arithmetic import RULES, LaneBuilder
from tilery.codegen.offsets import ZERO, Offset, Point
from tilery.codegen.vectors import views
from tilery.codegen.vectors.recipe import (
    CONTIGUOUS,
    FEW_PIECES,
    MOST_UNROLLED,
    SCATTERED,
    UNIFORM,
    Vec,
    can_unroll,
    count_pieces,
    lane_axis,
    pieces,
    uniform,
)
from tilery.codegen.vectors.storage import evaluated, in_memory, in_registers
from tilery.codegen.vectors.window import box_mask
from tilery.codegen.writer import Code
from tilery.dialects.vector import combiner_class
from tilery.ir import FloatType, Type

_MOST_UNROLLED_STEPS = 256


def combine(code: Code, kind: str, element: Type, count: int, a: str, b: str) -> str:
    """`kind` is a combining kind of the vector dialect."""
    op_class = combiner_class(kind, element)
    assert op_class is not None
    result: str = RULES[op_class.name](LaneBuilder(code, count, element, element), a, b)
    return result


def _neutral(kind: str, element: Type) -> str:
    half = 1 << element.bits >> 1
    values: dict[str, float] = {
        "add": -0.0,
        "mul": 1,
        "and": -1,
        "minui": -1,
        "minsi": half - 1,
        "maxsi": -half,
    }
    values |= {"minimumf": math.inf, "maximumf": -math.inf, "minnumf": math.nan, "maxnumf": math.nan}
    return lanes.constant(values.get(kind, 0), element)


def reduce(
    code: Code, kind: str, source: Vec, dims: Sequence[int], start: Vec | None, mask: Vec | None = None
) -> Vec:
    """Combines `source` along `dims` into `start`, leaving out the lanes that `mask` disables."""
    shape, element = source.shape, source.element
    kept = [axis for axis in range(len(shape)) if axis not in dims]
    start = start or uniform([shape[axis] for axis in kept], element, _neutral(kind, element))
    if mask is not None and mask.bounds is not None and any(mask.costs[axis] for axis in kept):
        # The part of the mask that is the same at every step applies once, at the end.
        outer = box_mask(code, start.shape, [mask.bounds[axis] for axis in kept])
        bounds = [Offset(shape[axis]) if axis in kept else mask.bounds[axis] for axis in range(len(shape))]
        return views.blend(
            outer, reduce(code, kind, source, dims, start, box_mask(code, shape, bounds)), start
        )
    if mask is not None and mask.bounds == tuple(map(Offset, shape)):
        mask = None
    width = lanes.native_count(code, element)
    axis = _cheapest_axis(code, source, start, kept, width)
    if axis is None or axis in kept:
        return _accumulate(
            code, kind, source, kept, start, mask, 0 if axis is None else kept.index(axis), width
        )
    if mask is not None:
        source = views.blend(mask, source, uniform(shape, element, _neutral(kind, element)))
    return _across_lanes(code, kind, source, dims, start, axis, width)


def _cheapest_axis(code: Code, source: Vec, start: Vec, kept: list[int], width: int) -> int | None:
    steps = math.prod(source.shape) // math.prod(start.shape)

    def price(axis: int) -> float:
        size = source.shape[axis]
        runs = -(-size // width) / size
        if axis in kept:
            transposing = 0 if kept.index(axis) == lane_axis(start.shape) else SCATTERED
            return (steps * (1 + source.costs[axis]) + transposing) * runs
        return steps * (1 + source.costs[axis]) * runs + 2 * math.log2(min(size, width))

    # Rounding each 16-bit float in turn is too coarse to be reordered unasked, and so is strict arithmetic.
    keeps_order = isinstance(source.element, FloatType) and (code.unit.strict or source.element.bits < 32)
    axes = [axis for axis, size in enumerate(source.shape) if size > 1 and (axis in kept or not keeps_order)]
    return min(reversed(axes), key=price, default=None)


def _accumulate(
    code: Code, kind: str, source: Vec, kept: list[int], start: Vec, mask: Vec | None, axis: int, width: int
) -> Vec:
    """Steps through the reduced axes in order, with lanes along `axis` of the result."""
    element = source.element
    steps = [1 if i in kept else size for i, size in enumerate(source.shape)]

    def in_source(point: Point, at: Point) -> Point:
        return tuple(at[kept.index(i)] if i in kept else position for i, position in enumerate(point))

    def is_short(runs: list[tuple[Point, int]], taken: Sequence[int], along: int) -> bool:
        """Whether the runs can be unrolled over so many steps along each axis."""
        points = pieces(code, taken, 0, 1, _MOST_UNROLLED_STEPS)
        places = [(in_source(point, at), count) for point, _ in points for at, count in runs]
        return can_unroll(code, source, places, kept[along] if kept else 0)

    def step(code: Code, total: str, point: Point, at: Point, along: int, count: int) -> str:
        place = (in_source(point, at), kept[along] if kept else 0, count)
        combined = combine(code, kind, element, count, total, source.fetch(code, *place))
        if mask is None:
            return combined
        return lanes.select(code, element, count, mask.fetch(code, *place), combined, total)

    def fold(code: Code, runs: list[tuple[Point, int]], along: int, *, unrolled: bool) -> list[str]:
        totals = [start.fetch(code, at, along, count) for at, count in runs]
        if unrolled:
            for point, _ in pieces(code, steps, 0, 1, _MOST_UNROLLED_STEPS):
                totals = [step(code, total, point, at, along, n) for total, (at, n) in zip(totals, runs)]
            return totals
        slots = [code.scratch(count * lanes.byte_size(element)) for _, count in runs]
        for slot, total, (_, count) in zip(slots, totals, runs):
            lanes.store(code, element, count, total, slot)
        for point, _ in pieces(code, steps, 0, 1, 1):
            for slot, (at, count) in zip(slots, runs):
                total = step(code, lanes.load(code, element, count, slot), point, at, along, count)
                lanes.store(code, element, count, total, slot)
        return [lanes.load(code, element, count, slot) for slot, (_, count) in zip(slots, runs)]

    def can_unroll_steps(runs: list[tuple[Point, int]], along: int) -> bool:
        return math.prod(steps) * len(runs) <= _MOST_UNROLLED_STEPS and is_short(runs, steps, along)

    if count_pieces(start.shape, axis, width) <= MOST_UNROLLED:
        runs = list(pieces(code, start.shape, axis, width))
        if can_unroll(code, start, runs, axis) and is_short(runs, [1] * len(steps), axis):
            totals = fold(code, runs, axis, unrolled=can_unroll_steps(runs, axis))
            return in_registers(start.shape, element, axis, width, dict(zip((at for at, _ in runs), totals)))
    # The loops over the result hold a few runs at a time, and those are like the first few.
    along = lane_axis(start.shape)
    every_run = pieces(code, start.shape, along, width, math.prod(start.shape))
    unrolled = can_unroll_steps(list(islice(every_run, FEW_PIECES)), along)

    def total_at(code: Code, at: Point, along: int, count: int) -> str:
        return fold(code, [(at, count)], along, unrolled=unrolled)[0]

    return in_memory(code, Vec(start.shape, element, [CONTIGUOUS] * len(start.shape), total_at))


def _across_lanes(
    code: Code, kind: str, source: Vec, dims: Sequence[int], start: Vec, axis: int, width: int
) -> Vec:
    """For lanes along a reduced axis: sums whole runs lane by lane, and then the lanes of each sum."""
    shape, element = source.shape, source.element
    width = min(width, 1 << shape[axis].bit_length() - 1)
    runs, rest = divmod(shape[axis], width)
    if rest:
        origin = tuple(Offset(runs * width) if i == axis else ZERO for i in range(len(shape)))
        tail = views.view(source, (*shape[:axis], rest, *shape[axis + 1 :]), range(len(shape)), origin)
        start = reduce(code, kind, tail, dims, start)

    def run(code: Code, at: Point, along: int, count: int) -> str:
        if count > 1 and along != len(shape):
            return split.fetch_by_lane(code, at, along, count)
        position = (*at[:axis], at[axis].times(width).plus(at[-1]), *at[axis + 1 : -1])
        return source.fetch(code, position, axis, count)

    split_shape = (*shape[:axis], runs, *shape[axis + 1 :], width)
    outer_costs = [UNIFORM if cost == UNIFORM else SCATTERED for cost in source.costs]
    split = Vec(split_shape, element, [*outer_costs, source.costs[axis]], run, [source])
    kept = [i for i in range(len(split_shape)) if i not in dims]
    empty = uniform((*start.shape, width), element, _neutral(kind, element))
    partial = _accumulate(code, kind, split, kept, empty, None, len(kept) - 1, width)

    def horizontal(code: Code, at: Point, along: int, count: int) -> str:
        if count > 1:
            return totals.fetch_by_lane(code, at, along, count)
        value, size = partial.fetch(code, (*at, ZERO), len(at), width), width
        while size > 1:
            halves = [lanes.part(code, element, value, size, first, size // 2) for first in (0, size // 2)]
            size //= 2
            value = combine(code, kind, element, size, *halves)
        return value

    totals = Vec(start.shape, element, [SCATTERED] * len(start.shape), horizontal, [partial])
    merged = views.elementwise(
        element, [start, totals], lambda c, n, a, b: combine(c, kind, element, n, a, b)
    )
    return evaluated(code, merged)
