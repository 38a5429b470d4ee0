"""Spells out how an scf.for counts."""

from __future__ import annotations

from tilery.dialects import arith, bounds, cf, scf
from tilery.ir import Block, Value, types_of
from tilery.rewrite import Rewriter
from tilery.transforms.loops import ranges


def require_positive_step(rewriter: Rewriter, loop: scf.For) -> None:
    """Keeps the fault of a loop that would otherwise never end."""
    if bounds.prove_lt(0, loop.step) if loop.is_plain else loop.is_speculatable():
        return
    zero = arith.constant(rewriter, 0, loop.step.type)
    is_positive = arith.compare(rewriter, "ugt" if loop.unsigned_cmp else "sgt", loop.step, zero)
    rewriter.insert(cf.Assert(is_positive, "'scf.for' op has a step that is not positive"))


def _may_wrap(loop: scf.For) -> bool:
    """Whether a step past the last iteration may overflow the counter."""
    upper, step = loop.constant_bound(loop.upper_bound), loop.constant_bound(loop.step)
    if step == 1:
        return False
    if loop.is_plain and upper is None:
        upper = bounds.constant_bounds(loop.upper_bound)[1]
    if upper is not None and step is not None:
        return not ranges.fits(loop, upper + step - 1)
    return not loop.is_plain  # an index that nothing bounds is taken to be far from 2^63, as sizes are


def advance(rewriter: Rewriter, loop: scf.For, counter: Value) -> Value:
    """The counter of the next iteration, or one that is not below the upper bound."""
    step = loop.step
    if _may_wrap(loop):
        step = rewriter.value(arith.MinUI(step, rewriter.value(arith.SubI(loop.upper_bound, counter))))
    return rewriter.value(arith.AddI(counter, step))


def for_to_while(rewriter: Rewriter, loop: scf.For) -> scf.While:
    here, body = rewriter.before(loop), loop.body.block
    require_positive_step(here, loop)
    before = Block(types_of(body.args))
    test = here.at_end(before)
    goes_on = arith.compare(test, "ult" if loop.unsigned_cmp else "slt", before.args[0], loop.upper_bound)
    test.insert(scf.Condition(goes_on, before.args))
    following = advance(here.at_start(body), loop, loop.induction_var)
    body.terminator.set_operands([following, *loop.yielded])
    inits = [loop.lower_bound, *loop.inits]
    new = here.insert(
        scf.While(inits, before, loop.body.take(), outputs=types_of(inits), attrs=loop.extra_attrs)
    )
    rewriter.replace(loop, new.results[1:])
    return new
