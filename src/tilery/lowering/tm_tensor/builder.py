"""Shorthand for writing scalar loops over tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tilery.dialects import arith, cf, scf, tensor
from tilery.ir import Index, Operation, Value
from tilery.rewrite import Rewriter

LoopBody = Callable[["Builder", list[Value], list[Value]], Sequence[Value]]
"""Takes the induction variables and the carried values, and returns the next carried values."""


@dataclass(frozen=True)
class Builder:
    rewriter: Rewriter
    op: Operation  # the one that is being lowered

    def __call__(self, kind: Callable[..., Operation], *operands: Index) -> Value:
        return self.rewriter.value(kind(*arith.as_values(self.rewriter, operands)))

    def compare(self, predicate: str, lhs: Index, rhs: Index) -> Value:
        return arith.compare(self.rewriter, predicate, lhs, rhs)

    def sizes(self, value: Value) -> list[Index]:
        return tensor.sizes(self.rewriter, value)

    def read(self, source: Value, point: Sequence[Index]) -> Value:
        return self.rewriter.value(tensor.Extract(source, arith.as_values(self.rewriter, point)))

    def write(self, element: Value, dest: Value, point: Sequence[Index]) -> Value:
        return self.rewriter.value(tensor.Insert(element, dest, arith.as_values(self.rewriter, point)))

    def apply_body(self, *arguments: Value) -> Value:
        return self.rewriter.clone_body(self.op.regions[0].block, arguments)[0]

    def require(self, predicate: str, lhs: Index, rhs: Index, message: str) -> None:
        if predicate != "eq" or lhs != rhs:
            self.rewriter.insert(cf.Assert(self.compare(predicate, lhs, rhs), f"'{self.op.name}' {message}"))

    def loop(
        self, bounds: tuple[Index, Index, Index], carried: Sequence[Value], body: LoopBody
    ) -> list[Value]:
        def step(here: Rewriter, index: Value, values: list[Value]) -> Sequence[Value]:
            return body(Builder(here, self.op), [index], values)

        return list(scf.loop(self.rewriter, bounds, carried, step))

    def nest(self, sizes: Sequence[Index], carried: Sequence[Value], body: LoopBody) -> list[Value]:
        """A loop from zero to each size, the last innermost."""

        def step(here: Rewriter, point: list[Value], values: list[Value]) -> Sequence[Value]:
            return body(Builder(here, self.op), point, values)

        return list(scf.loop_nest(self.rewriter, sizes, carried, step))
