"""Software pipelining: each iteration of a loop issues the reads that a later one needs."""

from __future__ import annotations

from collections.abc import Sequence

from tilery import ir
from tilery.affine import dim
from tilery.analysis.aliasing.dependences import Reordering, touches
from tilery.dialects import affine, arith, memref, scf, tensor, vector
from tilery.dialects.tilery import Guard
from tilery.ir import Operation, Refusal, Value, captured_values
from tilery.rewrite import Rewriter
from tilery.transforms.loops import ranges
from tilery.transforms.loops.promises import commit
from tilery.transforms.loops.unroll import MOST_OPS

_READS = (memref.Load, tensor.Extract, vector.Gather, vector.Load, vector.MaskedLoad, vector.TransferRead)
_Loaded = Sequence[Value]
"""What the early reads of one iteration give."""


def pipeline(rewriter: Rewriter, loop: scf.For, distance: int) -> scf.For:
    """Runs the reads `distance` iterations early, and returns the loop between the prologue and the epilogue.

    A read stays where it is if it depends on an earlier iteration, through values or through memory.
    """
    count = loop.static_trip_counts[0]
    if not loop.is_plain or (loop.constant_bound(loop.step) or 0) < 1:
        raise loop.refusal("the loop must count in signed indices, by a positive constant")
    if count == 0:
        raise loop.refusal("the loop never runs")
    distance = distance if count is None else min(distance, count)
    if distance * len(loop.walk()) > MOST_OPS:
        raise loop.refusal(f"reading {distance} iterations ahead would make more than {MOST_OPS} ops")
    stages, here = _Stages(loop), rewriter.before(loop)
    if count is not None:
        results, steady = stages.emit(here, count, distance)
    else:
        trips = affine.ceildiv(here, affine.sub(here, loop.upper_bound, loop.lower_bound), loop.step)
        is_long = arith.compare(here, "sge", trips, distance)
        branch = scf.If.build(here, is_long, ir.types_of(loop.results), with_else=True)
        long_end, short_end = (region.block.terminator for region in branch.regions)
        pipelined, steady = stages.emit(rewriter.before(long_end), trips, distance)
        long_end.set_operands(pipelined)
        short_end.set_operands(rewriter.before(short_end).clone(loop).results)
        results = branch.results
    rewriter.replace(loop, results)
    return steady


def _inputs(op: Operation) -> list[Value]:
    return [*op.operands, *captured_values(op)]


def _is_read(op: Operation) -> bool:
    return isinstance(op.masked_op if isinstance(op, vector.Mask) else op, _READS)


class _Stages:
    """Making one may be refused. It states what it assumes about memory, so `emit` must follow."""

    def __init__(self, loop: scf.For) -> None:
        self.loop, self.ops = loop, loop.body.block.without_terminator()
        self._touches = {op: [t for t in touches([op]) if not isinstance(t.op, Guard)] for op in self.ops}
        self.reads: list[Operation] = []
        late, reasons, reorderings = set(loop.iter_args), [], []
        for op in self.ops:
            can_move = late.isdisjoint(_inputs(op)) and (_is_read(op) or not self._touches[op])
            if can_move and _is_read(op):
                try:
                    reorderings.append(self._overtaking(op))
                    self.reads.append(op)
                except Refusal as refusal:
                    reasons.append(refusal)
                    can_move = False
            if not can_move or not (_is_read(op) or ir.is_effect_free(op)):
                late.update(op.results)
        if not self.reads:
            raise next(iter(reasons), loop.refusal("the loop has no read that an earlier iteration could do"))
        self.early = self._needed_by(self.reads, late)
        for reordering in reorderings:
            commit(reordering)

    def _overtaking(self, read: Operation) -> Reordering:
        """Checks that the read may pass all of the earlier iterations, and the start of its own."""
        reordering, variable = Reordering(), self.loop.induction_var
        for op, touched in self._touches.items():
            if unknown := next((touch for touch in touched if touch.memory is None), None):
                raise unknown.op.refusal(f"no read can move ahead of this '{unknown.op.name}'")
            keeps_order = [] if op.is_before(read) else [(variable, variable)]
            reordering.check(self._touches[read], touched, keeps_order)
        return reordering

    def _needed_by(self, reads: Sequence[Operation], late: set[Value]) -> list[Operation]:
        """With the guards, which keep the reads of tensors in bounds."""
        needed = set(reads)
        if any(not self._touches[read] for read in reads):
            needed.update(op for op in self.ops if isinstance(op, Guard) and late.isdisjoint(op.operands))
        for op in reversed(self.ops):
            if op in needed:
                needed.update(value.op for value in _inputs(op) if value.op is not None)
        return [op for op in self.ops if op in needed]

    def _read_ahead(self, rewriter: Rewriter, index: Value) -> _Loaded:
        mapping = {self.loop.induction_var: index}
        for op in self.early:
            rewriter.clone(op, mapping)
        return [mapping[result] for read in self.reads for result in read.results]

    def _finish(
        self, rewriter: Rewriter, index: Value, carried: Sequence[Value], loaded: _Loaded
    ) -> list[Value]:
        mapping = dict(zip(self.loop.body.block.args, [index, *carried]))
        mapping.update(zip((result for read in self.reads for result in read.results), loaded))
        done = {op for op in self.early if op in self.reads or isinstance(op, Guard)}
        copies = [rewriter.clone(op, mapping) for op in self.ops if op not in done]
        yielded = [mapping.get(value, value) for value in self.loop.yielded]
        for copy in reversed(copies):
            if ir.is_dead(copy) and not any(result in yielded for result in copy.results):
                rewriter.erase(copy)
        return yielded

    def emit(self, rewriter: Rewriter, trips: ir.Index, distance: int) -> tuple[Sequence[Value], scf.For]:
        """For a loop of at least `distance` trips. Returns its results, and the new loop."""
        loop, lower = self.loop, self.loop.lower_bound
        queue = [
            self._read_ahead(rewriter, ranges.steps_after(rewriter, loop, lower, i)) for i in range(distance)
        ]
        width, count = len(queue[0]), len(loop.inits)
        steady_span = affine.mul(rewriter, affine.apply(rewriter, dim(0) - distance, trips), loop.step)
        end = affine.add(rewriter, lower, steady_span)
        inits = [*loop.inits, *(value for loaded in queue for value in loaded)]
        steady = scf.For.build(rewriter, lower, end, loop.step, inits)
        steady.attrs.update(loop.attrs)
        inside, waiting = rewriter.before(steady.body.block.terminator), steady.iter_args[count:]
        newest = self._read_ahead(inside, ranges.steps_after(inside, loop, steady.induction_var, distance))
        carried = self._finish(inside, steady.induction_var, steady.iter_args[:count], waiting[:width])
        steady.body.block.terminator.set_operands([*carried, *waiting[width:], *newest])
        carried = list(steady.results[:count])
        for i in range(distance):
            loaded = steady.results[count + i * width :][:width]
            carried = self._finish(rewriter, ranges.steps_after(rewriter, loop, end, i), carried, loaded)
        return carried, steady
