"""Computes a slice of an op's result where it is needed, rather than take it from the whole."""

from __future__ import annotations

from typing import Any

from tilery import ir
from tilery.analysis.aliasing.partitions import CarryingLoop, find_partition, partition_of
from tilery.analysis.bounds.multiples import known_divisor
from tilery.dialects import bounds, scf, tensor
from tilery.ir import Effect, Operation, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.carrying import carry
from tilery.transforms.tiling.interface import Span, Tiling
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


def _nest_around(taken: tensor.ExtractSlice, container: Operation) -> list[CarryingLoop]:
    """The loops from `container` down to the slice, if a tensor could be handed down through them."""
    loops: list[CarryingLoop] = []
    for holder in taken.ancestors():
        if not isinstance(holder, CarryingLoop) or (loops and isinstance(holder, scf.Forall)):
            return []
        loops.insert(0, holder)
        if holder is container:
            return loops
    return []


def fuse_and_keep(rewriter: Rewriter, fusion: SliceFusion, container: Operation) -> tuple[Operation, Value]:
    """Applies a fusion. If the slices make up the whole result, ops after the loop get that from the loop."""

    def is_later(user: Operation) -> bool:
        sibling = container.block.ancestor_of(user)
        return sibling is not None and container.is_before(sibling)

    result, taken = fusion.result, fusion.taken
    loops = _nest_around(taken, container) if any(map(is_later, result.users)) else []
    partition = partition_of(result, loops, taken) if loops else None
    if partition is None or not partition.is_complete:
        return fusion.apply(rewriter)
    carried = fusion.tiling.destinations(rewriter.before(container))[result.index]
    for loop in loops:
        carried = carry(rewriter, loop, carried)
    place = (carried, taken.mixed_offsets, taken.mixed_sizes)
    op, value = fusion.apply(rewriter, carried)
    if isinstance(loops[-1], scf.Forall):
        tensor.parallel_insert_slice(rewriter, value, *place)
        updated = loops.pop().results[-1]
    else:
        updated = tensor.insert_slice(rewriter.before(loops[-1].body.block.terminator), value, *place)
    for loop in reversed(loops):
        end = loop.body.block.terminator
        end.set_operands((*end.operands, updated))
        rewriter.modified(end)
        updated = loop.results[-1]
    rewriter.replace_uses(result, updated, is_later)
    return op, value
