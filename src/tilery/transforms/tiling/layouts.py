"""Tiles of the ops that are not structured: pack, unpack, pad and softmax."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tilery import ir
from tilery.affine import dim, dims
from tilery.analysis.aliasing.overlaps import check_no_overlap
from tilery.dialects import affine, arith, linalg, tensor
from tilery.ir import Index, Value
from tilery.rewrite import Rewriter
from tilery.transforms.tiling.interface import Box, Span, Tile, Tiling, sizes_of, slice_of


def _inner_box(op: linalg.Relayout) -> list[Span]:
    return [Span.whole(size) for size in op.mixed_tiles]


def _relayout(rewriter: Rewriter, op: linalg.Relayout, source: Value, dest: Value) -> linalg.Relayout:
    """A copy of `op` for other operands. A tile's size must be as static in their types as in the op."""
    rank = op.unpacked.type.rank

    def fitted(packed: Value) -> Value:
        type = packed.type.with_shape((*packed.type.shape[:rank], *op.static_inner_tiles))
        return tensor.cast(rewriter, packed, type)

    source, dest = (source, fitted(dest)) if isinstance(op, linalg.Pack) else (fitted(source), dest)
    return rewriter.insert(op.copy_with(source=source, dest=dest, result=dest.type))


class PackTiling(Tiling[linalg.Pack]):
    """The loops run over whole tiles of the result."""

    @property
    def static_sizes(self) -> Sequence[int]:
        return self.op.dest.type.shape[: self.op.source.type.rank]

    def tile(self, rewriter: Rewriter, box: Box, destinations: Sequence[Value]) -> Tile:
        op = self.op
        needed = [self._source_span(rewriter, d, box[op.outer_order.index(d)]) for d in range(len(box))]
        place = [*box, *_inner_box(op)]
        source, dest = slice_of(rewriter, op.source, needed), slice_of(rewriter, destinations[0], place)
        tiled = _relayout(rewriter, op, source, dest)
        return Tile(tiled, [tensor.cast(rewriter, tiled.result, dest.type)], [place])

    def _source_span(self, rewriter: Rewriter, position: int, span: Span) -> Span:
        op = self.op
        tile = op.tile_of_dim.get(position)
        if tile is None:
            return span
        if span.is_whole:
            return Span.whole(tensor.dim(rewriter, op.source, position))
        offset, size = affine.mul(rewriter, span.offset, tile), affine.mul(rewriter, span.size, tile)
        static = op.source.type.shape[position]
        if op.padding_value is None or (isinstance(tile, int) and static >= 0 and static % tile == 0):
            return Span(offset, size)
        extent = tensor.dim(rewriter, op.source, position)
        if span.may_be_empty:
            offset = affine.minimum(rewriter, dims(2), offset, extent)
        return Span(offset, affine.minimum(rewriter, [dim(0), dim(1) - dim(2)], size, extent, offset))


class UnPackTiling(Tiling[linalg.UnPack]):
    """The loops run over the result. A box that starts inside a packed tile unpacks more than it keeps."""

    def tile(self, rewriter: Rewriter, box: Box, destinations: Sequence[Value]) -> Tile:
        op = self.op
        outer, unpacked = list(box), sizes_of(box)
        kept = [Span(0, span.size) for span in box]
        is_aligned = True
        for position, tile in op.tile_of_dim.items():
            span = box[position]
            first = affine.floordiv(rewriter, span.offset, tile)
            if span.grain != 0 and not (isinstance(tile, int) and span.grain % tile == 0):
                is_aligned = False
                skipped = affine.sub(rewriter, span.offset, affine.mul(rewriter, first, tile))
                kept[position] = Span(skipped, span.size)
                unpacked[position] = affine.add(rewriter, skipped, span.size)
            fits_one_tile = span.size == 1 or (
                isinstance(tile, int) and span.size == span.grain != 0 and tile % span.grain == 0
            )
            if fits_one_tile and kept[position].offset != 0:
                unpacked[position] = tile
            outer[position] = Span(first, affine.ceildiv(rewriter, unpacked[position], tile))
        source = slice_of(rewriter, op.source, [*(outer[d] for d in op.outer_order), *_inner_box(op)])
        if is_aligned:
            tiled = _relayout(rewriter, op, source, slice_of(rewriter, destinations[0], box))
            return Tile(tiled, tiled.results, [box])
        tiled = _relayout(rewriter, op, source, tensor.empty(rewriter, unpacked, source.type.element))
        return Tile(tiled, [slice_of(rewriter, tiled.result, kept)], [box])


