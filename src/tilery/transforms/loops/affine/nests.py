"""The bounds of affine loops, their nests, and the orders in which those may run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery.affine import AffineMap, Expr, simplify, symbol
from tilery.analysis.aliasing.dependences import touches
from tilery.analysis.aliasing.iterations import Iterations
from tilery.dialects import affine
from tilery.dialects.affine.composition import Applied, Inputs, composed
from tilery.dialects.affine.validity import Scope
from tilery.ir import INDEX, Block, Index, Operation, Value, types_of
from tilery.rewrite import Rewriter


class Range(NamedTuple):
    """A loop's bounds as expressions of the same inputs."""

    inputs: Inputs
    lows: list[Expr]
    highs: list[Expr]

    def applied(self, exprs: Sequence[Expr]) -> Applied:
        """A map of those expressions, without the inputs that they don't use."""
        map, operands = self.inputs.applied([simplify(expr) for expr in exprs])
        kept, used = Inputs(), set(map.used_inputs())
        return kept.applied(kept.results(map, [v if i in used else 0 for i, v in enumerate(operands)]))


def lower_bound(loop: affine.For) -> Applied:
    return loop.lower_bound_map, list(loop.lower_bound_operands)


def upper_bound(loop: affine.For) -> Applied:
    return loop.upper_bound_map, list(loop.upper_bound_operands)


def fixed_bound(index: Index) -> Applied:
    """A number, or a value that is a symbol."""
    return (
        (AffineMap(0, 1, [symbol(0)]), [index])
        if isinstance(index, Value)
        else (AffineMap(0, 0, [index]), [])
    )


def joined_range(op: Operation, lower: Applied, upper: Applied) -> Range:
    """Operands that are fixed in the op's scope become symbols."""
    inputs, scope = Inputs(), Scope.of(op)

    def read(map: AffineMap, operands: Sequence[Value]) -> list[Expr]:
        leaves = [inputs.leaf(value, is_symbol=scope.is_symbol(value)) for value in operands]
        return [result.replace(leaves[: map.num_dims], leaves[map.num_dims :]) for result in map.results]

    return Range(inputs, read(*lower), read(*upper))


def range_of(loop: affine.For) -> Range:
    return joined_range(loop, lower_bound(loop), upper_bound(loop))


def trip_count(loop: affine.For) -> int | None:
    scope = Scope.of(loop)
    _, lows, highs = joined_range(
        loop, composed(*lower_bound(loop), scope), composed(*upper_bound(loop), scope)
    )
    spans = [simplify(high - low) for high in highs for low in lows]
    if not all(span.is_constant for span in spans):
        return None
    return max(0, -(-min(span.value for span in spans) // loop.step))


def build_loop(
    rewriter: Rewriter, lower: Applied, upper: Applied, step: int = 1, inits: Sequence[Value] = ()
) -> affine.For:
    """Inserts a loop that yields its iter args."""
    body = Block([INDEX, *types_of(inits)])
    body.insert(affine.Yield(body.args[1:]))
    return rewriter.insert(affine.For(lower[1], upper[1], inits, lower[0], upper[0], step, body))


def set_bounds(loop: affine.For, lower: Applied, upper: Applied) -> None:
    loop.lower_bound_map, loop.lower_bound_operands = lower
    loop.upper_bound_map, loop.upper_bound_operands = upper


def perfect_nest(loop: affine.For) -> list[affine.For]:
    """The loop, and each that is all that the one before it holds."""
    nest = [loop]
    while isinstance(inner := nest[-1].body.block.first, affine.For) and inner.next is inner.block.last:
        nest.append(inner)
    return nest


def outermost_loops(root: Operation) -> list[affine.For]:
    return [loop for loop in root.walk(affine.For) if loop.enclosing(affine.For) is None]


def bounds_vary_in(loop: affine.For, outer: Operation) -> bool:
    operands = (*loop.lower_bound_operands, *loop.upper_bound_operands)
    return any(value.is_defined_inside(outer) for value in operands)


def check_independent(iterations: Iterations, loop: affine.For) -> None:
    """Refuses unless memory is the same in whatever order the loop's iterations run."""
    found = touches([loop])
    iterations.check([loop], found, found, [(loop.induction_var, "<", loop.induction_var)])


def check_permutable(iterations: Iterations, nest: Sequence[affine.For]) -> None:
    """Refuses if a dependence goes forward in one loop of the nest and backward in another."""
    found, counters = touches([nest[0]]), [loop.induction_var for loop in nest]
    for depth, outer in enumerate(counters):
        for inner in counters[depth + 1 :]:
            iterations.check(nest[:1], found, found, [(outer, "<", outer), (inner, ">", inner)])
