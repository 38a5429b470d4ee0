"""Which part each loop of a structured op plays, as its maps show. The body has no say here."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tilery.affine import AffineMap
from tilery.analysis.linear_forms.subscripts import even_steps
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
    subscripts = [even_steps(expr) or {} for expr in op.indexing_maps[0].results]
    steps = {loop: step for each in subscripts if len(each) == 2 for loop, step in each.items()}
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


def revisiting_loops(op: StructuredOp, result_index: int) -> list[int]:
    """The loops along which the op may come back to an element of a result."""
    own = [expr.value for expr in op.init_maps[result_index].results if expr.is_dim]
    return [loop for loop in range(op.num_loops) if loop not in own]


def batch_loops(op: StructuredOp) -> list[int]:
    """The parallel loops that index every operand."""
    return [loop for loop in op.parallel_dims if all(loop in map.used_dims() for map in op.indexing_maps)]


def writes_each_element_once(op: StructuredOp) -> bool:
    return op.on_tensors and all(indexing.is_permutation for indexing in op.init_maps)


def reduced_loops(op: StructuredOp, results: Iterable[int]) -> list[int]:
    """The loops that come back to an element of any of these results, in order."""
    return sorted({loop for i in results for loop in revisiting_loops(op, i)})


def loops_in_memory_order(map: AffineMap) -> list[int]:
    """The loops that move through an operand, from the slowest in memory to the fastest."""
    return list(dict.fromkeys(loop for expr in map.results for loop in expr.used_dims()))
