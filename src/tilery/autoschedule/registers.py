"""Chooses the tile that a kernel keeps in registers, by estimating the cycles that each candidate takes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from tilery.autoschedule.nest import Nest, Stream

_LATENCY = 5  # of an accumulator's update; a little more than it is, since a schedule is never perfect
_ROW_COUNTS = (2, 3, 4, 5, 6, 8, 12, 14)
_MOST_PIECES = 32
_LEAST_REUSE_TO_TRANSPOSE = 8


class Tile(NamedTuple):
    lanes: int
    sizes: tuple[int, ...]
    cycles: float


def choose_tile(nest: Nest) -> Tile:
    return ranked_tiles(nest)[0]


def ranked_tiles(nest: Nest) -> list[Tile]:
    scored = (Tile(lanes, sizes, _cycles(nest, lanes, sizes)) for lanes, sizes in _candidates(nest))
    return sorted(scored, key=lambda tile: tile.cycles)


def must_pack(nest: Nest, stream: Stream, lanes: int) -> bool:
    """Whether the lanes would be scattered in the stream, and it is read often enough to be copied first."""
    is_scattered = lanes in stream.loops and stream.contiguous != lanes and not stream.is_window
    is_worth_it = nest.is_contraction and nest.reuse(stream) >= _LEAST_REUSE_TO_TRANSPOSE
    is_worth_it |= stream.is_constant and bool(nest.reduced)
    return is_scattered and is_worth_it and lanes not in nest.reduced


def _candidates(nest: Nest) -> Iterator[tuple[int, tuple[int, ...]]]:
    count, width = len(nest.sizes), nest.width
    free = [
        loop
        for loop in range(count)
        if nest.sizes[loop] > 1 and (nest.may_reorder or loop not in nest.reduced)
    ]
    natural = {stream.contiguous for stream in (*nest.inputs, *nest.outputs)}
    yield count - 1, (1,) * count
    for lanes in [loop for loop in free if loop in natural or nest.sizes[loop] >= width]:
        for length in dict.fromkeys(min(width * vectors, nest.sizes[lanes]) for vectors in (1, 2, 3, 4, 8)):
            base = tuple(length if loop == lanes else 1 for loop in range(count))
            room = (_MOST_PIECES if not nest.reduced else nest.target.vector_registers) // -(-length // width)
            for sizes in _unrolled(nest, base, [loop for loop in free if loop != lanes], room, 2):
                yield lanes, sizes


def _unrolled(
    nest: Nest, sizes: tuple[int, ...], loops: list[int], room: int, depth: int
) -> Iterator[tuple[int, ...]]:
    """`sizes`, and the same with up to `depth` of the loops unrolled, by at most `room` in all."""
    yield sizes
    for i, loop in enumerate(loops if depth else ()):
        counts = _ROW_COUNTS if nest.reduced and loop not in nest.reduced else (2, 4, 8, nest.width)
        for rows in dict.fromkeys(min(rows, nest.sizes[loop]) for rows in counts):
            if rows <= room:
                grown = (*sizes[:loop], rows, *sizes[loop + 1 :])
                yield from _unrolled(nest, grown, loops[i + 1 :], room // rows, depth - 1)


def _cycles(nest: Nest, lanes: int, sizes: tuple[int, ...]) -> float:
    width, length = nest.width, sizes[lanes]
    vectors = -(-length // width)

    def pieces(loops: frozenset[int]) -> int:
        return math.prod([vectors if loop == lanes else sizes[loop] for loop in loops])

    def accesses(stream: Stream) -> float:
        if lanes not in stream.loops or length == 1:
            return pieces(stream.loops)
        if stream.contiguous == lanes or (stream in nest.inputs and must_pack(nest, stream, lanes)):
            return pieces(stream.loops) * (1 + bool(length & (length - 1) and length % width) / vectors)
        is_square = stream.contiguous is not None and sizes[stream.contiguous] % width == 0 == length % width
        return pieces(stream.loops) * (4 if is_square else 2 * min(length, width))

    total = pieces(frozenset(range(len(sizes))))
    loads, stores = sum(map(accesses, nest.inputs)), sum(map(accesses, nest.outputs))
    work = total * nest.work
    if not nest.reduced:
        step, finish = max(work / 2, loads / 2, stores, (work + loads + stores + 3) / 4) + 0.5, 0.0
    else:
        # Rows are computed in turn, so registers hold what they share, and one value for the row at hand.
        shared = [s for s in nest.inputs if pieces(s.loops) < total]
        spare = sum(pieces(s.loops) if lanes in s.loops else 1 for s in shared) + min(int(nest.work) - 1, 6)
        if lanes in nest.reduced and len(shared) > 1:
            spare = pieces(max(shared, key=lambda s: max(s.loops - {lanes}, default=0)).loops) + 1
        if (
            total > 1
            and total * len(nest.outputs) + max(spare, 4 * (not nest.is_contraction))
            > nest.target.vector_registers
        ):
            return math.inf
        step = max(work / 2, loads / 2, (work + loads + 3) / 4, _LATENCY)
        step += (
            loads + 1.3 * sum(pieces(s.loops) for s in nest.inputs if lanes in s.loops)
        ) / 8  # cache traffic
        results = math.prod([sizes[loop] for loop in nest.parallel])
        finish = 8 + stores + total / 2 + (3 * results if lanes in nest.reduced else 0)

    step += sum(
        _scattering(nest, stream, lanes, sizes)
        for stream in (*nest.inputs, *nest.outputs[: not nest.reduced])
    )

    def trips(loops: list[int]) -> float:
        return math.prod([_trips(nest, loop, sizes[loop], width if loop == lanes else 1) for loop in loops])

    packing = sum(
        nest.volume(s.loops) * 4 / width
        for s in nest.inputs
        if must_pack(nest, s, lanes) and not s.is_constant
    )
    code_size = 1 + (work + total) / (20000 if nest.is_contraction else 2000)
    return (trips(nest.parallel) * (trips(nest.reduced) * step + finish) + packing) * code_size


def _scattering(nest: Nest, stream: Stream, lanes: int, sizes: tuple[int, ...]) -> float:
    """Data that is used just once comes quickest as one run of whole cache lines."""
    along = stream.contiguous
    if nest.is_contraction and nest.reuse(stream) > 1:
        # Vectors that lie side by side are better than as many from rows or batches apart.
        apart = [loop for loop in nest.parallel if loop in stream.loops and loop != lanes]
        is_vector = lanes in stream.loops and lanes not in nest.reduced
        shared = [loop for loop in apart if is_vector or all(loop in other.loops for other in nest.inputs)]
        return math.prod([sizes[loop] for loop in shared]) - 1
    if along is None or nest.reuse(stream) > 1:
        return 0
    rows = math.prod([sizes[loop] for loop in stream.loops if loop != along])
    if sizes[along] >= nest.sizes[along]:
        rows = math.prod([sizes[loop] for loop in stream.order[:-2]])
    run = sizes[along] * stream.item_bytes
    # The rest of a half-read line is soon read too, but a half-written one may be evicted first.
    is_short = run < nest.target.cache_line and (stream in nest.outputs or nest.reduced)
    return (rows - 1) * (4 if is_short else 1.5) + max(rows - 16, 0) * 4


def _trips(nest: Nest, loop: int, step: int, grain: int) -> float:
    """A partial tile of static size costs less than a whole one, but more than its share."""
    whole, rest = divmod(nest.sizes[loop], step)
    if not nest.is_static[loop]:
        return whole + 1.5 * bool(rest)
    if not rest or loop in nest.reduced:
        return whole + bool(rest)
    return whole + min(max(-(-rest // grain) * grain / step + 0.05, 0.7 if nest.reduced else 0.3), 1.05)
