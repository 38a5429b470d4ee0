"""Turns one kind of loop into another."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from tilery.dialects import affine, arith, scf
from tilery.dialects.scf.iterations import inline_iteration, promote, runs_once
from tilery.ir import Operation, constant_int
from tilery.rewrite import Rewriter
from tilery.transforms.loops.from_affine import lower_affine_control

T = TypeVar("T")


def to_nested_fors(rewriter: Rewriter, loop: scf.Forall | scf.Parallel) -> list[scf.For]:
    """One scf.for for each dimension, outermost first. They carry the shared outputs or the reductions."""
    here = rewriter.before(loop)
    ranges = [arith.as_values(here, bounds) for bounds in loop.ranges]
    loops: list[scf.For] = []
    carried = list(loop.inits)
    for lower, upper, step in ranges:
        loops.append(scf.For.build(here, lower, upper, step, carried))
        here, carried = rewriter.before(loops[-1].body.block.terminator), loops[-1].iter_args
    carried = inline_iteration(here, loop, [each.induction_var for each in loops], carried)
    for each in reversed(loops):
        each.body.block.terminator.set_operands(carried)
        carried = list(each.results)
    rewriter.replace(loop, carried)
    return loops


def forall_to_parallel(rewriter: Rewriter, loop: scf.Forall) -> scf.Parallel:
    if loop.outputs:
        raise loop.refusal("scf.parallel has no shared outputs: bufferize the loop first")
    if not loop.rank or any(step is not None and step <= 0 for step in map(constant_int, loop.steps)):
        raise loop.refusal("scf.parallel needs at least one dimension, and positive steps")
    here = rewriter.before(loop)
    lists = [arith.as_values(here, items) for items in (loop.lower_bounds, loop.upper_bounds, loop.steps)]
    rewriter.replace(loop.in_parallel, scf.Reduce())
    attrs = {key: value for key, value in loop.attrs.items() if key == "mapping"}
    parallel = scf.Parallel(*lists, (), loop.body.take(), attrs=attrs)
    rewriter.replace(loop, parallel)
    return parallel


def promote_if_one_iteration(rewriter: Rewriter, loop: scf.Loop) -> None:
    """Replaces a loop by its body if it provably runs once, and else leaves it."""
    if all(runs_once(loop, dim) for dim in range(loop.rank)):
        promote(rewriter, loop)


def _lowered(rewriter: Rewriter, loop: affine.For) -> scf.For:
    block, following = loop.block, loop.next
    lower_affine_control(loop, rewriter)
    lowered = block.last if following is None else following.prev
    assert isinstance(lowered, scf.For)
    return lowered


def as_scf_for(rewriter: Rewriter, loop: scf.For | affine.For, change: Callable[[Rewriter, scf.For], T]) -> T:
    """Applies a transformation of scf.for. An affine.for is lowered first, once a copy has passed."""
    if isinstance(loop, scf.For):
        return change(rewriter, loop)
    scratch, previous = Rewriter().before(loop), loop.prev
    try:
        change(scratch, _lowered(scratch, scratch.clone(loop)))
    finally:
        trial: Operation | None
        while (trial := loop.prev) is not previous and trial is not None:
            trial.erase()
    return change(rewriter, _lowered(rewriter, loop))
