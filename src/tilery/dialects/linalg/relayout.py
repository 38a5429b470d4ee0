"""Pack and unpack: between a plain layout and one that is cut into tiles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tilery import ir
from tilery.affine import invert_permutation, is_permutation
from tilery.dialects.interfaces import DestinationStyle
from tilery.ir import DYNAMIC, Attr, Operand, Operands, OptionalOperand, Result, Trait, Value, plural
from tilery.ir.constraints import RANKED_TENSOR
from tilery.syntax import kinds

_TILING_FORMAT = """(`outer_dims_perm` `=` $outer_dims_perm^)? `inner_dims_pos` `=` $inner_dims_pos
    `inner_tiles` `=` custom<MixedList>($inner_tiles, $static_inner_tiles)
    `into` $dest attr-dict `:` type($source) `->` type($dest)"""


def packed_shape(
    shape: Sequence[int],
    inner_dims_pos: Sequence[int],
    tiles: Sequence[int],
    outer_dims_perm: Sequence[int] = (),
) -> tuple[int, ...]:
    """The shape after packing: the counts of tiles, permuted, and then the sizes of a tile."""
    outer = list(shape)
    for position, tile in zip(inner_dims_pos, tiles):
        outer[position] = DYNAMIC if DYNAMIC in (tile, outer[position]) else -(-outer[position] // tile)
    return (*(outer[d] for d in outer_dims_perm or range(len(outer))), *tiles)


class Relayout(DestinationStyle):
    """Dimension `inner_dims_pos[i]` of the plain tensor is cut into tiles of size `mixed_tiles[i]`."""

    source = Operand(RANKED_TENSOR)
    dest = Operand(RANKED_TENSOR)
    outer_dims_perm = Attr(kinds.I64_ARRAY, ())
    inner_dims_pos = Attr(kinds.I64_ARRAY)
    static_inner_tiles = Attr(kinds.I64_ARRAY)
    result = Result(like="dest")
    traits = Trait.NO_EFFECT

    if TYPE_CHECKING:
        inner_tiles: Operands

    @property
    def inits(self) -> tuple[Value, ...]:
        return (self.dest,)

    @property
    def init_positions(self) -> range:
        return range(1, 2)

    @property
    def packed(self) -> Value:
        return self.dest if isinstance(self, Pack) else self.source

    @property
    def unpacked(self) -> Value:
        return self.source if isinstance(self, Pack) else self.dest

    @property
    def mixed_tiles(self) -> list[ir.Index]:
        return ir.join_mixed(self.inner_tiles, self.static_inner_tiles)

    @property
    def tile_of_dim(self) -> dict[int, ir.Index]:
        return dict(zip(self.inner_dims_pos, self.mixed_tiles))

    @property
    def outer_order(self) -> tuple[int, ...]:
        """For each outer dimension of the packed tensor, the plain dimension that it comes from."""
        return self.outer_dims_perm or tuple(range(self.unpacked.type.rank))

    @property
    def packed_dims(self) -> list[list[int]]:
        """For each plain dimension, the packed ones that it became: the outer, and any inner one."""
        rank, outer = self.unpacked.type.rank, invert_permutation(self.outer_order)
        inner = {d: [rank + i] for i, d in enumerate(self.inner_dims_pos)}
        return [[outer[d], *inner.get(d, ())] for d in range(rank)]

    def is_speculatable(self) -> bool:
        return self.source.type.is_static and self.dest.type.is_static

    def result_name(self, result: Value) -> str:
        return self.name.removeprefix("linalg.")

    def verify(self) -> None:
        rank, positions, tiles = self.unpacked.type.rank, self.inner_dims_pos, self.static_inner_tiles
        if tiles.count(DYNAMIC) != len(self.inner_tiles):
            raise self.error("needs an operand for each dynamic tile size")
        if any((size := ir.constant_int(tile)) is not None and size <= 0 for tile in self.mixed_tiles):
            raise self.error("needs tile sizes that are positive")
        if len(set(positions)) != len(positions) or not all(0 <= d < rank for d in positions):
            raise self.error(
                f"needs distinct dimensions below {rank} in inner_dims_pos, but has {list(positions)}"
            )
        if not is_permutation(self.outer_order, rank):
            raise self.error(f"needs outer_dims_perm to permute {plural(rank, 'dimension')}")
        if len(tiles) != len(positions):
            raise self.error(
                f"tiles {plural(len(positions), 'dimension')}, but has {plural(len(tiles), 'tile size')}"
            )
        found = self.packed.type
        expected = packed_shape(self.unpacked.type.shape, positions, tiles, self.outer_dims_perm)
        if not ir.compatible_shapes(expected, found.shape) or found.shape[rank:] != tiles:
            raise self.error(f"needs the packed type to be {found.with_shape(expected)}, but it is {found}")


class Pack(Relayout, name="linalg.pack"):
    """Cuts dimensions into tiles, which go innermost. `padding_value` completes partial tiles."""

    padding_value = OptionalOperand()
    inner_tiles = Operands(ir.INDEX)
    format = f"$source (`padding_value` `(` $padding_value^ `:` type($padding_value) `)`)? {_TILING_FORMAT}"

    def is_speculatable(self) -> bool:
        return self.padding_value is not None or super().is_speculatable()

    def verify(self) -> None:
        super().verify()
        source, padding = self.source.type, self.padding_value
        if padding is not None:
            if padding.type is not source.element:
                raise self.error(f"needs a padding value of type {source.element}, but has {padding.type}")
            return
        for position, tile in self.tile_of_dim.items():
            size, count = source.shape[position], self.dest.type.shape[self.outer_order.index(position)]
            divisor = ir.constant_int(tile) or count
            if size != DYNAMIC and divisor > 0 and size % divisor:
                raise self.error(f"needs a padding value, since dimension {position} ends in a partial tile")


class UnPack(Relayout, name="linalg.unpack"):
    """Undoes `linalg.pack`, and drops the padding."""

    inner_tiles = Operands(ir.INDEX)
    format = f"$source {_TILING_FORMAT}"
