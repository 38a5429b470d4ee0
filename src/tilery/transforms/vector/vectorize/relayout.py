"""Vectorizes pack and unpack: a read, a transpose and a shape cast, in either order, and a write."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import invert_permutation
from tilery.dialects import arith, linalg, tensor, vector
from tilery.dialects.vector import Extent
from tilery.ir import Value, constant_int, plural
from tilery.rewrite import Rewriter
from tilery.transforms.builders.conditions import ordered, require
from tilery.transforms.vector.vectorize import gathers
from tilery.transforms.vector.vectorize.space import Request, Space, lane_count, size_ranges


def vectorize_unpack(rewriter: Rewriter, op: linalg.UnPack, request: Request) -> Value:
    """The vector sizes describe the source or, if they are as many as its dimensions, the result."""
    if len(request.lanes) == op.dest.type.rank != op.source.type.rank:
        request = request._replace(lanes=_packed_lanes(op, request.choose(size_ranges(op.dest), "dimension")))
    packed = _choose_packed(op, request)
    plain = request._replace(lanes=_plain_lanes(op, packed)).choose(size_ranges(op.dest), "dimension")
    written = request.space(rewriter, plain, tensor.sizes(rewriter, op.dest), "dimension")
    if not _tiles_fill_their_lanes(rewriter, op, packed, request):
        return written.write(_gather_unpacked(written, op), op.dest)
    read = Space(rewriter, packed, tensor.sizes(rewriter, op.source), _whole_dims(op, written))
    tiles = vector.transpose(rewriter, read.read(op.source), _interleaving(op))
    return written.write(vector.shape_cast(rewriter, tiles, written.type(tiles.type.element)), op.dest)


def vectorize_pack(rewriter: Rewriter, op: linalg.Pack, request: Request) -> Value:
    """The vector sizes describe the result, or just its outer dimensions."""
    if len(request.lanes) == op.source.type.rank:
        request = request._replace(lanes=[*request.lanes, *_tile_lanes(op)])
    packed = _choose_packed(op, request)
    plain = _plain_lanes(op, packed)
    written = request.space(rewriter, packed, tensor.sizes(rewriter, op.dest), "dimension")
    if not _tiles_fill_their_lanes(rewriter, op, packed, request):
        return written.write(_gather_packed(written, op), op.dest)
    source = Space.covering(rewriter, op.source, plain).read(op.source, op.padding_value)
    order = _interleaving(op)
    tiles = vector.shape_cast(rewriter, source, written.type(source.type.element, order))
    return written.write(vector.transpose(rewriter, tiles, invert_permutation(order)), op.dest)


def _tile_lanes(op: linalg.Relayout) -> list[Extent]:
    tiles = [size for size in map(constant_int, op.mixed_tiles) if size is not None]
    if len(tiles) < len(op.mixed_tiles):
        raise op.refusal("a tile size is dynamic: give a vector size for each dimension of the packed tensor")
    return [(size, False) for size in tiles]


def _packed_lanes(op: linalg.Relayout, plain: Sequence[Extent]) -> list[Extent]:
    """Divides each size by its own tile, and only then permutes."""
    tiles = _tile_lanes(op)
    shape = linalg.packed_shape(
        [size for size, _ in plain], op.inner_dims_pos, [size for size, _ in tiles], op.outer_dims_perm
    )
    return [*zip(shape, (plain[d][1] for d in op.outer_order)), *tiles]


def _choose_packed(op: linalg.Relayout, request: Request) -> list[Extent]:
    """Lanes beyond a tile's size would end up between the tiles, so the vector gets none."""
    rank, packed_rank = op.unpacked.type.rank, op.packed.type.rank
    if request.lanes and len(request.lanes) != packed_rank:
        given = plural(len(request.lanes), "vector size")
        raise op.refusal(f"the op takes {rank} or {packed_rank} vector sizes, but is given {given}")
    ranges = size_ranges(op.packed)
    if not request.lanes and op.unpacked.type.is_static and None not in map(constant_int, op.mixed_tiles):
        return _packed_lanes(op, request.choose(size_ranges(op.unpacked), "dimension"))
    tiles = dict(enumerate(map(constant_int, op.mixed_tiles), rank))
    ranges = [(tile, tile) if (tile := tiles.get(d)) else limits for d, limits in enumerate(ranges)]
    lanes = request.choose(ranges, "packed dimension")
    return [(tile, False) if (tile := tiles.get(d)) else extent for d, extent in enumerate(lanes)]


def _plain_lanes(op: linalg.Relayout, packed: Sequence[Extent]) -> list[Extent]:
    lanes = [packed[position] for position in invert_permutation(op.outer_order)]
    for d, (tile, scalable) in zip(op.inner_dims_pos, packed[len(lanes) :]):
        if scalable and lanes[d][1]:
            raise op.refusal(f"the tiles of dimension {d} can't be scalable in both size and number")
        lanes[d] = (lanes[d][0] * tile, lanes[d][1] or scalable)
    return lanes


def _interleaving(op: linalg.Relayout) -> list[int]:
    """The packed dimensions in the order of the plain ones: each outer one, and then its tile."""
    return [d for group in op.packed_dims for d in group]


def _whole_dims(op: linalg.UnPack, written: Space) -> list[int]:
    """The dimensions of the source whose lanes are all in use."""
    outer = [position for position, d in enumerate(op.outer_order) if not written.partial[d]]
    return [*outer, *range(len(op.outer_order), op.source.type.rank)]


def _tiles_fill_their_lanes(
    rewriter: Rewriter, op: linalg.Relayout, packed: Sequence[Extent], request: Request
) -> bool:
    """A dynamic tile size must equal a scalable or exact vector size, which is checked, but no other."""
    pairs = zip(op.mixed_tiles, packed[op.unpacked.type.rank :])
    dynamic = [(tile, extent) for tile, extent in pairs if constant_int(tile) is None]
    if not request.exact and not all(scalable for _, (_, scalable) in dynamic):
        return False
    for tile, extent in dynamic:
        count = lane_count(rewriter, extent)
        message = f"a tile size of {op.name} is not the vector size {extent[0]}"
        require(rewriter, ordered(rewriter, [(tile, count), (count, tile)]), message)
    return True


def _gather_unpacked(space: Space, op: linalg.UnPack) -> Value:
    rewriter = space.rewriter
    outer, inner = [space.splat(space.index(d)) for d in space.dims], []
    for d, tile in op.tile_of_dim.items():
        size = space.splat(arith.as_value(rewriter, tile))
        inner.append(rewriter.value(arith.RemUI(outer[d], size)))
        outer[d] = rewriter.value(arith.DivUI(outer[d], size))
    return gathers.gather(space, op.source, [*(outer[d] for d in op.outer_order), *inner], checked=True)


def _gather_packed(space: Space, op: linalg.Pack) -> Value:
    rewriter = space.rewriter
    indices = [space.splat(space.index(position)) for position in invert_permutation(op.outer_order)]
    for position, (d, tile) in enumerate(op.tile_of_dim.items(), len(indices)):
        start = rewriter.value(arith.MulI(indices[d], space.splat(arith.as_value(rewriter, tile))))
        indices[d] = rewriter.value(arith.AddI(start, space.splat(space.index(position))))
    mask = rewriter.value(arith.AndI(gathers.in_bounds(space, op.source, indices), space.lanes_in_use()))
    return gathers.gather(space, op.source, indices, mask=mask, padding=op.padding_value)
