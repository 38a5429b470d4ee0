"""Turns a perfect nest of loops into one loop."""

from __future__ import annotations

from functools import reduce

from tilery.affine import dim
from tilery.dialects import affine, bounds, scf
from tilery.ir import Index, is_pure
from tilery.rewrite import Rewriter
from tilery.transforms.loops.ranges import as_bound


def _inner_loop(outer: scf.For) -> scf.For | None:
    """The loop that ends the body and does all of its work, if its range is the same each time."""
    *prelude, inner = outer.body.block.without_terminator() or [outer]
    if inner is outer or not isinstance(inner, scf.For) or not inner.is_plain:
        return None
    passes_through = list(inner.inits) == outer.iter_args and inner.results == outer.yielded
    if not passes_through or not all(arg.has_one_use for arg in outer.iter_args):
        return None
    is_fixed = all(bound.constant or not bound.is_defined_inside(outer) for bound in inner.operands[:3])
    return inner if is_fixed and all(map(is_pure, prelude)) else None


def coalesce(rewriter: Rewriter, loop: scf.For) -> scf.For:
    """The iterations keep their order."""
    nest = [loop]
    while loop.is_plain and (inner := _inner_loop(nest[-1])):
        if any(bound.constant is None and bound.is_defined_inside(loop) for bound in inner.operands[:3]):
            break
        nest.append(inner)
    if len(nest) < 2:
        raise loop.refusal("the loop doesn't start a perfect nest of index loops with independent bounds")
    here = rewriter.before(loop)
    counts: list[Index] = []
    for lower, upper, step in (each.ranges[0] for each in nest):
        span = affine.sub(here, upper, lower)
        if not bounds.prove_le(lower, upper):
            span = affine.maximum(here, [dim(0), 0], span)
        counts.append(affine.ceildiv(here, span, step))
    total = reduce(lambda a, b: affine.mul(here, a, b), counts)
    flat = scf.For.build(here, 0, total, 1, loop.inits)
    end = flat.body.block.terminator
    inside = rewriter.before(end)
    for each, digit in zip(nest, affine.digits(inside, flat.induction_var, counts[1:])):
        value = affine.add(inside, affine.mul(inside, digit, each.step), each.lower_bound)
        rewriter.replace_uses(each.induction_var, as_bound(inside, flat, value))
    for each in nest[:-1]:
        for op in each.body.block.without_terminator()[:-1]:
            inside.insert(op)
    end.set_operands(inside.inline_body(nest[-1].body.block, [flat.induction_var, *flat.iter_args]))
    rewriter.replace(loop, flat)
    return flat
