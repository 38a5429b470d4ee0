"""Folds and canonical forms of affine.apply, affine.min and affine.max."""

from __future__ import annotations

from tilery.affine import AffineMap, Linear, dims, symbols
from tilery.dialects.affine import Apply, MapOp, MinMax
from tilery.dialects.affine.composition import Applied, Inputs, composed, partly_folded
from tilery.dialects.affine.validity import Scope
from tilery.dialects.bounds.facts import MOST_RESULTS, Facts
from tilery.ir import INDEX, IntegerAttr
from tilery.rewrite import IN_PLACE, Folded, Patterns, Rewriter, canonicalizes, folds

WITH_BOUNDS = Patterns()


@folds(MapOp)
def fold_decided_results(op: MapOp) -> Folded:
    """Works in place on each result that constants decide, and moves no dimension or symbol."""
    map = partly_folded(op.map, op.operands)
    first = map.results[0]
    if all(result.is_constant for result in map.results):
        sign = op.sign if isinstance(op, MinMax) else 1
        return IntegerAttr(sign * min(sign * result.value for result in map.results), INDEX)
    if len(map.results) == 1 and not first.depth:
        return op.operands[map.input_position(first)]
    if map is op.map:
        return None
    op.map = map
    return IN_PLACE


def _update(rewriter: Rewriter, op: MapOp, applied: Applied) -> None:
    map, operands = applied
    if len(map.results) == 1 and not isinstance(op, Apply):
        rewriter.replace(op, Apply(map, operands))
    elif map is not op.map or tuple(operands) != op.operands:
        producers = [value.op for value in op.operands]
        op.map, op.map_operands = map, operands
        rewriter.modified(op)
        rewriter.erase_if_dead(*producers)


def _ordered(map: AffineMap) -> AffineMap:
    """Sorts linear results by their coefficients, so that equal ops look equal."""
    forms = {result: Linear.of(result) for result in map.results}
    if any(atom.depth for form in forms.values() for atom in form.terms):
        return map.with_results(forms)
    leaves = [*dims(map.num_dims), *symbols(map.num_symbols)]
    return map.with_results(
        sorted(forms, key=lambda r: (*(forms[r].terms.get(leaf, 0) for leaf in leaves), forms[r].constant))
    )


@canonicalizes(MapOp)
def compose_producers(op: MapOp, rewriter: Rewriter) -> None:
    map, operands = composed(op.map, op.operands, Scope.of(op))
    _update(rewriter, op, (_ordered(map), operands))


@canonicalizes(MinMax)
def merge_nested(op: MinMax, rewriter: Rewriter) -> None:
    """min(min(a, b), c) is min(a, b, c)."""
    inputs, results = Inputs(), []
    for expr, moved in zip(op.map.results, inputs.results(op.map, op.operands)):
        is_input = expr.is_dim or expr.is_symbol
        inner = op.operands[op.map.input_position(expr)].defined_by(type(op)) if is_input else None
        results.append(inputs.results(inner.map, inner.operands) if inner else [moved])
    merged = [expr for group in results for expr in group]
    if len(results) < len(merged) <= MOST_RESULTS:
        _update(rewriter, op, inputs.applied(merged))


@canonicalizes(MinMax)
@WITH_BOUNDS.on(MinMax)
def drop_dominated_results(op: MinMax, rewriter: Rewriter) -> None:
    map = Facts().without_dominated(op.sign, op.map, op.operands)
    if map is not op.map:
        _update(rewriter, op, composed(map, op.operands, Scope.of(op)))


@canonicalizes(Apply)
def resolve_a_division(op: Apply, rewriter: Rewriter) -> None:
    """A division or remainder that bounds decide is a constant, as `i mod 4` is in a loop of step 4."""
    if op.map.results[0].is_division and op.is_speculatable():
        facts = Facts()
        (form,) = facts.results(op.map, op.operands)
        if (low := facts.least(form)) == facts.greatest(form) and abs(low) < 2**63:
            _update(rewriter, op, (AffineMap(0, 0, [low]), []))
