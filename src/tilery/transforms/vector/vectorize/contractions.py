"""A structured op that multiplies two operands and sums the products, as one `vector.contract`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tilery.affine import AffineMap
from tilery.analysis.reductions import Accumulation
from tilery.dialects import arith, linalg, vector
from tilery.ir import Operation, Value
from tilery.transforms.vector.vectorize.accesses import Access, Axis
from tilery.transforms.vector.vectorize.space import Space


class Factor(NamedTuple):
    """An input, by position, and the cast that the body applies to it before it multiplies."""

    position: int
    cast: arith.Cast | None


def factors_of(op: linalg.StructuredOp, accumulations: Sequence[Accumulation | None]) -> list[Factor] | None:
    """None unless `vector.contract` can express the op."""
    found = accumulations[0] if len(accumulations) == 1 else None
    if found is None or not isinstance(found.ops[0], arith.AddF | arith.AddI):
        return None
    product = next(value.op for value in found.ops[0].operands if value is not op.init_args[0])
    if not isinstance(product, arith.MulF | arith.MulI):
        return None
    factors = []
    used: set[Operation] = {product, found.ops[0]}
    for value in product.operands:
        cast = value.defined_by(arith.Cast)
        argument = value if cast is None else cast.source
        if argument not in op.body.block.args[: len(op.inputs)]:
            return None
        factors.append(Factor(argument.index, cast))
        used.update([cast] if cast else [])
    maps = [*(op.indexing_maps[factor.position] for factor in factors), op.init_maps[0]]
    if len(used) != len(op.body.block.without_terminator()) or not all(
        map.is_projected_permutation() for map in maps
    ):
        return None
    left, right, kept = (set(map.positions) for map in maps)
    is_contraction = bool((left & right) - kept) and len(left | right) == op.num_loops
    return factors if is_contraction and (kept or left == right) else None  # a scalar needs a dot product


def contract(space: Space, op: linalg.StructuredOp, factors: Sequence[Factor], output: Access) -> Value:
    rewriter, maps, operands = space.rewriter, [], []
    first, second = (factor.cast for factor in factors)
    # vector.contract itself widens a pair of operands of one type.
    is_implied = all(
        isinstance(cast, arith.ExtF | arith.ExtSI) and first and cast.source.type is first.source.type
        for cast in (first, second)
    )
    for position, cast in factors:
        map = op.indexing_maps[position]
        axes, start = [Axis(loop) for loop in map.positions], [0] * len(map.results)
        lanes = Access(space, op.operands[position], axes, start, safe=True).read(map.positions)
        if cast is not None and not is_implied:
            type = lanes.type.with_element(cast.result.type)
            lanes = rewriter.value(cast.copy_with(source=lanes, result=type))
        maps.append(map)
        operands.append(lanes)
    maps.append(AffineMap.projection(op.num_loops, sorted(output.loops)))
    iterators = ["parallel" if d in output.loops else "reduction" for d in space.dims]
    contraction = vector.Contraction(*operands, output.read_accumulator(), maps, iterators)
    return vector.masked(rewriter, contraction, space.mask()).result
