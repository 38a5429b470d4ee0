"""Breaks a contraction of many operands into steps that are one kernel each."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, pairwise, takewhile
from typing import Any, NamedTuple

from tilery.frontends.einsum.subscripts import Term

_MOST_FACTORS = 4
_LEAST_REUSE_TO_COPY = 64


class Step(NamedTuple):
    operands: tuple[int, ...]  # numbers of values: the inputs come first, and then each step's result
    inputs: tuple[Term, ...]
    output: Term


class _Product(NamedTuple):
    """The factors' product, summed over the indices that `term` lacks. An input has no factors."""

    term: Term
    factors: tuple[_Product, ...] = ()
    position: int = -1

    @property
    def indices(self) -> Term:
        return _distinct([factor.term for factor in self.factors])


def _distinct(terms: Sequence[Term]) -> Term:
    return tuple(dict.fromkeys(chain(*terms)))


def contraction_steps(inputs: Sequence[Term], output: Term, sizes: Mapping[int, int]) -> list[Step]:
    pending = [_Product(term, position=position) for position, term in enumerate(inputs)]
    if len(pending) > 1:
        pending = _with_own_indices_summed(pending, output)
    for chosen in _path([each.term for each in pending], output, sizes):
        factors = [pending[position] for position in sorted(chosen)]
        pending = [each for position, each in enumerate(pending) if position not in chosen]
        needed = set(output).union(*(each.term for each in pending))
        term = _layout([factor.term for factor in factors], needed) if pending else output
        laid_out = [_with_long_rows(factor, factors, term, sizes) for factor in factors]
        pending.append(_Product(term, _with_products_inlined(laid_out)))
    return _in_sequence(pending[0], len(inputs))


def _with_own_indices_summed(inputs: Sequence[_Product], output: Term) -> list[_Product]:
    holders = Counter(index for term in (output, *(each.term for each in inputs)) for index in set(term))
    shared = [tuple(index for index in _distinct([each.term]) if holders[index] > 1) for each in inputs]
    return [each if term == each.term else _Product(term, (each,)) for each, term in zip(inputs, shared)]


def _path(terms: Sequence[Term], output: Term, sizes: Mapping[int, int]) -> Sequence[Sequence[int]]:
    if len(terms) <= 2:
        return [range(len(terms))]
    from opt_einsum import paths

    # Integers, unlike letters, are in the same order in every process's sets, so ties break the same way.
    problem: Any = [frozenset(term) for term in terms], frozenset(output), dict(sizes)
    path: Sequence[Sequence[int]] = paths.auto(*problem)
    return path


def _layout(terms: Sequence[Term], needed: set[int]) -> Term:
    """Shared indices first. Last come those of a factor whose innermost index stays, for the vectors."""
    ordered = sorted(terms, key=lambda term: bool(term) and term[-1] in needed)
    kept = [index for index in _distinct(ordered) if index in needed]
    innermost = ordered[-1][-1:]
    return tuple(sorted(kept, key=lambda i: (i in innermost, not all(i in term for term in terms))))


def _with_long_rows(
    factor: _Product, factors: Sequence[_Product], output: Term, sizes: Mapping[int, int]
) -> _Product:
    """Rearranges a much-read factor if the output's last axes then make one long loop for the vectors."""
    others = _distinct([each.term for each in factors if each is not factor])
    row = tuple(takewhile(lambda index: index not in others, reversed(output)))[::-1]
    reuse = math.prod(sizes[index] for index in output if index not in factor.term)
    if len(row) < 2 or reuse < _LEAST_REUSE_TO_COPY or (row[-2], row[-1]) in pairwise(factor.term):
        return factor
    rest = [index for index in _distinct([output, others]) if index in factor.term and index not in row]
    return _Product((*rest, *row), factor.factors or (factor,))


def _with_products_inlined(factors: Sequence[_Product]) -> tuple[_Product, ...]:
    """A factor that sums nothing, and whose every element is read once, need not be stored."""
    loops = len(_distinct([factor.term for factor in factors]))
    inlined: list[_Product] = []
    for position, factor in enumerate(factors):
        fits = len(inlined) + len(factor.factors) + len(factors) - position - 1 <= _MOST_FACTORS
        is_plain = factor.factors and len(factor.indices) == len(factor.term) == loops
        inlined += factor.factors if fits and is_plain else [factor]
    return tuple(inlined)


def _in_sequence(root: _Product, input_count: int) -> list[Step]:
    products = [root]
    for product in products:
        products += [factor for factor in product.factors if factor.factors]
    products.reverse()
    numbers = {id(product): number for number, product in enumerate(products, input_count)}
    return [
        Step(
            tuple(numbers.get(id(factor), factor.position) for factor in product.factors),
            tuple(factor.term for factor in product.factors),
            product.term,
        )
        for product in products
    ]
