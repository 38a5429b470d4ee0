"""Plans how the results of a reduction that is computed in parts start out, and how the parts are merged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery import ir
from tilery.analysis.reductions.accumulations import Accumulation, accumulation
from tilery.analysis.reductions.selections import Selection, find_selection
from tilery.dialects import linalg
from tilery.ir import Attribute, Effect, Refusal


class Merger(NamedTuple):
    """Some results that are merged together. Their parts have a state for each of `neutrals`."""

    results: list[int]
    neutrals: list[Attribute]
    rule: Accumulation | Selection

    @property
    def order_matters(self) -> bool:
        return isinstance(self.rule, Selection) and self.rule.order_matters


def plan_mergers(op: linalg.StructuredOp, results: Sequence[int]) -> list[Merger]:
    """Covers the given results. Raises a Refusal that says why, if one of them can't be computed in parts."""
    for scalar in op.body.block:
        effects = ir.all_effects(scalar)
        if effects is None or any(effect is not Effect.READ for effect, _ in effects):
            raise op.refusal(f"the body's {scalar.name} may have side effects, whose order would change")
    mergers: list[Merger] = []
    refusals: dict[int, Refusal] = {}
    for i in results:
        try:
            found = accumulation(op, i)
            mergers.append(Merger([i], [found.neutral], found))
        except Refusal as refusal:
            refusals[i] = refusal
            if selection := find_selection(op, i):
                mergers.append(Merger(selection.results, selection.neutrals(op), selection))
    for i, reason in refusals.items():
        if not any(i in merger.results for merger in mergers):
            raise reason
    return mergers
