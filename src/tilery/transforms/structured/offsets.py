"""Makes one factor of a product of signed bytes unsigned, for the instructions that take only such pairs."""

from __future__ import annotations

from tilery.affine import AffineMap
from tilery.analysis.contractions import plain_factors
from tilery.dialects import arith, linalg, tensor
from tilery.ir import I8, I32, Value
from tilery.rewrite import Rewriter
from tilery.transforms.builders.views import empty_of_type

_OFFSET = 128


def check_signed_bytes(op: linalg.StructuredOp) -> None:
    factors = plain_factors(op) or []
    casts = [cast for factor in factors for cast in factor.conversions]
    if (
        len(casts) != 2
        or [factor.position for factor in factors] not in ([0, 1], [1, 0])
        or not all(isinstance(cast, arith.ExtSI) and cast.source.type is I8 for cast in casts)
        or op.init_args[0].type is not I32
    ):
        raise op.refusal("the op doesn't add the products of two inputs of signed i8 to an i32")
    if not op.on_tensors or len(op.inputs) != 2 or not all(map(linalg.is_array, op.inputs)):
        raise op.refusal("the op's operands must be three tensors")
    if not all(map.is_projected_permutation() for map in op.indexing_maps):
        raise op.refusal("each index must be a loop of its own")
    if not all(set(op.reduction_dims) <= set(map.positions) for map in op.input_maps):
        raise op.refusal("each reduced loop must run along both inputs")
    if set(op.parallel_dims) != set(op.init_maps[0].positions):
        raise op.refusal("the output must have the parallel loops, and no others")


def offset_factor(rewriter: Rewriter, op: linalg.StructuredOp, position: int) -> linalg.Generic:
    """Returns the new product: sum(a * b) is sum((a + 128) * b) - 128 * sum(b), also where it wraps."""
    check_signed_bytes(op)
    if position > 1:
        raise op.refusal(f"the op has no input #{position}")
    here, output = rewriter.before(op), op.init_maps[0]

    def multiply(inside: Rewriter, elements: list[Value]) -> list[Value]:
        shifted = inside.value(arith.XOrI(elements[position], arith.constant(inside, -_OFFSET, I8)))
        factors = arith.ExtUI(shifted, result=I32), arith.ExtSI(elements[1 - position], result=I32)
        term = inside.value(arith.MulI(*map(inside.value, factors)))
        return [inside.value(arith.AddI(elements[2], term))]

    def correct(inside: Rewriter, elements: list[Value]) -> list[Value]:
        excess = inside.value(arith.MulI(elements[1], arith.constant(inside, _OFFSET, I32)))
        return [inside.value(arith.SubI(elements[0], excess))]

    other = op.input_maps[1 - position].positions
    kept = [loop for loop in other if loop in output.positions]
    sums = _sums(here, op.inputs[1 - position], [other.index(loop) for loop in kept])
    product = linalg.generic(here, op.inputs, op.inits, op.indexing_maps, op.iterator_types, multiply)
    rank = len(output.results)
    whole = AffineMap.identity(rank)
    maps = [whole, AffineMap.projection(rank, [output.positions.index(loop) for loop in kept]), whole]
    empty = empty_of_type(here, tensor.sizes(here, op.inits[0]), op.result.type)
    corrected = linalg.generic(here, [product.result, sums], [empty], maps, [linalg.PARALLEL] * rank, correct)
    rewriter.replace(op, corrected.results)
    return product


def _sums(rewriter: Rewriter, source: Value, kept: list[int]) -> Value:
    def add(inside: Rewriter, elements: list[Value]) -> list[Value]:
        return [inside.value(arith.AddI(elements[1], inside.value(arith.ExtSI(elements[0], result=I32))))]

    rank, type = source.type.rank, source.type.with_shape([source.type.shape[d] for d in kept])
    empty = empty_of_type(rewriter, [tensor.dim(rewriter, source, d) for d in kept], type.with_element(I32))
    zeros = linalg.fill(rewriter, arith.constant(rewriter, 0, I32), empty).result
    maps = [AffineMap.identity(rank), AffineMap.projection(rank, kept)]
    iterators = [linalg.PARALLEL if d in kept else linalg.REDUCTION for d in range(rank)]
    return linalg.generic(rewriter, [source], [zeros], maps, iterators, add).result
