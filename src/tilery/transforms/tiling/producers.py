"""Computes a slice of an op's result where it is needed, rather than take it from the whole."""

from __future__ import annotations

from typing import Any

from tilery import ir
from tilery.dialects import bounds, scf, tensor
from tilery.ir import Effect, Operation, Value
from tilery.rewrite import Rewriter
from tilery.transforms.tiling.interface import Span, Tiling
from tilery.transforms.tiling.multiples import known_divisor
from tilery.transforms.tiling.partitions import find_partition
from tilery.transforms.tiling.registry import tiling_of


def check_recomputable(producer: Operation) -> None:
    effects = ir.all_effects(producer)
    if effects is None or not all(e is Effect.ALLOCATE and v and ir.is_tensor(v.type) for e, v in effects):
        raise producer.refusal(
            f"{producer.name} may have side effects, so it can't be computed again elsewhere"
        )


class SliceFusion:
    """A plan to compute `taken`, a slice of a tensor that holds `result`. Making one may be refused."""

    def __init__(self, result: Value, taken: tensor.ExtractSlice) -> None:
        assert result.op is not None
        self.result, self.taken = result, taken
        self.tiling: Tiling[Any] = tiling_of(result.op)
        check_recomputable(result.op)
        if not taken.has_unit_strides:
            raise taken.refusal("only a slice whose strides are 1 can be computed by itself")
        self.spans: dict[int, Span] = {}
        loops = self.tiling.loops_of_result(result.index)
        for d, (loop, offset, size) in enumerate(zip(loops, *map(self._static, taken.mixed_lists[:2]))):
            if loop is None and offset != 0:
                raise result.op.refusal(f"{result.op.name} can compute only all of dimension {d} at a time")
            if loop is not None and not (offset == 0 and tensor.has_size(result, d, size)):
                may_be_empty = not bounds.prove_le(1, size)
                self.spans[loop] = Span(offset, size, known_divisor(offset) or 1, may_be_empty)
        self.tiling.check({loop: span.grain for loop, span in self.spans.items()})

    @staticmethod
    def _static(indices: list[ir.Index]) -> list[ir.Index]:
        return [ir.as_static(index) for index in indices]

    def apply(self, rewriter: Rewriter, destination: Value | None = None) -> tuple[Operation, Value]:
        """Replaces the slice, and returns the op that computes it and its new value.

        The tile is computed into its part of `destination`, or of the producer's own.
        """
        taken, rewriter = self.taken, rewriter.before(self.taken)
        destinations = self.tiling.destinations(rewriter)
        if destination is not None:
            destinations[self.result.index] = destination
        box = [
            self.spans.get(loop) or Span.whole(size) for loop, size in enumerate(self.tiling.sizes(rewriter))
        ]
        tile = self.tiling.tile(rewriter, box, destinations)
        value, sizes = tile.values[self.result.index], taken.mixed_sizes
        loops = self.tiling.loops_of_result(self.result.index)
        is_larger = any(
            loop is None and not tensor.has_size(value, d, sizes[d]) for d, loop in enumerate(loops)
        )
        if taken.dropped_dims or is_larger:
            value = tensor.extract_slice(rewriter, value, [0] * len(sizes), sizes, type=taken.slice_type)
        value = tensor.cast(rewriter, value, taken.slice_type)
        rewriter.replace(taken, value)
        return tile.op, value


class InitFusion:
    """A plan to compute a loop's init slice by slice, where the loop first reads each."""

    def __init__(self, loop: scf.For | scf.Forall, position: int) -> None:
        self.loop, self.position, result = loop, position, loop.inits[position]
        partition = find_partition(loop, position)
        if partition is None:
            raise loop.refusal(
                "the producer initializes a tensor that the loop carries, and the iterations may not "
                "update separate slices of it: inside a reduction loop, it would undo the work done so far"
            )
        self.fusion = SliceFusion(result, partition.slice)
        self.in_place = partition.is_complete

    def skip(self, rewriter: Rewriter) -> None:
        """Makes the loop start from the producer's destination."""
        destinations = self.fusion.tiling.destinations(rewriter.before(self.loop))
        first_init = len(self.loop.operands) - len(self.loop.inits)
        rewriter.set_operand(self.loop, first_init + self.position, destinations[self.fusion.result.index])

    def apply(self, rewriter: Rewriter) -> Operation:
        """Where the slices may leave gaps, the loop still starts from the producer's whole result."""
        tiling, index = self.fusion.tiling, self.fusion.result.index
        just_overwrites = not tiling.reads_destination(index) and None not in tiling.loops_of_result(index)
        op, _ = self.fusion.apply(
            rewriter, self.fusion.taken.whole if self.in_place or just_overwrites else None
        )
        if self.in_place:
            self.skip(rewriter)
        return op
