"""Divides a graph into parts that are compiled, and steps that PyTorch runs between them.

A view is never a part's result. Each part that reads one makes it again from its base, and PyTorch makes it
for everyone else. So results alias each other and the inputs just as they do in eager mode.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import torch

from tilery.frontends.torch.graph import Graph, ScalarInfo, Step, TensorInfo, Value, spelled, values_in
from tilery.frontends.torch.layers import cut_into_layers
from tilery.frontends.torch.parts import Part, why_not_compiled


@dataclass
class Plan:
    actions: list[Part | Step]
    fallbacks: dict[str, str]  # the ops that PyTorch computes, with the reason if there is more to say


def plan_graph(graph: Graph, *, share_layers: bool) -> Plan:
    return _Planner(graph, share_layers).plan


def needs_of(action: Part | Step) -> list[Value]:
    """A step also needs the integers that give its results' strides."""
    made = action.outputs
    layouts = [(value.info.shape, value.info.strides) for value in made if isinstance(value.info, TensorInfo)]
    return [*(action.inputs if isinstance(action, Part) else action.operands), *values_in(layouts)]


def _computes_no_tensor(step: Step) -> bool:
    """Views, copies into an input, and arithmetic or checks on numbers: nothing to compile."""
    is_scalar = all(
        isinstance(each.info, ScalarInfo) and each.info.kind is not object for each in step.outputs
    )
    reads_tensors = any(isinstance(each.info, TensorInfo) for each in step.operands)
    is_query = not isinstance(step.target, torch._ops.OperatorBase) or step.name in _QUERIES
    return step.is_view or step.is_update or (is_scalar and (is_query or not reads_tensors))


_QUERIES = {
    *(f"aten.sym_{name}" for name in ("size", "stride", "numel", "storage_offset")),
    *("aten._local_scalar_dense", "aten._assert_tensor_metadata"),
}


class _Planner:
    def __init__(self, graph: Graph, share_layers: bool) -> None:
        self.plan = Plan([], {})
        self._share_layers = share_layers
        self._kinds = {step: spelled(step, {}) for step in graph.steps}
        self._reasons: dict[str, str | None] = {}
        self._views: dict[Value, Step] = {}  # those that a part can make
        self._open: list[Step] = []
        self._made_in_open: set[Value] = set()
        self._viewed_by_pytorch: set[Step] = set()
        for step in _with_early_updates(graph):
            self._add(step)
        self._close_part()
        self._make_views(values_in(graph.outputs))
        self._choose_outputs(graph)

    def _why_not_compiled(self, step: Step) -> str | None:
        kind = self._kinds[step]
        if kind not in self._reasons:
            self._reasons[kind] = why_not_compiled(step)
        return self._reasons[kind]

    def _add(self, step: Step) -> None:
        reason = self._why_not_compiled(step)
        if reason is None and step.is_view:
            self._views.update(dict.fromkeys(step.outputs, step))
        elif reason is None:
            self._open.append(step)
            self._made_in_open.update(step.outputs)
        else:
            if not _computes_no_tensor(step):
                self.plan.fallbacks.setdefault(step.name, reason)
            if step.mutates or not self._made_in_open.isdisjoint(self._bases(step)):
                self._close_part()
            self._make_views(step.operands)
            self.plan.actions.append(step)

    def _views_behind(self, values: Iterable[Value]) -> list[Step]:
        """Each after those that it reads."""
        found: dict[Step, None] = {}
        for value in values:
            chain = []
            while value in self._views and self._views[value] not in found:
                chain.append(self._views[value])
                value = chain[-1].args[0]
            found.update(dict.fromkeys(reversed(chain)))
        return list(found)

    def _bases(self, step: Step) -> list[Value]:
        readers = [*self._views_behind(step.operands), step]
        return [value for each in readers for value in each.operands if value not in self._views]

    def _make_views(self, values: Iterable[Value]) -> None:
        for view in self._views_behind(values):
            if view not in self._viewed_by_pytorch:
                self._viewed_by_pytorch.add(view)
                self.plan.actions.append(view)

    def _close_part(self) -> None:
        steps, cuts = self._open, []
        if self._share_layers:
            cuts = cut_into_layers(steps, [self._kinds[each] for each in steps], [*map(self._bases, steps)])
        for start, stop in pairwise(sorted({0, *cuts, len(steps)})):
            with_views = (
                each for step in steps[start:stop] for each in (*self._views_behind(step.operands), step)
            )
            self.plan.actions.append(Part(list(dict.fromkeys(with_views)), []))
        self._open, self._made_in_open = [], set()

    def _choose_outputs(self, graph: Graph) -> None:
        needed = set(values_in(graph.outputs))
        for action in reversed(self.plan.actions):
            if isinstance(action, Part):
                made = (value for step in action.steps if not step.is_view for value in step.outputs)
                action.outputs = [value for value in made if value in needed]
            needed.update(needs_of(action))


def _with_early_updates(graph: Graph) -> list[Step]:
    """AOTAutograd updates inputs last. Next to the step that makes its contents, an update needs no copy."""
    if any(step.mutates and not step.is_update for step in graph.steps):
        return graph.steps
    bases: dict[Value, Value] = {}
    latest: dict[Value, int] = {}  # the last step that makes a value, or that reads any view of it
    made: dict[Value, int] = {}
    places: dict[Step, int] = {}
    for position, step in enumerate(graph.steps):
        if step.is_update:
            old, new = step.args[:2]
            position = max(latest.get(bases.get(old, old), -1), made.get(new, -1))
        places[step] = position
        for value in step.operands:
            base = bases.get(value, value)
            latest[base] = max(latest.get(base, -1), position)
        made.update(dict.fromkeys(step.outputs, position))
        if step.is_view:
            bases.update(dict.fromkeys(step.outputs, bases.get(step.args[0], step.args[0])))
    return sorted(graph.steps, key=places.__getitem__)
