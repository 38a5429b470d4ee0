"""Recipes that rearrange other vectors, or combine them lane by lane."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilery.codegen import lanes, offsets
from tilery.codegen.offsets import ZERO, Offset, Point, moved
from tilery.codegen.vectors.recipe import CONTIGUOUS, SCATTERED, UNIFORM, Groups, Vec, lane_axis
from tilery.codegen.writer import Code
from tilery.ir import Type, row_major_strides

MOST_INTERLEAVED = 8  # rows whose lanes take turns in memory, for which shuffles beat single accesses


def view(source: Vec, shape: Sequence[int], axes: Sequence[int | None], origin: Point | None = None) -> Vec:
    """Axis i runs along axis `axes[i]` of the source, from `origin`; None repeats the source."""
    start = origin or (ZERO,) * len(source.shape)
    if origin is None and tuple(shape) == source.shape and list(axes) == list(range(len(shape))):
        return source

    def in_source(at: Point) -> Point:
        inner = list(start)
        for position, target in zip(at, axes):
            if target is not None:
                inner[target] = inner[target].plus(position)
        return tuple(inner)

    def compute(code: Code, at: Point, axis: int, count: int) -> str:
        return source.fetch(code, in_source(at), (axes[axis] or 0) if count > 1 else 0, count)

    def compute_groups(code: Code, at: Point, groups: Groups) -> str:
        own = groups._replace(axis=axes[groups.axis] or 0, inner=axes[groups.inner] or 0)
        return source.fetch_groups(code, in_source(at), own)

    costs = [UNIFORM if axis is None else source.costs[axis] for axis in axes]
    result = Vec(shape, source.element, costs, compute, [source], is_view=True)
    result.compute_groups = compute_groups
    return result


def placed(source: Vec, shape: Sequence[int], positions: Sequence[int]) -> Vec:
    """Axis i of the source becomes axis `positions[i]`, and it is repeated along the others."""
    return view(source, shape, [positions.index(i) if i in positions else None for i in range(len(shape))])


def broadcast(source: Vec, shape: Sequence[int]) -> Vec:
    return placed(source, shape, range(len(shape) - len(source.shape), len(shape)))


def permuted(source: Vec, permutation: Sequence[int]) -> Vec:
    result = view(source, [source.shape[axis] for axis in permutation], permutation)
    result.bounds = source.bounds and tuple(source.bounds[axis] for axis in permutation)
    return result


def elementwise(element: Type, sources: Sequence[Vec], combine: Callable[..., str]) -> Vec:
    """`combine(code, count, *runs)` emits one run of the result."""

    def compute(code: Code, at: Point, axis: int, count: int) -> str:
        return combine(code, count, *[source.fetch(code, at, axis, count) for source in sources])

    def compute_groups(code: Code, at: Point, groups: Groups) -> str:
        return combine(code, groups.lanes, *[source.fetch_groups(code, at, groups) for source in sources])

    costs = [min(sum(axis), 4 * SCATTERED) for axis in zip(*(source.costs for source in sources))]
    result = Vec(sources[0].shape, element, costs, compute, sources)
    result.compute_groups = compute_groups
    return result


def blend(mask: Vec, chosen: Vec, other: Vec) -> Vec:
    element = chosen.element
    return elementwise(
        element, [mask, chosen, other], lambda code, n, *xs: lanes.select(code, element, n, *xs)
    )


def reshaped(source: Vec, shape: Sequence[int]) -> Vec:
    if [size for size in shape if size > 1] == [size for size in source.shape if size > 1]:
        kept = iter(axis for axis, size in enumerate(source.shape) if size > 1)
        return view(source, shape, [next(kept) if size > 1 else None for size in shape])
    strides = row_major_strides(shape)
    source_strides = row_major_strides(source.shape)
    by_stride = {stride: axis for axis, stride in enumerate(source_strides) if source.shape[axis] > 1}

    def in_source(code: Code, at: Point) -> Point:
        rest, inner = offsets.dot(code, at, list(map(Offset, strides))), [ZERO] * len(source.shape)
        for i in reversed(range(len(inner))):
            if i == 0:
                inner[i] = rest
            else:
                rest, inner[i] = offsets.divide(code, rest, source.shape[i])
        return tuple(inner)

    def compute_groups(code: Code, at: Point, groups: Groups) -> str | None:
        """Where the two axes are one of the source's, cut in two."""
        along = by_stride.get(strides[groups.inner])
        if along is None or strides[groups.axis] != strides[groups.inner] * groups.size:
            return None
        if source.shape[along] != shape[groups.axis] * groups.size:
            return None
        return source.fetch(code, in_source(code, at), along, groups.lanes)

    def compute(code: Code, at: Point, axis: int, count: int) -> str:
        inner = in_source(code, at)
        along = by_stride.get(strides[axis]) if count > 1 else 0
        if along is None:
            spaced = _every_nth(code, source, inner, strides[axis], count)
            return spaced or result.fetch_by_lane(code, at, axis, count)
        if count > 1:
            position, size = inner[along], source.shape[along]
            if position.terms and (position.divisor % count or size % count):
                return result.fetch_in_parts(code, at, axis, count)
            if not position.terms and position.constant + count > size:
                return result.fetch_in_parts(code, at, axis, count, size - position.constant)
        return source.fetch(code, inner, along, count)

    costs = [max(source.costs[by_stride[s]], CONTIGUOUS) if s in by_stride else SCATTERED for s in strides]
    result = Vec(shape, source.element, costs, compute, [source], is_view=True)
    result.compute_groups = compute_groups
    return result


