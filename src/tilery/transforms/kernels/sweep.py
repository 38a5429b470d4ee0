"""Loops over register tiles, with the partial tile of each loop peeled off."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tilery.affine import dim
from tilery.dialects import affine, arith, scf
from tilery.ir import Index, Value, types_of
from tilery.rewrite import Rewriter


class Stretch(NamedTuple):
    """A part of a loop of `total` iterations. It starts at a multiple of the register size."""

    start: Index
    stop: Index
    total: Index


def narrowed(rewriter: Rewriter, outer: Stretch, start: Value, size: Index) -> Stretch:
    stop = affine.minimum(rewriter, [dim(0) + dim(1), dim(2)], start, size, outer.stop)
    return Stretch(start, stop, outer.total)


class Spot(NamedTuple):
    """Where a register tile lies along one loop. Only `size` of its `lanes` are in use."""

    start: Index
    lanes: int
    size: Index


Visit = Callable[[Rewriter, dict[int, Spot], Sequence[Value]], Sequence[Value]]


def sweep(
    rewriter: Rewriter,
    loops: Sequence[tuple[int, Stretch, int]],
    placed: Mapping[int, Spot],
    carried: Sequence[Value],
    visit: Visit,
    *,
    same_lanes: bool = False,
) -> Sequence[Value]:
    """Calls `visit` to build the code for each kind of tile, and threads `carried` through them all.

    `loops` has each loop's number, stretch and tile size. A partial tile of static size gets just as many
    lanes. One of dynamic size is masked, and so are the dynamic loops inside it: that keeps the versions of
    the body few, and slows only the edges. With `same_lanes`, every partial tile is peeled off and masked.
    """
    if not loops:
        return visit(rewriter, dict(placed), carried)
    (loop, (start, stop, total), step), *inner = loops

    def tile(here: Rewriter, spot: Spot, values: Sequence[Value]) -> Sequence[Value]:
        return sweep(here, inner, {**placed, loop: spot}, values, visit, same_lanes=same_lanes)

    def repeat(end: Index, spot_at: Callable[[Rewriter, Index], Spot]) -> Sequence[Value]:
        if isinstance(start, int) and isinstance(end, int) and end - start <= step:
            return tile(rewriter, spot_at(rewriter, start), carried) if end > start else carried
        nest = scf.For.build(rewriter, start, end, step, carried)
        inside = rewriter.before(nest.body.block.terminator)
        nest.body.block.terminator.set_operands(
            tile(inside, spot_at(inside, nest.induction_var), nest.iter_args)
        )
        return nest.results

    def masked(here: Rewriter, at: Index) -> Spot:
        return Spot(at, step, affine.minimum(here, [step, dim(0) - dim(1)], stop, at))

    if step == 1 or (isinstance(total, int) and total % step == 0):
        return repeat(stop, lambda here, at: Spot(at, step, step))
    if (
        isinstance(total, Value)
        and not same_lanes
        and any(isinstance(spot.size, Value) for spot in placed.values())
    ):
        return repeat(stop, masked)
    whole = affine.apply(rewriter, dim(0) - dim(0) % step, total)
    values = repeat(
        affine.minimum(rewriter, [dim(0), dim(1)], stop, whole), lambda here, at: Spot(at, step, step)
    )
    rest = affine.apply(rewriter, dim(0) % step, total)
    if rest == 0:  # a dynamic size that is known to be a multiple
        return values
    last = Spot(whole, rest if isinstance(rest, int) and not same_lanes else step, rest)
    if isinstance(stop, int) and isinstance(whole, int):
        return tile(rewriter, last, values) if whole < stop else values
    reaches = arith.compare(rewriter, "slt", whole, stop)
    branch = scf.If.build(rewriter, reaches, types_of(values))
    then = branch.then_region.block.terminator
    then.set_operands(tile(rewriter.before(then), last, values))
    if values:
        branch.else_region.block.terminator.set_operands(values)
    return branch.results
