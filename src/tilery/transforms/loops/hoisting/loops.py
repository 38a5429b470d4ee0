"""A sequential loop as hoisting sees it: what is invariant, whether it runs, and what it carries."""

from __future__ import annotations

from collections.abc import Iterable

from tilery.dialects import affine, cf, scf
from tilery.dialects.scf.iterations import always_runs
from tilery.ir import Operation, Value, is_effect_free, is_pure, program_order, types_of
from tilery.rewrite import Rewriter
from tilery.transforms.builders.carrying import carry
from tilery.transforms.builders.conditions import has_iterations

SequentialLoop = scf.For | affine.For


def loops_inside_out(root: Operation) -> list[SequentialLoop]:
    return [op for op in root.walk(post_order=True) if isinstance(op, SequentialLoop)]


def _is_known_to_run(loop: SequentialLoop) -> bool:
    if isinstance(loop, affine.For):
        lows, highs = loop.lower_bound_map.results, loop.upper_bound_map.results
        return all(
            low.is_constant and high.is_constant and low.value < high.value for low in lows for high in highs
        )
    return always_runs(loop)


class Hoister:
    """Changes one loop in place, so that handles to it stay valid.

    What is hoisted runs even if the loop doesn't. Where that could matter, the loop is first put under a
    test of its bounds, or, without `may_guard`, nothing is hoisted.
    """

    def __init__(self, rewriter: Rewriter, loop: SequentialLoop, *, may_guard: bool = True) -> None:
        self.rewriter, self.loop = rewriter, loop
        self.runs = _is_known_to_run(loop)
        self.can_run = self.runs or (may_guard and isinstance(loop, scf.For))

    @property
    def before(self) -> Rewriter:
        return self.rewriter.before(self.loop)

    def producers(self, values: Iterable[Value]) -> list[Operation] | None:
        """The ops of the loop that compute the values, in order; None unless the values are invariant."""
        block, stack = self.loop.body.block, list(values)
        found: set[Operation] = set()
        while stack:
            value = stack.pop()
            op = value.op
            if op in found or not value.is_defined_inside(self.loop):
                continue
            if op is None or op.parent is not block or op.regions or not is_effect_free(op):
                return None
            found.add(op)
            stack += op.operands
        return sorted(found, key=program_order)

    def make_available(self, values: Iterable[Value], *, harmless: bool) -> bool:
        """Computes the values before the loop, for an op that is `harmless` if the loop doesn't run."""
        values = list(values)
        moved = self.producers(values)
        if moved is None:
            return False
        if not (harmless and all(map(is_pure, moved))):
            if not self.can_run:
                return False
            self._ensure_runs()
        for op in self.producers(values) or ():
            self.before.insert(op)
        return True

    def _ensure_runs(self) -> None:
        """The loop's invariant checks go first too, since they may be what makes a hoisted access safe."""
        loop = self.loop
        if not self.runs:
            assert isinstance(loop, scf.For)
            _guard(self.before, loop)
            self.runs = True
        for check in [op for op in loop.body.block if isinstance(op, cf.Assert)]:
            if (moved := self.producers(check.operands)) is not None:
                for op in (*moved, check):
                    self.before.insert(op)

    def carry(self, init: Value) -> Value:
        """Adds an iter arg that the loop passes on as it is."""
        argument = carry(self.rewriter, self.loop, init)
        self.loop.body.block.terminator.set_operands((*self.loop.yielded, argument))
        return argument

    def pass_on(self, argument: Value, value: Value) -> Value:
        """Makes `value` the iter arg of the next iteration, and returns the loop's result for it."""
        self.rewriter.set_operand(self.loop.body.block.terminator, argument.index - 1, value)
        return self.loop.results[argument.index - 1]

    def drop_if_constant(self, argument: Value) -> None:
        """Removes an iter arg that the loop passes on as it is."""
        loop, block, i = self.loop, self.loop.body.block, argument.index - 1
        if loop.yielded[i] is not argument:
            return
        self.rewriter.replace_uses(argument, loop.inits[i])
        self.rewriter.replace_uses(loop.results[i], loop.inits[i])
        block.terminator.set_operands(loop.yielded[:i] + loop.yielded[i + 1 :])
        block.erase_arg(argument.index)
        loop.inits = loop.inits[:i] + loop.inits[i + 1 :]
        loop.results = loop.results[:i] + loop.results[i + 1 :]
        for index, result in enumerate(loop.results):
            result.index = index
        self.rewriter.modified(loop)


def _guard(rewriter: Rewriter, loop: scf.For) -> None:
    runs = has_iterations(rewriter, loop)
    guard = scf.If.build(rewriter, runs, types_of(loop.results))
    for result, guarded in zip(loop.results, guard.results):
        rewriter.replace_uses(result, guarded)
    end = guard.then_region.block.terminator
    rewriter.before(end).insert(loop)
    if loop.results:
        end.set_operands(loop.results)
        guard.else_region.block.terminator.set_operands(loop.inits)
