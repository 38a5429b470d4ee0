"""Tiles of the Winograd transforms. The loops within one of their own tiles can't be cut."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from tilery import ir
from tilery.affine import AffineMap, dims
from tilery.analysis.winograd import tile_sides, tile_steps
from tilery.dialects import affine, linalg, tensor
from tilery.ir import Index, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.winograd import check_floats, transformed
from tilery.transforms.tiling.interface import Box, Span, Tile, Tiling, slice_of
from tilery.transforms.tiling.structured import operand_box


class _WinogradTiling(Tiling[linalg.WinogradTransform]):
    _WHOLE_LOOPS: ClassVar[tuple[int, int]] = (0, 1)

    @property
    def _domain(self) -> Value:
        """The operand whose dimensions are the loops."""
        return self.op.input

    @property
    def static_sizes(self) -> Sequence[int]:
        return self._domain.type.shape

    def sizes(self, rewriter: Rewriter) -> list[Index]:
        return tensor.sizes(rewriter, self._domain)

    def check(self, grains: Mapping[int, int]) -> None:
        check_floats(self.op)
        for loop in self._WHOLE_LOOPS:
            if grains.get(loop):
                raise self.op.refusal(f"loop {loop} runs within a tile of the transform, so it can't be cut")

    def _boxes(self, rewriter: Rewriter, box: Box) -> tuple[Box, Box]:
        """Of the input and of the output."""
        raise NotImplementedError

    def tile(self, rewriter: Rewriter, box: Box, destinations: Sequence[Value]) -> Tile:
        needed, place = self._boxes(rewriter, box)
        source, dest = slice_of(rewriter, self.op.input, needed), slice_of(rewriter, destinations[0], place)
        result = self._computed(rewriter, source, dest)
        assert result.op is not None
        return Tile(result.op, [result], [place])

    def _computed(self, rewriter: Rewriter, source: Value, dest: Value) -> Value:
        return rewriter.value(self.op.copy_with(input=source, output=dest, result=dest.type))


class FilterTransformTiling(_WinogradTiling):
    """The loops are (filter, height, width, channel)."""

    _WHOLE_LOOPS = (1, 2)

    def loops_of_result(self, result_index: int) -> list[int | None]:
        return [None, None, 3, 0]

    def _boxes(self, rewriter: Rewriter, box: Box) -> tuple[Box, Box]:
        return box, [*map(Span.whole, tile_sides(self.op)), box[3], box[0]]


class InputTransformTiling(_WinogradTiling):
    """The loops are the dimensions of the result."""

    @property
    def _domain(self) -> Value:
        return self.op.output

    def loops_of_result(self, result_index: int) -> list[int | None]:
        return [None, None, 2, 3, 4, 5]

    def _boxes(self, rewriter: Rewriter, box: Box) -> tuple[Box, Box]:
        row, column, down, across, image, channel = dims(6)
        steps = tile_steps(self.op)
        place = [*map(Span.whole, tile_sides(self.op)), *box[2:]]
        read = AffineMap(6, 0, [image, down * steps[0] + row, across * steps[1] + column, channel])
        return operand_box(rewriter, self.op.input, read, place), place

    def _computed(self, rewriter: Rewriter, source: Value, dest: Value) -> Value:
        """The op can't leave an axis of dynamic size alone, so such a tile is spelled out."""
        if (1, ir.DYNAMIC) in zip(tile_sides(self.op), source.type.shape[1:3]):
            return transformed(rewriter, self.op, source, dest)
        return super()._computed(rewriter, source, dest)


class OutputTransformTiling(_WinogradTiling):
    """The loops are the dimensions of the input."""

    def reads_destination(self, result_index: int) -> bool:
        return True

    def loops_of_result(self, result_index: int) -> list[int | None]:
        return [4, None, None, 5]

    def _boxes(self, rewriter: Rewriter, box: Box) -> tuple[Box, Box]:
        spatial = [
            Span(affine.mul(rewriter, span.offset, step), affine.mul(rewriter, span.size, step))
            for span, step in zip(box[2:4], tile_steps(self.op))
        ]
        return box, [box[4], *spatial, box[5]]
