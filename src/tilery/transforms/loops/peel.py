"""Splits the first iteration, or a last partial one, off a loop."""

from __future__ import annotations

from tilery.affine import dims
from tilery.dialects import affine, arith, bounds, scf
from tilery.rewrite import Rewriter
from tilery.transforms.loops import ranges
from tilery.transforms.loops.extremes import simplify_extremes


def _is_divisible(loop: scf.For) -> bool:
    lower, upper, step = map(loop.constant_bound, loop.ranges[0])
    if step is None or step <= 1:
        return step is not None
    if not loop.is_plain:
        return lower is not None and upper is not None and (upper - lower) % step == 0
    facts = bounds.Facts()
    span = facts.of(loop.upper_bound).minus(facts.of(loop.lower_bound))
    return facts.greatest(span.minus(facts.quotient(span, step).times(step))) == 0


def peel(
    rewriter: Rewriter, loop: scf.For, *, fail_if_already_divisible: bool = False
) -> tuple[scf.For, scf.For | None]:
    """Returns the loop, which now takes only whole steps, and one for a partial step if there can be one."""
    if _is_divisible(loop):
        if fail_if_already_divisible:
            raise loop.refusal("failed to peel the last iteration: the step divides the range already")
        return loop, None
    rest = ranges.split_after_whole_strides(rewriter, loop, loop.step)
    for part in (loop, rest):
        simplify_extremes(rewriter, part.walk(affine.MinMax))
    return loop, rest


def peel_front(rewriter: Rewriter, loop: scf.For) -> tuple[scf.For, scf.For]:
    """Returns a loop over the first iteration, if there is one, and a loop over the others."""
    count, here = loop.static_trip_counts[0], rewriter.before(loop)
    if count is not None and count <= 1:
        raise loop.refusal("failed to peel the first iteration: the loop has no others")
    if count is not None:
        second = ranges.steps_after(here, loop, loop.lower_bound, 1)
    elif loop.is_plain:
        lower, upper, step = dims(3)
        second = arith.as_value(here, affine.minimum(here, [lower + step, upper], *loop.ranges[0]))
    else:
        span = here.folded(arith.SubI(ranges.not_below_start(here, loop, loop.upper_bound), loop.lower_bound))
        second = here.folded(arith.AddI(loop.lower_bound, here.folded(arith.MinUI(span, loop.step))))
    return loop, ranges.split_at(rewriter, loop, second)
