"""Makes a structured op work on operands that are laid out in tiles."""

from __future__ import annotations

from collections.abc import Sequence

from tilery import ir
from tilery.affine import AffineMap, dim, invert_permutation
from tilery.analysis.contractions import matmul_loops
from tilery.dialects import affine, linalg, tensor
from tilery.ir import DYNAMIC, Index, Value, plural
from tilery.rewrite import Rewriter
from tilery.transforms.builders.loop_indices import loop_index, reindex
from tilery.transforms.builders.reordering import allow_reordered_accumulation
from tilery.transforms.builders.views import empty_of_type
from tilery.transforms.structured.layout.pad import check_sizes
from tilery.transforms.structured.layout.padding_values import mask_iterations, plan_padding
from tilery.transforms.structured.loop_order import generic_like
from tilery.transforms.tiling.registry import tiling_of


def _packed_destination(
    rewriter: Rewriter, source: Value, positions: Sequence[int], tiles: Sequence[Index]
) -> Value:
    outer = tensor.sizes(rewriter, source)
    for d, tile in zip(positions, tiles):
        outer[d] = affine.ceildiv(rewriter, outer[d], tile)
    shape = (*ir.split_mixed(map(ir.as_static, outer))[1], *ir.split_mixed(tiles)[1])
    return empty_of_type(rewriter, [*outer, *tiles], ir.TensorType(shape, source.type.element))


def pack(
    rewriter: Rewriter, op: linalg.StructuredOp, sizes: Sequence[Index], order: Sequence[int] = ()
) -> linalg.Generic:
    """Splits each loop whose size isn't 0 into one over tiles and, innermost, one within a tile.

    The loops are first put in `order`, as by `interchange`; `sizes` are for the loops as they were.
    """
    order = order or range(op.num_loops)
    tiles = _checked_tiles(op, sizes, order)
    cuts = {loop: ir.constant_int(tiles.get(loop, 1)) for loop in order}
    reorders = tiling_of(op).check_sequence(cuts)
    static = op.static_loop_sizes
    ragged = [loop for loop, tile in tiles.items() if not _divides(tile, static[loop])]
    padding = plan_padding(op, ragged)

    here, outer = rewriter.before(op), invert_permutation(order)
    inner = {loop: op.num_loops + i for i, loop in enumerate(tiles)}
    operands, maps = list(op.operands), []
    for i, (value, indexing) in enumerate(zip(op.operands, op.indexing_maps)):
        loops = [loop for loop in tiles if dim(loop) in indexing.results]
        results = [expr.replace([dim(d) for d in outer]) for expr in indexing.results]
        maps.append(
            AffineMap(op.num_loops + len(tiles), 0, [*results, *(dim(inner[loop]) for loop in loops)])
        )
        if loops:
            positions = [indexing.results.index(dim(loop)) for loop in loops]
            own = [tiles[loop] for loop in loops]
            dest = _packed_destination(here, value, positions, own)
            is_whole = all(_divides(tile, value.type.shape[d]) for d, tile in zip(positions, own))
            filler = None if is_whole else padding.value(here, i, value.type.element)
            operands[i] = linalg.pack(here, value, dest, positions, own, (), filler).result
    real_sizes = op.loop_sizes(here) if padding.needs_mask else []
    new = generic_like(here, op, operands, maps, [op.iterator_types[loop] for loop in (*order, *tiles)])
    if padding.needs_mask:
        mask_iterations(rewriter, new, op, {loop: real_sizes[loop] for loop in ragged})

    def former_index(inside: Rewriter, loop: int) -> Index:
        index = loop_index(inside, outer[loop])
        if loop not in tiles:
            return index
        return affine.linear_index(inside, [index, loop_index(inside, inner[loop])], [tiles[loop]])

    reindex(rewriter, new, former_index)
    if reorders:
        allow_reordered_accumulation(new)
    rewriter.replace(op, [_unpacked(here, *parts) for parts in zip(new.results, new.inits, op.inits)])
    return new


def _divides(tile: Index, size: int) -> bool:
    return isinstance(tile, int) and (tile == 1 or (size != DYNAMIC and size % tile == 0))


def _checked_tiles(op: linalg.StructuredOp, sizes: Sequence[Index], order: Sequence[int]) -> dict[int, Index]:
    if len(sizes) != op.num_loops:
        raise op.refusal(
            f"the op has {plural(op.num_loops, 'loop')}, but there are {plural(len(sizes), 'size')}"
        )
    check_sizes(op, sizes)
    tiles = {loop: ir.as_static(sizes[loop]) for loop in order if ir.constant_int(sizes[loop]) != 0}
    for loop in tiles:
        _check_packable(op, loop)
    return tiles


def _check_packable(op: linalg.StructuredOp, loop: int) -> None:
    for i, indexing in enumerate(op.indexing_maps):
        if [expr for expr in indexing.results if loop in expr.used_dims()] not in ([], [dim(loop)]):
            raise op.refusal(f"loop {loop} can't be packed, since operand #{i} is indexed by {indexing}")


def _unpacked(rewriter: Rewriter, result: Value, packed_init: Value, init: Value) -> Value:
    packing = packed_init.defined_by(linalg.Pack)
    if packing is None or packed_init is init:
        return result
    return linalg.unpack(rewriter, result, init, packing.inner_dims_pos, packing.mixed_tiles).result


def pack_greedily(
    rewriter: Rewriter,
    op: linalg.StructuredOp,
    sizes: Sequence[Index],
    places: Sequence[int] = (0, 1, 2),
    multiples: Sequence[int] = (),
) -> linalg.Generic:
    """Packs the op's m, n and k, which become the last loops, each at its place in `places`.

    Where a size is 0 and a multiple isn't, one tile holds the whole loop, rounded up.
    """
    loops = matmul_loops(op)
    if loops is None:
        raise op.refusal("no three loops form a matrix product")
    order = [
        *(d for d in range(op.num_loops) if d not in loops),
        *(loops[i] for i in invert_permutation(places)),
    ]
    tiles = dict(zip(loops, sizes))
    rounded = {loop: multiple for loop, multiple in zip(loops, multiples) if multiple}
    trial = [(tiles | rounded).get(loop, 0) for loop in range(op.num_loops)]
    cuts = _checked_tiles(op, trial, order)
    tiling_of(op).check_sequence({loop: None if loop in cuts else 1 for loop in order})
    here = rewriter.before(op)
    for loop, multiple in rounded.items():
        size = op.loop_sizes(here)[loop]
        tiles[loop] = affine.maximum(here, [dim(0).ceildiv(multiple) * multiple, multiple], size)
    return pack(rewriter, op, [tiles.get(loop, 0) for loop in range(op.num_loops)], order)
