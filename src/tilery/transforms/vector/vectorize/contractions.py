"""A structured op that multiplies two operands and sums the products, as one `vector.contract`."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.affine import AffineMap
from tilery.analysis.contractions import Factor, plain_factors
from tilery.dialects import arith, linalg, vector
from tilery.ir import Value
from tilery.transforms.vector.vectorize.accesses import Access, Axis
from tilery.transforms.vector.vectorize.space import Space


def factors_of(op: linalg.StructuredOp) -> list[Factor] | None:
    """None unless `vector.contract` can express the op."""
    factors = plain_factors(op)
    if factors is None:
        return None
    maps = [*(op.indexing_maps[factor.position] for factor in factors), op.init_maps[0]]
    if not all(map.is_projected_permutation() for map in maps):
        return None
    left, right, kept = (set(map.positions) for map in maps)
    sums_a_shared_loop = bool((left & right) - kept)
    covers_all_loops = len(left | right) == op.num_loops
    has_result_type = bool(kept) or left == right  # only a dot product can give a scalar
    return factors if sums_a_shared_loop and covers_all_loops and has_result_type else None


def contract(space: Space, op: linalg.StructuredOp, factors: Sequence[Factor], output: Access) -> Value:
    rewriter = space.rewriter
    maps, operands = [], []
    casts = [factor.conversions[0] if factor.conversions else None for factor in factors]
    # vector.contract itself widens a pair of operands of one type.
    narrow = [cast.source.type for cast in casts if isinstance(cast, arith.ExtF | arith.ExtSI)]
    is_implied = len(narrow) == 2 and narrow[0] is narrow[1]
    for (position, _), cast in zip(factors, casts):
        map = op.indexing_maps[position]
        axes, start = [Axis(loop) for loop in map.positions], [0] * len(map.results)
        lanes = Access(space, op.operands[position], axes, start, safe=True).read(map.positions)
        if isinstance(cast, arith.Cast) and not is_implied:
            type = lanes.type.with_element(cast.result.type)
            lanes = rewriter.value(cast.copy_with(source=lanes, result=type))
        maps.append(map)
        operands.append(lanes)
    maps.append(AffineMap.projection(op.num_loops, sorted(output.loops)))
    iterators = ["parallel" if d in output.loops else "reduction" for d in space.dims]
    contraction = vector.Contraction(*operands, output.read_accumulator(), maps, iterators)
    return vector.masked(rewriter, contraction, space.mask()).result
