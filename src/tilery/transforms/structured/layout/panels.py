"""Copies an input of an op on buffers into panels, so that its tiles read consecutive addresses."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import AffineMap, dim, dims
from tilery.analysis.bounds.loop_sizes import longest_extent
from tilery.analysis.bounds.multiples import known_divisor
from tilery.analysis.loop_roles import loops_in_memory_order
from tilery.dialects import affine, linalg, memref, vector
from tilery.ir import Index, Operation, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.views import corner
from tilery.transforms.structured.layout.constant_panels import constant_part, packed_global
from tilery.transforms.structured.loop_order import generic_like
from tilery.transforms.tiling.peeling import Positions, Segment, for_each_tile
from tilery.transforms.vector.vectorize.accesses import check_inputs
from tilery.transforms.vector.vectorize.body import Body
from tilery.transforms.vector.vectorize.register_tiles import tile_space
from tilery.transforms.vector.vectorize.space import check_elements

_TRANSPOSED_ROWS = 16  # as many as the widest vector has lanes, so that they transpose in registers
_WIDEST_PANEL = 4096


def can_pack(op: linalg.StructuredOp, position: int) -> bool:
    """Panels don't show the size of the last loop, so another operand has to."""
    lanes = op.num_loops - 1
    is_read_along_lanes = op.reads(position) and lanes in op.indexing_maps[position].used_dims()
    return is_read_along_lanes and any(operand != position for operand, _ in op.loop_dims()[lanes])


def check_packing(op: linalg.StructuredOp, position: int, width: int) -> None:
    if not op.on_buffers:
        raise op.refusal("only an op on memrefs can read from panels: bufferize it first")
    if position >= len(op.inputs) or not op.num_loops or not can_pack(op, position):
        raise op.refusal(f"the last loop must run along input #{position}, and along another operand too")
    if width > _WIDEST_PANEL:
        raise op.refusal(f"a panel can be {_WIDEST_PANEL} wide, but not {width}")
    check_elements(op, [op.inputs[position].type.element])
    check_inputs(op, [(_TRANSPOSED_ROWS, False)] * op.num_loops)


def pack_into_panels(
    rewriter: Rewriter,
    op: linalg.StructuredOp,
    position: int,
    width: int,
    order: Sequence[int],
    outside: Operation | None = None,
) -> linalg.Generic:
    """Returns the op that reads the panels. A constant is packed now, and not each time that the op runs.

    The panels have a dimension for each loop that the input depends on, in that order. The op's last loop
    counts panels there, and runs along one more dimension of that `width`. They are allocated before
    `outside`, a loop around the op, if their size is known there.
    """
    lanes, here = op.num_loops - 1, rewriter.before(op)
    loops = [loop for loop in order if loop in op.indexing_maps[position].used_dims()]
    extents = op.loop_sizes(here)

    def shape(rewriter: Rewriter, sizes: Sequence[Index]) -> list[Index]:
        return [
            *(affine.ceildiv(rewriter, sizes[d], width) if d == lanes else sizes[d] for d in loops),
            width,
        ]

    panels = _constant_panels(here, op, position, loops, shape(here, extents))
    if panels is None:
        bounds = [longest_extent(op, loop) or extents[loop] for loop in range(op.num_loops)]
        varies = outside and any(
            isinstance(n := bounds[d], Value) and n.is_defined_inside(outside) for d in loops
        )
        scope = op if outside is None or varies else outside
        before = rewriter.before(scope)
        buffer = memref.alloc(before, shape(before, bounds), op.inputs[position].type.element)
        rewriter.after(scope).insert(memref.Dealloc(buffer))
        _copy(here, op, position, loops, extents, buffer)
        panels = corner(here, buffer, shape(here, extents))
    operands, maps = list(op.operands), list(op.indexing_maps)
    subscripts = [*(dim(d) // width if d == lanes else dim(d) for d in loops), dim(lanes) % width]
    operands[position], maps[position] = panels, AffineMap(op.num_loops, 0, subscripts)
    packed, source = generic_like(here, op, operands, maps), op.inputs[position].op
    rewriter.replace(op, packed)
    rewriter.erase_if_dead(source)  # so that a constant isn't kept in both forms
    return packed


def _constant_panels(
    rewriter: Rewriter, op: linalg.StructuredOp, position: int, loops: Sequence[int], shape: Sequence[Index]
) -> Value | None:
    """A view of the whole constant in panels, if the input is a part of one that starts at a panel."""
    part, indexing = constant_part(op.inputs[position]), op.indexing_maps[position]
    if (
        part is None
        or not indexing.is_projected_permutation(allow_zeros=True)
        or 0 in part.definition.type.shape
    ):
        return None
    width, axes = shape[-1], [indexing.results.index(dim(loop)) for loop in loops]
    assert isinstance(width, int)
    across = indexing.results.index(dim(op.num_loops - 1))
    unused = [terms for axis, terms in enumerate(part.offsets) if axis not in axes]
    if any(known_divisor(term) % width for term in part.offsets[across]):
        return None
    if any(known_divisor(term) for terms in unused for term in terms):
        return None
    whole = packed_global(rewriter, part.definition, axes, axes.index(across), width)
    offsets = []
    for axis in axes:
        terms = part.offsets[axis]
        step = width if axis == across else 1
        offsets.append(affine.apply(rewriter, sum(dims(len(terms))) // step, *terms))
    return memref.subview(rewriter, whole, [*offsets, 0], shape)


def _copy(
    rewriter: Rewriter,
    op: linalg.StructuredOp,
    position: int,
    loops: Sequence[int],
    extents: Sequence[Index],
    buffer: Value,
) -> None:
    """Reads the input in the order in which it lies."""
    lanes, width = op.num_loops - 1, buffer.type.shape[-1]
    indexing, argument = op.indexing_maps[position], op.body.block.args[position]
    read_order = loops_in_memory_order(indexing)
    steps = {lanes: width}
    if indexing.results[-1].is_dim and read_order[-1] != lanes:
        steps[read_order[-1]] = _TRANSPOSED_ROWS
    used = sorted(loops)
    axes = {loop: len(loops) if loop == lanes else loops.index(loop) for loop in used}
    write_order = sorted(used, key=axes.__getitem__)
    write_map = AffineMap.projection(len(loops) + 1, axes.values())

    def copy_tile(here: Rewriter, positions: Positions, carried: Sequence[Value]) -> Sequence[Value]:
        space = tile_space(here, positions, op.num_loops)
        body = Body(space)
        body.read(argument, op.inputs[position], indexing)
        tile = vector.shape_cast(here, body.lanes(argument), space.type(argument.type, used))
        mask = None
        # A partial panel is written whole, since a masked store can be slow.
        if any(space.partial[loop] for loop in used if loop != lanes):
            sizes = [space.lanes[loop][0] if loop == lanes else space.sizes[loop] for loop in write_order]
            mask = vector.create_mask(here, sizes, space.type(argument.type, write_order))
        starts = [affine.floordiv(here, positions[d].start, width if d == lanes else 1) for d in loops]
        vector.transfer_write(here, tile, buffer, [*starts, 0], map=write_map, mask=mask)
        return carried

    segments = [Segment.whole(loop, extents[loop], steps.get(loop, 1)) for loop in read_order]
    for_each_tile(rewriter, segments, {}, (), copy_tile)
