"""Fuses the loops of a block that have the same range and share memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilery.analysis.aliasing.dependences import Touch, touches
from tilery.analysis.aliasing.iterations import Iterations, Relation
from tilery.analysis.aliasing.views import memory_of
from tilery.dialects import affine, scf
from tilery.ir import Operation, Refusal, as_static, captured_values, program_order
from tilery.rewrite import Rewriter
from tilery.transforms.builders.carrying import carry
from tilery.transforms.loops.affine import nests
from tilery.transforms.loops.promises import rely_on

Loop = affine.For | scf.Parallel

_MOST_CANDIDATES = 16  # among the loops before each, which keeps the search linear


def range_key(loop: Loop) -> object:
    """Equal for loops that count alike."""
    if isinstance(loop, scf.Parallel):
        return [tuple(map(as_static, bounds)) for bounds in loop.ranges]
    span = nests.range_of(loop)
    return span.applied(span.lows), span.applied(span.highs), loop.step


def shares_memory(first: Loop, second: Loop, *, written: bool) -> bool:
    """Whether both touch one memref, which one of them writes, or else which both read."""
    firsts, seconds = (
        {(memory_of(touch.memory), touch.writes) for touch in touches([loop]) if touch.memory is not None}
        for loop in (first, second)
    )
    if not written:
        return any(not writes for _, writes in firsts & seconds)
    return any(
        (memory, True) in seconds or (writes and (memory, False) in seconds) for memory, writes in firsts
    )


def fuse_neighbours(
    root: Operation,
    kind: type[Loop],
    is_wanted: Callable[[Loop, Loop], bool],
    report: Callable[[Refusal], None],
) -> None:
    """Outer loops first, so that the loops within become neighbours in turn."""
    pending = [root]
    while pending:
        for block in (block for region in pending.pop().regions for block in region.blocks):
            earlier: list[Loop] = []
            for loop in [op for op in block if isinstance(op, kind)]:
                for first in reversed(earlier[-_MOST_CANDIDATES:]):
                    if range_key(first) == range_key(loop) and is_wanted(first, loop):
                        try:
                            fuse(Rewriter(), first, loop)
                            earlier.remove(first)
                        except Refusal as refusal:
                            report(refusal)
                earlier = sorted([*earlier, loop], key=program_order)
            pending += (op for op in block if op.regions)


def fuse(rewriter: Rewriter, first: Loop, second: Loop) -> None:
    """Moves the body of the first loop to the start of the second, which has the same range."""
    if not first.is_before(second):
        raise second.refusal("it has moved in front of the other loop")
    if isinstance(first, scf.Parallel) and (first.results or second.results):
        raise second.refusal("one of the parallel loops reduces")
    if any(second.contains(user) for result in first.results for user in result.users):
        raise second.refusal("it needs a result of the other loop")
    check, firsts, seconds = Iterations(), touches([first]), touches([second])
    for relation in _reversed_orders(first, second):
        check.check([first, second], firsts, seconds, [relation])
    between = _between(first, second)
    moves_down = _may_pass(check, first, firsts, between)
    if not moves_down and not _may_pass(check, second, seconds, between):
        raise second.refusal("an op between it and the other loop depends on both")
    rely_on(check)
    if not moves_down:
        rewriter.after(first).insert(second)
    body = second.body.block
    arguments, results = body.args[: len(first.body.block.args) - len(first.inits)], []
    for init in first.inits:
        assert isinstance(second, affine.For)
        arguments.append(carry(rewriter, second, init))
        results.append(second.results[-1])
    yielded = rewriter.at_start(body).inline_body(first.body.block, arguments)
    body.terminator.set_operands([*body.terminator.operands, *yielded])
    rewriter.replace(first, results)


def _reversed_orders(first: Loop, second: Loop) -> list[Relation]:
    """The pairs of iterations in which that of the second loop may come to run first."""
    if isinstance(first, affine.For):
        return [(first.induction_var, ">", second.body.block.args[0])]
    pairs = list(zip(first.induction_vars, second.body.block.args))
    return [*((a, "<", b) for a, b in pairs), *((a, ">", b) for a, b in pairs)]


def _between(first: Operation, second: Operation) -> list[Operation]:
    ops, op = [], first.next
    while op is not second and op is not None:
        ops.append(op)
        op = op.next
    return ops


def _may_pass(check: Iterations, loop: Loop, found: Sequence[Touch], ops: Sequence[Operation]) -> bool:
    passed = set(ops)
    producers = {value.op for value in (*loop.operands, *captured_values(loop))}
    users = {loop.block.ancestor_of(user) for result in loop.results for user in result.users}
    if not passed.isdisjoint(producers | users):
        return False
    return not any(check.conflicts([loop, *(op for op in ops if op.regions)], found, touches(ops)))
