"""A function being written as text, together with arguments that fit it."""

from __future__ import annotations

import math
import random
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilery.arrays.dtypes import numpy_dtype

_DTYPES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64", "i1": "bool"}
_DTYPES |= {f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)}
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


class Dim(NamedTuple):
    size: int
    is_dynamic: bool = False

    def __str__(self) -> str:
        return "?" if self.is_dynamic else str(self.size)


class Tensor(NamedTuple):
    name: str
    dims: tuple[Dim, ...]
    element: str
    is_exact: bool = True  # no reordering or fusing of float arithmetic can change it

    @property
    def type(self) -> str:
        return tensor_type(self.dims, self.element)


def tensor_type(dims: Iterable[Dim], element: str) -> str:
    return f"tensor<{''.join(f'{dim}x' for dim in dims)}{element}>"


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def is_float(element: str) -> bool:
    return element[0] != "i"


def width(element: str) -> int:
    return int(element.lstrip("bfi"))


def volume(dims: Iterable[Dim]) -> int:
    return math.prod(max(dim.size, 1) for dim in dims)


class Draft:
    def __init__(self, rng: random.Random, *, is_large: bool) -> None:
        self.rng, self.is_large = rng, is_large
        self.most_points = 1 << 20 if is_large else 1500  # in the loops of one op
        self.dynamic_share = rng.choice([0, 0, 0.3, 1])
        self.has_extremes = rng.random() < 0.2
        self.arguments: list[Any] = []
        self.tensors: list[Tensor] = []
        self._parameters: list[str] = []
        self._lines: list[str] = []
        self._numbers = np.random.default_rng(rng.getrandbits(32))
        self._names = 0

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def shuffled(self, items: Iterable[Any]) -> list[Any]:
        pool = list(items)
        return self.rng.sample(pool, len(pool))

    def element(self) -> str:
        return self.rng.choices(list(_ELEMENT_WEIGHTS), list(_ELEMENT_WEIGHTS.values()))[0]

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

    def name(self) -> str:
        self._names += 1
        return f"%v{self._names}"

    def line(self, text: str) -> None:
        self._lines.append(text)

    def value(self, text: str) -> str:
        name = self.name()
        self.line(f"{name} = {text}")
        return name

    def tensor(self, text: str, dims: Iterable[Dim], element: str, is_exact: bool = True) -> Tensor:
        """An op's result, which later ops may use."""
        return self.offer(Tensor(self.value(text), tuple(dims), element, is_exact))

    def offer(self, tensor: Tensor) -> Tensor:
        self.tensors.append(tensor)
        return tensor

    def constant(self, element: str, number: float | None = None) -> str:
        number = self.rng.randint(-3, 3) if number is None else number
        if element == "i1":
            return self.value(f"arith.constant {'true' if number else 'false'}")
        return self.value(f"arith.constant {float(number) if is_float(element) else int(number)} : {element}")

    def parameter(self, type: str, argument: Any) -> str:
        name = f"%arg{len(self.arguments)}"
        self._parameters.append(f"{name}: {type}")
        self.arguments.append(argument)
        return name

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
            return self._dense(dims, element)
        return self.input((Dim(n, dynamic != self.chance(0.04 * is_loose)) for n, dynamic in dims), element)

    def _can_spell_out(self, dims: Sequence[Dim], element: str) -> bool:
        is_plain = all(dim.size and not dim.is_dynamic for dim in dims)
        return is_plain and element != "i1" and volume(dims) <= _LARGEST_CONSTANT

    def _dense(self, dims: Sequence[Dim], element: str) -> Tensor:
        """Weights, which the compiler folds and packs ahead of time."""
        data = self._array([dim.size for dim in dims], element).tobytes().hex()
        return self.tensor(f'arith.constant dense<"0x{data}"> : {tensor_type(dims, element)}', dims, element)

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
        dtype, numbers = numpy_dtype(_DTYPES[element]), self._numbers
        if is_float(element) and self.chance(0.5):
            array = np.asarray(numbers.standard_normal(shape, np.float32), dtype)
        else:
            array = np.asarray(numbers.integers(*((0, 2) if element == "i1" else (-4, 5)), shape), dtype)
        if self.has_extremes and array.size and element != "i1":
            half = 1 << width(element) - 1
            extremes = [np.inf, -np.inf, np.nan, -0.0] if is_float(element) else [-half, half - 1]
            array.flat[numbers.integers(array.size, size=2)] = numbers.choice(np.array(extremes, dtype), 2)
        return array

    def text(self, results: Sequence[Tensor]) -> str:
        types, body = listed(result.type for result in results), "\n  ".join(self._lines)
        header = f"func.func @f({listed(self._parameters)}) -> ({types})"
        return f"{header} {{\n  {body}\n  return {listed(result.name for result in results)} : {types}\n}}\n"
