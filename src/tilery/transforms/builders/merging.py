"""Builds the scalar ops that merge the parts of a reduction."""

from __future__ import annotations

from collections.abc import Sequence

from tilery import ir
from tilery.analysis.reductions.accumulations import ACCUMULATOR_POSITION, Accumulation, combiner_kind
from tilery.analysis.reductions.partial_results import Merger
from tilery.analysis.reductions.selections import PairSelection, Selection
from tilery.dialects import arith, linalg
from tilery.ir import Operation, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.reordering import allow_reordering


def merge(rewriter: Rewriter, merger: Merger, parts: Sequence[Value], totals: Sequence[Value]) -> list[Value]:
    """The merger's results, once the states of the next part have joined them."""
    rule = merger.rule
    if isinstance(rule, PairSelection):
        return _merge_pairs(rewriter, rule, parts, totals)
    if isinstance(rule, Selection):
        return _merge_selection(rewriter, rule, parts, totals)
    return [_merge_accumulation(rewriter, rule, parts[0], totals[0])]


def _merge_accumulation(rewriter: Rewriter, rule: Accumulation, part: Value, total: Value) -> Value:
    """Combines a partial result into the total."""
    model = next(op for op in rule.ops if combiner_kind(op))
    if type(model) in ACCUMULATOR_POSITION:
        return rewriter.value((arith.AddI if isinstance(model, arith.SubI) else arith.AddF)(part, total))
    merged = rewriter.insert(model.create((part, total), (total.type,), dict(model.attrs)))
    allow_reordering(merged)
    return merged.result


def _merge_selection(
    rewriter: Rewriter, rule: Selection, parts: Sequence[Value], totals: Sequence[Value]
) -> list[Value]:
    """Combines the next part (its results, then its extra states) into the results so far."""
    extras = dict(zip(rule.extra_states, parts[len(totals) :]))
    compare = arith.CmpF if rule.is_float else arith.CmpI
    best = extras.get("best", parts[0])
    wins = rewriter.value(compare(rule.predicate, best, totals[0]))
    if rule.tie_break is not None:
        order = rule.tie_break.predicate[0] + "lt"
        tie = rewriter.value(compare("oeq" if rule.is_float else "eq", best, totals[0]))
        earlier = rewriter.value(arith.CmpI(order, parts[1], totals[1]))
        wins = rewriter.value(arith.OrI(wins, rewriter.value(arith.AndI(tie, earlier))))
    for name, join in (("reset", arith.OrI), ("taken", arith.AndI)):
        if name in extras:
            wins = rewriter.value(join(wins, extras[name]))
    merged: list[Operation] = []
    for part, total in zip(parts, totals):
        if rule.extremum is not None and not merged:
            merged.append(rule.extremum.create((part, total), (total.type,), dict(rule.extremum.attrs)))
        else:
            merged.append(arith.Select(wins, part, total))
    return [rewriter.value(op) for op in merged]


def _merge_pairs(
    rewriter: Rewriter, rule: PairSelection, parts: Sequence[Value], totals: Sequence[Value]
) -> list[Value]:
    op = rule.steps[0].parent_op
    assert isinstance(op, linalg.StructuredOp)
    running = [op.init_args[i] for i in rule.results]
    mapping = dict(zip([rule.candidate, rule.index, *running], [*parts, *totals]))
    for step in rule.steps:
        rewriter.clone(step, mapping)
    return [mapping[op.yielded[i]] for i in rule.results]


def update_extras(
    rewriter: Rewriter, rule: Selection, states: Sequence[Value], mapping: dict[Value, Value]
) -> list[Value]:
    """Extends a copy of the op's body, whose values `mapping` gives, with the extra states."""
    candidate, condition = mapping.get(rule.candidate, rule.candidate), mapping[rule.condition]
    updated = []
    for name, state in zip(rule.extra_states, states, strict=True):
        if name == "reset":
            update: Operation = arith.OrI(state, rewriter.value(arith.CmpF("uno", candidate, candidate)))
        else:
            won = candidate if name == "best" else arith.constant(rewriter, 1, ir.I1)
            update = arith.Select(condition, *((won, state) if rule.wins_if else (state, won)))
        updated.append(rewriter.value(update))
    return updated
