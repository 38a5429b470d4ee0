"""Evaluating a recipe now: into registers, or into scratch memory if it is too large for them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilery.codegen import lanes
from tilery.codegen.offsets import Offset, Point, replaced
from tilery.codegen.vectors.recipe import (
    CONTIGUOUS,
    DEEPEST_RECIPE,
    FEW_PIECES,
    SCATTERED,
    UNIFORM,
    Vec,
    count_pieces,
    lane_axis,
    most_unrolled,
    pieces,
)
from tilery.codegen.vectors.window import Window
from tilery.codegen.writer import Code
from tilery.ir import Type


def scratch_window(code: Code, shape: Sequence[int], element: Type) -> Window:
    return Window.dense(code, code.scratch(math.prod(shape) * lanes.byte_size(element)), element, shape)


def in_registers(
    shape: Sequence[int], element: Type, own_axis: int, width: int, runs: dict[Point, str]
) -> Vec:
    """`runs` holds every run of `width` lanes along `own_axis`, by where it starts."""

    def compute(code: Code, at: Point, axis: int, count: int) -> str:
        if any(position.terms for position in at):
            return spilled(code).fetch(code, at, axis, count)
        if not shape:
            return runs[at]
        if count > 1 and axis != own_axis:
            return vector.fetch_across(code, at, axis, count, own_axis)
        skip = at[own_axis].constant % width
        start = at[own_axis].constant - skip
        size = min(width, shape[own_axis] - start)
        if skip + count > size:
            return vector.fetch_in_parts(code, at, axis, count, size - skip)
        return lanes.part(code, element, runs[replaced(at, own_axis, Offset(start))], size, skip, count)

    def spilled(code: Code) -> Vec:
        if (vector, "spilled") not in code.known:
            window = scratch_window(code, shape, element)
            for at, run in runs.items():
                window.store(code, run, at, own_axis, min(width, shape[own_axis] - at[own_axis].constant))
            code.known[vector, "spilled"] = window.read(private=True)
        copy: Vec = code.known[vector, "spilled"]
        return copy

    costs = [CONTIGUOUS if axis == own_axis else SCATTERED for axis in range(len(shape))]
    vector = Vec(shape, element, costs, compute, is_view=True)
    return vector


def evaluated(code: Code, vector: Vec, *, unrolled: bool = False) -> Vec:
    """With `unrolled`, the recipe is asked only for static positions, however many there are."""
    shape, element = vector.shape, vector.element
    axis, width = lane_axis(shape), lanes.native_count(code, element)
    total = count_pieces(shape, axis, width)
    if unrolled or total <= most_unrolled(code, vector, axis, width):
        runs = {
            at: vector.fetch(code, at, axis, count) for at, count in pieces(code, shape, axis, width, total)
        }
        return in_registers(shape, element, axis, width, runs)
    return in_memory(code, vector)


def in_memory(code: Code, vector: Vec) -> Vec:
    """Evaluates the recipe in loops."""
    window = scratch_window(code, vector.shape, vector.element)
    window.write(code, vector, FEW_PIECES)
    return window.read(private=True)


def settle(code: Code, vector: Vec) -> None:
    """Does the recipe's work here, so that later reads neither repeat it nor see later stores."""
    if vector.is_view and vector.depth < DEEPEST_RECIPE:
        for source in vector.sources:
            settle(code, source)
        vector.sources, vector.reads_memory = (), False
        return
    done = evaluated(code, vector)
    vector.costs = tuple(UNIFORM if old == UNIFORM else new for old, new in zip(vector.costs, done.costs))
    vector.compute, vector.compute_groups, vector.sources = done.fetch, None, ()
    vector.is_view, vector.reads_memory, vector.depth = True, False, 1


def overwrite(code: Code, window: Window, vector: Vec) -> None:
    """Stores a vector whose recipe may read the very memory that it goes to."""
    window, vector = window.with_longer_rows(code, vector)
    axis, width = window.runs(code)
    most = window.most_unrolled(code, vector)
    if count_pieces(window.shape, axis, width) <= most:
        for at, count in pieces(code, window.shape, axis, width):
            vector.fetch(code, at, axis, count)
    elif vector.reads_memory:
        settle(code, vector)
    if window.mask is not None:
        settle(code, window.mask)
    window.write(code, vector, most)
