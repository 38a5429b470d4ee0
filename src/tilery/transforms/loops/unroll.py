"""Unrolls a loop, and may jam the copies of its inner loops together."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilery.analysis.aliasing.dependences import Reordering, touches
from tilery.dialects import scf
from tilery.dialects.scf.iterations import promote
from tilery.ir import Operation, Value, captured_values, is_effect_free
from tilery.rewrite import Rewriter
from tilery.transforms.loops import ranges
from tilery.transforms.loops.promises import commit

_MOST_OPS = 200_000
_ValueMap = dict[Value, Value]


def _checked_factor(loop: scf.For, factor: int) -> int:
    count, step = loop.static_trip_counts[0], loop.constant_bound(loop.step)
    if factor < 1:
        raise loop.refusal(f"the factor must be positive, not {factor}")
    factor = factor if count is None else max(min(factor, count), 1)
    if factor * len(loop.walk()) > _MOST_OPS:
        raise loop.refusal(f"unrolling by {factor} would make more than {_MOST_OPS} ops")
    may_overflow = not loop.is_plain if step is None else not ranges.fits(loop, step * factor)
    if may_overflow and factor not in (1, count):
        raise loop.refusal(f"{factor} times the step may not fit in {loop.step.type}")
    return factor


def _repeat(
    rewriter: Rewriter, loop: scf.For, factor: int, emit: Callable[[Rewriter, list[Value]], Sequence[Value]]
) -> None:
    """Replaces the body by `emit(rewriter, induction values)`, which returns the values to yield."""
    count = loop.static_trip_counts[0]
    before, body = rewriter.before(loop), loop.body.block
    rest = stride = None
    if factor != count:
        stride = ranges.steps_after(before, loop, 0, factor)
        if count is None:
            rest = ranges.split_after_whole_strides(rewriter, loop, stride)
        elif count % factor:
            point = ranges.steps_after(before, loop, loop.lower_bound, count - count % factor)
            rest = ranges.split_at(rewriter, loop, point)
    old = body.without_terminator()
    here, variable = rewriter.before(body.terminator), loop.induction_var
    points = [variable, *(ranges.steps_after(here, loop, variable, i) for i in range(1, factor))]
    body.terminator.set_operands(emit(here, points))
    rewriter.modified(body.terminator)
    for op in reversed(old):
        rewriter.erase(op)
    if stride is not None:
        rewriter.set_operand(loop, 2, stride)
    if count is not None and count // factor == 1:
        promote(rewriter, loop)
    if rest is not None and rest.static_trip_counts == [1]:
        promote(rewriter, rest)


def _in_sequence(
    rewriter: Rewriter, loop: scf.For, ops: Sequence[Operation], copies: list[_ValueMap]
) -> list[Value]:
    carried = loop.iter_args
    for mapping in copies:
        mapping.update(zip(loop.iter_args, carried))
        for op in ops:
            rewriter.clone(op, mapping)
        carried = [mapping.get(value, value) for value in loop.yielded]
    return carried


def _in_lockstep(rewriter: Rewriter, ops: Sequence[Operation], copies: list[_ValueMap]) -> None:
    for op in ops:
        if not isinstance(op, scf.For) or any(bound in copies[0] for bound in op.operands[:3]):
            for mapping in copies:
                rewriter.clone(op, mapping)
            continue
        inits = [mapping.get(init, init) for mapping in copies for init in op.inits]
        loop, width = scf.For.build(rewriter, *op.ranges[0], inits), len(op.inits)
        loop.attrs.update(op.attrs)
        for i, mapping in enumerate(copies):
            mapping.update(zip(op.body.block.args, [loop.induction_var, *loop.iter_args[i * width :]]))
            mapping.update(zip(op.results, loop.results[i * width :]))
        end = loop.body.block.terminator
        _in_lockstep(rewriter.before(end), op.body.block.without_terminator(), copies)
        end.set_operands([mapping.get(value, value) for mapping in copies for value in op.yielded])


def _unroll(rewriter: Rewriter, loop: scf.For, factor: int, jammed: Sequence[Operation]) -> None:
    others = dict.fromkeys(loop.body.block.without_terminator())
    for op in jammed:
        del others[op]

    def emit(here: Rewriter, points: list[Value]) -> list[Value]:
        copies = [{loop.induction_var: point} for point in points]
        _in_lockstep(here, jammed, copies)
        return _in_sequence(here, loop, list(others), copies)

    if factor > 1 or loop.static_trip_counts == [1]:
        _repeat(rewriter, loop, factor, emit)


def unroll(rewriter: Rewriter, loop: scf.For, factor: int) -> None:
    """Runs `factor` iterations in each step, and those left over in a loop after it."""
    _unroll(rewriter, loop, _checked_factor(loop, factor), ())


def unroll_and_jam(rewriter: Rewriter, loop: scf.For, factor: int) -> None:
    """Unrolls, and runs the copies of each inner loop as one. What uses the iter args stays in order."""
    factor, ops = _checked_factor(loop, factor), loop.body.block.without_terminator()
    if not any(isinstance(op, scf.For) for op in ops):
        _unroll(rewriter, loop, factor, ())
        return
    carried, jammed = set(loop.iter_args), []
    for op in ops:
        if carried.isdisjoint((*op.operands, *captured_values(op))):
            jammed.append(op)
        elif isinstance(op, scf.For) or not is_effect_free(op):
            raise op.refusal(f"this '{op.name}' depends on the previous iteration of the loop to unroll")
        else:
            carried.update(op.results)
    for inner in (op for op in jammed if isinstance(op, scf.For)):
        if any(bound.is_defined_inside(loop) and bound.constant is None for bound in inner.operands[:3]):
            raise inner.refusal("the bounds of this loop may differ between the iterations to jam")
    reordering, touched = Reordering(), touches(ops)
    reordering.check(touched, touched, [(loop.induction_var, loop.induction_var)])
    commit(reordering)
    for op in loop.walk():
        if op.results and op.results[0].constant is not None:
            rewriter.before(loop).insert(op)
    _unroll(rewriter, loop, factor, [op for op in jammed if op.parent is loop.body.block])
