"""Recognizes contractions. The questions differ in what they look at:

- `is_contraction` and `reuses_several_inputs` look at how the inputs are read, which decides what is fast;
- `matmul_loops` looks for the three loops of a matrix product;
- `product_factors` and `plain_factors` look at what the body computes.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from tilery.analysis.loop_roles import contraction_roles, revisiting_loops
from tilery.dialects import arith, linalg
from tilery.ir import Operation, Refusal, Trait, Value


def is_contraction(op: linalg.StructuredOp) -> bool:
    """Whether the op reduces over several inputs, one of which it reads again and again, as in a matvec."""
    maps = [map for map, argument in zip(op.input_maps, op.body.block.args) if argument.users]
    parallel = set(op.parallel_dims)
    shared = [map for map in maps if not set(map.used_dims()) <= parallel]
    return len(shared) > 1 and any(not parallel <= set(map.used_dims()) for map in shared)


def reuses_several_inputs(op: linalg.StructuredOp, sizes: Sequence[int]) -> bool:
    """Whether a reduction with loops of these sizes reads several inputs again and again, as in a matmul."""
    reduced = revisiting_loops(op, 0)
    repeating = {loop for loop, size in enumerate(sizes) if size > 1 and loop not in reduced}
    reused = [
        position
        for position, (value, map) in enumerate(zip(op.inputs, op.input_maps))
        if linalg.is_array(value) and op.reads(position) and not repeating <= set(map.used_dims())
    ]
    return bool(reduced) and len(reused) > 1


def matmul_loops(op: linalg.StructuredOp) -> tuple[int, int, int] | None:
    """The last loops that act as the m, the n and the k of a matrix product."""
    if (len(op.inputs), len(op.inits)) != (2, 1):
        return None
    _, m, n, k = contraction_roles(op)
    return (m[-1], n[-1], k[-1]) if m and n and k else None


class Factor(NamedTuple):
    """An input, by position, and the unary ops through which it reaches the product, the last first."""

    position: int
    conversions: list[Operation]


def _before_unary_ops(value: Value) -> tuple[Value, list[Operation]]:
    passed = []
    while value.op is not None and len(value.op.operands) == 1 and value.op.has(Trait.NO_EFFECT):
        passed.append(value.op)
        value = value.op.operands[0]
    return value, passed


def product_factors(op: linalg.StructuredOp, multiply: str, add: str) -> list[Factor]:
    """For a body that yields `add` of the accumulator and `multiply` of inputs. Refuses any other.

    The two are names of ops. Casts and other unary ops may come anywhere between them.
    """

    def operands(value: Value, name: str) -> Sequence[Value]:
        producer = _before_unary_ops(value)[0].op
        if producer is None or producer.name != name:
            raise op.refusal(f"the body is not '{add}' of the accumulator and '{multiply}' of the inputs")
        return producer.operands

    if len(op.inits) != 1:
        raise op.refusal("a contraction has one init")
    *inputs, accumulator = op.body.block.args
    terms = [term for term in operands(op.yielded[0], add) if _before_unary_ops(term)[0] is not accumulator]
    sources = [_before_unary_ops(value) for value in operands(terms[0], multiply)] if len(terms) == 1 else []
    if len(sources) != 2 or not all(source in inputs for source, _ in sources):
        raise op.refusal("the body doesn't combine the accumulator with a product of the two inputs")
    return [Factor(source.index, conversions) for source, conversions in sources]


def plain_factors(op: linalg.StructuredOp) -> list[Factor] | None:
    """For a body that is nothing but an ordinary sum of products, with at most one cast of each factor."""
    for multiply, add in ((arith.MulF, arith.AddF), (arith.MulI, arith.AddI)):
        with suppress(Refusal):
            factors = product_factors(op, multiply.name, add.name)
            casts = {first for factor in factors for first in factor.conversions[:1]}
            others = [scalar for scalar in op.body.block.without_terminator() if scalar not in casts]
            if len(others) == 2 and all(isinstance(cast, arith.Cast) for cast in casts):
                return factors
    return None
