"""Cuts an op in two along a loop, and works out sizes of tile that leave no partial one."""

from __future__ import annotations

from typing import NamedTuple

from tilery import ir
from tilery.affine import dim, dims
from tilery.analysis.bounds.multiples import known_divisor
from tilery.dialects import affine, linalg
from tilery.ir import Index, Operation, plural
from tilery.rewrite import Rewriter
from tilery.transforms.builders.reordering import allow_reordered_accumulation
from tilery.transforms.sums.widening import widen_accumulators
from tilery.transforms.tiling.interface import Span
from tilery.transforms.tiling.nests import check_amount
from tilery.transforms.tiling.registry import tiling_of


def static_loop_size(op: Operation, loop: int) -> int:
    sizes = tiling_of(op).static_sizes
    if not 0 <= loop < len(sizes):
        raise op.refusal(f"there is no loop {loop}: {op.name} has {plural(len(sizes), 'loop')}")
    return sizes[loop]


def split(rewriter: Rewriter, op: Operation, loop: int, point: Index) -> tuple[Operation, Operation | None]:
    """The ops for the iterations before `point` and for the rest; None if there is known to be no rest."""
    tiling, static = tiling_of(op), static_loop_size(op, loop)
    point = ir.as_static(point)
    check_amount(op, point, "split point")
    if isinstance(point, int) and 0 <= static <= point:
        return op, None
    grain = known_divisor(point) or 1
    tiling.check({loop: grain})
    reorders = tiling.check_sequence({loop: None})
    if isinstance(op, linalg.StructuredOp) and loop in op.reduction_dims:
        widen_accumulators(rewriter, op)
    rewriter = rewriter.before(op)
    sizes = tiling.sizes(rewriter)
    first = affine.minimum(rewriter, dims(2), point, sizes[loop])
    rest = affine.sub(rewriter, sizes[loop], first)
    box = [Span.whole(size) for size in sizes]
    results = tiling.destinations(rewriter)
    parts = []
    for offset, size in ((0, first), (first, rest)):
        box[loop] = Span(offset, size, grain, may_be_empty=not isinstance(size, int))
        part, results = tiling.update(rewriter, box, results)
        parts.append(part)
        if reorders and isinstance(part, linalg.StructuredOp):
            allow_reordered_accumulation(part)
    rewriter.replace(op, results)
    return parts[0], parts[1]


def _loop_size(rewriter: Rewriter, op: Operation, loop: int, target: int) -> Index:
    static = static_loop_size(op, loop)
    if target <= 0:
        raise op.refusal(f"the target size must be positive, but it is {target}")
    return static if static >= 0 else tiling_of(op).sizes(rewriter)[loop]


class MultiTileSizes(NamedTuple):
    """Tiles of `low` before `split_point` and of `high` after it cover a loop exactly."""

    low: Index
    high: Index
    split_point: Index


def multitile_sizes(
    rewriter: Rewriter, op: Operation, loop: int, target: int, divisor: int = 1
) -> MultiTileSizes:
    """Two neighbouring multiples of `divisor`, of which the lower is at most `target` rounded up to one."""
    static = static_loop_size(op, loop)
    if divisor <= 0 or (static >= 0 and static % divisor):
        raise op.refusal(
            f"the divisor must be positive and divide the size of loop {loop}, but it is {divisor}"
        )
    rewriter = rewriter.before(op)
    units = affine.maximum(rewriter, [dim(0) // divisor, 1], _loop_size(rewriter, op, loop, target))
    count = affine.ceildiv(rewriter, units, -(-target // divisor))
    low_units = affine.floordiv(rewriter, units, count)
    high_count = affine.sub(rewriter, units, affine.mul(rewriter, low_units, count))
    low = affine.mul(rewriter, low_units, divisor)
    point = affine.mul(rewriter, low, affine.sub(rewriter, count, high_count))
    return MultiTileSizes(low, affine.add(rewriter, low, divisor), point)


def continuous_tile_sizes(
    rewriter: Rewriter, op: Operation, loop: int, target: int
) -> list[tuple[int, Index]]:
    """`target` and the powers of two below it, each with the length of the part of the loop that it tiles."""
    rewriter = rewriter.before(op)
    remaining = _loop_size(rewriter, op, loop, target)
    chunks: list[tuple[int, Index]] = []
    for tile in (target, *(2**power for power in reversed(range((target - 1).bit_length())))):
        length = affine.apply(rewriter, dim(0) // tile * tile, remaining)
        if length != 0:
            chunks.append((tile, length))
        remaining = affine.apply(rewriter, dim(0) % tile, remaining) if tile > 1 else 0
    return chunks
