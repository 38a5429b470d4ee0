"""Tiles perfect nests of affine loops."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilery.affine import AffineMap, IntegerSet, dim
from tilery.analysis.aliasing.dependences import touches
from tilery.analysis.aliasing.iterations import Iterations
from tilery.dialects import affine
from tilery.dialects.affine.composition import Applied, Inputs
from tilery.ir import Block, FloatType, IndexType, IntegerType, Value
from tilery.ir.attributes import storage_bytes
from tilery.rewrite import Rewriter
from tilery.transforms.loops.affine import nests
from tilery.transforms.loops.promises import rely_on

DEFAULT_SIZE = 4
_NUMBERS = (IntegerType, IndexType, FloatType)


def tile(
    rewriter: Rewriter, nest: Sequence[affine.For], sizes: Sequence[int], *, separate: bool = False
) -> None:
    """With `separate`, the tiles that are full get loops of their own, whose bounds are no minimum."""
    if any(loop.inits for loop in nest):
        raise nest[0].refusal("a loop of the nest carries values")
    if any(nests.bounds_vary_in(loop, nest[0]) for loop in nest):
        raise nest[0].refusal("the bounds of a loop depend on another loop of the nest")
    if any(loop.step * size >= 2**62 for loop, size in zip(nest, sizes)):
        raise nest[0].refusal("a tile's step doesn't fit in an index")
    check = Iterations()
    nests.check_permutable(check, nest)
    rely_on(check)
    here, starts = rewriter.before(nest[0]), []
    for loop, size in zip(nest, sizes):
        outer = nests.build_loop(here, nests.lower_bound(loop), nests.upper_bound(loop), loop.step * size)
        starts.append(outer.induction_var)
        here = rewriter.before(outer.body.block.terminator)
    uppers = [_end_of_tile(*each) for each in zip(nest, starts, sizes)]
    for loop, start, upper in zip(nest, starts, uppers):
        nests.set_bounds(loop, (AffineMap.identity(1), [start]), upper)
    here.insert(nest[0])
    if separate and any(len(map.results) > 1 for map, _ in uppers):
        _separate_full_tiles(here, nest)


def _end_of_tile(loop: affine.For, start: Value, size: int) -> Applied:
    """Its first result is the end of a full tile."""
    count = nests.trip_count(loop)
    if count is not None and (count < size or count % size == 0):
        return AffineMap(1, 0, [dim(0) + min(size, count) * loop.step]), [start]
    map, operands = nests.upper_bound(loop)
    results = [dim(map.num_dims) + size * loop.step, *map.results]
    operands.insert(map.num_dims, start)
    return AffineMap(map.num_dims + 1, map.num_symbols, results), operands


def _separate_full_tiles(rewriter: Rewriter, nest: Sequence[affine.For]) -> None:
    full = nests.perfect_nest(nest[0].clone())
    inputs, margins = Inputs(), []
    for partial, loop in zip(nest, full):
        bounds = nests.range_of(partial)
        end, *limits = bounds.highs
        margins += [inputs.results(*bounds.applied([limit - end]))[0] for limit in limits]
        nests.set_bounds(loop, nests.lower_bound(partial), bounds.applied([end]))
    map, operands = inputs.applied(margins)
    arms = Block(), Block()
    rewriter.insert(affine.If(IntegerSet(map, [False] * len(margins)), operands, *arms, outputs=()))
    for arm, version in zip(arms, (full[0], nest[0])):
        rewriter.at_end(arm).insert(version)
        rewriter.at_end(arm).insert(affine.Yield())


def sizes_for_cache(nest: Sequence[affine.For], cache_bytes: int) -> list[int]:
    """About equal sizes that divide the trip counts, and grow with how often the nest overfills the cache."""
    types = [memory.type for memory in {touch.memory for touch in touches(nest[:1])} if memory is not None]
    if not cache_bytes:
        return [1] * len(nest)
    if not all(type.is_static and isinstance(type.element.element, _NUMBERS) for type in types):
        return _dividing(nest, [DEFAULT_SIZE] * len(nest))
    footprint = sum(t.num_elements * t.element.num_elements * storage_bytes(t.element.element) for t in types)
    excess = max(1, -(-footprint // cache_bytes))
    size = max(1, math.floor(excess ** (1 / len(nest))))
    return _dividing(nest, [*[size] * len(nest[1:]), max(1, excess // size ** len(nest[1:]))])


def _dividing(nest: Sequence[affine.For], sizes: Sequence[int]) -> list[int]:
    fitted = []
    for loop, size in zip(nest, sizes):
        if count := nests.trip_count(loop):
            size = next(n for n in range(max(1, min(size, count // 2, 2**16)), 0, -1) if count % n == 0)
        fitted.append(size)
    return fitted
