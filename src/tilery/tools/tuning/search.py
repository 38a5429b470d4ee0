"""Climbs from the automatic schedule: changes a decision or two, and keeps what proves to be faster."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from statistics import median
from typing import Any

import numpy as np

from tilery.autoschedule.revisions import Decision, RevisedChoices, Revisions
from tilery.codegen.module import Generated
from tilery.dialects.builtin import Module
from tilery.driver import compiler
from tilery.driver.options import Options
from tilery.interpreter.comparison import observe
from tilery.ir import Error
from tilery.passes.context import Warner
from tilery.schedule.knobs import knobs_of, select
from tilery.timing import silenced
from tilery.tools.tuning.answers import CompiledReference
from tilery.tools.tuning.duel import Duel, Timer, duel, timer
from tilery.tools.tuning.knobs import KnobDecision, Positions, as_written

_KNOBS = "knobs"  # the key of their decision
_ATTEMPTS = 300  # to find a variant that is new, before the search counts as finished
_ATTEMPTS_PER_EXTRA_CHANGE = 100  # the search looks further afield as new variants grow rare
_CHANCE_OF_TWO_CHANGES = 0.2
_FIRST_TURNS = 3  # in which the default is timed
_DUEL_IN_FIRST_TURNS = 10  # a duel lasts this many times as long as those
_LEAST_FINAL_GAIN = 1.01
_LONGEST_RESERVE = 0.25  # the share of the budget that may be kept for the last comparison


@dataclass
class Candidate:
    schedule: Module
    decisions: dict[Hashable, Decision]
    timer: Timer

    @property
    def revisions(self) -> Revisions:
        return {key: each.chosen for key, each in self.decisions.items() if each.chosen != each.proposed}


class Search:
    """At any moment, `best` is the default or has beaten it in a duel."""

    def __init__(
        self, module: Module, entry: str, arguments: Sequence[Any], options: Options, seed: int = 0
    ) -> None:
        self._module, self._entry, self._options = module, entry, options
        self._random = Random(seed)
        own = options.schedule if isinstance(options.schedule, Module) else module
        self._knobs = knobs_of(own) if options.schedule else []
        # A function may update its memrefs, and the reference needs them as they were.
        self._arguments = [each.copy("K") if isinstance(each, np.ndarray) else each for each in arguments]
        self.tried = 0
        self.rejected: list[str] = []  # why, for each candidate that failed or gave another answer
        self.standing: Duel | None = None  # between the default and the best, if that is another
        schedule, decisions = self._scheduled({})
        generated = compiler.lower(*self._with_knobs_at(as_written(self._knobs)), Warner())
        function = self._loaded(generated)
        self._reference = CompiledReference(module, entry, arguments, function)
        self.default = self.best = Candidate(schedule, decisions, self._timer(function))
        self._seen: set[Hashable] = {frozenset(), hash(generated.native.llvm)}
        with silenced():
            started = time.perf_counter()
            self.default_time = median(self.default.timer() for _ in range(_FIRST_TURNS))
            self._duel_seconds = _DUEL_IN_FIRST_TURNS * (time.perf_counter() - started)

    @property
    def gain(self) -> float:
        return self.standing.gain if self.standing else 1.0

    def run(self, seconds: float, stop: Callable[[], bool] = bool) -> None:
        """Searches until the time is up, nothing new is left, or `stop()` is true, which is asked often."""
        end = time.perf_counter() + seconds
        last_start = end - min(self._duel_seconds, seconds * _LONGEST_RESERVE)
        with silenced():
            while time.perf_counter() < last_start and not stop():
                if not self.try_another(lambda: stop() or time.perf_counter() > end):
                    break
            self.measure_again(stop)

    def try_another(self, stop: Callable[[], bool] = bool) -> bool:
        """Whether there was a variant of the best whose code is new."""
        while not stop() and (revisions := self._new_revisions()) is not None:
            try:
                schedule, decisions = self._scheduled(revisions)
                generated = compiler.lower(self._module.clone(), replace(self._options, schedule=schedule))
                if not self._is_new(hash(generated.native.llvm)):
                    continue
                function = self._loaded(generated)
                fault = self._reference.difference(observe(function, self._reference.args))
                if not fault:
                    self._challenge(Candidate(schedule, decisions, self._timer(function)), stop)
            except Error as error:
                fault = error.message
            self.tried += 1
            if fault:
                self.rejected.append(fault)
            return True
        return False

    def _challenge(self, candidate: Candidate, stop: Callable[[], bool]) -> None:
        if duel(self.best.timer, candidate.timer, stop=stop).is_won:
            standing = duel(self.default.timer, candidate.timer, stop=stop)
            if standing.is_won:
                self.best, self.standing = candidate, standing

    def measure_again(self, stop: Callable[[], bool] = bool) -> None:
        """The duels that chose the best flatter it, so the gain that is reported comes from a new one."""
        if self.best is not self.default:
            last = duel(self.default.timer, self.best.timer, to_the_end=True, stop=stop)
            if stop():
                return
            if last.gain > _LEAST_FINAL_GAIN:
                self.standing = last
            else:
                self.best, self.standing = self.default, None

    def _new_revisions(self) -> Revisions | None:
        decisions, random = self.best.decisions, self._random
        keys, weights = list(decisions), [each.cycles for each in decisions.values()]
        if not decisions:
            return None
        for attempt in range(_ATTEMPTS):
            (key,) = random.choices(keys, weights if attempt < _ATTEMPTS // 2 else None)
            decision, choice = decisions[key], decisions[key].chosen
            changes = 2 if random.random() < _CHANCE_OF_TWO_CHANGES else 1
            for _ in range(changes + attempt // _ATTEMPTS_PER_EXTRA_CHANGE):
                choice = decision.vary(choice, random)
            revisions = {**self.best.revisions, key: choice}
            if choice == decision.proposed:
                del revisions[key]
            if choice != decision.chosen and self._is_new(frozenset(revisions.items())):
                return revisions
        return None

    def _is_new(self, mark: Hashable) -> bool:
        is_new = mark not in self._seen
        self._seen.add(mark)
        return is_new

    def _scheduled(self, revisions: Revisions) -> tuple[Module, dict[Hashable, Decision]]:
        choices = RevisedChoices(self._entry, revisions)
        positions = revisions.get(_KNOBS, as_written(self._knobs))
        schedule = compiler.whole_schedule(*self._with_knobs_at(positions), choices)
        if self._knobs:  # they get as much attention as all the other decisions
            cycles = sum(decision.cycles for decision in choices.decisions.values()) or 1
            choices.decisions[_KNOBS] = KnobDecision(self._knobs, positions, cycles)
        return schedule, choices.decisions

    def _with_knobs_at(self, positions: Positions) -> tuple[Module, Options]:
        """Copies of the program and of the user's schedule."""
        module, options = self._module.clone(), self._options
        if self._knobs and isinstance(options.schedule, Module):
            select(own := options.schedule.clone(), positions)
            return module, replace(options, schedule=own)
        if self._knobs:
            select(module, positions)
        return module, options

    def _loaded(self, generated: Generated) -> Callable[..., Any]:
        return compiler.load(generated, self._options)[self._entry]

    def _timer(self, function: Callable[..., Any]) -> Timer:
        return timer(partial(function, *self._arguments))
