"""A copy of an input in the order in which a kernel's tiles read it, and its accesses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tilery.affine import AffineMap
from tilery.analysis.bounds.loop_sizes import longest_extent
from tilery.analysis.conversions import needed_for
from tilery.analysis.loop_roles import loops_in_memory_order
from tilery.dialects import affine, linalg, memref
from tilery.ir import Index, Operation, Type, Value
from tilery.rewrite import Rewriter
from tilery.transforms.tiling.peeling import Positions, Segment, for_each_tile
from tilery.transforms.vector.vectorize.accesses import Access, Axis
from tilery.transforms.vector.vectorize.body import Body
from tilery.transforms.vector.vectorize.register_tiles import tile_space
from tilery.transforms.vector.vectorize.space import Space


class Copy(NamedTuple):
    position: int  # of the input
    value: Value  # of the body, which the buffer holds for each element of the input
    buffer: Value
    map: AffineMap  # from the loops to the buffer
    axes: Sequence[int | None]  # for each dimension of the buffer, the loop that runs along it within a tile
    padded: Sequence[int]  # loops along which a partial tile is read and written whole: masks can be slow

    def access(self, space: Space) -> Access:
        start = affine.apply_map(space.rewriter, self.map, space.origin)
        for loop in self.padded:
            space = space.with_all_lanes(loop) if space.partial[loop] else space
        return Access(space, self.buffer, [Axis(loop) for loop in self.axes], start)


def longest_sizes(rewriter: Rewriter, op: linalg.StructuredOp) -> list[Index]:
    """For each loop a static bound, or else its size."""
    return [longest_extent(op, loop) or size for loop, size in enumerate(op.loop_sizes(rewriter))]


def allocate_around(
    rewriter: Rewriter, op: Operation, outside: Operation | None, shape: Sequence[Index], element: Type
) -> Value:
    """Around `outside`, a loop that holds the op, if the shape is known there. Otherwise around the op."""
    sizes = [size for size in shape if isinstance(size, Value)]
    scope = op if outside is None or any(size.is_defined_inside(outside) for size in sizes) else outside
    buffer = memref.alloc(rewriter.before(scope), shape, element)
    rewriter.after(scope).insert(memref.Dealloc(buffer))
    return buffer


def write_copy(
    rewriter: Rewriter, op: linalg.StructuredOp, copy: Copy, steps: Mapping[int, int], outer: Positions
) -> None:
    """Reads the input in the order in which it lies, so many `steps` at a time, at the `outer` positions."""
    extents, needed = op.loop_sizes(rewriter), needed_for(op, [copy.value])

    def copy_tile(here: Rewriter, positions: Positions, carried: Sequence[Value]) -> Sequence[Value]:
        space = tile_space(here, positions, op.num_loops)
        body = Body(space)
        run_part(body, op, needed)
        access = copy.access(space)
        access.write(access.own_lanes(body.lanes(copy.value)))
        return carried

    loops = [loop for loop in loops_in_memory_order(op.indexing_maps[copy.position]) if loop not in outer]
    segments = [Segment.whole(loop, extents[loop], steps.get(loop, 1)) for loop in loops]
    # A group of terms that is cut short is still read whole.
    is_grouped = len(set(copy.padded) - set(outer)) > 1
    for_each_tile(rewriter, segments, outer, (), copy_tile, equal_capacities=is_grouped)


def run_part(body: Body, op: linalg.StructuredOp, needed: set[Value]) -> None:
    """Reads the inputs and runs the ops that give the `needed` values."""
    for argument, operand, map in zip(op.body.block.args, op.operands, op.indexing_maps):
        if argument in needed:
            body.read(argument, operand, map)
    for nested in op.body.block.without_terminator():
        if not needed.isdisjoint(nested.results):
            body.run(nested)
