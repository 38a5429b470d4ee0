"""Writes graphs of structured ops in the style of a front end: one op for each step, and many reshapes."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tilery.dialects import linalg


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]

    @property
    def type(self):
        return f"tensor<{''.join(f'{size}x' for size in self.shape)}f32>"


def kernels_in(module):
    """The structured ops other than fills."""
    return [op for op in module.walk(linalg.StructuredOp) if not isinstance(op, linalg.Fill)]


class Graph:
    def __init__(self):
        self.arguments, self.lines = [], ["%zero = arith.constant 0.0 : f32"]

    def argument(self, *shape):
        self.arguments.append(Tensor(f"%arg{len(self.arguments)}", shape))
        return self.arguments[-1]

    def op(self, text, shape):
        """`text` has {} for the result's type."""
        result = Tensor(f"%v{len(self.lines)}", tuple(shape))
        self.lines.append(f"{result.name} = {text.replace('{}', result.type)}")
        return result

    def constant(self, *shape):
        values = np.random.default_rng(len(self.lines)).integers(-4, 5, shape) / 4
        return self.op(f'arith.constant dense<"0x{values.astype("<f4").tobytes().hex()}"> : {{}}', shape)

    def zeros(self, shape):
        empty = self.op("tensor.empty() : {}", shape)
        return self.op(f"linalg.fill ins(%zero : f32) outs({empty.name} : {{}}) -> {{}}", shape)

    def generic(self, subscripts, inputs, body, init=None):
        """As in einsum, with 0 for a dimension of size 1. The body makes %y of %x0, %x1... and %a."""
        *reads, written = subscripts.replace("->", ",").split(",")
        sizes = {"0": 1} | {d: n for read, x in zip(reads, inputs) for d, n in zip(read, x.shape) if d != "0"}
        loops, shape = [d for d in sizes if d != "0"], [sizes[d] for d in written]
        kinds = ['"parallel"' if d in written else '"reduction"' for d in loops]
        init = init or (
            self.zeros(shape) if '"reduction"' in kinds else self.op("tensor.empty() : {}", shape)
        )
        maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(m)})>" for m in (*reads, written))
        return self.op(
            f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{", ".join(kinds)}]}}
            ins({", ".join(x.name for x in inputs)} : {", ".join(x.type for x in inputs)}) outs({init.name} : {{}}) {{
            ^bb0({"".join(f"%x{i}: f32, " for i in range(len(inputs)))}%a: f32):
              {body}
              linalg.yield {"%y" if body else "%x0"} : f32
            }} -> {{}}""",
            shape,
        )

    def binary(self, kind, a, b):
        """`b` is broadcast as in NumPy."""
        loops = "abcdefgh"[: len(a.shape)]
        tail = zip(loops[len(loops) - len(b.shape) :], a.shape[len(loops) - len(b.shape) :], b.shape)
        read = "".join(d if size == own else "0" for d, size, own in tail)
        return self.generic(f"{loops},{read}->{loops}", [a, b], f"%y = arith.{kind} %x0, %x1 : f32")

    def unary(self, name, a):
        loops = "abcdefgh"[: len(a.shape)]
        return self.generic(f"{loops}->{loops}", [a], f"%y = {name} %x0 : f32")

    def total(self, a, axis):
        """Keeps the axis, with size 1."""
        loops = "abcdefgh"[: len(a.shape)]
        return self.generic(
            f"{loops}->{loops.replace(loops[axis], '0')}", [a], "%y = arith.addf %x0, %a : f32"
        )

    def product(self, subscripts, a, b, init=None):
        body = "%p = arith.mulf %x0, %x1 : f32\n%y = arith.addf %a, %p : f32"
        return self.generic(subscripts, [a, b], body, init)

    def transpose(self, a, *order):
        loops = "abcdefgh"[: len(a.shape)]
        return self.generic(f"{loops}->{''.join(loops[d] for d in order)}", [a], "")

    def collapse(self, a, *starts):
        groups = [list(range(*ends)) for ends in pairwise([*starts, len(a.shape)])]
        shape = [math.prod(a.shape[d] for d in group) for group in groups]
        return self.op(f"tensor.collapse_shape {a.name} {groups} : {a.type} into {{}}", shape)

    def expand(self, a, axis, *sizes):
        shape = [*a.shape[:axis], *sizes, *a.shape[axis + 1 :]]
        starts = [*range(axis + 1), *range(axis + len(sizes), len(shape) + 1)]
        groups = [list(range(*ends)) for ends in pairwise(starts)]
        return self.op(
            f"tensor.expand_shape {a.name} {groups} output_shape {shape} : {a.type} into {{}}", shape
        )

    def linear(self, x, width):
        """Of a batch of sequences."""
        weights = self.transpose(self.constant(width, x.shape[-1]), 1, 0)
        rows = self.product("mk,kn->mn", self.collapse(x, 0, 2), weights)
        return self.expand(self.binary("addf", rows, self.constant(width)), 0, *x.shape[:2])

    def attention(self, q, k, v, mask, heads):
        batch, _, width = q.shape
        q, k, v = (
            self.collapse(self.transpose(self.expand(x, 2, heads, width // heads), *order), 0, 2, 3)
            for x, order in ((q, (0, 2, 1, 3)), (k, (0, 2, 3, 1)), (v, (0, 2, 1, 3)))
        )
        scores = self.expand(self.product("bik,bkj->bij", q, k), 0, batch, heads)
        powers = self.unary("math.exp", self.unary("math.tanh", self.binary("addf", scores, mask)))
        shares = self.collapse(self.binary("divf", powers, self.total(powers, 3)), 0, 2, 3)
        mixed = self.expand(self.product("bij,bjk->bik", shares, v), 0, batch, heads)
        return self.collapse(self.transpose(mixed, 0, 2, 1, 3), 0, 1, 2)

    def text(self, *results):
        parameters = ", ".join(f"{x.name}: {x.type}" for x in self.arguments)
        types, body = ", ".join(x.type for x in results), "\n".join(self.lines)
        names = ", ".join(x.name for x in results)
        return f"func.func @main({parameters}) -> ({types}) {{\n{body}\nreturn {names} : {types}\n}}"


def random_graph(rng):
    graph = Graph()

    def leaf(*shape):
        return rng.choice([graph.argument, graph.constant])(*shape) if shape else graph.argument()

    values = [leaf(*(rng.choice([1, 2, 3, 4, 6]) for _ in range(rng.randint(2, 4))))]
    for _ in range(rng.randint(4, 14)):
        x = values[-1] if rng.random() < 0.85 else rng.choice(values)
        rank, kind = len(x.shape), rng.randrange(9)
        axis = rng.randrange(rank)
        if kind == 0:
            y = graph.binary("addf", x, rng.choice([other for other in values if other.shape == x.shape]))
        elif kind == 1:
            y = graph.binary("subf", x, leaf(*(rng.choice([1, size]) for size in x.shape[axis:])))
        elif kind == 2:
            y = graph.binary("subf", x, graph.total(x, axis)) if rng.random() < 0.7 else graph.total(x, axis)
        elif kind == 3:
            y = graph.transpose(x, *rng.sample(range(rank), rank))
        elif kind in (4, 5) and rank > 1:
            y = graph.collapse(x, 0, *sorted(rng.sample(range(1, rank), rng.randrange(rank - 1))))
        elif kind == 6 and rank < 5:
            size = x.shape[axis]
            outer = rng.choice([n for n in range(1, size + 1) if size % n == 0])
            y = graph.expand(x, axis, outer, size // outer)
        else:
            loops, batches, width = "abcde"[:rank], rng.randrange(rank), rng.choice([1, 2, 4])
            other = leaf(*x.shape[:batches], x.shape[-1], width)
            start = leaf(width) if rng.random() < 0.3 else None
            init = start and graph.generic(f"n,{loops[:-1]}0->{loops[:-1]}n", [start, x], "")
            y = graph.product(f"{loops},{loops[:batches]}{loops[-1]}n->{loops[:-1]}n", x, other, init)
        values.append(y)
    return graph.text(values[-1], *rng.sample(values, rng.randrange(2)))
