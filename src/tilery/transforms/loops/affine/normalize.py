"""Makes affine loops count from 0 in steps of 1, and merges nests of them."""

from __future__ import annotations

from tilery.affine import AffineMap, Expr, dim, simplify
from tilery.dialects import affine, arith
from tilery.dialects.affine.composition import Applied
from tilery.dialects.affine.validity import Scope
from tilery.ir import Index, Value, constant_int
from tilery.rewrite import Rewriter
from tilery.transforms.loops.affine import nests


def _recount(rewriter: Rewriter, counter: Value, bounds: nests.Range, step: int) -> Applied:
    """Rewrites the uses of the counter for one that starts at 0, and returns the upper bound of that."""
    (low,) = bounds.lows
    upper = bounds.applied([simplify(high - low).ceildiv(step) for high in bounds.highs])
    users = set(counter.users)
    former = bounds.applied([low + bounds.inputs.leaf(counter, is_symbol=False) * step])
    value = rewriter.value(affine.Apply(*former))
    rewriter.replace_uses(counter, value, users.__contains__)
    return upper


def _starts_at_zero(map: AffineMap) -> bool:
    return all(result.is_constant and result.value == 0 for result in map.results)


def normalize_for(rewriter: Rewriter, loop: affine.For) -> None:
    if loop.step == 1 and _starts_at_zero(loop.lower_bound_map):
        return
    if len(loop.lower_bound_map.results) > 1:
        raise loop.refusal("its lower bound is a maximum, which no affine expression can subtract")
    body = loop.body.block
    upper = _recount(rewriter.at_start(body), loop.induction_var, nests.range_of(loop), loop.step)
    nests.set_bounds(loop, nests.fixed_bound(0), upper)
    loop.step = 1
    rewriter.modified(loop)


def normalize_parallel(rewriter: Rewriter, loop: affine.Parallel) -> None:
    if set(loop.steps) <= {1} and _starts_at_zero(loop.lower_bounds_map):
        return
    if set(loop.lower_bounds_groups) != {1} or min(loop.steps) <= 0:
        raise loop.refusal("a lower bound is a maximum, or a step is not positive")
    body, inside = loop.body.block, rewriter.at_start(loop.body.block)
    joined = nests.joined_range(loop, nests.fixed_bound(0), nests.fixed_bound(0))
    highs: list[Expr] = []
    for counter, lower, upper, step in zip(
        body.args, loop.lower_bound_maps, loop.upper_bound_maps, loop.steps
    ):
        pair = (lower, list(loop.lower_bound_operands)), (upper, list(loop.upper_bound_operands))
        highs += joined.inputs.results(*_recount(inside, counter, nests.joined_range(loop, *pair), step))
    loop.upper_bounds_map, loop.map_operands = joined.applied(highs)
    loop.lower_bounds_map, loop.steps = AffineMap(0, 0, [0] * len(body.args)), [1] * len(body.args)
    rewriter.modified(loop)


def promote_if_one_iteration(rewriter: Rewriter, loop: affine.For) -> None:
    if nests.trip_count(loop) == 1 and len(loop.lower_bound_map.results) == 1:
        here = rewriter.before(loop)
        start = arith.as_value(here, affine.apply_map(here, *nests.lower_bound(loop))[0])
        rewriter.replace(loop, here.inline_body(loop.body.block, [start, *loop.inits]))


def coalesce(rewriter: Rewriter, loop: affine.For) -> affine.For:
    """Turns a perfect nest into one loop. The iterations keep their order."""
    scope, nest = Scope.of(loop), []
    for each in nests.perfect_nest(loop):
        is_fixed = all(map(scope.is_symbol, each.operands)) and not nests.bounds_vary_in(each, loop)
        if each.inits or not is_fixed or len(each.lower_bound_map.results) > 1:
            break
        nest.append(each)
    if len(nest) < 2:
        raise loop.refusal("the loop doesn't start a perfect nest with fixed bounds that carries nothing")
    here = rewriter.before(loop)
    starts = [affine.apply_map(here, *nests.lower_bound(each))[0] for each in nest]
    counts: list[Index] = []
    for each, start in zip(nest, starts):
        end = affine.extreme(here, affine.Min, *nests.upper_bound(each))
        counts.append(affine.maximum(here, [(dim(0) - dim(1)).ceildiv(each.step), 0], end, start))
    if 0 in map(constant_int, counts):
        counts = [0, *[1] * len(nest[1:])]
    flat = nests.build_loop(here, nests.fixed_bound(0), nests.fixed_bound(affine.product(here, counts)))
    inside = rewriter.before(flat.body.block.terminator)
    digits = affine.digits(inside, flat.induction_var, counts[1:])
    for each, start, digit in zip(nest, starts, digits):
        value = affine.apply(inside, dim(0) * each.step + dim(1), digit, start)
        rewriter.replace_uses(each.induction_var, arith.as_value(inside, value))
    inside.inline_body(nest[-1].body.block, [flat.induction_var])
    rewriter.erase(loop)
    return flat
