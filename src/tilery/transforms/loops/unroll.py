"""Unrolls a loop, and may jam the copies of its inner loops together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby, product

from tilery.dialects import scf
from tilery.dialects.scf.iterations import promote
from tilery.ir import Operation, Value, captured_values
from tilery.rewrite import Rewriter
from tilery.transforms.loops import ranges
from tilery.transforms.loops.jamming import Jam, plan_jam

MOST_OPS = 200_000
_ValueMap = dict[Value, Value]


def _checked_factor(loop: scf.For, factor: int) -> int:
    count, step = loop.static_trip_counts[0], loop.constant_bound(loop.step)
    if factor < 1:
        raise loop.refusal(f"the factor must be positive, not {factor}")
    factor = factor if count is None else max(min(factor, count), 1)
    if factor * len(loop.walk()) > MOST_OPS:
        raise loop.refusal(f"unrolling by {factor} would make more than {MOST_OPS} ops")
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


class _Copies:
    """Builds several iterations of a loop's body."""

    def __init__(self, loop: scf.For, jam: Jam, others: Sequence[Operation], points: Sequence[Value]) -> None:
        self.loop, self.jam, self.others = loop, jam, others
        self.mappings: list[_ValueMap] = [{loop.induction_var: point} for point in points]
        self.latest = {argument: argument for argument in jam.versions.values()}

    def build(self, rewriter: Rewriter) -> list[Value]:
        """Returns the values to yield."""
        loop = self.loop
        self._in_lockstep(rewriter, self.jam.ops)
        carried = loop.iter_args
        for mapping in self.mappings:
            mapping.update(zip(loop.iter_args, carried))
            for op in self.others:
                rewriter.clone(op, mapping)
            carried = [self._copy_of(value, mapping) for value in loop.yielded]
        return carried

    def _copy_of(self, value: Value, mapping: _ValueMap) -> Value:
        return (
            self.latest[self.jam.versions[value]] if value in self.jam.versions else mapping.get(value, value)
        )

    def _note(self, values: Sequence[Value], copies: Sequence[Value], mapping: _ValueMap) -> None:
        for value, copy in zip(values, copies):
            mapping[value] = copy
            if value in self.jam.versions:
                self.latest[self.jam.versions[value]] = copy

    def _in_lockstep(self, rewriter: Rewriter, ops: Sequence[Operation]) -> None:
        """The ops between two shared loops run together, for one iteration after another."""
        for is_shared, group in groupby(ops, self.jam.loops.__contains__):
            run = list(group)
            if is_shared:
                for inner in run:
                    assert isinstance(inner, scf.For)
                    self._share(rewriter, inner)
                continue
            for mapping, op in product(self.mappings, run):
                inputs = (*op.operands, *captured_values(op))
                mapping.update({value: self._copy_of(value, mapping) for value in inputs})
                self._note(op.results, rewriter.clone(op, mapping).results, mapping)

    def _share(self, rewriter: Rewriter, inner: scf.For) -> None:
        """The loop carries a tensor that is updated in place once, and other values for each iteration."""
        slots = [
            (position, mapping)
            for number, mapping in enumerate(self.mappings)
            for position, argument in enumerate(inner.iter_args)
            if number == 0 or argument not in self.jam.versions
        ]

        def gathered(values: Sequence[Value]) -> list[Value]:
            return [self._copy_of(values[position], mapping) for position, mapping in slots]

        def scatter(values: Sequence[Value], copies: Sequence[Value]) -> None:
            for (position, mapping), copy in zip(slots, copies):
                self._note([values[position]], [copy], mapping)

        lower, upper, step = (self._copy_of(bound, self.mappings[0]) for bound in inner.operands[:3])
        loop = scf.For.build(rewriter, lower, upper, step, gathered(inner.inits))
        loop.attrs.update(inner.attrs)
        for mapping in self.mappings:
            mapping[inner.induction_var] = loop.induction_var
        scatter(inner.iter_args, loop.iter_args)
        end = loop.body.block.terminator
        self._in_lockstep(rewriter.before(end), inner.body.block.without_terminator())
        end.set_operands(gathered(inner.yielded))
        scatter(inner.results, loop.results)


def _unroll(rewriter: Rewriter, loop: scf.For, factor: int, jam: Jam) -> None:
    jammed = set(jam.ops)
    others = [op for op in loop.body.block.without_terminator() if op not in jammed]
    if factor > 1 or loop.static_trip_counts == [1]:
        _repeat(rewriter, loop, factor, lambda here, points: _Copies(loop, jam, others, points).build(here))


def unroll(rewriter: Rewriter, loop: scf.For, factor: int) -> None:
    """Runs `factor` iterations in each step, and those left over in a loop after it."""
    _unroll(rewriter, loop, _checked_factor(loop, factor), Jam([], set(), {}))


def unroll_and_jam(rewriter: Rewriter, loop: scf.For, factor: int) -> None:
    """Unrolls, and runs the copies of each inner loop as one. What uses the iter args stays in order."""
    if any(isinstance(op, scf.For) for op in loop.body.block):
        factor = _checked_factor(loop, factor)
        _unroll(rewriter, loop, factor, plan_jam(loop))
    else:
        unroll(rewriter, loop, factor)
