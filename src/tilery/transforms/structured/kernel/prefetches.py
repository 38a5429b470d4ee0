"""Asks for the part of an input that later tiles will read, a little in each step of the present ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

from tilery.affine import AffineMap, dims
from tilery.analysis.loop_roles import revisiting_loops
from tilery.dialects import affine, arith, linalg, memref
from tilery.ir import Index, Value
from tilery.rewrite import Rewriter
from tilery.transforms.structured.kernel.plan import Plan
from tilery.transforms.tiling.peeling import Positions, TilePosition

_LINE_BYTES = 64
_MOST_LINES = 8  # in a step
_LOCALITY = 2  # the second cache: data that is far from its use shouldn't crowd the first
_FIRST_CACHE = 3


class Prefetch:
    """What a tile reads of the input is taken to be one run of memory, with the next tile's run after it.

    Several tiles sweep over the same run. Between them they ask once for the run that follows all those in
    use, so that memory is busy all the time, and not just under the first of them.
    """

    def __init__(
        self, rewriter: Rewriter, op: linalg.StructuredOp, plan: Plan, memory: Value, map: AffineMap
    ) -> None:
        self.memory, self.map, self.registers = memory, map, plan.registers
        extents, reduced, used = op.loop_sizes(rewriter), revisiting_loops(op, 0), map.used_dims()
        trips = [affine.ceildiv(rewriter, extent, step) for extent, step in zip(extents, plan.registers)]
        parallel = [loop for loop in plan.order if loop not in reduced]
        self.within = _loops_within_a_run(map, reduced)
        stepping = [loop for loop in parallel if loop in used and loop not in self.within]
        self.sweeping = [loop for loop in parallel if loop not in stepping and trips[loop] != 1]
        self.reduced = [loop for loop in plan.order if loop in reduced and loop in used]
        counted = [*self.sweeping, *self.reduced]
        self.inner_sizes = [trips[loop] if loop in self.sweeping else extents[loop] for loop in counted[1:]]

        across = [*(plan.registers[loop] for loop in stepping), *(extents[loop] for loop in self.within)]
        width = affine.product(rewriter, across)
        inside_a_sweep = parallel[parallel.index(self.sweeping[0]) :] if self.sweeping else []
        runs_in_use = [trips[loop] for loop in inside_a_sweep if loop in stepping]
        self.distance = affine.product(rewriter, [width, *runs_in_use, *(extents[d] for d in self.reduced)])
        sweeps = affine.product(rewriter, (trips[loop] for loop in self.sweeping))
        self.stride = affine.ceildiv(rewriter, width, affine.maximum(rewriter, [*dims(1), 1], sweeps))
        self.line = max(_LINE_BYTES * 8 // memory.type.bits, 1)  # in elements
        terms = math.prod(plan.registers[loop] for loop in self.reduced)
        # Where only run time knows how many tiles share the work, they are taken to be many.
        elements = self.stride * terms if isinstance(self.stride, int) else 1
        self.lines = min(-(-elements // self.line), _MOST_LINES)

    def build(self, rewriter: Rewriter, positions: Positions) -> None:
        """For the step at those positions."""
        starts = [positions[loop].start for loop in range(len(self.registers))]
        digits = [affine.floordiv(rewriter, starts[loop], self.registers[loop]) for loop in self.sweeping]
        digits += (starts[loop] for loop in self.reduced)
        progress = affine.linear_index(rewriter, digits, self.inner_sizes) if digits else 0
        ahead = affine.mul(rewriter, progress, self.stride)
        in_run = [*self.reduced, *self.within]
        run: Sequence[Index] = [0 if loop in in_run else start for loop, start in enumerate(starts)]
        *outer, last = affine.apply_map(rewriter, self.map, run)
        for line in range(self.lines):
            index = affine.apply(rewriter, sum(dims(3)) + line * self.line, last, self.distance, ahead)
            _prefetch(rewriter, self.memory, [*outer, index])


def _loops_within_a_run(map: AffineMap, reduced: Sequence[int]) -> list[int]:
    """The parallel loops that lie whole inside a reduced one in memory."""
    loops = [expr.value for expr in map.results if expr.is_dim]
    first = next((place for place, loop in enumerate(loops) if loop in reduced), len(loops))
    return [loop for loop in loops[first:] if loop not in reduced]


def prefetch_tile(
    rewriter: Rewriter, memory: Value, map: AffineMap, positions: Positions, locality: int = _LOCALITY
) -> None:
    """Asks for the rows of the tile at those positions."""
    loops = [expr.value if expr.is_dim else None for expr in map.results]
    tile = [TilePosition(0, 1, 1) if loop is None else positions[loop] for loop in loops]
    steps = [*[1] * (len(tile) - 1), max(_LINE_BYTES * 8 // memory.type.bits, 1)]
    for offsets in product(*(range(0, each.capacity, step) for each, step in zip(tile, steps))):
        indices = [affine.add(rewriter, each.start, offset) for each, offset in zip(tile, offsets)]
        _prefetch(rewriter, memory, indices, locality)


def _prefetch(rewriter: Rewriter, memory: Value, indices: Sequence[Index], locality: int = _LOCALITY) -> None:
    at = arith.as_values(rewriter, indices)
    rewriter.insert(
        memref.Prefetch(memref=memory, indices=at, is_write=False, locality_hint=locality, is_data_cache=True)
    )


def prefetch_ahead(
    rewriter: Rewriter, memory: Value, map: AffineMap, positions: Positions, ahead: int
) -> None:
    """Asks for what lies so many bytes after each row of the tile, for the first cache."""
    if map.results and map.results[-1].is_dim and map.is_projected_permutation(allow_zeros=True):
        last = positions[map.results[-1].value]
        moved = last._replace(start=affine.add(rewriter, last.start, ahead * 8 // memory.type.bits))
        prefetch_tile(rewriter, memory, map, {**positions, map.results[-1].value: moved}, _FIRST_CACHE)
