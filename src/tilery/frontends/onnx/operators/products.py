"""Products of matrices, and einsum."""

from __future__ import annotations

from collections.abc import Hashable
from itertools import chain

from tilery.frontends import tensors as t
from tilery.frontends.einsum.order import contraction_steps
from tilery.frontends.einsum.subscripts import read_equation
from tilery.frontends.onnx.broadcasting import aligned_batches, common_shape, fitted
from tilery.frontends.onnx.table import lowers
from tilery.frontends.tensors import Tensor

_USUAL_SIZE = 64  # stands for a symbolic one when the order of an einsum's products is chosen


@lowers("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return t.matmul(*aligned_batches(a, b))


def transposed_if(is_transposed: int, x: Tensor) -> Tensor:
    return t.swap_axes(x, -1, -2) if is_transposed and x.rank > 1 else x


@lowers("Gemm")
def gemm(
    a: Tensor, b: Tensor, c: Tensor | None = None, *, alpha: float, beta: float, transA: int, transB: int
) -> Tensor:
    result = t.matmul(transposed_if(transA, a), transposed_if(transB, b), t.accumulation_dtype(a.dtype))
    if not t.is_float(a.dtype) and not (alpha.is_integer() and beta.is_integer()):
        result = result.cast(t.F64)
    if alpha != 1:
        result = result * alpha
    if c is not None and beta != 0:
        addend = fitted(c, result.shape).cast(result.dtype)
        result = result + (addend if beta == 1 else addend * beta)
    return result.cast(a.dtype)


@lowers("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    inputs, output, _ = read_equation(equation, [(1,) * each.rank for each in operands])
    sizes: dict[Hashable, t.Size] = {}
    for index, n in chain(*(zip(term, x.shape) for term, x in zip(inputs, operands))):
        (sizes[index],) = common_shape([sizes.get(index, 1)], [n])
    shapes = [[sizes[index] for index in term] for term in inputs]
    values = [t.broadcast_to(fitted(x, shape), shape) for x, shape in zip(operands, shapes)]
    estimates = {index: n if isinstance(n := sizes[index], int) else _USUAL_SIZE for index in chain(*inputs)}
    wide = t.accumulation_dtype(operands[0].dtype)
    for step in contraction_steps(inputs, output, estimates):
        values.append(
            t.contract([(values[i], term) for i, term in zip(step.operands, step.inputs)], step.output, wide)
        )
    return values[-1].cast(operands[0].dtype)
