"""One step in a canonical form, which contractions that differ only in spelling share, and its module."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from tilery.dialects.builtin import Module
from tilery.frontends import tensors as t
from tilery.frontends.einsum.subscripts import Term

Sizes = tuple[int | None, ...]
"""For each loop; None is dynamic."""


class Form(NamedTuple):
    """The indices are the numbers of loops: the output's in order, and then those that are summed."""

    inputs: tuple[Term, ...]
    output: Term
    dtype: t.DType

    def module(self, sizes: Sizes) -> Module:
        with t.Function("einsum") as function:
            factors = [
                (function.argument([sizes[i] for i in term], self.dtype), term) for term in self.inputs
            ]
            result = t.contract(factors, self.output)
        return function.module([result])


def canonical_form(
    inputs: Sequence[Term], output: Term, sizes: Mapping[int, int], dtype: t.DType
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
    return Form(tuple(merged[1:]), merged[0], dtype), loop_sizes