def _every_nth(code: Code, source: Vec, at: Point, step: int, count: int) -> str | None:
    """Lanes a small `step` apart in the source's last axis: picked from whole runs of one row."""
    axis, first = len(at) - 1, at[-1].constant % step
    is_within = at[-1].static is not None and at[-1].constant - first + step * count <= source.shape[axis]
    if step > MOST_INTERLEAVED or source.costs[axis] >= SCATTERED or not is_within:
        return None
    runs = [source.fetch(code, moved(at, axis, i * count - first), axis, count) for i in range(step)]
    return picked(code, source.element, runs, count, range(first, step * count, step))


def picked(code: Code, element: Type, runs: Sequence[str], count: int, places: Sequence[int]) -> str:
    """The lanes at those places in the runs, which have `count` each and are numbered through."""
    type, result = lanes.llvm_type(element, count), runs[0]
    picks: list[int | None] = [place if place < count else None for place in places]
    for number, run in enumerate(runs[1:], 1):
        picks = [
            count + place % count if place // count == number else pick for place, pick in zip(places, picks)
        ]
        result = lanes.shuffle(code, type, result, run, picks)
        picks = [None if pick is None else lane for lane, pick in enumerate(picks)]
    return result


def inserted(dest: Vec, piece: Vec, origin: Point) -> Vec:
    """`dest` with `piece`, of the same rank, put in at `origin`."""
    row_axis = lane_axis(piece.shape)

    def compute(code: Code, at: Point, axis: int, count: int) -> str:
        if count > 1 and piece.shape[axis] == 1 and piece.shape[row_axis] == dest.shape[row_axis] > 1:
            return result.fetch_across(code, at, axis, count, row_axis)  # a stack of rows, read by columns
        inside, local = "true", []
        for i, (position, start, size) in enumerate(zip(at, origin, piece.shape)):
            relative = position.minus(start)
            if size < dest.shape[i]:
                if i == axis and count > 1 and not _is_all_in_or_out(relative, count, size):
                    return result.fetch_in_parts(code, at, axis, count)
                within = code.both(
                    offsets.less(code, Offset(-1), relative), offsets.less(code, relative, Offset(size))
                )
                inside = code.both(inside, within)
                relative = offsets.choose(code, within, relative, ZERO)
            local.append(relative)
        if inside == "false":
            return dest.fetch(code, at, axis, count)
        new = piece.fetch(code, tuple(local), axis, count)
        if inside == "true":
            return new
        return code.select(
            inside, lanes.llvm_type(dest.element, count), new, dest.fetch(code, at, axis, count)
        )

    costs = [max(*pair, CONTIGUOUS) for pair in zip(dest.costs, piece.costs)]
    result = Vec(
        dest.shape, dest.element, costs, compute, [dest, piece], is_view=not any(o.terms for o in origin)
    )
    return result


def _is_all_in_or_out(start: Offset, count: int, size: int) -> bool:
    if start.terms:
        return False
    first, stop = start.constant, start.constant + count
    return stop <= 0 or first >= size or (first >= 0 and stop <= size)
