"""One step in a canonical form, which contractions that differ only in spelling share, and its MLIR."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from tilery.frontends.einsum.subscripts import Term

Sizes = tuple[int | None, ...]
"""For each loop; None is dynamic."""


class Form(NamedTuple):
    """The indices are the numbers of loops: the output's in order, and then those that are summed."""

    inputs: tuple[Term, ...]
    output: Term
    element: str

    def mlir(self, sizes: Sizes) -> str:
        def type_of(term: Term) -> str:
            shape = "".join(f"{sizes[loop] or '?'}x" for loop in term)
            return f"tensor<{shape}{self.element}>"

        def map_of(term: Term) -> str:
            return f"affine_map<({_names('d', range(len(sizes)))}) -> ({_names('d', term)})>"

        element = self.element
        result = type_of(self.output)
        count = len(self.inputs)
        multiply, add, zero = _ARITHMETIC[element if element == "i1" else element[0]]
        parameters = ", ".join(f"%in{i}: {type_of(term)}" for i, term in enumerate(self.inputs))
        lines = [f"func.func @einsum({parameters}) -> {result} {{"]
        dynamic = [loop for loop in self.output if sizes[loop] is None]
        for loop in dynamic:
            i, term = next((i, term) for i, term in enumerate(self.inputs) if loop in term)
            lines.append(f"%axis{loop} = arith.constant {term.index(loop)} : index")
            lines.append(f"%size{loop} = tensor.dim %in{i}, %axis{loop} : {type_of(term)}")
        lines.append(f"%empty = tensor.empty({_names('%size', dynamic)}) : {result}")
        iterators = ['"parallel"' if loop in self.output else '"reduction"' for loop in range(len(sizes))]
        body, value, init = [], "%x0", "%empty"
        for i in range(1, count):
            body.append(f"%product{i} = arith.{multiply} {value}, %x{i} : {element}")
            value = f"%product{i}"
        if len(sizes) > len(self.output):
            lines.append(f"%zero = arith.constant {zero} : {element}")
            lines.append(f"%zeros = linalg.fill ins(%zero : {element}) outs(%empty : {result}) -> {result}")
            body.append(f"%sum = arith.{add} %x{count}, {value} : {element}")
            value, init = "%sum", "%zeros"
        lines += [
            "%result = linalg.generic {",
            f"indexing_maps = [{', '.join(map(map_of, (*self.inputs, self.output)))}],",
            f"iterator_types = [{', '.join(iterators)}]}}",
            f"ins({_names('%in', range(count))} : {', '.join(map(type_of, self.inputs))})",
            f"outs({init} : {result}) {{",
            f"^bb0({', '.join(f'%x{i}: {element}' for i in range(count + 1))}):",
            *body,
            f"linalg.yield {value} : {element}",
            f"}} -> {result}",
            f"return %result : {result}",
        ]
        return "\n  ".join(lines) + "\n}\n"


_ARITHMETIC = {"f": ("mulf", "addf", "0.0"), "i": ("muli", "addi", "0"), "i1": ("andi", "ori", "0")}


def _names(prefix: str, numbers: Sequence[int]) -> str:
    return ", ".join(f"{prefix}{number}" for number in numbers)


def canonical_form(
    inputs: Sequence[Term], output: Term, sizes: Mapping[int, int], element: str
) -> tuple[Form, tuple[int, ...]]:
    """Also gives the loops' sizes. Indices that are neighbours wherever they appear become one loop."""
    terms = [output, *inputs]
    before: dict[int, set[int | None]] = {}
    after: dict[int, set[int | None]] = {}
    for term in terms:
        for previous, index, following in zip((None, *term), term, (*term[1:], None)):
            before.setdefault(index, set()).add(previous)
            after.setdefault(index, set()).add(following)
    runs: list[list[int]] = []
    for index in dict.fromkeys(chain(*terms)):
        if runs and before[index] == {runs[-1][-1]} and after[runs[-1][-1]] == {index}:
            runs[-1].append(index)
        else:
            runs.append([index])
    loops = {run[0]: loop for loop, run in enumerate(runs)}
    merged = [tuple(loops[index] for index in term if index in loops) for term in terms]
    loop_sizes = tuple(math.prod(sizes[index] for index in run) for run in runs)
    return Form(tuple(merged[1:]), merged[0], element), loop_sizes
