"""Ops that stand for several structured ops: softmax and the Winograd transforms."""

from __future__ import annotations

from tilery import ir
from tilery.dialects.interfaces import DestinationStyle
from tilery.dialects.linalg.structured import tensor_types, verify_destinations
from tilery.ir import DYNAMIC, Attr, Effect, Operand, Result, Results, Value, constraints
from tilery.syntax import kinds

_OPERANDS_FORMAT = "`ins` `(` $input `:` type($input) `)` `outs` `(` $output `:` type($output) `)`"
_RANK_4, _RANK_6 = constraints.RANKED_TENSOR.of_rank(4), constraints.RANKED_TENSOR.of_rank(6)


class Aggregate(DestinationStyle):
    input = Operand(constraints.SHAPED)
    output = Operand(constraints.SHAPED)

    @property
    def inits(self) -> tuple[Value, ...]:
        return (self.output,)

    @property
    def init_positions(self) -> range:
        return range(1, 2)

    def effects(self) -> list[tuple[Effect, Value | None]]:
        effects = ((Effect.READ, self.input), (Effect.READ, self.output), (Effect.WRITE, self.output))
        return [(effect, value) for effect, value in effects if ir.is_memref(value.type)]

    def expected_shape(self) -> tuple[int, ...]:
        """Of the output. Raises an Error if the input fits none."""
        raise NotImplementedError

    def verify(self) -> None:
        verify_destinations(self)
        source, found = self.input.type, self.output.type
        if not (source.has_rank and found.has_rank):
            raise self.error("needs operands of known rank")
        expected = self.expected_shape()
        if source.element is not found.element or not ir.compatible_shapes(expected, found.shape):
            raise self.error(f"needs the output to be {source.with_shape(expected)}, but it is {found}")


class Softmax(Aggregate, name="linalg.softmax"):
    """exp(x - max(x)), divided by its sum, along one dimension."""

    dimension = Attr(kinds.I64)
    outputs = Results(constraints.RANKED_TENSOR, infer=lambda op: tensor_types(op.inits))
    format = f"attr-dict `dimension` `(` $dimension `)` {_OPERANDS_FORMAT} (`->` type($outputs)^)?"

    def expected_shape(self) -> tuple[int, ...]:
        if not 0 <= self.dimension < self.input.type.rank:
            raise self.error(f"works along dimension {self.dimension}, which {self.input.type} doesn't have")
        return self.input.type.shape


class WinogradTransform(Aggregate):
    """A step of the convolution F(m x m, r x r), which makes m x m results at a time from an r x r filter."""

    fmr = Attr(kinds.int_enum("F_2_3 F_4_3 F_2_5", ir.I32))
    result = Result(infer=lambda op: op.output.type)
    format = f"attr-dict `fmr` `(` $fmr `)` {_OPERANDS_FORMAT} `->` type($result)"

    @property
    def m(self) -> int:
        return int(self.fmr[2])

    @property
    def r(self) -> int:
        return int(self.fmr[4])

    @property
    def alpha(self) -> int:
        """The side of a transformed tile."""
        return self.m + self.r - 1


class WinogradFilterTransform(WinogradTransform, name="linalg.winograd_filter_transform"):
    """Transforms filters, from (F, H, W, C) to (alpha, alpha, C, F)."""

    input = Operand(_RANK_4)
    output = Operand(_RANK_4)

    def expected_shape(self) -> tuple[int, ...]:
        filters, height, width, channels = self.input.type.shape
        if (height, width) not in ((self.r, self.r), (self.r, 1), (1, self.r)):
            raise self.error(f"needs a filter whose sides are {self.r}, or 1 and {self.r}")
        return (*(1 if side == 1 else self.alpha for side in (height, width)), channels, filters)


class WinogradInputTransform(WinogradTransform, name="linalg.winograd_input_transform"):
    """Transforms overlapping tiles of images, from (N, H, W, C) to (alpha, alpha, tile, tile, N, C)."""

    input = Operand(_RANK_4)
    output = Operand(_RANK_6)

    def expected_shape(self) -> tuple[int, ...]:
        def tiled(size: int, side: int) -> tuple[int, int]:
            if size == DYNAMIC:
                return self.alpha, DYNAMIC
            return (1, size) if side == 1 else (self.alpha, max(size - self.r + 1, 0) // self.m)

        batch, *sizes, channels = self.input.type.shape
        sides, counts = zip(*map(tiled, sizes, self.output.type.shape))
        return (*sides, *counts, batch, channels)


class WinogradOutputTransform(WinogradTransform, name="linalg.winograd_output_transform"):
    """Transforms (alpha, alpha, tile, tile, N, F) products back, and adds them to (N, H, W, F)."""

    input = Operand(_RANK_6)
    output = Operand(_RANK_4)

    def expected_shape(self) -> tuple[int, ...]:
        def size(side: int, count: int) -> int:
            if DYNAMIC in (side, count):
                return DYNAMIC
            if side not in (1, self.alpha):
                raise self.error(f"needs tiles whose sides are {self.alpha} or 1, but has {side}")
            return count if side == 1 else count * self.m

        shape = self.input.type.shape
        return (shape[4], *map(size, shape[:2], shape[2:4]), shape[5])
