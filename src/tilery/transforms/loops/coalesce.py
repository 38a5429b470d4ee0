"""Turns a perfect nest of loops into one loop."""

from __future__ import annotations

from tilery.affine import dim
from tilery.dialects import affine, arith, bounds, cf, scf
from tilery.ir import INDEX, Index, as_static, constant_int, is_pure
from tilery.rewrite import Rewriter


def _counts_in_indices(loop: scf.For) -> bool:
    """Whether a signed index can hold each value of the loop's counter."""
    return loop.step.type.bits + loop.unsigned_cmp <= INDEX.bits


def _range_in_indices(rewriter: Rewriter, loop: scf.For) -> list[Index]:
    if loop.is_plain:
        return list(loop.ranges[0])
    widen = arith.IndexCastUI if loop.unsigned_cmp else arith.IndexCast
    return [as_static(rewriter.folded(widen(bound, result=INDEX))) for bound in loop.operands[:3]]


def _inner_loop(outer: scf.For) -> scf.For | None:
    """The loop that ends the body and does all of its work."""
    *prelude, inner = outer.body.block.without_terminator() or [outer]
    if inner is outer or not isinstance(inner, scf.For) or not _counts_in_indices(inner):
        return None
    passes_through = list(inner.inits) == outer.iter_args and inner.results == outer.yielded
    if not passes_through or not all(arg.has_one_use for arg in outer.iter_args):
        return None
    return inner if all(map(is_pure, prelude)) else None


def _has_one_range(inner: scf.For, outermost: scf.For) -> bool:
    given = inner.operands[:3]
    return all(constant_int(bound) is not None or not bound.is_defined_inside(outermost) for bound in given)


def _trip_count(rewriter: Rewriter, limits: list[Index], entries: Index) -> Index:
    """For a loop that starts `entries` times. A step that is not positive faults only if it starts at all."""
    lower, upper, step = limits
    span = affine.sub(rewriter, upper, lower)
    if not bounds.prove_le(lower, upper):
        span = affine.maximum(rewriter, [dim(0), 0], span)
    if not bounds.prove_lt(0, step):
        is_valid = arith.compare(
            rewriter, "sgt", affine.maximum(rewriter, [dim(0), 1 - dim(1)], step, entries), 0
        )
        rewriter.insert(cf.Assert(is_valid, "'scf.for' op has a step that is not positive"))
        step = affine.maximum(rewriter, [dim(0), 1], step)
    return affine.ceildiv(rewriter, span, step)


def coalesce(rewriter: Rewriter, loop: scf.For) -> scf.For:
    """The iterations keep their order."""
    nest = [loop]
    while _counts_in_indices(loop) and (inner := _inner_loop(nest[-1])) and _has_one_range(inner, loop):
        nest.append(inner)
    if len(nest) < 2:
        raise loop.refusal("the loop doesn't start a perfect nest of loops with independent bounds")
    here = rewriter.before(loop)
    counts: list[Index] = []
    total: Index = 1
    ranges = [_range_in_indices(here, each) for each in nest]
    for each_range in ranges:
        counts.append(_trip_count(here, each_range, total))
        total = affine.mul(here, total, counts[-1])
    flat = scf.For.build(here, 0, total, 1, loop.inits)
    end = flat.body.block.terminator
    inside = rewriter.before(end)
    for each, (lower, _, step), digit in zip(
        nest, ranges, affine.digits(inside, flat.induction_var, counts[1:])
    ):
        value = arith.as_value(inside, affine.add(inside, affine.mul(inside, digit, step), lower))
        if not each.is_plain:
            value = inside.folded(arith.IndexCast(value, result=each.step.type))
        rewriter.replace_uses(each.induction_var, value)
    for each in nest[:-1]:
        for op in each.body.block.without_terminator()[:-1]:
            inside.insert(op)
    end.set_operands(inside.inline_body(nest[-1].body.block, [flat.induction_var, *flat.iter_args]))
    rewriter.replace(loop, flat)
    return flat
