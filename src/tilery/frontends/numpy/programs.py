"""Builds a tape's steps into programs, and decides which sizes and numbers each has compiled in.

A number that changes becomes an argument at once. The first few sets of sizes each get their own code, and
after that the sizes that have varied are symbolic. Sizes that keep running on such code get their own.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tilery.affine import invert_permutation
from tilery.arrays.dtypes import Array
from tilery.dialects.builtin import Module
from tilery.frontends import tensors as t
from tilery.frontends.jitted import compiled
from tilery.frontends.numpy.tape import ARGUMENT, CAPTURED, NUMBER, Holes, Step, Tape, as_list
from tilery.support import forking

_STATIC_SHAPES = 3
# In the time that it takes to move an element. An estimate, unlike a clock, makes every run choose alike.
_COMPILATION = 2 * 10**9
_CALL = 20_000
_FEWEST_CALLS = 4
_MOST_COUNTED = 4096

_choosing = forking.LockPerProcess()  # so that threads which meet new sizes together share the compilations


class Structure(NamedTuple):
    """All of a run but its sizes, its numbers and the contents of its arrays."""

    steps: tuple[Step, ...]
    results: tuple[int, ...]
    updates: tuple[tuple[int, int], ...]  # the value that an argument had, and the one that it gets


class Version(NamedTuple):
    """What a program takes for granted."""

    sizes: tuple[tuple[int | None, int], ...]  # which size each follows, if any, and what it adds to that
    numbers: tuple[bytes | None, ...]  # None is an argument

    @staticmethod
    def of(tape: Tape) -> Version:
        return Version(tuple((None, n) for n in tape.sizes), tuple(n.tobytes() for n in tape.numbers))

    def has_sizes(self, sizes: Sequence[int]) -> bool:
        return all(n == (rest if i is None else sizes[i] + rest) for n, (i, rest) in zip(sizes, self.sizes))

    def has_numbers(self, tape: Tape) -> bool:
        return all(bits is None or bits == n.tobytes() for bits, n in zip(self.numbers, tape.numbers))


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


class Lowering:
    """Calls the builder for each step. With `constants`, the captured arrays are compiled in."""

    def __init__(
        self, structure: Structure, version: Version, tape: Tape, constants: Sequence[Array] | None = None
    ) -> None:
        self._structure, self._version, self._constants = structure, version, constants
        self._places, self._given_numbers = tape.places, tape.numbers

    def module(self) -> Module:
        self.sources: list[tuple[str, int]] = []
        self._sizes: list[t.Size] = []
        self._counts: Counter[str] = Counter()
        updated = dict(self._structure.updates)
        values: list[t.Tensor] = []
        buffers: dict[int, tuple[t.Tensor, Sequence[int]]] = {}
        with t.Function() as self._function:
            for (function, operands, parameters), place in zip(self._structure.steps, self._places):
                with t.located(t.python_line(*place)):
                    if function == NUMBER:
                        values.append(self._number(*parameters))
                    elif isinstance(function, str):
                        stored = self._array(function, len(values) in updated, *parameters[:2])
                        order: Any = parameters[2]
                        buffers[len(values)] = stored, order
                        values.append(t.transpose(stored, invert_permutation(order)))
                    else:
                        filled = [self._filled(each) if type(each) is Holes else each for each in parameters]
                        values += as_list(function(*(values[each] for each in operands), *filled))
            for old, new in updated.items():
                self._function.update(buffers[old][0], t.transpose(values[new], buffers[old][1]))
        return self._function.module([values[each] for each in self._structure.results])

    def _next(self, kind: str) -> int:
        self._counts[kind] += 1
        return self._counts[kind] - 1

    def _number(self, dtype: Any) -> t.Tensor:
        position = self._next(NUMBER)
        if self._version.numbers[position] is not None:
            return t.as_tensor(self._given_numbers[position].item(), dtype)
        self.sources.append((NUMBER, position))
        return self._function.scalar_argument(dtype)

    def _array(self, kind: str, is_updated: bool, holes: Any, dtype: Any) -> t.Tensor:
        position, first = self._next(kind), len(self._sizes)
        if kind == CAPTURED and self._constants is not None:
            self._filled(holes)
            return t.constant(self._constants[position].astype(dtype, order="C"))
        self.sources.append((kind, position))
        relations = iter(self._version.sizes[first:])
        declared = [self._known(*next(relations)) if each is None else each for each in holes]
        declare = self._function.mutable_argument if is_updated else self._function.argument
        array = declare(declared, dtype)
        self._sizes += [size for size, hole in zip(array.shape, holes) if hole is None]
        return array

    def _known(self, followed: int | None, rest: int) -> t.Size | None:
        if followed is None:
            return rest
        return self._sizes[followed] + rest if followed < len(self._sizes) else None

    def _filled(self, holes: Holes) -> tuple[t.Size, ...]:
        return tuple(self._size() if each is None else each for each in holes)

    def _size(self) -> t.Size:
        size = self._known(*self._version.sizes[len(self._sizes)])
        if size is None:
            self.sources.append(("size", len(self._sizes)))
            size = self._function.size_argument()
        self._sizes.append(size)
        return size
