"""Finds the first step of a schedule that changes what a program computes."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

from tilery import api, interpreter
from tilery.arrays.functions import defined_functions
from tilery.arrays.program import Program
from tilery.arrays.random import Flavour, random_arguments
from tilery.dialects.builtin import Module
from tilery.dialects.func import Func
from tilery.dialects.weights import detach_weights
from tilery.driver.linking import functions_in_libraries
from tilery.driver.pipeline import interpretable
from tilery.interpreter import AssertionFailed, Options, OutOfSteps, Unsupported
from tilery.interpreter.comparison import UNDEFINED_PATTERNS, DependsOnUndefined, Reference, observe
from tilery.interpreter.precision import TwofoldReference, narrowing_casts
from tilery.interpreter.widening import Widened, widened
from tilery.ir import F32, Diagnostic, Error, Location, Operation, plural, verify
from tilery.passes.record import record_hidden
from tilery.schedule import apply_schedule, find_schedule, remove_schedule
from tilery.syntax import limits

_FLAVOURS: tuple[Flavour, ...] = ("ordinary", "exact", "extreme")
_STEPS_BEFORE_COMPILING = 150_000
_DYNAMIC_SIZES = ((5, 9), (1, 3), (17, 40), (4, 4))  # four, so that each meets every flavour in turn


class Failure(NamedTuple):
    culprit: str  # a transform op's name, "the automatic schedule" or "code generation"
    location: Location | None
    reason: str
    function: str = ""
    inputs: Sequence[Any] = ()  # the arguments that show it, unless the IR is invalid


@dataclass
class Report:
    """What `tilery.check` found. It is true if nothing changed a result."""

    failure: Failure | None = None
    steps: int = 0  # those that changed the program and were checked
    trials: int = 0  # the sets of inputs that were compared to the end
    compiled: bool = False  # whether compiled code was compared too
    notes: list[str] = field(default_factory=list)  # what could not be checked, and why

    def __bool__(self) -> bool:
        return self.failure is None

    def __str__(self) -> str:
        notes = "".join(f"\nnote: {note}" for note in self.notes)
        if self.failure is None:
            checked = plural(self.steps, "step")
            if self.compiled:
                checked = f"{checked} and compilation" if self.steps else "compilation"
            inputs = f"{plural(self.trials, 'set')} of inputs"
            return f"ok: the results are unchanged by {checked}, on {inputs}{notes}"
        culprit, location, reason, function, _ = self.failure
        effect = f"changes what @{function} computes" if function else "leaves the IR invalid"
        return f"{Diagnostic('error', f'{culprit} {effect}: {reason}', location)}{notes}"


class _Found(Exception):
    """Not an Error, which the schedule could take for a step's own failure."""


@limits.deep_nesting
def check(
    source: api.SourceLike,
    schedule: api.SourceLike | bool | None = None,
    *,
    entry: str | None = None,
    inputs: Sequence[Any] | None = None,
    trials: int | None = None,
    seed: int = 0,
    compiled: bool = True,
    libraries: Iterable[str | os.PathLike[str]] = (),
) -> Report:
    """Interprets the program before its schedule and after each step, and then runs it compiled.

    `source`, `schedule` and `libraries` are as for `compile`. Each public function is checked, or just
    `entry`: on `inputs`, or else on `trials` seeded sets (by default 3, or 6 with dynamic sizes). Raises
    Error if the schedule is refused, or if there is nothing that can be run.
    """
    if trials is not None and not (isinstance(trials, Integral) and trials >= 1):
        raise Error(f"expected trials to be a positive integer or None, but got {trials!r}")
    if not isinstance(seed, Integral) or seed < 0:
        raise Error(f"expected seed to be an integer that is not negative, but got {seed!r}")
    if inputs is not None and not isinstance(inputs, Iterable):
        raise Error(f"expected inputs to be a list of the function's arguments, but got {inputs!r}")
    original = interpretable(api.parse(source))
    checker, payload = _Checker(original, compiled, api.library_paths(libraries)), original.clone()
    checker.choose_trials(entry, None if inputs is None else list(inputs), trials, seed)
    try:
        steps = None if schedule is None or isinstance(schedule, bool) else api.parse(schedule)
        if steps is not None or (schedule is not False and find_schedule(payload) is not None):
            apply_schedule(payload, steps, after_step=lambda step: checker.after_step(payload, step))
        if compiled:
            checker.compare_compiled(payload)
    except _Found:
        return checker.report
    checker.report.trials, checker.report.compiled = len(checker.references), compiled
    return checker.report


