"""The base of vector recipes, and the walk over a vector's pieces."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tilery.codegen import lanes
from tilery.codegen.offsets import ZERO, Offset, Point, counted_loop, moved, replaced
from tilery.codegen.writer import Code
from tilery.ir import IntegerType, Type

# The rough price of a run of lanes along an axis.
UNIFORM, CONTIGUOUS, SCATTERED = 0, 1, 8

MOST_UNROLLED = 64  # pieces; a larger vector lives in memory and is handled by loops
FEW_PIECES = 8  # so many are unrolled inside those loops
_MOST_UNPROBED = 32  # runs, or lanes that are fetched one by one
_MOST_RESULTS = 2500  # of unrolled code, in which LLVM's time is quadratic
_SQUARE_SIDE = 8  # the least that is worth halving a run for
DEEPEST_RECIPE = 50  # a longer chain of recipes is evaluated, so that fetching never recurses far

Compute = Callable[[Code, Point, int, int], str]


class Groups(NamedTuple):
    """A `number` of groups along `axis`, each of `size` lanes along `inner`, side by side in one run."""

    axis: int
    number: int
    inner: int
    size: int

    @property
    def lanes(self) -> int:
        return self.number * self.size


class Vec:
    """`compute(code, at, axis, count)` emits the `count` lanes from `at` on along `axis`."""

    def __init__(
        self,
        shape: Sequence[int],
        element: Type,
        costs: Sequence[int],
        compute: Compute,
        sources: Sequence[Vec] = (),
        *,
        is_view: bool = False,
        reads_memory: bool = False,
    ) -> None:
        self.shape = tuple(shape)
        self.element = element
        self.compute = compute
        self.sources = tuple(sources)
        self.costs = tuple(UNIFORM if size == 1 else cost for size, cost in zip(shape, costs, strict=True))
        self.is_view = is_view  # only rearranges its sources, so it is as cheap as they are
        self.reads_memory: bool = reads_memory or any(source.reads_memory for source in sources)
        self.depth: int = 1 + max((source.depth for source in sources), default=0)
        self.bounds: Point | None = None  # for a mask that is true in a box at the origin: the box's sizes
        # A short way to groups, which gives None where it doesn't apply.
        self.compute_groups: Callable[[Code, Point, Groups], str | None] | None = None

    def fetch(self, code: Code, at: Point, axis: int = 0, count: int = 1) -> str:
        if count > 1 and self.costs[axis] == UNIFORM:
            return lanes.splat(code, self.element, self.fetch(code, at), count)
        if UNIFORM in self.costs:
            at = tuple([position if cost else ZERO for position, cost in zip(at, self.costs)])
        key = (self, at, axis if count > 1 else 0, count)
        value: str | None = code.known.get(key)
        if value is None:
            value = code.known[key] = self.compute(code, at, axis, count)
        return value

    def fetch_groups(self, code: Code, at: Point, groups: Groups) -> str:
        axis, number, inner, size = groups
        if number == 1:
            return self.fetch(code, at, inner, size)
        at = tuple([position if cost else ZERO for position, cost in zip(at, self.costs)])
        key = (self, at, groups)
        if key not in code.known:
            varies = UNIFORM not in (self.costs[axis], self.costs[inner])
            value = self.compute_groups(code, at, groups) if self.compute_groups and varies else None
            code.known[key] = value or self._assemble_groups(code, at, groups)
        run: str = code.known[key]
        return run

    def _assemble_groups(self, code: Code, at: Point, groups: Groups) -> str:
        axis, number, inner, size = groups
        element, word = self.element, IntegerType(size * self.element.bits)
        if self.costs[axis] != UNIFORM and self.costs[axis] <= self.costs[inner]:
            rows = [self.fetch(code, moved(at, inner, i), axis, number) for i in range(size)]
            return _interleave(code, element, rows, number)
        each = (self.fetch(code, moved(at, axis, i), inner, size) for i in range(number))
        words = [_reinterpret(code, group, element, size, word) for group in each]
        return _reinterpret(code, lanes.pack(code, word, words), word, number, element)

    def fetch_in_parts(self, code: Code, at: Point, axis: int, count: int, first: int = 0) -> str:
        """For a run that can't be had at once: its `first` lanes (or half of them), joined to the rest."""
        first = first or 1 << (count - 1).bit_length() - 1
        head = self.fetch(code, at, axis, first)
        tail = self.fetch(code, moved(at, axis, first), axis, count - first)
        return lanes.join(code, self.element, head, first, tail, count - first)

    def fetch_by_lane(self, code: Code, at: Point, axis: int, count: int) -> str:
        return lanes.pack(code, self.element, [self.fetch(code, moved(at, axis, i)) for i in range(count)])

    def fetch_across(self, code: Code, at: Point, axis: int, count: int, dense_axis: int | None) -> str:
        """For lanes that are cheap only along `dense_axis`: transposes the square around the run, if any."""
        if (
            dense_axis is not None
            and count == 2 * _SQUARE_SIDE
            and self.shape[dense_axis] % count == _SQUARE_SIDE
        ):
            return self.fetch_in_parts(code, at, axis, count)  # two squares, one above the other
        if (
            dense_axis is None
            or count & (count - 1)
            or any(weight % count for _, weight in at[dense_axis].terms)
        ):
            return self.fetch_by_lane(code, at, axis, count)
        column = at[dense_axis].constant % count
        fits = self.shape[dense_axis] % count == 0 or (
            not at[dense_axis].terms and at[dense_axis].constant - column + count <= self.shape[dense_axis]
        )
        if not fits:
            return self.fetch_by_lane(code, at, axis, count)
        corner = moved(at, dense_axis, -column)
        key = (self, "square", corner, axis, count)
        if key not in code.known:
            rows = [self.fetch(code, moved(corner, axis, i), dense_axis, count) for i in range(count)]
            code.known[key] = lanes.transpose(code, self.element, rows)
        square: list[str] = code.known[key]
        return square[column]


