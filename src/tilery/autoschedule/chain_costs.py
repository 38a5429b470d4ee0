"""Estimates a chain's cycles for every candidate tile at once, as its links are added from the root back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tilery.affine import Expr
from tilery.analysis.linear_forms.subscripts import never_falls
from tilery.autoschedule.sizes import ceil_div
from tilery.autoschedule.workload import Workload
from tilery.dialects import linalg, tensor
from tilery.ir import DYNAMIC, Value
from tilery.target.processor import Target
from tilery.transforms.graph.links import Link
from tilery.transforms.graph.winograd import POINTS, RESULTS, TAPS, WINOGRAD

Figures: TypeAlias = Any  # an array with one for each candidate; the first tile cuts nothing

_ASSUMED_RESULTS = 2**18  # elements of a root that has dynamic sizes, at least
_ASSUMED_SIZE = 64  # of any other dynamic dimension
_MOST_CANDIDATES = 4096
_PARTS = (2, 3, 4, 6, 7, 8, 12, 14, 16, 24, 32, 48, 64, 128, 256, 512, 1024)  # into which a loop may be cut
_PANELS = (2, 3)  # vectors across a register tile of a product, of which a tile should have a whole number
_HOLDUP = 0.15  # of a task, for which a thread is taken to be late
_OWN_OVERHEAD = 1.07  # of an op that is left out, whose own tiles would be no more perfect
_KERNEL_CYCLES = 150  # to start a kernel, and to get and return its buffer
_ROW_CYCLES = 6  # to start a row of a kernel
_ROW_LINES = 3  # cache lines' worth of waiting, before the prefetcher follows a row of a large tensor
_WASTED_ROWS = 1.5  # of a product's tile, in its partial register tile
_UNEVEN_TILES = 1.03  # the partial ones need code for dynamic sizes
_TRANSFORM_CYCLES = 30  # for the vectors of one of Winograd's tiles, on the way in and again on the way out


class Interval(NamedTuple):
    """The part of a dimension that the first tile needs."""

    start: Figures
    end: Figures

    @property
    def length(self) -> Figures:
        return self.end - self.start


Box = list[Interval]


class Estimate(NamedTuple):
    tile: list[int]  # for each dimension of the root's results; 0 leaves it whole
    overhead: float  # cycles, beyond those of the members' own work shared out evenly


class ChainCosts:
    def __init__(self, root: Link[Any], target: Target, threads: int, lanes: int, is_of_images: bool) -> None:
        self.target, self.threads, self.lanes = target, threads, lanes
        result = root.op.results[0]
        self.shape, self.sizes = result.type.shape, _assumed_sizes(result.type.shape, is_of_images)
        self.vector_dims = {len(self.shape) - 1, *_transposed_dims(root)}
        choices = [self._choices(d) for d in range(len(self.shape))]
        while math.prod(map(len, choices)) > _MOST_CANDIDATES:
            del max(choices, key=len)[2::2]
        self.tiles = np.array(list(product(*choices)), np.float64)
        self.zeros = np.zeros(len(self.tiles))
        self.needed: dict[Value, Box] = {}  # from outside the chain so far
        self.work, self.kept, self.ideal = self.zeros, self.zeros, 0.0  # cycles, bytes, and cycles
        self.more_weights = self.zeros  # bytes by which Winograd's transforms enlarge them
        box = [Interval(0.0, extents) for extents in self.tiles.T]
        self.written = sum(self._transfer(each, box) for each in root.op.results)
        self._add(root, box, is_root=True)

    def _choices(self, d: int) -> list[int]:
        """The whole comes first."""
        size = self.sizes[d]
        if d in self.vector_dims:
            steps = [self.lanes * n for n in _PANELS if size % (self.lanes * n) == 0] or [self.lanes * 4]
        else:
            steps = [1, RESULTS]
        cuts = {ceil_div(ceil_div(size, parts), step) * step for parts in _PARTS for step in steps} | {*steps}
        return [size, *sorted(cut for cut in cuts if cut < size)]

    def add(self, link: Link[Any]) -> None:
        """For a producer whose users have all been added."""
        boxes = [box for result in link.op.results if (box := self.needed.pop(result, None)) is not None]
        shape = link.op.results[0].type.shape
        box = [self._whole(shape[d]) if d in link.whole_dims else each for d, each in enumerate(_hull(boxes))]
        self._add(link, box, is_root=False)

    def _add(self, link: Link[Any], box: Box, *, is_root: bool) -> None:
        op = link.op
        loops = dict(zip(link.written, box))
        if isinstance(op, linalg.StructuredOp):
            for loop, extent in enumerate(op.static_loop_sizes):
                loops.setdefault(loop, self._whole(extent))
        every = [loops[loop] for loop in range(len(loops))]
        for source, subscripts in zip(link.sources, link.subscripts()):
            if linalg.is_array(source) and not isinstance(source.op, tensor.Empty | linalg.Fill):
                read = [self._read(expr, every, size) for expr, size in zip(subscripts, source.type.shape)]
                if isinstance(op, tensor.Pad):
                    read = [_without_padding(*each) for each in zip(read, op.static_low, op.static_high)]
                self.needed[source] = _hull([read, self.needed.get(source, read)])
        size = _bytes(op.results[0], box) * len(op.results)
        if isinstance(op, linalg.StructuredOp):
            work = self._arithmetic(op, [each.length for each in every])
            self.work, self.ideal = self.work + work + _KERNEL_CYCLES, self.ideal + float(work[0])
            if not is_root:
                self.kept = self.kept + size
        elif isinstance(op, tensor.Pad):
            self.work = self.work + 2 * _KERNEL_CYCLES

    def _arithmetic(self, op: linalg.StructuredOp, extents: list[Figures]) -> Figures:
        workload, core = Workload(op, self.target, strict=False), self.target.core
        width, written = workload.vector_width, op.init_maps[0].positions
        if not written:
            return math.prod(extents, start=self.zeros + workload.body_cost / width)
        rows = math.prod((extents[loop] for loop in written[:-1]), start=self.zeros + 1)
        vectors = np.ceil(extents[written[-1]] / width)
        depth = math.prod((extents[loop] for loop in workload.reduced), start=self.zeros + 1)
        if not workload.is_matmul_like:
            step = max(
                workload.body_cost / core.vector_pipes, len(workload.inputs) / core.load_ports / 2, 1 / 2
            )
            return rows * (vectors * (depth * step + 1 / core.store_ports) + _ROW_CYCLES)
        step = workload.body_cost / core.vector_pipes * (1 + 1 / (2 + vectors**3))
        if WINOGRAD not in op.attrs:
            return (rows + _WASTED_ROWS) * vectors * (depth * step + 1 / core.store_ports)
        sides = [extents[loop] for loop in written[-3:-1]]
        tiles = rows / sides[0] / sides[1] * np.ceil(sides[0] / RESULTS) * np.ceil(sides[1] / RESULTS)
        channels, weights = depth / TAPS**2, depth * vectors * self.target.vector_bytes
        transformed = tiles * POINTS**2 * (channels / width + vectors) * self.target.vector_bytes
        self.kept = self.kept + transformed
        more_weights = weights * (POINTS**2 / TAPS**2 - 1)
        self.more_weights = self.more_weights + more_weights
        products = (tiles + _WASTED_ROWS) * POINTS**2 * vectors * channels * step
        return (
            products
            + tiles * _TRANSFORM_CYCLES * (channels / width + vectors)
            + more_weights / self.target.memory.bytes_per_cycle
        )

    def best(self) -> Estimate:
        """For the links so far. What they read from ops before them must also be written, by those."""
        target, threads = self.target, self.threads
        fetched = sum((self._transfer(*each) for each in self.needed.items()), self.zeros)
        computed = [
            each for each in self.needed.items() if each[0].op is not None and each[0].constant is None
        ]
        cut = sum(float(self._transfer(*each)[0]) for each in computed)
        unavoidable = float(fetched[0]) - cut
        overflow = np.clip(2 * self.kept / target.l2_bytes - 1, 0, 1)
        beyond_l1 = np.clip(self.kept / target.l1_bytes - 1 / 2, 0, 1)
        spilling = (
            2
            * self.kept
            * (overflow / target.memory.bytes_per_cycle + beyond_l1 / target.cache_line_bytes / 2)
        )
        task = self.work + fetched + self.written + spilling
        counts = np.array(self.sizes) / self.tiles
        tasks = np.ceil(counts).prod(axis=1)
        rounds = np.maximum(np.ceil(tasks / threads) * counts.prod(axis=1) / tasks, 1)
        if threads > 1:  # partial tiles needn't be shared out evenly
            rounds = np.maximum(rounds, np.ceil(np.floor(counts).prod(axis=1) / threads)) + _HOLDUP
        task = np.maximum(task, self._streaming())
        cycles = task * rounds * np.where((counts % 1).any(axis=1), _UNEVEN_TILES, 1)
        best = int(cycles.argmin())
        tile = [0 if n == size else int(n) for n, size in zip(self.tiles[best], self.sizes)]
        tile = [
            1 if size == 1 and static == DYNAMIC else n
            for n, size, static in zip(tile, self.sizes, self.shape)
        ]
        later = cut / threads + (target.least_parallel_cycles if computed else 0)
        return Estimate(
            tile, float(cycles[best]) - (self.ideal * _OWN_OVERHEAD + unavoidable) / threads + later
        )

    def _streaming(self) -> Figures:
        """Cycles for a task's constants to arrive, if they are too large to stay in the cache."""
        size = (
            self.zeros
            + self.more_weights
            + sum(_bytes(*each) for each in self.needed.items() if each[0].constant)
        )
        return (
            size / self.target.memory.weight_bytes_per_cycle
            if size[0] > self.target.l2_bytes / 2
            else self.zeros
        )

    def _transfer(self, value: Value, box: Box) -> Figures:
        """Cycles to read or write a box of a tensor that is too large for the cache of a core."""
        target, run = self.target, self.zeros + value.type.bits / 8
        is_contiguous = self.zeros == 0
        for interval in reversed(box):
            run = np.where(is_contiguous, run * interval.length, run)
            is_contiguous = is_contiguous & (interval.length >= interval.length[0])
        size = _bytes(value, box) + self.zeros
        waiting = 0 if value.constant else _ROW_LINES * target.cache_line_bytes / np.maximum(run, 1)
        return size * (1 + waiting) / target.memory.bytes_per_cycle

    def _whole(self, size: int) -> Interval:
        return Interval(0.0, self.zeros + (_ASSUMED_SIZE if size == DYNAMIC else size))

    def _read(self, expr: Expr | None, loops: Sequence[Interval], size: int) -> Interval:
        if expr is None or not never_falls(expr):
            return self._whole(size)
        first = expr.evaluate([each.start for each in loops])
        return Interval(first, self.zeros + expr.evaluate([each.end - 1 for each in loops]) + 1)


