"""Lists the scheduler's decisions as it makes them, and overrules those that a tuner has revised."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache, partial
from random import Random
from typing import Any, TypeVar

from tilery.autoschedule.choices import Choices
from tilery.autoschedule.registers import ranked_tiles
from tilery.autoschedule.splitting import can_split
from tilery.autoschedule.variants import another_group_tile, another_plan
from tilery.autoschedule.workload import Workload
from tilery.dialects import func, scf
from tilery.ir import Location, as_static
from tilery.transforms.structured.kernel import Plan

Choice = TypeVar("Choice")
Revisions = Mapping[Hashable, Any]
"""For some decisions, by their key, what to choose instead."""

_UNKNOWN_TRIPS = 16  # of a loop whose bounds are dynamic
_MOST_RESULTS_PER_TERM = 16  # with more, there is no lack of tasks, and the partial results would be large
_PARTS_PER_THREAD = (1, 2, 4, 8, 16, 32)

# How much of the tuner's attention each kind of decision gets, for the same work.
_SPLIT_WEIGHT, _PLAN_WEIGHT, _GROUP_WEIGHT = 0.3, 1, 2


@dataclass
class Decision:
    """Equal ops share one, so that each layer of a network isn't tuned by itself."""

    subject: str
    location: Location | None
    proposed: Any  # by the cost model
    chosen: Any
    vary: Callable[[Any, Random], Any]  # a choice near the given one
    cycles: float = 0  # the estimate for all of the ops

    def changes(self) -> str:
        """What was overruled, in the words of the schedule."""
        old, new = self.proposed, self.chosen
        if not isinstance(new, Plan):
            return f"{_text(old)} -> {_text(new)}" if old != new else ""
        pairs = ((each.name, getattr(old, each.name), getattr(new, each.name)) for each in fields(Plan))
        return ", ".join(f"{name} {_text(a)} -> {_text(b)}" for name, a, b in pairs if a != b)


def _text(choice: object) -> str:
    return str(list(choice)) if isinstance(choice, tuple) else str(choice)


@dataclass
class RevisedChoices(Choices):
    """Takes the revisions that apply to one function, and lists its decisions as the scheduler makes them."""

    function: str
    revisions: Revisions
    decisions: dict[Hashable, Decision] = field(default_factory=dict)

    def split_factor(self, workload: Workload, threads: int) -> int:
        proposed = super().split_factor(workload, threads)
        depth, results = workload.volume(workload.reduced), workload.volume(workload.parallel)
        if not can_split(workload, threads) or results > _MOST_RESULTS_PER_TERM * depth:
            return proposed
        factors = [1, *(threads * parts for parts in _PARTS_PER_THREAD if threads * parts < depth)]

        def vary(_: int, random: Random) -> int:
            return random.choice(factors)

        return self._decide("split factor", workload, threads, proposed, vary, _SPLIT_WEIGHT)

    def group_tile(self, root: Workload, proposed: list[int]) -> list[int]:
        vary = partial(another_group_tile, root, proposed)
        return list(self._decide("group tile", root, 0, tuple(proposed), vary, _GROUP_WEIGHT))

    def plan(self, workload: Workload, threads: int) -> Plan:
        proposed = super().plan(workload, threads)
        vary = partial(another_plan, workload, threads, cache(partial(ranked_tiles, workload)))
        return self._decide("plan", workload, threads, proposed, vary, _PLAN_WEIGHT)

    def _decide(
        self,
        kind: str,
        workload: Workload,
        threads: int,
        proposed: Choice,
        vary: Callable[[Choice, Random], Choice],
        weight: float,
    ) -> Choice:
        op, function = workload.op, workload.op.enclosing(func.Func)
        if function is None or function.sym_name != self.function:
            return proposed
        body = tuple(nested.name for nested in op.body.block)
        types = tuple(value.type for value in op.operands)
        key = kind, threads, proposed, tuple(workload.sizes), tuple(op.indexing_maps), types, body
        if key not in self.decisions:
            subject = f"{kind} of {op.name} {'x'.join(map(str, workload.sizes))}"
            self.decisions[key] = Decision(subject, op.loc, proposed, self.revisions.get(key, proposed), vary)
        self.decisions[key].cycles += workload.cycles * weight * _repeats(workload)
        chosen: Choice = self.decisions[key].chosen
        return chosen


def _repeats(workload: Workload) -> float:
    """Roughly how often the loops around the op run it."""
    count = 1.0
    for outer in workload.op.ancestors():
        if isinstance(outer, scf.Loop):
            for bounds in zip(outer.lower_bounds, outer.upper_bounds, outer.steps):
                match tuple(map(as_static, bounds)):
                    case int(lower), int(upper), int(step):
                        count *= max((upper - lower) / max(step, 1), 1)
                    case _:
                        count *= _UNKNOWN_TRIPS
    return count
