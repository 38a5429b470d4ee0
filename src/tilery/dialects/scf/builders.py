"""Loops and branches whose bodies a function builds."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilery.dialects.scf.branches import If
from tilery.dialects.scf.loops import For
from tilery.ir import Block, Index, Type, Value
from tilery.rewrite import Rewriter


def _set_yielded(rewriter: Rewriter, block: Block, values: Sequence[Value]) -> None:
    block.terminator.set_operands(values)
    rewriter.modified(block.terminator)


def branch(
    rewriter: Rewriter, condition: Value, types: Sequence[Type], *arms: Callable[[Rewriter], Sequence[Value]]
) -> Sequence[Value]:
    """An `scf.if`, whose one or two arms yield what these functions build."""
    op = If.build(rewriter, condition, types, with_else=len(arms) > 1)
    for region, arm in zip(op.regions, arms):
        _set_yielded(rewriter, region.block, arm(rewriter.before(region.block.terminator)))
    return op.results


def loop(
    rewriter: Rewriter,
    bounds: tuple[Index, Index, Index],
    inits: Sequence[Value],
    body: Callable[[Rewriter, Value, list[Value]], Sequence[Value]],
) -> Sequence[Value]:
    """An `scf.for` that yields `body(rewriter, index, carried)`. `bounds` are lower, upper and step."""
    op = For.build(rewriter, *bounds, inits)
    block = op.body.block
    _set_yielded(rewriter, block, body(rewriter.before(block.terminator), op.induction_var, op.iter_args))
    return op.results


def loop_nest(
    rewriter: Rewriter,
    sizes: Sequence[Index],
    inits: Sequence[Value],
    body: Callable[[Rewriter, list[Value], list[Value]], Sequence[Value]],
) -> Sequence[Value]:
    """A loop from zero to each size, the last innermost, around `body(rewriter, indices, carried)`."""
    if not sizes:
        return body(rewriter, [], list(inits))

    def inner_loops(here: Rewriter, index: Value, carried: list[Value]) -> Sequence[Value]:
        return loop_nest(
            here, sizes[1:], carried, lambda rw, inner, values: body(rw, [index, *inner], values)
        )

    return loop(rewriter, (0, sizes[0], 1), inits, inner_loops)
