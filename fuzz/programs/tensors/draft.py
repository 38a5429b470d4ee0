"""A function on tensors being written, together with arguments that fit it."""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fuzz.programs.text import (
    Dim,
    FunctionText,
    dense,
    dtype_of,
    is_float,
    listed,
    tensor_type,
    volume,
    width,
)

_ELEMENT_WEIGHTS = {
    "f32": 10,
    "i32": 6,
    "f64": 2,
    "i8": 2,
    "i16": 1,
    "i64": 1,
    "f16": 1,
    "bf16": 1,
    "i1": 0.3,
}
_SMALL_SIZES = (1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 16, 17)
_LARGEST_CONSTANT = 2**16  # elements


class Tensor(NamedTuple):
    name: str
    dims: tuple[Dim, ...]
    element: str
    is_exact: bool = True  # no reordering or fusing of float arithmetic can change it

    @property
    def type(self) -> str:
        return tensor_type(self.dims, self.element)


class Draft(FunctionText):
    def __init__(self, rng: random.Random, *, is_large: bool) -> None:
        super().__init__(rng)
        self.is_large = is_large
        self.most_points = 1 << 20 if is_large else 1500  # in the loops of one op
        self.dynamic_share = rng.choice([0, 0, 0.3, 1])
        self.has_extremes = rng.random() < 0.2
        self.tensors: list[Tensor] = []

    def element(self) -> str:
        return self.weighted(_ELEMENT_WEIGHTS)

    def dim(self, others: Iterable[Dim] = ()) -> Dim:
        """A dimension that keeps the product with `others` within bounds."""
        most, rng = max(self.most_points // volume(others), 1), self.rng
        size = 0 if self.chance(0.015) else min(rng.choice(_SMALL_SIZES), most)
        if self.is_large and self.chance(0.8):
            size = max(round(most ** rng.uniform(0.3, 1)), 1)
            size = 1 << size.bit_length() - 1 if self.chance(0.4) else size
        return Dim(size, self.chance(self.dynamic_share))

    def dims(self, count: int, others: Sequence[Dim] = ()) -> list[Dim]:
        dims: list[Dim] = []
        for _ in range(count):
            dims.append(self.dim([*others, *dims]))
        return self.shuffled(dims)

    def tensor(self, text: str, dims: Iterable[Dim], element: str, is_exact: bool = True) -> Tensor:
        """An op's result, which later ops may use."""
        return self.offer(Tensor(self.value(text), tuple(dims), element, is_exact))

    def offer(self, tensor: Tensor) -> Tensor:
        self.tensors.append(tensor)
        return tensor

    def index(self, dim: Dim) -> str:
        """A size or an offset, as an operand if it is dynamic."""
        if not dim.is_dynamic:
            return str(dim.size)
        for tensor in self.tensors if self.chance(0.9) else ():
            if dim in tensor.dims:
                axis = self.constant("index", tensor.dims.index(dim))
                return self.value(f"tensor.dim {tensor.name}, {axis} : {tensor.type}")
        return self.parameter("index", dim.size)

    def input(self, dims: Iterable[Dim], element: str) -> Tensor:
        dims = tuple(dims)
        name = self.parameter(tensor_type(dims, element), self._array([dim.size for dim in dims], element))
        return self.offer(Tensor(name, dims, element))

    def operand(self, dims: Iterable[Dim], element: str, *, is_loose: bool = False) -> Tensor:
        """An earlier tensor of these sizes, or a new one. A loose one may know more or less of them."""
        dims = tuple(dims)
        fitting = [tensor for tensor in self.tensors if (tensor.dims, tensor.element) == (dims, element)]
        if fitting and self.chance(0.5):
            return self.rng.choice(fitting)
        if self._can_spell_out(dims, element) and self.chance(0.15):
            return self.weights(dims, element)
        return self.input((Dim(n, dynamic != self.chance(0.04 * is_loose)) for n, dynamic in dims), element)

    def _can_spell_out(self, dims: Sequence[Dim], element: str) -> bool:
        is_plain = all(dim.size and not dim.is_dynamic for dim in dims)
        return is_plain and element != "i1" and volume(dims) <= _LARGEST_CONSTANT

    def weights(self, dims: Sequence[Dim], element: str) -> Tensor:
        """A constant, which the compiler folds and packs ahead of time."""
        data = self._array([dim.size for dim in dims], element)
        return self.tensor(f"arith.constant {dense(data)} : {tensor_type(dims, element)}", dims, element)

    def empty(self, dims: Iterable[Dim], element: str) -> Tensor:
        dims = tuple(dims)
        sizes = listed(self.index(dim) for dim in dims if dim.is_dynamic)
        return Tensor(self.value(f"tensor.empty({sizes}) : {tensor_type(dims, element)}"), dims, element)

    def destination(self, dims: Iterable[Dim], element: str) -> Tensor:
        """For an op that doesn't read it."""
        return self.empty(dims, element) if self.chance(0.85) else self.operand(dims, element)

    def accumulator(self, dims: Iterable[Dim], element: str) -> Tensor:
        if self.chance(0.35):
            return self.operand(dims, element)
        empty, start = self.empty(dims, element), self.constant(element, 0 if self.chance(0.6) else None)
        fill = f"linalg.fill ins({start} : {element}) outs({empty.name} : {empty.type}) -> {empty.type}"
        return empty._replace(name=self.value(fill))

    def _array(self, shape: list[int], element: str) -> Any:
        dtype, numbers = dtype_of(element), self.numbers
        if is_float(element) and self.chance(0.5):
            array = np.asarray(numbers.standard_normal(shape, np.float32), dtype)
        else:
            array = np.asarray(numbers.integers(*((0, 2) if element == "i1" else (-4, 5)), shape), dtype)
        if self.has_extremes and array.size and element != "i1":
            half = 1 << width(element) - 1
            extremes = [np.inf, -np.inf, np.nan, -0.0] if is_float(element) else [-half, half - 1]
            array.flat[numbers.integers(array.size, size=2)] = numbers.choice(np.array(extremes, dtype), 2)
        return array
