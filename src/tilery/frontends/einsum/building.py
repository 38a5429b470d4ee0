"""An einsum within a larger program, for the tables of other front ends."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.frontends import tensors as t
from tilery.frontends.einsum.order import contraction_steps
from tilery.frontends.einsum.subscripts import Term, read_equation

_TYPICAL_SIZE = 251  # stands for a symbolic size when the order is chosen


def build_einsum(subscripts: str, operands: Sequence[t.Tensor]) -> t.Tensor:
    """The operands have one dtype. f16 and bf16 are computed in f32, and rounded once."""
    dtype = t.alike(*operands)[0].dtype
    inputs, output, sizes = read_equation(subscripts, _estimated_shapes(subscripts, operands))
    values, terms = map(list, zip(*(_without_stretched(*each, sizes) for each in zip(operands, inputs))))
    for step in contraction_steps(terms, output, sizes):
        factors = [(values[number], term) for number, term in zip(step.operands, step.inputs)]
        values.append(t.contract(factors, step.output, t.accumulation_dtype(dtype)))
    result: t.Tensor = values[-1]
    return result.cast(dtype)


def _estimated_shapes(subscripts: str, operands: Sequence[t.Tensor]) -> list[tuple[int, ...]]:
    """A symbolic size takes that of its index elsewhere, if there is one."""
    inputs = read_equation(subscripts, [(1,) * x.rank for x in operands]).inputs
    axes = [list(zip(term, x.shape)) for term, x in zip(inputs, operands)]
    known = {index: size for each in axes for index, size in each if isinstance(size, int) and size != 1}
    return [
        tuple(size if isinstance(size, int) else known.get(index, _TYPICAL_SIZE) for index, size in each)
        for each in axes
    ]


def _without_stretched(x: t.Tensor, term: Term, sizes: dict[int, int]) -> tuple[t.Tensor, Term]:
    stretched = [axis for axis, index in enumerate(term) if x.shape[axis] == 1 != sizes[index]]
    return t.squeeze(x, *stretched), tuple(index for axis, index in enumerate(term) if axis not in stretched)
