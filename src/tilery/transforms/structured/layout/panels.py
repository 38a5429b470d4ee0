"""Copies an input of an op on buffers into panels, so that its tiles read consecutive addresses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery.affine import AffineMap, dim, dims
from tilery.analysis.bounds.multiples import known_divisor
from tilery.analysis.loop_roles import loops_in_memory_order
from tilery.dialects import affine, linalg, memref
from tilery.ir import Index, Operation, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.views import corner
from tilery.transforms.structured.layout.constant_panels import constant_part, packed_global
from tilery.transforms.structured.layout.copies import Copy, allocate_around, longest_sizes, write_copy
from tilery.transforms.structured.loop_order import generic_like
from tilery.transforms.vector.vectorize.accesses import check_inputs
from tilery.transforms.vector.vectorize.space import check_elements

_TRANSPOSED_ROWS = 16  # as many as the widest vector has lanes, so that they transpose in registers
_LINE_BITS, _NARROW_ROWS = 512, 8  # of a panel narrower than a cache line, so many rows are written at once
_WIDEST_PANEL = 4096


class Panels(NamedTuple):
    """A layout with a dimension for each of the `loops`, in that order, and then those that a tile takes.

    The loop of the `lanes` counts panels there, and runs along one more dimension of that `width`. With
    several `terms`, so many neighbours along the last of the loops lie side by side, in a last dimension.
    """

    loops: Sequence[int]
    lanes: int
    width: int
    terms: int = 1

    @property
    def cuts(self) -> dict[int, int]:
        """The loops that have a second dimension, with its size."""
        return {self.lanes: self.width} | ({self.loops[-1]: self.terms} if self.terms > 1 else {})

    def shape(self, rewriter: Rewriter, sizes: Sequence[Index]) -> list[Index]:
        cuts = self.cuts
        return [*(affine.ceildiv(rewriter, sizes[d], cuts.get(d, 1)) for d in self.loops), *cuts.values()]

    def copy(self, op: linalg.StructuredOp, position: int, value: Value, buffer: Value) -> Copy:
        cuts = self.cuts
        outer = [dim(d) // cuts[d] if d in cuts else dim(d) for d in self.loops]
        map = AffineMap(op.num_loops, 0, [*outer, *(dim(d) % size for d, size in cuts.items())])
        axes = [*(None if d in cuts else d for d in self.loops), *cuts]
        return Copy(position, value, buffer, map, axes, list(cuts))


def _can_pack(op: linalg.StructuredOp, position: int) -> bool:
    """Panels don't show the size of the last loop, so another operand has to."""
    lanes = op.num_loops - 1
    is_read_along_lanes = op.reads(position) and lanes in op.indexing_maps[position].used_dims()
    return is_read_along_lanes and any(operand != position for operand, _ in op.loop_dims()[lanes])


def check_packing(op: linalg.StructuredOp, position: int, width: int) -> None:
    if not op.on_buffers:
        raise op.refusal("only an op on memrefs can read from panels: bufferize it first")
    if position >= len(op.inputs) or not op.num_loops or not _can_pack(op, position):
        raise op.refusal(f"the last loop must run along input #{position}, and along another operand too")
    if width > _WIDEST_PANEL:
        raise op.refusal(f"a panel can be {_WIDEST_PANEL} wide, but not {width}")
    check_elements(op, [op.inputs[position].type.element])
    check_inputs(op, [(_TRANSPOSED_ROWS, False)] * op.num_loops)


def pack_into_panels(
    rewriter: Rewriter, op: linalg.StructuredOp, position: int, width: int, order: Sequence[int]
) -> linalg.Generic:
    """Returns an op that reads panels along its last loop, with their other dimensions in that order."""
    here, argument = rewriter.before(op), op.body.block.args[position]
    loops = [loop for loop in order if loop in op.indexing_maps[position].used_dims()]
    layout = Panels(loops, op.num_loops - 1, width)
    copy = packed_constant(rewriter, op, position, layout)
    copy = copy or packed_now(rewriter, op, position, argument, layout, None)
    operands, maps = list(op.operands), list(op.indexing_maps)
    operands[position] = corner(here, copy.buffer, layout.shape(here, op.loop_sizes(here)))
    maps[position] = copy.map
    packed, source = generic_like(here, op, operands, maps), op.inputs[position].op
    rewriter.replace(op, packed)
    rewriter.erase_if_dead(source)  # so that a constant isn't kept in both forms
    return packed


def packed_now(
    rewriter: Rewriter,
    op: linalg.StructuredOp,
    position: int,
    value: Value,
    layout: Panels,
    outside: Operation | None,
) -> Copy:
    """Writes the panels before the op. They are allocated before `outside`, if their size is known there."""
    here, indexing = rewriter.before(op), op.indexing_maps[position]
    sizes = longest_sizes(here, op)
    if outside is not None and any(_is_inside(sizes[loop], outside) for loop in layout.loops):
        outside = None
    shape = layout.shape(rewriter.before(outside or op), sizes)
    copy = layout.copy(op, position, value, allocate_around(rewriter, op, outside, shape, value.type))
    fastest = loops_in_memory_order(indexing)[-1]
    steps = {fastest: _TRANSPOSED_ROWS} if indexing.results[-1].is_dim else {}
    if fastest == layout.lanes != layout.loops[-1] and layout.width * value.type.bits < _LINE_BITS:
        steps[layout.loops[-1]] = _NARROW_ROWS
    write_copy(here, op, copy, steps | layout.cuts, {})
    return copy


def _is_inside(size: Index, loop: Operation) -> bool:
    return isinstance(size, Value) and size.is_defined_inside(loop)


def packed_constant(
    rewriter: Rewriter, op: linalg.StructuredOp, position: int, layout: Panels
) -> Copy | None:
    """A view of a whole constant that is packed now, if the input is a part of it that starts at a panel."""
    part, indexing = constant_part(op.inputs[position]), op.indexing_maps[position]
    if (
        part is None
        or not indexing.is_projected_permutation(allow_zeros=True)
        or 0 in part.definition.type.shape
    ):
        return None
    here = rewriter.before(op)
    axes = [indexing.results.index(dim(loop)) for loop in layout.loops]
    cuts = {indexing.results.index(dim(loop)): size for loop, size in layout.cuts.items()}
    unused = [terms for axis, terms in enumerate(part.offsets) if axis not in axes]
    if any(known_divisor(term) % size for axis, size in cuts.items() for term in part.offsets[axis]):
        return None
    if any(known_divisor(term) for terms in unused for term in terms):
        return None
    whole = packed_global(here, part.definition, axes, cuts)
    offsets = []
    for axis in axes:
        terms = part.offsets[axis]
        offsets.append(affine.apply(here, sum(dims(len(terms))) // cuts.get(axis, 1), *terms))
    view = memref.subview(here, whole, [*offsets, *[0] * len(cuts)], layout.shape(here, op.loop_sizes(here)))
    return layout.copy(op, position, op.body.block.args[position], view)