class PadTiling(Tiling[tensor.Pad]):
    """A tile pads the part of the source that it overlaps, which may be empty."""

    def destinations(self, rewriter: Rewriter) -> list[Value]:
        type = self.op.result.type
        return [tensor.cast(rewriter, tensor.empty(rewriter, self.sizes(rewriter), type.element), type)]

    def tile(self, rewriter: Rewriter, box: Box, destinations: Sequence[Value]) -> Tile:
        op = self.op
        cuts = [self._cut(rewriter, d, span) for d, span in enumerate(box)]
        needed = [span for span, _, _ in cuts]
        lows, highs = [low for _, low, _ in cuts], [high for _, _, high in cuts]
        (low, static_low), (high, static_high) = ir.split_mixed(lows), ir.split_mixed(highs)
        type = op.result.type.with_shape(ir.split_mixed(map(ir.as_static, sizes_of(box)))[1])
        padding = {"low": low, "high": high, "static_low": static_low, "static_high": static_high}
        source = slice_of(rewriter, op.source, needed)
        tiled = rewriter.insert(op.copy_with(source=source, result=type, **padding))
        inside = rewriter.at_start(tiled.regions[0].block)
        for argument, span in zip(tiled.regions[0].block.args, box):
            if users := dict(argument.users):
                position = arith.as_value(inside, affine.add(inside, argument, span.offset))
                rewriter.replace_uses(argument, position, users.__contains__)
        return Tile(tiled, tiled.results, [box])

    def _cut(self, rewriter: Rewriter, position: int, span: Span) -> tuple[Span, Index, Index]:
        """The part of the source, and the padding before and after it."""

        def clamped(index: Index, most: Index) -> Index:
            return affine.minimum(rewriter, dims(2), affine.maximum(rewriter, [dim(0), 0], index), most)

        low, high = self.op.mixed_low[position], self.op.mixed_high[position]
        if ir.constant_int(low) == 0 and ir.constant_int(high) == 0:
            return span, 0, 0
        extent = tensor.dim(rewriter, self.op.source, position)
        if span.is_whole:
            return Span.whole(extent), low, high
        start = affine.sub(rewriter, span.offset, low)
        first, end = clamped(start, extent), clamped(affine.add(rewriter, start, span.size), extent)
        before = 0 if ir.constant_int(low) == 0 else clamped(affine.sub(rewriter, 0, start), span.size)
        length = affine.sub(rewriter, end, first)
        return (
            Span(first, length),
            before,
            affine.apply(rewriter, dim(0) - dim(1) - dim(2), span.size, length, before),
        )


class SoftmaxTiling(Tiling[linalg.Softmax]):
    """A box with only a part of the normalized dimension computes all of it, and keeps that part."""

    @property
    def static_sizes(self) -> Sequence[int]:
        return list(map(max, self.op.input.type.shape, self.op.output.type.shape))

    def sizes(self, rewriter: Rewriter) -> list[Index]:
        return [
            n if n >= 0 else tensor.dim(rewriter, self.op.output, d) for d, n in enumerate(self.static_sizes)
        ]

    def check(self, grains: Mapping[int, int]) -> None:
        if grains.get(self.op.dimension) and not self.op.results:
            raise self.op.refusal(
                f"a softmax on memrefs can't be tiled along its dimension {self.op.dimension}"
            )
        if any(grains.values()):
            check_no_overlap(self.op)

    def loops_of_result(self, result_index: int) -> list[int | None]:
        return [None if d == self.op.dimension else d for d in range(self.op.input.type.rank)]

    def tile(self, rewriter: Rewriter, box: Box, destinations: Sequence[Value]) -> Tile:
        op, along = self.op, box[self.op.dimension]
        needed = list(box)
        if not along.is_whole:
            needed[op.dimension] = Span.whole(tensor.dim(rewriter, op.input, op.dimension))
        source = slice_of(rewriter, op.input, needed)
        if along.is_whole:
            dest = slice_of(rewriter, (destinations or op.inits)[0], box)
        else:
            dest = tensor.empty(rewriter, sizes_of(needed), source.type.element)
        tiled = rewriter.insert(op.copy_with(input=source, output=dest, outputs=linalg.tensor_types([dest])))
        kept = [span if d == op.dimension else Span(0, span.size) for d, span in enumerate(box)]
        values = tiled.results if along.is_whole else [slice_of(rewriter, tiled.result, kept)]
        return Tile(tiled, values, [box] * len(values))
