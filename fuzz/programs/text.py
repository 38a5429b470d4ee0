"""A function being written as text, and the words that every family of programs uses for it."""

from __future__ import annotations

import math
import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tilery.arrays.dtypes import numpy_dtype

Item = TypeVar("Item")

_DTYPES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64", "i1": "bool"}
_DTYPES |= {f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)}

# For each named op, the loops of its two inputs and of its output.
CONTRACTIONS = {
    "dot": "k,k,",
    "matvec": "mk,k,m",
    "vecmat": "k,kn,n",
    "matmul": "mk,kn,mn",
    "batch_matvec": "bmk,bk,bm",
    "batch_matmul": "bmk,bkn,bmn",
    "batch_reduce_matmul": "bmk,bkn,mn",
}


class Dim(NamedTuple):
    size: int
    is_dynamic: bool = False

    def __str__(self) -> str:
        return "?" if self.is_dynamic else str(self.size)


def shaped(dims: Iterable[object], element: str) -> str:
    return "".join(f"{dim}x" for dim in dims) + element


def tensor_type(dims: Iterable[Dim], element: str) -> str:
    return f"tensor<{shaped(dims, element)}>"


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def is_float(element: str) -> bool:
    return element[0] != "i"


def width(element: str) -> int:
    return int(element.lstrip("bfi"))


def dtype_of(element: str) -> np.dtype[Any]:
    return numpy_dtype(_DTYPES[element])


def volume(dims: Iterable[Dim]) -> int:
    return math.prod(max(dim.size, 1) for dim in dims)


def dense(array: Any) -> str:
    return f'dense<"0x{array.tobytes().hex()}">'


def indexing_maps(loops: str, subscripts: Iterable[Iterable[str]]) -> str:
    """Each loop is named by a letter."""
    maps = (f"affine_map<({listed(loops)}) -> ({listed(each)})>" for each in subscripts)
    return f"indexing_maps = [{listed(maps)}]"


def generic_attributes(loops: str, subscripts: Sequence[str]) -> str:
    """The loops that the last operand leaves out are reductions."""
    kinds = ('"parallel"' if loop in subscripts[-1] else '"reduction"' for loop in loops)
    return f"{{{indexing_maps(loops, subscripts)}, iterator_types = [{listed(kinds)}]}}"


def ins_and_outs(inputs: Sequence[Any], outputs: Sequence[Any]) -> str:
    """Each operand has a name and a type."""
    groups = (("ins", inputs), ("outs", outputs))
    return " ".join(
        f"{key}({listed(each.name for each in group)} : {listed(each.type for each in group)})"
        for key, group in groups
    )


class FunctionText:
    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.numbers = np.random.default_rng(rng.getrandbits(32))
        self.arguments: list[Any] = []
        self.features: set[str] = set()  # what the campaign counts
        self.lines: list[str] = []
        self.symbols: list[str] = []  # globals and other functions
        self._parameters: list[str] = []
        self._names = 0

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def weighted(self, weights: Mapping[Item, float]) -> Item:
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def shuffled(self, items: Iterable[Item]) -> list[Item]:
        pool = list(items)
        return self.rng.sample(pool, len(pool))

    def name(self, sigil: str = "%") -> str:
        self._names += 1
        return f"{sigil}v{self._names}"

    def line(self, text: str) -> None:
        self.lines.append(text)

    def value(self, text: str) -> str:
        name = self.name()
        self.line(f"{name} = {text}")
        return name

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

    def text(self, results: Sequence[Any]) -> str:
        """Each result has a name and a type."""
        names, types = listed(each.name for each in results), listed(each.type for each in results)
        body = "\n  ".join([*self.lines, f"return {names} : {types}" if results else "return"])
        function = f"func.func @f({listed(self._parameters)}) -> ({types}) {{\n  {body}\n}}\n"
        return "\n".join([*self.symbols, function])
