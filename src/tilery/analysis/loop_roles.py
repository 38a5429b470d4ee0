"""Which loops of a structured op play which part in a contraction or a convolution."""

from __future__ import annotations

from typing import NamedTuple

from tilery.affine import AffineMap
from tilery.affine.linear import Linear
from tilery.dialects.linalg import StructuredOp


class ContractionRoles(NamedTuple):
    batch: list[int]
    m: list[int]
    n: list[int]
    k: list[int]


class ConvolutionRoles(NamedTuple):
    """`strides` has an entry for each loop of `output_image`, and `dilations` for each of `filter_loop`."""

    batch: list[int]
    output_image: list[int]
    output_channel: list[int]
    filter_loop: list[int]
    input_channel: list[int]
    depth: list[int]
    strides: list[int]
    dilations: list[int]


def _direct_loops(map: AffineMap) -> set[int]:
    """The loops that are the whole of one result, and no part of any other."""
    uses = [loop for expr in map.results for loop in expr.used_dims()]
    return {expr.value for expr in map.results if expr.is_dim and uses.count(expr.value) == 1}


def _direct_loops_of_operands(op: StructuredOp) -> list[set[int]]:
    if len(op.inputs) != 2 or len(op.inits) != 1:
        raise op.refusal("the op doesn't have two inputs and one init")
    return [_direct_loops(map) for map in op.indexing_maps]


def contraction_roles(op: StructuredOp) -> ContractionRoles:
    lhs, rhs, out = _direct_loops_of_operands(op)
    out &= set(op.parallel_dims)
    roles = (lhs & rhs & out, (lhs & out) - rhs, (rhs & out) - lhs, lhs & rhs & set(op.reduction_dims))
    return ContractionRoles(*map(sorted, roles))


def convolution_roles(op: StructuredOp) -> ConvolutionRoles:
    image, kernel, out = _direct_loops_of_operands(op)
    out &= set(op.parallel_dims)
    reductions = set(op.reduction_dims)
    windows = [Linear.of(expr).terms for expr in op.indexing_maps[0].results]
    steps = {
        atom.value: weight
        for terms in windows
        if len(terms) == 2 and all(atom.is_dim for atom in terms)
        for atom, weight in terms.items()
    }
    output_image, filter_loop = sorted(out & steps.keys()), sorted(kernel & reductions & steps.keys())
    if not output_image:
        raise op.refusal("no window slides over the op's first input")
    return ConvolutionRoles(
        batch=sorted((image & out) - kernel),
        output_image=output_image,
        output_channel=sorted((kernel & out) - image),
        filter_loop=filter_loop,
        input_channel=sorted(image & kernel & reductions),
        depth=sorted(image & kernel & out),
        strides=[steps[loop] for loop in output_image],
        dilations=[steps[loop] for loop in filter_loop],
    )
