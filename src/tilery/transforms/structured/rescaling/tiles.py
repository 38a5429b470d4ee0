"""Tiles a softmax's maximum and sums along the key: in turn, or in parallel."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tilery import ir
from tilery.affine import AffineMap, dim
from tilery.analysis.loop_roles import writes_each_element_once
from tilery.analysis.reductions.rescalings import Rescaling, find_rescaling
from tilery.dialects import arith, linalg, scf, tensor
from tilery.ir import Index, Operation, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.views import empty_like
from tilery.transforms.structured.elementwise import fuse_elementwise
from tilery.transforms.structured.rescaling.blocks import (
    Block,
    conversion,
    factor_type,
    filled,
    lowest_finite,
    rescaled,
    row_map,
    shift_for,
)
from tilery.transforms.structured.rescaling.division import has_no_keys
from tilery.transforms.structured.rescaling.skipping import check_skipping, skip_if_masked
from tilery.transforms.sums.widening import widen_accumulators
from tilery.transforms.tiling.interface import Span, offsets_of, sizes_of
from tilery.transforms.tiling.nests import Cut, parallel_nest, plan_cuts, sequential_nest, tile_counts
from tilery.transforms.tiling.structured import StructuredTiling


def tile_rescaled_using_for(
    rewriter: Rewriter, maximum: linalg.StructuredOp, tile_size: int, *, skip_masked: bool = False
) -> scf.For:
    """One loop over blocks of keys, which carries the maximum so far and the sums at its scale.

    With `skip_masked`, a block is left out where a test shows that it would change neither.
    """
    found = _checked(maximum)
    formula = check_skipping(found) if skip_masked else None
    here, sizes = _prepare(rewriter, found)
    rows = [sizes[maximum][axis] for axis in found.rows]
    lowest = filled(here, rows, lowest_finite(maximum.result.type.element))
    zeros = [_zeros(here, op, [sizes[op][loop] for loop in op.init_maps[0].positions]) for op in found.sums]
    nest = sequential_nest(
        here, sizes[maximum], [Cut(found.key, tile_size)], [maximum.inits[0], lowest, *zeros]
    )
    (loop,), (top, shift, *totals) = nest.loops, nest.carried
    assert isinstance(loop, scf.For)

    block = Block(found, nest.inside, nest.box, sizes)
    for op in found.feeders:
        block.add(op)
    top = block.add(maximum, top)
    shift, totals = _follow_maximum(nest.inside, found, top, shift, totals)
    block.subtract(shift)
    for op in found.weights:
        block.add(op)
    totals = [block.add(op, total) for op, total in zip(found.sums, totals)]
    loop.body.block.terminator.set_operands([top, shift, *totals])
    rewriter.modified(loop.body.block.terminator)
    if formula is not None:
        skip_if_masked(block, loop, formula)
    _inline_index_masks(rewriter, block)

    top, _, *totals = loop.results
    _finish(here, found, top, totals, sizes[maximum][found.key])
    return loop


def tile_rescaled_using_forall(
    rewriter: Rewriter, maximum: linalg.StructuredOp, tile_sizes: Sequence[int]
) -> scf.Forall:
    """Each tile of the maximum's loops gets a maximum and sums of its own, which later ops combine."""
    found = _checked(maximum)
    cuts = plan_cuts(StructuredTiling(maximum), tile_sizes)
    along_key = [cut for cut in cuts if cut.loop == found.key]
    if not along_key:
        raise maximum.refusal(f"the reduced loop, {found.key}, is given no size, so there would be no parts")
    here, sizes = _prepare(rewriter, found)
    (count,) = tile_counts(here, sizes[maximum], along_key)
    reductions = [maximum, *found.sums]
    shapes = [[count, *(sizes[op][loop] for loop in op.init_maps[0].positions)] for op in reductions]
    empties = [tensor.empty(here, shape, op.result.type.element) for shape, op in zip(shapes, reductions)]
    nest = parallel_nest(here, sizes[maximum], cuts, empties)
    (loop,), inside = nest.loops, nest.inside
    assert isinstance(loop, scf.Forall)

    block = Block(found, inside, nest.box, sizes)
    part = Span(loop.induction_vars[cuts.index(along_key[0])], 1)
    places = [[part, *block.place(op)] for op in reductions]

    def reduce(position: int, neutral: ir.Attribute) -> Value:
        whole, place = nest.carried[position], places[position]
        type = whole.type.with_shape(ir.split_mixed(map(ir.as_static, sizes_of(place[1:])))[1])
        own = tensor.extract_slice(inside, whole, offsets_of(place), sizes_of(place), type=type)
        return block.add(
            reductions[position], linalg.fill(inside, inside.value(arith.Constant(neutral)), own).result
        )

    for op in found.feeders:
        block.add(op)
    top = reduce(0, found.combiner.neutral)
    same = [AffineMap.identity(top.type.rank)] * 2
    (shift,) = _map(inside, [top], [empty_like(inside, top)], same, lambda rw, x: [shift_for(rw, x[0])])
    block.subtract(shift)
    for op in found.weights:
        block.add(op)
    totals = [reduce(i, ir.number(0, op.result.type.element)) for i, op in enumerate(found.sums, 1)]
    tops, *partials = nest.finish([top, *totals], places)
    _inline_index_masks(rewriter, block)

    top, totals = _combine(here, found, tops, partials)
    _finish(here, found, top, totals, sizes[maximum][found.key])
    return loop


