"""Canonical forms of the affine loops, branches and accesses."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import AffineMap, IntegerSet
from tilery.dialects.affine import Access, For, If
from tilery.dialects.affine.composition import composed
from tilery.dialects.affine.validity import Scope
from tilery.dialects.bounds import Facts
from tilery.dialects.regions import take_branch
from tilery.ir import Operation, Value
from tilery.rewrite import Rewriter, canonicalizes


def _recomposed(
    op: Operation, map: AffineMap, operands: Sequence[Value]
) -> tuple[AffineMap, Sequence[Value]]:
    """The composed form, if its operands are valid here."""
    scope = Scope.of(op)
    new, values = composed(map, operands, scope)
    is_valid = all(scope.is_symbol(value) for value in values[new.num_dims :])
    return (new, tuple(values)) if is_valid else (map, operands)


@canonicalizes(Access)
def compose_subscripts(op: Access, rewriter: Rewriter) -> None:
    applied = _recomposed(op, op.map, op.indices)
    if applied != (op.map, op.indices):
        op.map, op.indices = applied
        rewriter.modified(op)


def _simple_bound(
    op: For, sign: int, map: AffineMap, operands: Sequence[Value]
) -> tuple[AffineMap, Sequence[Value]]:
    return _recomposed(op, Facts().without_dominated(sign, map, operands), operands)


@canonicalizes(For)
def simplify_loop_bounds(op: For, rewriter: Rewriter) -> None:
    old = (op.lower_bound_map, op.lower_bound_operands), (op.upper_bound_map, op.upper_bound_operands)
    new = _simple_bound(op, -1, *old[0]), _simple_bound(op, 1, *old[1])
    if new != old:
        (op.lower_bound_map, op.lower_bound_operands), (op.upper_bound_map, op.upper_bound_operands) = new
        rewriter.modified(op)


@canonicalizes(For)
def remove_an_idle_loop(op: For, rewriter: Rewriter) -> None:
    lowers = [bound.value for bound in op.lower_bound_map.results if bound.is_constant]
    uppers = [bound.value for bound in op.upper_bound_map.results if bound.is_constant]
    only_forwards = op.body.block.first is op.body.block.last and list(op.yielded) == op.iter_args
    if only_forwards or (lowers and uppers and min(uppers) <= max(lowers)):
        rewriter.replace(op, op.inits)


@canonicalizes(If)
def simplify_condition(op: If, rewriter: Rewriter) -> None:
    """Composes the set, and takes a branch if bounds decide it."""
    facts, equalities = Facts(), op.condition.equalities
    ranges = [
        (facts.least(form), facts.greatest(form)) for form in facts.results(op.condition.map, op.operands)
    ]
    if any(high < 0 or (is_equality and low > 0) for (low, high), is_equality in zip(ranges, equalities)):
        take_branch(rewriter, op, op.else_region)
    elif all(low >= 0 and not (is_equality and high) for (low, high), is_equality in zip(ranges, equalities)):
        take_branch(rewriter, op, op.then_region)
    elif (applied := _recomposed(op, op.condition.map, op.operands)) != (op.condition.map, op.operands):
        op.condition, op.set_inputs = IntegerSet(applied[0], equalities), applied[1]
        rewriter.modified(op)
