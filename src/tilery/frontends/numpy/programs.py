"""Decides which of a tape's sizes and numbers are compiled in, so that new ones need few programs.

A number that changes becomes an argument at once. The first few sets of sizes each get their own code, and
after that the sizes that have varied are symbolic. Sizes that keep running on such code get their own.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tilery.arrays.dtypes import Array
from tilery.frontends.jitted import compiled
from tilery.frontends.numpy.lowering import Lowering, Structure, Version
from tilery.frontends.numpy.tape import ARGUMENT, CAPTURED, NUMBER, Tape
from tilery.support import forking

_STATIC_SHAPES = 3
# In the time that it takes to move an element. An estimate, unlike a clock, makes every run choose alike.
_COMPILATION = 2 * 10**9
_CALL = 20_000
_FEWEST_CALLS = 4
_MOST_COUNTED = 4096

_choosing = forking.LockPerProcess()  # so that threads which meet new sizes together share the compilations


class Program(NamedTuple):
    version: Version
    call: Callable[..., tuple[Any, ...]]
    sources: Sequence[tuple[str, int]]  # where each argument of `call` comes from

    def bound(self, tape: Tape) -> Callable[[Sequence[Array]], tuple[Any, ...]]:
        """Takes the arrays among the function's arguments."""
        lists: dict[str, Sequence[Any]] = {CAPTURED: tape.captured, NUMBER: tape.numbers, "size": tape.sizes}
        call, others = self.call, [lists[kind][i] for kind, i in self.sources if kind != ARGUMENT]
        return lambda arrays: call(*arrays, *others)


class Programs:
    """Those of one structure."""

    def __init__(self, structure: Structure, options: Mapping[str, Any]) -> None:
        self._structure, self._options = structure, options
        self._static: dict[tuple[int, ...], Program] = {}
        self._general: Program | None = None
        self._history: list[tuple[int, ...]] = []  # the sizes that made a new program necessary
        self._numbers: tuple[bytes | None, ...] | None = None
        self._calls: Counter[tuple[int, ...]] = Counter()

    def program_for(self, tape: Tape) -> tuple[Program, float]:
        """And the number of calls after which to ask again."""
        sizes = tuple(tape.sizes)
        with _choosing.held():
            if sizes not in self._static and len(self._history) >= _STATIC_SHAPES:
                if len(self._calls) == _MOST_COUNTED:
                    self._calls.clear()
                self._calls[sizes] += 1
                calls_left = _calls_until_hot(tape) - self._calls[sizes]
                if calls_left > 0:
                    return self._general_program(tape), calls_left
            program = self._static.get(sizes)
            if program is None or not program.version.has_numbers(tape):
                if program is None:
                    self._history.append(sizes)
                program = self._static[sizes] = self._compiled(tape, Version.of(tape).sizes)
            return program, math.inf

    def count_calls(self, sizes: Sequence[int], count: float) -> None:
        self._calls[tuple(sizes)] += int(count)

    def _general_program(self, tape: Tape) -> Program:
        program = self._general
        fits = program is not None and program.version.has_sizes(tape.sizes)
        if not fits:
            self._history.append(tuple(tape.sizes))
        if program is None or not (fits and program.version.has_numbers(tape)):
            program = self._general = self._compiled(tape, _relations(self._history))
        return program

    def _compiled(self, tape: Tape, sizes: tuple[tuple[int | None, int], ...]) -> Program:
        numbers = Version.of(tape).numbers
        self._numbers = tuple(
            new if new == old else None for new, old in zip(numbers, self._numbers or numbers)
        )
        version = Version(sizes, self._numbers)
        lowering = Lowering(self._structure, version, tape)
        return Program(version, compiled(lowering.module, self._options), lowering.sources)


def _relations(history: Sequence[Sequence[int]]) -> tuple[tuple[int | None, int], ...]:
    """Sizes that have always moved in step, such as n and n - 2, share an unknown."""
    leaders: dict[tuple[int, ...], int] = {}
    relations: list[tuple[int | None, int]] = []
    for i, seen in enumerate(zip(*history)):
        moves = tuple(size - seen[0] for size in seen)
        leader = leaders.setdefault(moves, i)
        relations.append((leader, seen[0] - history[0][leader]) if any(moves) else (None, seen[0]))
    return tuple(relations)


def _calls_until_hot(tape: Tape) -> int:
    """By then they have taken about as long as compiling does."""
    return max(_COMPILATION // (_CALL + sum(map(math.prod, tape.shapes))), _FEWEST_CALLS)
