"""Copies a block of an input into panels, so that a kernel reads it from consecutive addresses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tilery.affine import AffineMap, dim, dims
from tilery.dialects import affine, linalg, memref, vector
from tilery.ir import Index, Value
from tilery.rewrite import Rewriter
from tilery.transforms.kernels.constants import constant_part, packed_global
from tilery.transforms.kernels.plan import Plan
from tilery.transforms.kernels.sweep import Spot, Stretch, sweep
from tilery.transforms.tiling.multiples import known_divisor
from tilery.transforms.vectorize.body import Body
from tilery.transforms.vectorize.space import Space

_TRANSPOSED_ROWS = 16  # as many as the widest vector has lanes, so that they transpose in registers


def space_of(rewriter: Rewriter, spots: Mapping[int, Spot], count: int) -> Space:
    """A loop without a spot stays at 0."""
    every = [spots.get(loop, Spot(0, 1, 1)) for loop in range(count)]
    whole = [loop for loop, spot in enumerate(every) if spot.size == spot.lanes]
    lanes = [(spot.lanes, False) for spot in every]
    return Space(rewriter, lanes, [spot.size for spot in every], whole, [spot.start for spot in every])


class Panels:
    """The buffer has a dimension for each loop that the input depends on, and one more for a panel's lanes.

    The loop of the lanes counts panels. The loops are in the order of the nest, in which that one is last.
    """

    def __init__(self, op: linalg.StructuredOp, position: int, plan: Plan, nest: Sequence[int]) -> None:
        self.op, self.position, self.plan = op, position, plan
        used = op.indexing_maps[position].used_dims()
        self.loops = [loop for loop in nest if loop in used]
        self.width = plan.registers[plan.lanes]
        self.origin: dict[int, Index] = {}  # for each loop, the iteration at which the buffer starts

    def pack_now(self, rewriter: Rewriter) -> bool:
        """Packs the whole input at compile time, if it is a constant. Says whether it was."""
        part, indexing = constant_part(self.op.inputs[self.position]), self.op.indexing_maps[self.position]
        if (
            part is None
            or not indexing.is_projected_permutation(allow_zeros=True)
            or 0 in part.definition.type.shape
        ):
            return False
        axes = [indexing.results.index(dim(loop)) for loop in self.loops]
        steps, lanes = [self.plan.registers[loop] for loop in self.loops], self.loops.index(self.plan.lanes)
        grains = [steps[axes.index(axis)] if axis in axes else 0 for axis in range(len(part.offsets))]
        for grain, terms in zip(grains, part.offsets):
            if any(known_divisor(term) % grain if grain else known_divisor(term) for term in terms):
                return False
        self.buffer = packed_global(rewriter, part.definition, axes, steps, lanes)
        for loop, axis in zip(self.loops, axes):
            self.origin[loop] = affine.apply(
                rewriter, -sum(dims(len(part.offsets[axis]))), *part.offsets[axis]
            )
        return True

    def allocate(self, rewriter: Rewriter, extents: Sequence[Index]) -> None:
        """`extents` bound the loops of a block."""
        sizes = []
        for loop in self.loops:
            tiles = affine.ceildiv(rewriter, extents[loop], self.plan.registers[loop])
            sizes.append(
                tiles if loop == self.plan.lanes else affine.mul(rewriter, tiles, self.plan.registers[loop])
            )
        self.buffer = memref.alloc(rewriter, [*sizes, self.width], self.op.inputs[self.position].type.element)

    def _place(self, rewriter: Rewriter, spots: Mapping[int, Spot]) -> list[Index]:
        lanes = self.plan.lanes
        offsets = [(dim(0) - dim(1)) // (self.width if loop == lanes else 1) for loop in self.loops]
        pairs = ((spots[loop].start, self.origin[loop]) for loop in self.loops)
        return [*(affine.apply(rewriter, offset, *pair) for offset, pair in zip(offsets, pairs)), 0]

    def _axis(self, loop: int) -> int:
        return len(self.loops) if loop == self.plan.lanes else self.loops.index(loop)

    def fill(self, rewriter: Rewriter, block: Sequence[Stretch]) -> None:
        """Reads the input in the order in which it lies."""
        op, lanes = self.op, self.plan.lanes
        self.origin = {loop: block[loop].start for loop in self.loops}
        indexing, argument = op.indexing_maps[self.position], op.body.block.args[self.position]
        order = list(dict.fromkeys(loop for expr in indexing.results for loop in expr.used_dims()))
        steps = {lanes: self.width}
        if lanes not in indexing.results[-1].used_dims() and indexing.results[-1].is_dim:
            across = order[-1]
            if all(
                size % _TRANSPOSED_ROWS == 0
                for size in (self.plan.cache + self.plan.threads)[across :: op.num_loops]
            ):
                steps[across] = _TRANSPOSED_ROWS
        used = sorted(self.loops)

        def copy(here: Rewriter, spots: dict[int, Spot], carried: Sequence[Value]) -> Sequence[Value]:
            space = space_of(here, spots, op.num_loops)
            body = Body(space)
            body.read(argument, op.inputs[self.position], indexing)
            tile = vector.shape_cast(here, body.lanes(argument), space.type(argument.type, used))
            map = AffineMap.projection(len(self.loops) + 1, map_axes)
            # A partial panel is written whole, since a masked store can be slow.
            sizes = [space.lanes[loop][0] if loop == lanes else space.sizes[loop] for loop in order_in_buffer]
            is_partial = any(space.partial[loop] for loop in used if loop != lanes)
            mask = (
                vector.create_mask(here, sizes, space.type(argument.type, order_in_buffer))
                if is_partial
                else None
            )
            vector.transfer_write(here, tile, self.buffer, self._place(here, spots), map=map, mask=mask)
            return ()

        map_axes, order_in_buffer = [self._axis(loop) for loop in used], sorted(used, key=self._axis)
        sweep(rewriter, [(loop, block[loop], steps.get(loop, 1)) for loop in order], {}, (), copy)

    def read(self, space: Space, spots: Mapping[int, Spot]) -> Value:
        """Spare lanes hold whatever the buffer does; nothing made from them is kept."""
        results = [dim(self._axis(loop)) if loop in self.loops else 0 for loop in space.dims]
        rewriter, map = space.rewriter, AffineMap(len(self.loops) + 1, 0, results)
        type = space.type(self.buffer.type.element)
        return vector.transfer_read(rewriter, self.buffer, type, self._place(rewriter, spots), map=map)