def _checked(maximum: linalg.StructuredOp) -> Rescaling:
    found = find_rescaling(maximum)
    for op in _in_the_way(found):
        if not ir.is_effect_free(op):
            raise op.refusal(f"this {op.name} needs the maximum before the sums are done, and can't be moved")
    return found


def _in_the_way(found: Rescaling) -> list[Operation]:
    """The ops that need the maximum, up to the last sum."""
    last = found.sums[-1]
    return [op for op in found.dependents if op.parent is not None and (op is last or op.is_before(last))]


def _prepare(rewriter: Rewriter, found: Rescaling) -> tuple[Rewriter, dict[Operation, list[Index]]]:
    """The place for the new ops, which has all that they need before it, and the sizes of the loops."""
    for op in found.sums:
        widen_accumulators(rewriter, op)
    found.dependents = find_rescaling(found.maximum).dependents
    waiting, end = _in_the_way(found), rewriter.after(found.sums[-1])
    for dependent in waiting:
        end.insert(dependent)
    here = rewriter.before(waiting[0])
    return here, {op: op.loop_sizes(here) for op in found.members}


def _zeros(rewriter: Rewriter, op: linalg.StructuredOp, sizes: Sequence[Index]) -> Value:
    return filled(rewriter, sizes, ir.number(0, op.result.type.element))


def _map(
    rewriter: Rewriter,
    inputs: Sequence[Value],
    inits: Sequence[Value],
    maps: Sequence[AffineMap],
    body: linalg.BodyBuilder,
) -> Sequence[Value]:
    """The loops that don't index the results are reduced."""
    kept = maps[-1].used_dims()
    iterators = [linalg.PARALLEL if loop in kept else linalg.REDUCTION for loop in range(maps[-1].num_dims)]
    return linalg.generic(rewriter, inputs, inits, maps, iterators, body).results


def _follow_maximum(
    rewriter: Rewriter, found: Rescaling, top: Value, shift: Value, totals: Sequence[Value]
) -> tuple[Value, list[Value]]:
    """The new shift, and the sums at its scale. The op that finds it rescales those of its own shape."""
    maps, type = [row_map(found, op) for op in found.sums], factor_type(found)
    alike = [i for i, map in enumerate(maps) if map.is_identity]
    others = [i for i in range(len(maps)) if i not in alike]
    inits = [shift, *(totals[i] for i in alike)]
    if others:
        inits.append(tensor.empty(rewriter, tensor.sizes(rewriter, top), type))

    def per_row(inside: Rewriter, elements: list[Value]) -> list[Value]:
        new = shift_for(inside, elements[0])
        factor = conversion(inside, elements[1], new, type)
        updated = [new, *(rescaled(inside, total, factor) for total in elements[2 : 2 + len(alike)])]
        return [*updated, factor] if others else updated

    shift, *rest = _map(
        rewriter, [top], inits, [AffineMap.identity(top.type.rank)] * (len(inits) + 1), per_row
    )
    results = dict(zip(alike, rest))
    for i in others:
        both = [maps[i], AffineMap.identity(maps[i].num_dims)]
        (results[i],) = _map(rewriter, rest[-1:], [totals[i]], both, lambda rw, x: [rescaled(rw, x[1], x[0])])
    return shift, [results[i] for i in range(len(maps))]


