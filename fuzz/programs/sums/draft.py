"""A function being written around one long reduction, with the values that flow through it."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fuzz.programs.sums import data
from fuzz.programs.sums.bounds import Bound, exact_type, rounded_once
from fuzz.programs.text import (
    Dim,
    FunctionText,
    dense,
    dtype_of,
    generic_attributes,
    ins_and_outs,
    listed,
    shaped,
    width,
)

_ELEMENT_WEIGHTS = {"f16": 3, "bf16": 3, "f32": 4, "f64": 1}
_MOST_POINTS = {1 << 15: 5, 1 << 17: 4, 1 << 19: 1, 1 << 21: 0.15}
_SHORT_SIZES = (1, 2, 3, 4, 7, 8, 16, 17, 32, 64)
_LARGEST_CONSTANT = 1 << 14  # elements, unless they are all the same
_F16_TOTAL = 1 << 14  # a sum of this size leaves room below the largest f16


class Operand(NamedTuple):
    name: str
    type: str
    dims: tuple[Dim, ...]
    element: str
    values: Any = None


class Draft(FunctionText):
    def __init__(self, rng: random.Random, *, on_memrefs: bool) -> None:
        super().__init__(rng)
        self.element = self.weighted(_ELEMENT_WEIGHTS)
        self.total_element = self.element
        self.on_memrefs = on_memrefs
        self.data_kind = self.weighted(data.KINDS)
        self.dynamic_share = rng.choice([0, 0, 0.5, 1])
        self.most_points = self.weighted(_MOST_POINTS)
        self.longest = 1
        self.features |= {self.element, "on memrefs" if self.on_memrefs else "on tensors"}

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of the total."""
        return dtype_of(self.total_element)

    def may_widen(self) -> None:
        if width(self.element) == 16 and self.chance(0.12):
            self.features.add("into f32")
            self.total_element = "f32"

    def dim(self, size: int) -> Dim:
        self.longest = max(self.longest, size)
        if is_dynamic := self.chance(self.dynamic_share):
            self.features.add("dynamic sizes")
        return Dim(size, is_dynamic)

    def dims(self, kept: str, reduced: str, most_terms: int = 1 << 30) -> dict[str, Dim]:
        """The reduced loops have hundreds of terms together, or thousands in f32 and f64."""
        rng, least = self.rng, 300 if width(self.element) == 16 else 2048
        sizes = {loop: rng.choice(_SHORT_SIZES) for loop in kept}
        while math.prod(sizes.values()) * least > self.most_points:
            sizes[rng.choice(kept)] = rng.choice(_SHORT_SIZES[:4])
        room = min(self.most_points // math.prod(sizes.values()), most_terms)
        count = max(round(room * rng.uniform(0.3, 1)), min(least, most_terms))
        count = 1 << count.bit_length() - 1 if self.chance(0.4) else count
        *others, longest = self.shuffled(reduced)
        for loop in others:
            sizes[loop] = min(rng.choice([2, 3, 8, math.isqrt(count)]), count)
            count //= sizes[loop]
        return {loop: self.dim(size) for loop, size in (sizes | {longest: count}).items()}

    def type(self, dims: Sequence[Dim], element: str) -> str:
        return f"{'memref' if self.on_memrefs else 'tensor'}<{shaped(dims, element)}>"

    def given(self, dims: Sequence[Dim], element: str, values: Any, *, is_written: bool = False) -> Operand:
        """An argument, or a constant."""
        array, type = np.asarray(values).astype(dtype_of(element)), self.type(dims, element)
        is_splat = (array == array.flat[0]).all()
        can_spell_out = "?" not in type and (is_splat or array.size <= _LARGEST_CONSTANT)
        if can_spell_out and not self.on_memrefs and self.chance(0.5 if is_written else 0.25):
            if not is_written:
                self.features.add("constant terms")
            literal = f"dense<{float(array.flat[0]):.17e}>" if is_splat else dense(array)
            name = self.value(f"arith.constant {literal} : {type}")
        else:
            name = self.parameter(type, array)
        return Operand(name, type, tuple(dims), element, array.astype(exact_type(self.dtype)))

    def terms(self, dims: Sequence[Dim], count: int, *, is_second: bool = False) -> Operand:
        """An input of a sum of `count` terms, perhaps out of an elementwise op."""
        kind = self.rng.choice(["tenths", "ones", "uniform"]) if is_second else self.data_kind
        shape = [dim.size for dim in dims]
        values = data.terms(self.numbers, kind, shape, shape.index(max(shape)))
        if not is_second:
            self.features.add(f"terms: {kind}")
            if self.element == "f16":
                values *= min(2.0 ** math.floor(math.log2(_F16_TOTAL / count)), 1)
        operand = self.given(dims, self.element, values)
        return self._produced(operand) if self.chance(0.2) else operand

    def _produced(self, operand: Operand) -> Operand:
        """The op is exact, so that it doesn't matter in which type it is done."""
        self.features.add("producer")
        element = operand.element
        op, meaning = self.rng.choice([("arith.negf", np.negative), ("math.absf", np.abs)])
        result = self._mapped(
            operand, self._empty_like(operand), lambda x: self.value(f"{op} {x} : {element}")
        )
        return result._replace(values=meaning(operand.values))

    def _empty_like(self, like: Operand) -> Operand:
        if self.on_memrefs:
            return self.given(like.dims, like.element, np.zeros([dim.size for dim in like.dims]))
        axes = [self.constant("index", axis) for axis, dim in enumerate(like.dims) if dim.is_dynamic]
        sizes = [self.value(f"tensor.dim {like.name}, {axis} : {like.type}") for axis in axes]
        return like._replace(name=self.value(f"tensor.empty({listed(sizes)}) : {like.type}"))

    def start(self, dims: Sequence[Dim], identity: float) -> Operand:
        """What the total starts from."""
        shape, element = [dim.size for dim in dims], self.total_element
        if self.chance(0.3):
            self.features.add("starts from a value")
            return self.given(dims, element, 0.5 + self.numbers.random(shape), is_written=True)
        out = self.given(dims, element, np.full(shape, identity), is_written=True)
        if self.chance(0.5):
            return out
        value = self.constant(element, identity)
        return self.op(f"linalg.fill ins({value} : {element}) outs({out.name} : {out.type})", out)

    def op(self, text: str, out: Operand, *, names_type: bool = True) -> Operand:
        """A structured op, and what stands for its output afterwards."""
        if self.on_memrefs:
            self.line(text)
            return out
        return out._replace(name=self.value(f"{text} -> {out.type}" if names_type else text))

    def generic(
        self,
        loops: str,
        subscripts: Sequence[str],
        operands: Sequence[Operand],
        compute: Callable[..., str],
    ) -> Operand:
        *inputs, out = operands
        arguments, outer, self.lines = [self.name() for _ in operands], self.lines, []
        self.line(f"^bb0({listed(f'{name}: {each.element}' for name, each in zip(arguments, operands))}):")
        self.line(f"linalg.yield {compute(*arguments)} : {out.element}")
        body, self.lines = "\n    ".join(self.lines), outer
        head = f"linalg.generic {generic_attributes(loops, subscripts)} {ins_and_outs(inputs, [out])}"
        return self.op(f"{head} {{\n  {body}\n  }}", out)

    def _mapped(self, source: Operand, out: Operand, compute: Callable[[str], str]) -> Operand:
        loops = "abcd"[: len(source.dims)]
        return self.generic(loops, [loops, loops], [source, out], lambda x, _: compute(x))

    def consumed(self, total: Operand, bounds: Sequence[Bound]) -> tuple[Operand, list[Bound]]:
        """Through an elementwise op, as for a mean, a bias or an activation."""
        self.features.add("consumer")
        op, number = self.rng.choice([("divf", 24.0), ("addf", 3.0), ("maximumf", 0.0)])
        element = total.element

        def after(bound: Bound) -> Bound:
            if op == "maximumf":
                return bound._replace(exact=np.maximum(bound.exact, number))
            if op == "addf":
                return rounded_once(bound._replace(exact=bound.exact + number), self.dtype)
            return rounded_once(Bound(*(part / number for part in bound)), self.dtype)

        def compute(x: str) -> str:
            return self.value(f"arith.{op} {x}, {self.constant(element, number)} : {element}")

        return self._mapped(total, self._empty_like(total), compute), list(map(after, bounds))
