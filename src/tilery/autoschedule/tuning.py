"""The alternatives to the cost model's decisions, and a scheduler's `Choices` that take some of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from random import Random
from typing import Any, TypeVar

from tilery.autoschedule.blocking import plan_kernel, round_up
from tilery.autoschedule.choices import Choices
from tilery.autoschedule.nest import Nest
from tilery.autoschedule.registers import Tile, ranked_tiles
from tilery.dialects import func, scf
from tilery.ir import Location, Refusal, as_static
from tilery.transforms.kernels import Plan
from tilery.transforms.kernels.nest import check_plan

Choice = TypeVar("Choice")
Revisions = Mapping[Hashable, Any]
"""For some decisions, by their key, what to choose instead."""

_SCALES = (1 / 8, 1 / 4, 1 / 2, 1 / 2, 2 / 3, 3 / 2, 2, 2, 4, 8)
_USUAL_RANK = 8  # of another register tile, in the cost model's order
_UNKNOWN_TRIPS = 16
_WORST_ESTIMATE = 4  # times that of the best tile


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

    def split_factor(self, nest: Nest, threads: int) -> int:
        proposed = super().split_factor(nest, threads)
        depth = nest.volume(nest.reduced)
        # With more results than that, there is no lack of tasks, and the partial results would be large.
        if (
            threads == 1
            or not nest.may_reorder
            or not nest.op.on_tensors
            or nest.volume(nest.parallel) > 16 * depth
        ):
            return proposed
        factors = [1, *(threads << shift for shift in range(6) if threads << shift < depth)]
        return self._decide(
            "split factor", nest, threads, proposed, lambda _, random: random.choice(factors), 0.3
        )

    def group_tile(self, root: Nest, proposed: list[int]) -> list[int]:
        def vary(tile: tuple[int, ...], random: Random) -> tuple[int, ...]:
            loop = random.choice([loop for loop, size in enumerate(proposed) if size])
            step = math.gcd(proposed[loop], 6 * root.width)  # the members' register tiles should still fit
            sizes = [_scaled(tile[loop], random.choice((1, step, step)), random), root.sizes[loop]]
            return _with(tile, loop, min(sizes))

        return list(self._decide("group tile", root, 0, tuple(proposed), vary, 2))

    def plan(self, nest: Nest, threads: int) -> Plan:
        proposed = super().plan(nest, threads)
        vary = partial(_another_plan, nest, threads, cache(partial(ranked_tiles, nest)))
        return self._decide("plan", nest, threads, proposed, vary, 1)

    def _decide(
        self,
        kind: str,
        nest: Nest,
        threads: int,
        proposed: Choice,
        vary: Callable[[Choice, Random], Choice],
        weight: float,
    ) -> Choice:
        op, function = nest.op, nest.op.enclosing(func.Func)
        if function is None or function.sym_name != self.function:
            return proposed
        body = tuple(nested.name for nested in op.body.block)
        types = tuple(value.type for value in op.operands)
        key = kind, threads, proposed, tuple(nest.sizes), tuple(op.indexing_maps), types, body
        if key not in self.decisions:
            subject = f"{kind} of {op.name} {'x'.join(map(str, nest.sizes))}"
            self.decisions[key] = Decision(subject, op.loc, proposed, self.revisions.get(key, proposed), vary)
        self.decisions[key].cycles += nest.cycles * weight * _repeats(nest)
        chosen: Choice = self.decisions[key].chosen
        return chosen


def _repeats(nest: Nest) -> float:
    """Roughly how often the loops around the op run it."""
    count = 1.0
    for outer in nest.op.ancestors():
        if isinstance(outer, scf.Loop):
            for bounds in zip(outer.lower_bounds, outer.upper_bounds, outer.steps):
                match tuple(map(as_static, bounds)):
                    case int(lower), int(upper), int(step):
                        count *= max((upper - lower) / max(step, 1), 1)
                    case _:
                        count *= _UNKNOWN_TRIPS
    return count


def _another_plan(
    nest: Nest, threads: int, tiles: Callable[[], list[Tile]], plan: Plan, random: Random
) -> Plan:
    """Gives the same plan back in place of one that the op can't follow."""
    move = random.choice(list(_moves(nest, threads, tiles, plan)))
    changed = move(random)
    sizes = {name: _fitted(nest, getattr(changed, name), changed.registers) for name in ("threads", "cache")}
    merging = {} if sizes["threads"] else {"tasks": 0, "least_task": 0}
    changed = replace(changed, **sizes, **merging)  # type: ignore[arg-type]
    try:
        check_plan(nest.op, changed)
    except Refusal:
        return plan
    return changed


