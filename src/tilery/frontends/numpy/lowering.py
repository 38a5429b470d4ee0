"""Builds a tape's steps into a module."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from tilery.affine import invert_permutation
from tilery.arrays.dtypes import Array
from tilery.dialects.builtin import Module
from tilery.frontends import tensors as t
from tilery.frontends.numpy.loops import Loop, Operation, find_loops
from tilery.frontends.numpy.tape import CAPTURED, NUMBER, Holes, Step, Tape, as_list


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


class _ChangesShape(Exception):
    """What a loop carries does, so it stays unrolled."""


class Lowering:
    """Calls the builder for each step. With `constants`, the captured arrays are compiled in."""

    def __init__(
        self, structure: Structure, version: Version, tape: Tape, constants: Sequence[Array] | None = None
    ) -> None:
        self._structure, self._version, self._constants = structure, version, constants
        self._places, self._given_numbers = tape.places, tape.numbers
        self._firsts, self._count = tape.firsts, len(tape.shapes)

    def module(self) -> Module:
        self.sources: list[tuple[str, int]] = []
        self._sizes: list[t.Size] = []
        self._counts: Counter[str] = Counter()
        updated = dict(self._structure.updates)
        values: dict[int, t.Tensor] = {}
        buffers: dict[int, tuple[t.Tensor, Sequence[int]]] = {}
        self._operations: list[Operation] = []
        with t.Function() as self._function:
            for (function, operands, parameters), first in zip(self._structure.steps, self._firsts):
                if function == NUMBER:
                    values[first] = self._number(*parameters)
                elif isinstance(function, str):
                    order: Any = parameters[2]
                    buffers[first] = self._array(function, first in updated, *parameters[:2]), order
                    values[first] = t.transpose(buffers[first][0], invert_permutation(order))
                else:
                    filled = (self._filled(each) if type(each) is Holes else each for each in parameters)
                    self._operations.append(Operation((function, *filled), operands, first))
                    continue
                self._operations.append(Operation(first, (), first))
            self._build_all(values, [*self._structure.results, *updated.values()])
            for old, new in updated.items():
                self._function.update(buffers[old][0], t.transpose(values[new], buffers[old][1]))
        return self._function.module([values[each] for each in self._structure.results])

    def _build_all(self, values: dict[int, t.Tensor], kept: Sequence[int]) -> None:
        done = 0
        for loop in find_loops([*self._operations, Operation(None, (), self._count)], kept):
            self._build(values, done, loop.start)
            try:
                values |= self._looped(values, loop)
                done = loop.stop
            except _ChangesShape:
                done = loop.start
        self._build(values, done, len(self._operations))

    def _build(self, values: dict[int, t.Tensor], start: int, stop: int) -> None:
        for (kind, operands, first), place in zip(self._operations[start:stop], self._places[start:stop]):
            if isinstance(kind, tuple):
                function, *parameters = kind
                with t.located(t.python_line(*place)):
                    results = function(*(values[each] for each in operands), *parameters)
                values.update(enumerate(as_list(results), first))

    def _looped(self, values: dict[int, t.Tensor], loop: Loop) -> dict[int, t.Tensor]:
        def body(_: t.Tensor, *carried: t.Tensor) -> list[t.Tensor]:
            inside = values | dict(zip(loop.carried, carried))
            self._build(inside, loop.start, loop.start + loop.period)
            results = [inside[each + loop.shift] for each in loop.carried]
            if list(map(t.spec_of, results)) != list(map(t.spec_of, carried)):
                raise _ChangesShape
            return results

        with t.located(t.python_line(*self._places[loop.start])):
            results = t.loop(loop.iterations, [values[each] for each in loop.carried], body)
        return {each + loop.iterations * loop.shift: x for each, x in zip(loop.carried, results)}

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
