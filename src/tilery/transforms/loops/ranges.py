"""Arithmetic on the range of an scf.for, whatever its integer type."""

from __future__ import annotations

from tilery.affine import AffineMap, dim, symbol
from tilery.dialects import affine, arith, bounds, scf
from tilery.ir import INDEX, Index, Value
from tilery.rewrite import Rewriter


def is_plain(loop: scf.For) -> bool:
    """Whether the loop counts in signed indices, which affine ops and bounds understand."""
    return loop.step.type is INDEX and not loop.unsigned_cmp


def fits(loop: scf.For, number: int) -> bool:
    return number < 2 ** (loop.step.type.bits - (not loop.unsigned_cmp))


def as_bound(rewriter: Rewriter, loop: scf.For, index: Index) -> Value:
    return index if isinstance(index, Value) else arith.constant(rewriter, index, loop.step.type)


def steps_after(rewriter: Rewriter, loop: scf.For, start: Index, count: int) -> Value:
    """start + count * step, for the step that the loop has now."""
    if is_plain(loop):
        return arith.as_value(rewriter, affine.apply(rewriter, dim(0) + dim(1) * count, start, loop.step))
    distance = rewriter.folded(arith.MulI(loop.step, as_bound(rewriter, loop, count)))
    return rewriter.folded(arith.AddI(as_bound(rewriter, loop, start), distance))


def end_of(rewriter: Rewriter, loop: scf.For) -> Value:
    """The upper bound, or the lower one if that is greater."""
    lower, upper = loop.lower_bound, loop.upper_bound
    if is_plain(loop) and bounds.prove_le(lower, upper):
        return upper
    return rewriter.folded((arith.MaxUI if loop.unsigned_cmp else arith.MaxSI)(upper, lower))


def end_of_whole_strides(rewriter: Rewriter, loop: scf.For, stride: Value) -> Value:
    """Where the last whole stride from the lower bound ends: at the lower bound, if the loop never runs."""
    lower, end = loop.lower_bound, end_of(rewriter, loop)
    if not is_plain(loop):
        spare = rewriter.folded(arith.RemUI(rewriter.folded(arith.SubI(end, lower)), stride))
        return rewriter.folded(arith.SubI(end, spare))
    split = AffineMap(2, 1, [dim(1) - (dim(1) - dim(0)) % symbol(0)])
    return arith.as_value(rewriter, affine.apply_map(rewriter, split, (lower, end, stride))[0])


def split_at(rewriter: Rewriter, loop: scf.For, point: Value) -> scf.For:
    """Ends the loop at one of its iterations, and returns a copy after it that runs the rest."""
    rest = rewriter.after(loop).clone(loop)
    for old, new in zip(loop.results, rest.results):
        rewriter.replace_uses(old, new)
    rest.lower_bound, rest.inits = point, loop.results
    rewriter.modified(rest)
    rewriter.set_operand(loop, 1, point)
    return rest