def _reinterpret(code: Code, value: str, element: Type, count: int, new: Type) -> str:
    new_type = lanes.llvm_type(new, count * element.bits // new.bits)
    return code.pure(f"bitcast {lanes.llvm_type(element, count)} {value} to {new_type}")


def _interleave(code: Code, element: Type, rows: list[str], count: int) -> str:
    """The first lane of each row, then the second of each, and so on. Their number is a power of two."""
    size = 1
    while len(rows) > 1:
        type = lanes.llvm_type(element, count * size)
        picks = [(side * count + i) * size + j for i in range(count) for side in (0, 1) for j in range(size)]
        rows = [lanes.shuffle(code, type, a, b, picks) for a, b in zip(rows[::2], rows[1::2])]
        size *= 2
    return rows[0]


def uniform(shape: Sequence[int], element: Type, scalar: str) -> Vec:
    return Vec(shape, element, [UNIFORM] * len(shape), lambda *_: scalar, is_view=True)


def lane_axis(shape: Sequence[int]) -> int:
    """The last axis that has more than one element."""
    return max((axis for axis, size in enumerate(shape) if size > 1), default=0)


def count_pieces(shape: Sequence[int], axis: int, width: int) -> int:
    return math.prod(-(-size // width) if i == axis else size for i, size in enumerate(shape))


def can_unroll(code: Code, vector: Vec, runs: Sequence[tuple[Point, int]], axis: int) -> bool:
    """Whether the code for all these runs is short. A run may take one instruction or hundreds."""
    is_scattered = bool(vector.shape) and vector.costs[axis] >= SCATTERED
    if len(runs) <= FEW_PIECES or sum(count if is_scattered else 1 for _, count in runs) <= _MOST_UNPROBED:
        return True
    trial = Code(code.unit)  # never finished, so it leaves no function behind
    for at, count in runs:
        vector.fetch(trial, at, axis, count)
        if len(trial.known) > _MOST_RESULTS:
            return False
    return True


def most_unrolled(code: Code, vector: Vec, axis: int, width: int) -> int:
    """The limit to give `pieces`, for fetching the whole vector."""
    is_small = count_pieces(vector.shape, axis, width) <= MOST_UNROLLED
    if is_small and can_unroll(code, vector, list(pieces(code, vector.shape, axis, width)), axis):
        return MOST_UNROLLED
    return FEW_PIECES


def pieces(
    code: Code, shape: Sequence[int], axis: int, width: int, most: int = MOST_UNROLLED
) -> Iterator[tuple[Point, int]]:
    """Covers a shape with runs of up to `width` lanes along `axis`, and yields the start and length of each.

    If there are more than `most`, the caller's code for them lands inside loops.
    """
    origin = (ZERO,) * len(shape)
    if count_pieces(shape, axis, width) <= most:
        starts = [range(0, size, width if i == axis else 1) for i, size in enumerate(shape)]
        for start in itertools.product(*starts):
            yield tuple(map(Offset, start)), min(width, shape[axis] - start[axis]) if shape else 1
        return
    outer = next(i for i, size in enumerate(shape) if size > (width if i == axis else 1))
    step = width if outer == axis else 1
    whole, rest = divmod(shape[outer], step)

    def shifted(start: Offset, size: int) -> Iterator[tuple[Point, int]]:
        for at, count in pieces(
            code, (*shape[:outer], size, *shape[outer + 1 :]), axis, width, min(most, FEW_PIECES)
        ):
            yield replaced(at or origin, outer, start), count

    with counted_loop(code, ZERO, Offset(whole)) as counter:
        yield from shifted(counter.times(step), step)
    if rest:
        yield from shifted(Offset(whole * step), rest)