def _transposed_dims(root: Link[Any]) -> list[int]:
    """The dimensions of the root's result that are last in what it reads, as channels may be."""
    lasts = (each[-1] for each in root.subscripts() if len(each) == len(root.written))
    loops = {expr.value for expr in lasts if expr is not None and expr.is_dim}
    return [d for d, loop in enumerate(root.written) if loop in loops]


def _assumed_sizes(shape: Sequence[int], is_of_images: bool) -> list[int]:
    """A dynamic batch of images is taken to be one image: its tiles then suit any batch."""
    sizes = [1 if d == 0 and is_of_images and n == DYNAMIC else n for d, n in enumerate(shape)]
    left = _ASSUMED_RESULTS / math.prod(n for n in sizes if n != DYNAMIC)
    share = 2 ** round(math.log2(left) / max(sizes.count(DYNAMIC), 1))
    return [max(int(share), 16) if n == DYNAMIC else n for n in sizes]


def _hull(boxes: Sequence[Box]) -> Box:
    box = boxes[0]
    for other in boxes[1:]:
        if other is not box:
            box = [
                Interval(np.minimum(a.start, b.start), np.maximum(a.end, b.end)) for a, b in zip(box, other)
            ]
    return box


def _without_padding(interval: Interval, low: int, high: int) -> Interval:
    """On average: only the tiles at the edges have any."""
    length, padding = interval.length, max(low, 0) + max(high, 0)
    tiles = np.maximum(np.round(length[0] / np.maximum(length - padding / 2, 1)), 1)
    return Interval(interval.start, interval.start + np.maximum(length - padding / tiles, 1))


def _bytes(value: Value, box: Box) -> Figures:
    return math.prod((each.length for each in box), start=np.float64(max(value.type.bits // 8, 1)))
