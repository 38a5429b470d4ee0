"""Arithmetic on the range of an scf.for, whatever its integer type."""

from __future__ import annotations

from tilery.affine import AffineMap, dim, symbol
from tilery.dialects import affine, arith, bounds, scf
from tilery.ir import Index, Value
from tilery.rewrite import Rewriter


def fits(loop: scf.For, number: int) -> bool:
    bits = loop.step.type.bits
    return number < 1 << (bits if loop.unsigned_cmp else bits - 1)


def _as_bound(rewriter: Rewriter, loop: scf.For, index: Index) -> Value:
    return index if isinstance(index, Value) else arith.constant(rewriter, index, loop.step.type)


def steps_after(rewriter: Rewriter, loop: scf.For, start: Index, count: int) -> Value:
    """start + count * step, for the step that the loop has now."""
    if loop.is_plain:
        return arith.as_value(rewriter, affine.apply(rewriter, dim(0) + dim(1) * count, start, loop.step))
    distance = rewriter.folded(arith.MulI(loop.step, _as_bound(rewriter, loop, count)))
    return rewriter.folded(arith.AddI(_as_bound(rewriter, loop, start), distance))


def not_below_start(rewriter: Rewriter, loop: scf.For, point: Value) -> Value:
    """A point between the bounds; or the lower bound, if the upper one turns out to be below it."""
    if loop.is_plain and bounds.prove_le(loop.lower_bound, loop.upper_bound):
        return point
    return rewriter.folded((arith.MaxUI if loop.unsigned_cmp else arith.MaxSI)(point, loop.lower_bound))


def split_after_whole_strides(rewriter: Rewriter, loop: scf.For, stride: Value) -> scf.For:
    """Ends the loop with the last whole stride, and returns a copy after it that runs the rest."""
    here, lower, upper = rewriter.before(loop), loop.lower_bound, loop.upper_bound
    if not loop.is_plain:
        end = not_below_start(here, loop, upper)
        spare = here.folded(arith.RemUI(here.folded(arith.SubI(end, lower)), stride))
        return split_at(rewriter, loop, here.folded(arith.SubI(end, spare)))
    split = AffineMap(2, 1, [dim(1) - (dim(1) - dim(0)) % symbol(0)])
    point = arith.as_value(here, affine.apply_map(here, split, (lower, upper, stride))[0])
    start = not_below_start(here, loop, point)
    rest = split_at(rewriter, loop, point)
    rewriter.set_operand(rest, 0, start)
    return rest


def split_at(rewriter: Rewriter, loop: scf.For, point: Value) -> scf.For:
    """Ends the loop at one of its iterations, and returns a copy after it that runs the rest."""
    rest = rewriter.after(loop).clone(loop)
    for old, new in zip(loop.results, rest.results):
        rewriter.replace_uses(old, new)
    rest.lower_bound, rest.inits = point, loop.results
    rewriter.modified(rest)
    rewriter.set_operand(loop, 1, point)
    return rest
