"""Shorthand for writing loops over tensors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from tilery.dialects import arith, cf, scf, tensor, vector
from tilery.ir import Index, Operation, Trait, Value, VectorType, is_pure
from tilery.rewrite import Rewriter
from tilery.transforms.tiling.interface import Box, Span
from tilery.transforms.tiling.nests import Cut, parallel_nest, sequential_nest

LoopBody = Callable[["Builder", list[Value], list[Value]], Sequence[Value]]
"""Takes the induction variables and the carried values, and returns the next carried values."""

Task = Callable[["Builder", Box, Sequence[Value]], tuple[Sequence[Value], Sequence[Box]]]
"""Takes its tile and the destinations, and returns its part of each, and where those go."""


@dataclass(frozen=True)
class Builder:
    rewriter: Rewriter
    op: Operation  # the one that is being lowered
    vector_bytes: int
    threads: int

    def at(self, rewriter: Rewriter) -> Builder:
        return replace(self, rewriter=rewriter)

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

    def splat(self, scalar: Value, lanes: int) -> Value:
        return vector.broadcast(self.rewriter, scalar, VectorType((lanes,), scalar.type))

    def apply_body(self, *arguments: Value) -> Value:
        """To scalars, or lane by lane to vectors if the body `runs_on_lanes`."""
        block, type = self.op.regions[0].block, arguments[0].type
        if type is block.args[0].type:
            return self.rewriter.clone_body(block, arguments)[0]
        known = dict(zip(block.args, arguments))

        def in_lanes(value: Value) -> Value:
            return known[value] if value in known else self.splat(value, type.shape[0])

        for op in block.without_terminator():
            if op.operands:
                types = [type.with_element(result.type) for result in op.results]
                new = op.create([*map(in_lanes, op.operands)], types, dict(op.attrs), loc=op.loc)
                known.update(zip(op.results, self.rewriter.insert(new).results))
            else:
                known[op.result] = in_lanes(self.rewriter.clone(op).result)
        return in_lanes(block.terminator.operands[0])

    def require(self, predicate: str, lhs: Index, rhs: Index, message: str) -> None:
        is_less = predicate == "sle" and isinstance(lhs, int) and isinstance(rhs, int) and lhs < rhs
        if not is_less and (predicate not in ("eq", "sle") or lhs != rhs):
            self.rewriter.insert(cf.Assert(self.compare(predicate, lhs, rhs), f"'{self.op.name}' {message}"))

    def branch(
        self, condition: Value, like: Sequence[Value], *arms: Callable[[Builder], Sequence[Value]]
    ) -> list[Value]:
        """Without a second arm, the results are those of `like` where the condition fails."""
        first, second = arms[0], arms[1] if len(arms) > 1 else lambda _: like
        types = [value.type for value in like]
        builders = (lambda rw: first(self.at(rw)), lambda rw: second(self.at(rw)))
        return list(scf.branch(self.rewriter, condition, types, *builders))

    def loop(
        self, bounds: tuple[Index, Index, Index], carried: Sequence[Value], body: LoopBody
    ) -> list[Value]:
        def step(here: Rewriter, index: Value, values: list[Value]) -> Sequence[Value]:
            return body(self.at(here), [index], values)

        return list(scf.loop(self.rewriter, bounds, carried, step))

    def nest(self, sizes: Sequence[Index], carried: Sequence[Value], body: LoopBody) -> list[Value]:
        """A loop from zero to each size, the last innermost."""

        def step(here: Rewriter, point: list[Value], values: list[Value]) -> Sequence[Value]:
            return body(self.at(here), point, values)

        return list(scf.loop_nest(self.rewriter, sizes, carried, step))

    def share(
        self,
        sizes: Sequence[Index],
        tile: Mapping[int, Index],
        inits: Sequence[Value],
        task: Task,
        *,
        in_turn: bool = False,
    ) -> list[Value]:
        """Each tile of a box of these sizes is a task for the threads, unless they are taken `in_turn`."""
        if not tile:
            return list(task(self, [Span.whole(size) for size in sizes], inits)[0])
        build = sequential_nest if in_turn else parallel_nest
        nest = build(self.rewriter, sizes, [Cut(*each) for each in tile.items()], inits)
        return list(nest.finish(*task(self.at(nest.inside), nest.box, nest.carried)))


def runs_on_lanes(op: Operation) -> bool:
    """Whether its body has a vector form, which does no harm in lanes that hold no element."""
    block = op.regions[0].block
    values = [*block.args, *(value for each in block for value in (*each.operands, *each.results))]
    return all(vector.is_lane_type(value.type) for value in values) and all(
        is_pure(each) and (each.has(Trait.ELEMENTWISE) or isinstance(each, arith.Constant))
        for each in block.without_terminator()
    )