def _combine(
    rewriter: Rewriter, found: Rescaling, tops: Value, partials: Sequence[Value]
) -> tuple[Value, list[Value]]:
    """The maximum and the sums, from those of the parts, which form the first dimension."""

    def with_parts(map: AffineMap) -> list[AffineMap]:
        """For an operand that has the parts, and for one that hasn't."""
        count = map.num_dims + 1
        without = map.replace([dim(loop) for loop in range(1, count)], (), count, 0)
        return [without.with_results([dim(0), *without.results]), without]

    def greater(inside: Rewriter, x: list[Value]) -> list[Value]:
        return [inside.value(found.combiner.op.create(x, [x[0].type], {}))]

    def factor(inside: Rewriter, x: list[Value]) -> list[Value]:
        return [conversion(inside, shift_for(inside, x[0]), shift_for(inside, x[1]), x[2].type)]

    def add(inside: Rewriter, x: list[Value]) -> list[Value]:
        return [inside.value(arith.AddF(x[2], rescaled(inside, x[1], x[0])))]

    each_part, each_row = with_parts(AffineMap.identity(len(found.rows)))
    (top,) = _map(rewriter, [tops], found.maximum.inits, [each_part, each_row], greater)
    empty = tensor.empty(rewriter, tensor.sizes(rewriter, tops), factor_type(found))
    (factors,) = _map(rewriter, [tops, top], [empty], [each_part, each_row, each_part], factor)
    totals: list[Value] = []
    for op, partial in zip(found.sums, partials):
        maps = [with_parts(row_map(found, op))[0], *with_parts(AffineMap.identity(op.result.type.rank))]
        zeros = _zeros(rewriter, op, tensor.sizes(rewriter, partial)[1:])
        totals += _map(rewriter, [factors, partial], [zeros], maps, add)
    return top, totals


def _inline_index_masks(rewriter: Rewriter, block: Block) -> None:
    """What comes from the positions alone costs less to compute than to store."""
    for op in block.found.feeders:
        tile = block.tiles[op]
        if (
            tile.parent is not None
            and not tile.inputs
            and tile.result.has_one_use
            and not tile.reduction_dims
        ):
            ((user, position),) = tile.result.uses
            if isinstance(user, linalg.StructuredOp):
                fuse_elementwise(rewriter, user, position)


def _finish(rewriter: Rewriter, found: Rescaling, top: Value, totals: Sequence[Value], keys: Index) -> None:
    """Replaces the maximum and the sums."""
    is_empty = None if found.is_guarded else has_no_keys(rewriter, keys)
    results = [
        _as_written(rewriter, found, op, top, total, is_empty) for op, total in zip(found.sums, totals)
    ]
    old = [found.maximum, *found.sums]
    sources = [value.op for op in old for value in op.operands]
    casts = [tensor.cast(rewriter, new, op.result.type) for op, new in zip(old, [top, *results])]
    for op, cast in zip(old, casts):
        rewriter.replace(op, cast)
    rewriter.erase_if_dead(*sources)
    for result, total in zip(results, totals):
        if result is not total and result.has_one_use:
            ((user, position),) = result.uses
            if not isinstance(user, linalg.StructuredOp) or position >= len(user.inputs):
                continue
            if writes_each_element_once(user):
                fuse_elementwise(rewriter, user, position)


def _as_written(
    rewriter: Rewriter,
    found: Rescaling,
    op: linalg.StructuredOp,
    top: Value,
    total: Value,
    is_empty: Value | None,
) -> Value:
    """Adds the sum's init, and gives a row of -inf the NaN that -inf - -inf would have."""
    start = linalg.uniform_constant(op.inits[0])
    starts_from_zero = start is not None and start.value == 0
    if starts_from_zero and found.is_guarded:
        return total

    def body(inside: Rewriter, elements: list[Value]) -> list[Value]:
        result, greatest = elements[:2]
        if not found.is_guarded:
            least = arith.constant(inside, -math.inf, greatest.type)
            is_finite = inside.value(arith.CmpF("ogt", greatest, least))
            if is_empty is not None:
                is_finite = inside.value(arith.OrI(is_finite, is_empty))
            result = inside.value(
                arith.Select(is_finite, result, arith.constant(inside, math.nan, result.type))
            )
        return [result if starts_from_zero else inside.value(arith.AddF(elements[2], result))]

    whole = AffineMap.identity(total.type.rank)
    init = empty_like(rewriter, total) if starts_from_zero else op.inits[0]
    return _map(rewriter, [total, top], [init], [whole, row_map(found, op), whole], body)[0]
