"""Adds a rewrite pattern, a pass and a transform op to Tilery, from outside. See docs/guide/extending.md.

Importing this file registers them. Run as a script, it is the `tilery` command with them added.
"""

import math
import sys

from tilery import ir
from tilery.cli.main import main
from tilery.dialects import arith, linalg, transform
from tilery.rewrite import Patterns, Rewriter, apply_patterns
from tilery.schedule import State, applies_to_each, pattern_set, register_pass
from tilery.syntax import kinds
from tilery.transforms.tiling.splitting import split

# A pattern: a function that rewrites one op, or leaves it alone.

EXACT_DIVISIONS = Patterns()


@EXACT_DIVISIONS.on(arith.DivF)
def multiply_by_the_reciprocal(op: arith.DivF, rewriter: Rewriter) -> None:
    """x / 4 is x * 0.25. Only a power of two has an exact reciprocal, and only if the type can hold it."""
    divisor = ir.scalar_of(op.rhs.constant)
    if divisor is None or abs(math.frexp(divisor.value)[0]) != 0.5:
        return
    reciprocal = ir.scalar_of(ir.number(1 / divisor.value, divisor.type))
    if reciprocal is not None and reciprocal.value * divisor.value == 1:
        factor = arith.constant(rewriter, reciprocal.value, op.rhs.type)
        rewriter.replace(op, arith.MulF(op.lhs, factor, fastmath=op.fastmath))


class ApplyExactDivisions(transform.PatternSet, name="transform.apply_patterns.example.exact_divisions"):
    """Turns divisions by powers of two into multiplications."""


@pattern_set(ApplyExactDivisions)
def exact_divisions(step: ApplyExactDivisions) -> Patterns:
    return EXACT_DIVISIONS


# A pass: a function of the whole module, whose keyword parameters are its options.


@register_pass("example-exact-divisions")
def divide_exactly(root: ir.Operation, *, function: str = "") -> None:
    """Turns divisions by powers of two into multiplications, everywhere or in one function."""
    scopes = [op for op in root.walk() if ir.symbol_name(op) == function] if function else [root]
    if not scopes:
        raise ir.Error(f"there is no function @{function}", root.loc)
    for scope in scopes:
        apply_patterns(scope, [EXACT_DIVISIONS])


# A transform op: a declaration, which gives its syntax and its checks, and a function that applies it.


class SplitTail(transform.Consuming, name="transform.example.split_tail"):
    """Cuts a loop into a part whose length is a multiple of a number, and the rest."""

    loop = ir.Attr(kinds.I64, 0)
    multiple = ir.Attr(transform.POSITIVE)
    main = ir.Result(transform.OPS)
    tail = ir.Result(transform.OPS)


@applies_to_each(SplitTail, linalg.StructuredOp)
def split_tail(step: SplitTail, op: linalg.StructuredOp, state: State) -> tuple[ir.Operation | None, ...]:
    """Returns an entry for each result. None, where nothing is left over, adds nothing to that handle."""
    if step.loop not in range(op.num_loops):
        raise op.refusal(f"there is no loop {step.loop}")
    size = op.static_loop_sizes[step.loop]
    if size == ir.DYNAMIC:
        raise op.refusal(f"the size of loop {step.loop} is not known")
    if size < step.multiple:
        return None, op
    return split(state.rewriter, op, step.loop, size - size % step.multiple)


if __name__ == "__main__":
    sys.exit(main())
