"""Unrolls affine loops, and jams the copies of their inner loops together."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from tilery.affine import AffineMap, dim
from tilery.analysis.aliasing.iterations import Iterations
from tilery.dialects import affine, arith, bounds
from tilery.ir import Operation, Refusal, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.carrying import carry
from tilery.transforms.loops.affine import nests
from tilery.transforms.loops.affine.normalize import promote_if_one_iteration
from tilery.transforms.loops.promises import rely_on

_MOST_OPS = 200_000  # that unrolling one loop may make


def _check(loop: affine.For, copies: int) -> None:
    if len(loop.lower_bound_map.results) > 1:
        raise loop.refusal("its lower bound is a maximum")
    if copies * len(loop.walk()) > _MOST_OPS or copies * loop.step >= 2**62:
        raise loop.refusal(f"{copies} copies of its body would be too many")


def unroll_fully(rewriter: Rewriter, loop: affine.For) -> None:
    count = nests.trip_count(loop)
    if count is None:
        raise loop.refusal("its number of iterations isn't a constant")
    _check(loop, count)
    here, carried = rewriter.before(loop), list(loop.inits)
    start = affine.apply_map(here, *nests.lower_bound(loop))[0]
    for i in range(count):
        counter = arith.as_value(here, affine.add(here, start, i * loop.step))
        carried = here.clone_body(loop.body.block, [counter, *carried])
        if not counter.users and counter is not start and counter not in carried:
            rewriter.erase_if_dead(counter.op)
    rewriter.replace(loop, carried)


def _split_off_the_rest(rewriter: Rewriter, loop: affine.For, factor: int) -> affine.For | None:
    """Leaves the loop a multiple of `factor` iterations, and returns a loop after it for the others."""
    _check(loop, factor)
    count = nests.trip_count(loop)
    if count is not None and count < factor:
        raise loop.refusal(f"it has fewer than {factor} iterations")
    if count is not None and count % factor == 0:
        return None
    span = nests.range_of(loop)
    if count is None and len(span.highs) > 1:
        raise loop.refusal("its upper bound is a minimum, so no affine bound can say where the rest starts")
    (low,) = span.lows
    trips = (span.highs[0] - low).ceildiv(loop.step) if count is None else count
    split = low + trips // factor * factor * loop.step
    facts = bounds.Facts()
    may_be_reversed = facts.least(facts.results(*span.applied([span.highs[0] - low]))[0]) < 0
    rest = rewriter.after(loop).clone(loop)
    for old, new in zip(loop.results, rest.results):
        rewriter.replace_uses(old, new)
    rest.inits = loop.results
    nests.set_bounds(
        rest, span.applied([split, low] if may_be_reversed else [split]), nests.upper_bound(loop)
    )
    nests.set_bounds(loop, nests.lower_bound(loop), span.applied([split]))
    return rest


def _counters(rewriter: Rewriter, loop: affine.For, factor: int) -> list[Value]:
    """Those of the copies after the first."""
    counter = loop.induction_var
    if not counter.users:
        return [counter] * (factor - 1)
    maps = [AffineMap(1, 0, [dim(0) + i * loop.step]) for i in range(1, factor)]
    return [rewriter.value(affine.Apply(map, [counter])) for map in maps]


def unroll(rewriter: Rewriter, loop: affine.For, factor: int, *, unroll_the_rest: bool = False) -> None:
    rest = _split_off_the_rest(rewriter, loop, factor)
    end, original = loop.body.block.terminator, loop.clone()
    here, carried = rewriter.before(end), list(end.operands)
    for counter in _counters(here, loop, factor):
        if counter.op is not None:
            here.insert(counter.op)  # just before the copy that uses it
        carried = here.clone_body(original.body.block, [counter, *carried])
    original.erase()
    end.set_operands(carried)
    loop.step *= factor
    rewriter.modified(loop)
    promote_if_one_iteration(rewriter, loop)
    if rest is not None and nests.trip_count(rest) in (range(factor) if unroll_the_rest else (1,)):
        unroll_fully(rewriter, rest)


def unroll_and_jam(rewriter: Rewriter, loop: affine.For, factor: int) -> None:
    if loop.inits:
        raise loop.refusal("it carries values from each iteration to the next")
    if any(nests.bounds_vary_in(inner, loop) for inner in loop.walk(affine.For)):
        raise loop.refusal("the bounds of an inner loop depend on it")
    check = _check_jamming(loop)
    rest = _split_off_the_rest(rewriter, loop, factor)
    rely_on(check)
    body = loop.body.block
    ops = body.without_terminator()
    copies = [{loop.induction_var: counter} for counter in _counters(rewriter.at_start(body), loop, factor)]
    _jam(rewriter, ops, copies)
    loop.step *= factor
    rewriter.modified(loop)
    for each in (loop, rest) if rest else (loop,):
        promote_if_one_iteration(rewriter, each)


def _check_jamming(loop: affine.For) -> Iterations:
    nest = nests.perfect_nest(loop)
    try:
        nests.check_independent(check := Iterations(), loop)
    except Refusal:
        if len(nest) < len(loop.walk(affine.For)):
            raise
        nests.check_permutable(check := Iterations(), nest)
    return check


def _jam(rewriter: Rewriter, ops: Sequence[Operation], copies: Sequence[dict[Value, Value]]) -> None:
    """Repeats each run of ops between loops for each copy, and has each loop do the work of all copies."""
    for is_loop, group in groupby(ops, lambda op: isinstance(op, affine.For)):
        run = list(group)
        if is_loop:
            for inner in run:
                assert isinstance(inner, affine.For)
                _jam_loop(rewriter, inner, copies)
        else:
            here = rewriter.after(run[-1])
            for mapping in copies:
                for op in run:
                    here.clone(op, mapping)


def _jam_loop(rewriter: Rewriter, loop: affine.For, copies: Sequence[dict[Value, Value]]) -> None:
    carried, yielded = list(zip(loop.inits, loop.iter_args, loop.results)), loop.yielded
    for mapping in copies:
        for init, argument, result in carried:
            mapping[argument] = carry(rewriter, loop, mapping.get(init, init))
            mapping[result] = loop.results[-1]
    _jam(rewriter, loop.body.block.without_terminator(), copies)
    more = [mapping.get(value, value) for mapping in copies for value in yielded]
    loop.body.block.terminator.set_operands([*yielded, *more])
