"""A function on memrefs being written, and what its arguments may be."""

from __future__ import annotations

import math
import random
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fuzz.programs.text import Dim, FunctionText, dtype_of, is_float, listed, shaped

Stride = int | None  # None is dynamic

_ELEMENT_WEIGHTS = {"i32": 8, "f32": 6, "i64": 1, "f64": 1, "i8": 1, "i16": 0.5, "f16": 0.5, "bf16": 0.5}
_SIZES = (1, 2, 3, 4, 4, 5, 7, 8, 8, 9, 12, 16, 17)
_MOST_POINTS = 300
_LARGE_POINTS = 50_000
_FAR_OFFSETS = (2**31, 2**32, 2**40, 2**61, 2**62, 2**63 - 1, -(2**32), -(2**63))


class Layout(NamedTuple):
    strides: tuple[Stride, ...]
    offset: Stride = None

    def __str__(self) -> str:
        *strides, offset = ("?" if each is None else each for each in (*self.strides, self.offset))
        return f"strided<[{listed(strides)}], offset: {offset}>"


def times(a: Stride, b: Stride) -> Stride:
    if 0 in (a, b):
        return 0
    return None if a is None or b is None else a * b


def row_major(dims: Sequence[Dim]) -> Layout:
    strides: list[Stride] = [1]
    for dim in reversed(dims):
        strides.insert(0, None if dim.is_dynamic else times(strides[0], dim.size))
    return Layout(tuple(strides[1:]), 0)


class Buffer(NamedTuple):
    name: str
    dims: tuple[Dim, ...]
    element: str
    roots: frozenset[str]  # the arguments, allocations and globals that it may be a view of
    layout: Layout | None = None
    is_constant: bool = False

    @property
    def type(self) -> str:
        return f"memref<{shaped(self.dims, self.element)}{f', {self.layout}' if self.layout else ''}>"

    @property
    def strided(self) -> Layout:
        return self.layout or row_major(self.dims)

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(dim.size for dim in self.dims)


class Result(NamedTuple):
    name: str
    type: str


class Choice(NamedTuple):
    """An argument that lies outside the shared storage. Each call takes one of its values."""

    usual: Sequence[Any]
    wild: Sequence[Any] = ()  # these are likely to cause a fault


class Draft(FunctionText):
    """Each of its `arguments` is a Buffer or a Choice."""

    def __init__(self, rng: random.Random, *, is_large: bool) -> None:
        super().__init__(rng)
        self.is_large = is_large
        self.element = self.weighted(_ELEMENT_WEIGHTS)
        self.dynamic_share = rng.choice([0, 0, 0.5, 1])
        self.buffers: list[Buffer] = []
        self.allocations: list[Buffer] = []  # to be freed at the end
        self.results: list[Result] = []
        self.overlaps_itself = False  # whether an op may have operands that overlap though no arguments do
        self._sizes = [rng.choice(_SIZES) for _ in range(2)]  # few, so that memrefs fit many ops
        self._large_sizes = [round((_LARGE_POINTS * rng.uniform(0.5, 1)) ** (1 / rank)) for rank in (1, 2, 3)]

    def sizes(self, rank: int) -> list[int]:
        """They are small, since the interpreter takes one point at a time if operands overlap."""
        if self.is_large:
            return [self._large_sizes[rank - 1]] * rank
        if rank == 1 and self.chance(0.4):
            return [self.rng.choice([24, 33, 64, 100])]
        sizes = [self.rng.choice(self._sizes) for _ in range(rank)]
        while math.prod(sizes) > _MOST_POINTS:
            sizes[self.rng.randrange(rank)] = self.rng.randint(2, 4)
        return sizes

    def dim(self, size: int) -> Dim:
        is_dynamic = self.chance(self.dynamic_share)
        if is_dynamic:
            self.features.add("dynamic sizes")
        return Dim(size, is_dynamic)

    def data(self, shape: Iterable[int]) -> Any:
        """Small whole numbers, whose sums are exact in any order."""
        return np.asarray(self.numbers.integers(-7, 8, tuple(shape)), dtype_of(self.element))

    def offer(self, buffer: Buffer) -> Buffer:
        self.buffers.append(buffer)
        return buffer

    def note_access(self, target: Buffer, sources: Iterable[Buffer]) -> None:
        self.overlaps_itself |= any(source.roots & target.roots for source in sources)

    def flag(self) -> str:
        return self.parameter("i1", Choice([False, True]))

    def trigger(self) -> str:
        """True only in a call that is meant to fault."""
        return self.parameter("i1", Choice([False], [True]))

    def offset(self, usual: int, extent: int) -> str:
        near = [usual - 1, usual + 1, -1, extent, -extent]
        return self.parameter("index", Choice([usual], [*near, *near, *self.rng.sample(_FAR_OFFSETS, 4)]))

    def count(self, usual: int) -> str:
        """For sizes and loop bounds, which must stay small."""
        return self.parameter("index", Choice([usual], [usual + 1, usual + 1, usual + 9, usual - 1, 0]))

    def size(self, buffer: Buffer, axis: int) -> str:
        if not buffer.dims[axis].is_dynamic:
            return self.constant("index", buffer.dims[axis].size)
        return self.value(f"memref.dim {buffer.name}, {self.constant('index', axis)} : {buffer.type}")

    def combined(self, values: Sequence[str], type: str | None = None) -> str:
        """Depends on each of the values. Floats are never multiplied, so they mostly stay exact."""
        ops = ["addf", "addf", "subf"] if is_float(self.element) else ["addi", "addi", "subi", "xori"]
        total, type = values[0], type or self.element
        if len(values) == 1 or self.chance(0.3):
            one = "1.0" if is_float(self.element) else "1"
            literal = one if type == self.element else f"dense<{one}>"
            values = [*values, self.value(f"arith.constant {literal} : {type}")]
        for value in values[1:]:
            total = self.value(f"arith.{self.rng.choice(ops)} {total}, {value} : {type}")
        return total