def _moves(
    nest: Nest, threads: int, tiles: Callable[[], list[Tile]], plan: Plan
) -> Iterator[Callable[[Random], Plan]]:
    """Those that are more often worth trying come more than once."""
    long = [loop for loop in plan.order if nest.sizes[loop] > plan.registers[loop]]
    parallel = [loop for loop in long if loop in nest.parallel]
    # Blocks of an inner reduced loop would change the order of the sum.
    blockable = [loop for loop in long if nest.may_reorder or loop not in nest.reduced[1:]]
    swappable = [loops for loops in (parallel, nest.reduced * nest.may_reorder) if len(loops) > 1]
    packable = [
        s.position for s in nest.inputs if plan.lanes in s.loops and nest.reuse(s) > 1 and nest.reduced
    ]
    shared = plan.threads or (0,) * len(nest.sizes)

    def retile(random: Random) -> Plan:
        likely = [tile for tile in tiles() if tile.cycles <= _WORST_ESTIMATE * tiles()[0].cycles]
        tile = likely[int(random.expovariate(1 / _USUAL_RANK)) % len(likely)]
        if tile.lanes == plan.lanes and random.random() < 0.5:
            return replace(plan, registers=tile.sizes)
        return plan_kernel(nest, threads, tile)

    def resized(
        sizes: Sequence[int], loops: Sequence[int], whole: Sequence[int], random: Random
    ) -> tuple[int, ...]:
        loop = random.choice([*loops, *(loop for loop in loops if sizes[loop])])
        if sizes[loop] and random.random() < 0.2:
            return _with(sizes, loop, 0)
        size = sizes[loop] or whole[loop] // random.choice((2, 4, 16))
        return _with(sizes, loop, _scaled(size, plan.registers[loop], random))

    def share(random: Random) -> Plan:
        if plan.tasks and random.random() < 0.5:
            return replace(plan, tasks=_scaled(plan.tasks, threads, random))
        return replace(plan, threads=resized(shared, parallel, nest.sizes, random))

    def block(random: Random) -> Plan:
        tasks = [task or size for task, size in zip(shared, nest.sizes)]
        return replace(plan, cache=resized(plan.cache or (0,) * len(tasks), blockable, tasks, random))

    def reorder(random: Random) -> Plan:
        a, b = random.sample(random.choice(swappable), 2)
        return replace(plan, order=tuple({a: b, b: a}.get(loop, loop) for loop in plan.order))

    def repack(random: Random) -> Plan:
        return replace(plan, packed=tuple(sorted({*plan.packed} ^ {random.choice(packable)})))

    yield from [retile] * 3
    yield from [share] * 3 * bool(threads > 1 and parallel)
    yield from [block] * 2 * bool(blockable and len(nest.sizes) > 1)
    yield from [reorder] * bool(swappable)
    yield from [repack] * bool(packable)


def _scaled(size: int, step: int, random: Random) -> int:
    return round_up(max(round(size * random.choice(_SCALES)), 1), step)


def _with(sizes: Sequence[int], loop: int, size: int) -> tuple[int, ...]:
    return (*sizes[:loop], size, *sizes[loop + 1 :])


def _fitted(nest: Nest, sizes: Sequence[int], registers: Sequence[int]) -> tuple[int, ...]:
    """Multiples of the register tile, with 0 for any that would take the whole loop."""
    rounded = [round_up(min(size, 2**30), step) for size, step in zip(sizes, registers)]
    cut = tuple(
        size * (size < whole or not static)
        for size, whole, static in zip(rounded, nest.sizes, nest.is_static)
    )
    return cut if any(cut) else ()
