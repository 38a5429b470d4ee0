"""Chooses the tile that a kernel keeps in registers, from the candidates and their estimated cycles."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tilery.analysis.lookups import Lookup, lookups_of
from tilery.analysis.windows import Slide, windows_of
from tilery.autoschedule.sizes import ceil_div
from tilery.autoschedule.tile_costs import estimate_cycles
from tilery.autoschedule.workload import Workload

# The search is small, since it runs for every op. Within it, the cost model decides.
_VECTOR_COUNTS = (1, 2, 3, 4, 8)  # along the lanes
_ROW_COUNTS = (2, 3, 4, 5, 6, 8, 12, 14)  # along a reduction's parallel loop, to fill the registers
_UNROLL_COUNTS = (2, 4, 8)  # along any other loop
_MOST_UNROLLED_LOOPS = 2
_MOST_ELEMENTWISE_VECTORS = 32  # they needn't all be in registers at once, but each is more code


class RegisterTile(NamedTuple):
    lanes: int  # the loop along which the vectors run
    sizes: tuple[int, ...]
    cycles: float  # for the whole op


def choose_tile(workload: Workload) -> RegisterTile:
    return ranked_tiles(workload)[0]


def ranked_tiles(workload: Workload) -> list[RegisterTile]:
    lookups, windows = lookups_of(workload.op), windows_of(workload.op)
    slides = windows.slides if windows else ()
    tiles = (
        RegisterTile(*each, estimate_cycles(workload, *each) + _gathering_cycles(workload, lookups, *each))
        for each in _candidates(workload)
        if not _overlaps_itself(each[1], slides)
    )
    return sorted(tiles, key=lambda tile: tile.cycles)


def _overlaps_itself(sizes: tuple[int, ...], slides: Sequence[Slide]) -> bool:
    """Whether a tile has several taps of several windows that overlap. It would have to gather them."""
    return any(
        min(sizes[each.position], sizes[each.tap]) > 1
        and not (each.dilation == 1 and sizes[each.tap] <= each.stride)
        and not (each.stride == 1 and sizes[each.position] <= each.dilation)
        for each in slides
    )


def _gathering_cycles(
    workload: Workload, lookups: Sequence[Lookup], lanes: int, sizes: tuple[int, ...]
) -> float:
    """Beyond those of plain loads, which do for one element or for a run of them."""
    costs, spanned = workload.target.op_costs, {loop for loop, size in enumerate(sizes) if size > 1}
    additions = 0.0  # for each element
    for lookup in lookups:
        rows, columns = lookup.rows & spanned, lookup.columns & spanned
        if not rows and columns <= {lanes} & {lookup.run}:
            continue
        if columns == {lanes} and lanes not in rows and all(workload.is_static[loop] for loop in rows):
            sharing = math.prod(sizes[loop] for loop in rows)
            additions += (1 + costs.permutation / sharing) / min(sizes[lanes], workload.vector_width)
        else:
            additions += costs.gathered_lane
    return additions * workload.volume(range(len(sizes))) / workload.target.core.vector_pipes


def why_scalar(workload: Workload) -> str:
    """For a workload whose best tile has one lane."""
    loops = _tileable_loops(workload)
    if _lane_loops(workload, loops):
        return "scalar code is estimated to be faster"
    if workload.order_obstacle and workload.volume(workload.reduced) > 1:
        return f"{workload.order_obstacle}, and no parallel loop suits them"
    return "no loop is contiguous or long enough" if loops else "it has one iteration"


def _tileable_loops(workload: Workload) -> list[int]:
    return [
        loop
        for loop, size in enumerate(workload.sizes)
        if size > 1 and (workload.may_reorder or loop not in workload.reduced)
    ]


def _lane_loops(workload: Workload, loops: list[int]) -> list[int]:
    contiguous = {operand.contiguous for operand in workload.operands}
    return [loop for loop in loops if loop in contiguous or workload.sizes[loop] >= workload.vector_width]


def _candidates(workload: Workload) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Pairs of the lanes' loop and the sizes. The first is scalar code."""
    count, width = len(workload.sizes), workload.vector_width
    most_vectors = workload.target.vector_registers if workload.reduced else _MOST_ELEMENTWISE_VECTORS
    loops = _tileable_loops(workload)
    yield count - 1, (1,) * count
    for lanes in _lane_loops(workload, loops):
        others = [loop for loop in loops if loop != lanes]
        for length in dict.fromkeys(min(width * n, workload.sizes[lanes]) for n in _VECTOR_COUNTS):
            row = tuple(length if loop == lanes else 1 for loop in range(count))
            room = most_vectors // ceil_div(length, width)
            for sizes in _unrolled(workload, row, others, room, _MOST_UNROLLED_LOOPS):
                yield lanes, sizes


def _unrolled(
    workload: Workload, sizes: tuple[int, ...], loops: list[int], room: int, most_loops: int
) -> Iterator[tuple[int, ...]]:
    """`sizes`, and the same with some of the loops unrolled, by at most `room` in all."""
    yield sizes
    if not most_loops:
        return
    for i, loop in enumerate(loops):
        makes_rows = workload.reduced and loop not in workload.reduced
        counts = _ROW_COUNTS if makes_rows else (*_UNROLL_COUNTS, workload.vector_width)
        for rows in dict.fromkeys(min(count, workload.sizes[loop]) for count in counts):
            if rows <= room:
                grown = (*sizes[:loop], rows, *sizes[loop + 1 :])
                yield from _unrolled(workload, grown, loops[i + 1 :], room // rows, most_loops - 1)