class _Checkpoint:
    """The program at one point of the schedule, and what is made of it on demand."""

    def __init__(self, module: Module, libraries: Sequence[str] = ()) -> None:
        self.module, self._libraries = module, libraries

    @cached_property
    def calls_c(self) -> bool:
        """Then only compiled code can run it."""
        return bool(functions_in_libraries(self.module, self._libraries))

    @cached_property
    def program(self) -> Program:
        return api.compile(self.module, schedule=False, libraries=self._libraries)

    @cached_property
    def wide(self) -> Widened | None:
        payload = self.module.clone()
        remove_schedule(payload, unmark=False)
        with suppress(Error):  # the data of a constant may be missing
            return widened(payload)
        return None

    @cached_property
    def in_f64(self) -> _Checkpoint:
        assert self.wide is not None
        return _Checkpoint(self.wide.module)


class _Checker:
    def __init__(self, original: Module, may_compile: bool, libraries: Sequence[str]) -> None:
        self._libraries = libraries
        self.original, self.report = original.clone(), Report()
        remove_schedule(self.original, unmark=False)
        self.references: list[TwofoldReference] = []
        self._wide = _Checkpoint(self.original).wide
        self._text = _text_of(self.original)
        self._may_compile = may_compile
        self._slow: list[str] = []
        self._previous = self.original  # kept up to date only while it has narrowing casts

    def choose_trials(
        self, entry: str | None, inputs: Sequence[Any] | None, trials: int | None, seed: int
    ) -> None:
        functions = defined_functions(self.original)
        if entry is not None:
            interpreter.load(self.original)[entry]  # raises if there is none
        names = [entry] if entry else [name for name, function in functions.items() if function.is_public]
        if inputs is not None and len(names) != 1:
            raise Error(f"say which function the inputs are for: {', '.join(f'@{name}' for name in names)}")
        faults = []
        for name in names:
            count = trials or _usual_trials(functions[name])
            for trial in range(count if inputs is None else 1):
                try:
                    if inputs is None:
                        self.references.append(self._seeded(functions[name], seed, trial))
                    else:
                        self.references.append(self._reference(name, inputs))
                except Error as error:
                    faults.append(error)
                    self._note(f"@{name} was not checked on inputs where, before any step, {error.message}")
        if not self.references:
            refusal = Error("there is nothing to check: no public function runs and has a defined result")
            raise refusal.note(faults[0].message, faults[0].location) if faults else refusal

    def _reference(self, name: str, arguments: Sequence[Any]) -> TwofoldReference:
        return TwofoldReference(self.original, self._wide.module if self._wide else None, name, arguments)

    def _seeded(self, function: Func, seed: int, trial: int) -> TwofoldReference:
        def attempt(flavour: Flavour) -> TwofoldReference:
            sizes = _DYNAMIC_SIZES[trial % len(_DYNAMIC_SIZES)]
            arguments = random_arguments(function, seed + trial, flavour, sizes)
            return self._reference(function.sym_name, arguments)

        try:
            return attempt(_FLAVOURS[trial % len(_FLAVOURS)])
        except (AssertionFailed, DependsOnUndefined):
            return attempt("positive")

    def after_step(self, payload: Module, step: Operation) -> None:
        culprit = f"'{step.name}'"
        try:
            verify(payload)
        except Error as error:
            self._fail(Failure(culprit, step.loc, error.message))
        if (text := _text_of(payload)) == self._text:
            return
        self._text = text
        self.report.steps += 1
        checkpoint, previous = _Checkpoint(payload, self._libraries), self._previous
        casts = narrowing_casts(payload)
        has_dropped_casts = casts < narrowing_casts(previous)
        if casts or has_dropped_casts:
            self._previous = payload.clone()
        for position, reference in reversed(list(enumerate(self.references))):
            is_alone = sum(other.name == reference.name for other in self.references) == 1
            patterns = (
                UNDEFINED_PATTERNS if is_alone else [UNDEFINED_PATTERNS[position % len(UNDEFINED_PATTERNS)]]
            )
            try:
                reason = self._verdict(reference, checkpoint, patterns, culprit)
                if (
                    has_dropped_casts
                    and not (reason or checkpoint.calls_c)
                    and reference.name not in self._slow
                ):
                    reason = _lost_rounding(reference, previous, payload)
            except (AssertionFailed, Unsupported) as error:
                self._note(
                    f"@{reference.name} was not checked on inputs where, after {culprit}, {error.message}"
                )
                del self.references[position]
                if not self.references:
                    raise
                continue
            except Error as error:
                reason = error.message
            if reason:
                self._fail(Failure(culprit, step.loc, reason, reference.name, reference.args))

    def _verdict(
        self, reference: TwofoldReference, checkpoint: _Checkpoint, patterns: Sequence[int], culprit: str
    ) -> str | None:
        if checkpoint.calls_c and self._may_compile:
            return _difference(reference, checkpoint.module, checkpoint.program[reference.name])
        reason = self._compare(reference, checkpoint, patterns, culprit)
        if not self._should_widen(reference, checkpoint):
            return reason
        assert reference.wide is not None
        try:
            wide_reason = self._compare(reference.wide, checkpoint.in_f64, patterns[:1], culprit)
        except Error:  # no opinion: the program may take another path in f64
            return reason
        if wide_reason:
            return reason or f"with all floats as f64, {wide_reason}"
        if reason and not reference.order_may_overflow:
            reference.order_may_overflow = True
            reason = self._compare(reference, checkpoint, patterns, culprit)
            if reason is None:
                self._note(f"after {culprit}, @{reference.name} overflows or underflows in other places")
        return reason

    def _should_widen(self, reference: TwofoldReference, checkpoint: _Checkpoint) -> bool:
        """In f32, only if it is quick and there is doubt. Never once folding has rounded some constants."""
        is_worthwhile = reference.has_seen_rounding and reference.name not in self._slow
        if self._wide is None or (self._wide.replaced == {F32} and not is_worthwhile):
            return False
        is_comparable = checkpoint.wide is not None and checkpoint.wide.constants == self._wide.constants
        return is_comparable and reference.wide is not None

    def _compare(
        self, reference: Reference, checkpoint: _Checkpoint, patterns: Sequence[int], culprit: str
    ) -> str | None:
        """Many small tiles are slow to interpret. Compiled code may clear a step, but not convict it."""
        payload = checkpoint.module
        if self._may_compile and reference.name not in self._slow:
            try:
                return reference.difference_in(payload, patterns, max_steps=_STEPS_BEFORE_COMPILING)
            except OutOfSteps:
                self._slow.append(reference.name)
                self._note(
                    f"from {culprit} on, @{reference.name} is slow to interpret, so it was run compiled"
                )
        if self._may_compile and _difference(reference, payload, checkpoint.program[reference.name]) is None:
            return None
        return reference.difference_in(payload, patterns)

    def compare_compiled(self, payload: Module) -> None:
        program = _Checkpoint(payload, self._libraries).program
        for reference in self.references:
            if reason := _difference(reference, payload, program[reference.name]):
                plain = api.compile(payload, schedule=False, auto=False, libraries=self._libraries)[
                    reference.name
                ]
                culprit = (
                    "code generation" if _difference(reference, payload, plain) else "the automatic schedule"
                )
                self._fail(Failure(culprit, None, reason, reference.name, reference.args))

    def _note(self, text: str) -> None:
        if text not in self.report.notes:
            self.report.notes.append(text)

    def _fail(self, failure: Failure) -> None:
        self.report.failure = failure
        raise _Found


def _text_of(module: Module) -> str:
    """With checksums in place of weights."""
    weights = detach_weights(module := module.clone())
    with record_hidden(module):
        return f"{module}{list(map(zlib.crc32, weights.values()))}"


def _usual_trials(function: Func) -> int:
    """One for each flavour of values, and twice as many to vary dynamic sizes."""
    types = function.function_type.inputs
    if not types:
        return 1
    return len(_FLAVOURS) if all(type.is_static for type in types) else 2 * len(_FLAVOURS)


def _lost_rounding(reference: Reference, before: Module, after: Module) -> str | None:
    """The room for a cast that rounds a reordered sum the other way would also cover dropping the cast."""
    return Reference(before, reference.name, reference.args, Options(exact_casts=True)).difference_in(after)


def _difference(reference: Reference, payload: Module, function: Callable[..., Any]) -> str | None:
    try:
        return reference.difference(observe(function, reference.args), payload)
    except Error as error:
        return error.message
